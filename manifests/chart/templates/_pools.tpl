{{/*
The additional probe pools: those in config.pools, or else one for each further set of OSDs that is behind a
storage class. agent/rook/discovery.py finds the same.
*/}}

{{/* -> a JSON list, as config.pools is written. */}}
{{- define "sp.pools" -}}{{ (include "sp.discovered" . | fromJson).further | toJson }}{{- end }}

{{- define "sp.severalPools" -}}{{ if include "sp.pools" . | fromJsonArray }}true{{ end }}{{- end }}

{{/* -> the name of each probe pool in Ceph, as a JSON list. */}}
{{- define "sp.cephPools" -}}
{{- $names := list (include "sp.pool" .) }}
{{- range include "sp.pools" . | fromJsonArray }}{{ $names = append $names .pool }}{{ end }}
{{- toJson $names }}
{{- end }}

{{/* Many templates ask, and the cluster is read once. */}}
{{- define "sp.discovered" -}}
{{- if not (hasKey . "discovered") }}{{ $_ := set . "discovered" (include "sp.discover" .) }}{{ end }}
{{- .discovered }}
{{- end }}

{{/* (list placement defaultRoot soleClass) -> a pool's name for those OSDs. */}}
{{- define "sp.called" -}}
{{- $placement := first . }}
{{- $kinds := list $placement.deviceClass }}
{{- with $placement.replicated.hybridStorage }}{{ $kinds = list .primaryDeviceClass .secondaryDeviceClass }}{{ end }}
{{- $words := concat (without (list $placement.crushRoot) (index . 1)) (without $kinds (last .)) | compact }}
{{- $name := regexReplaceAll "[^a-z0-9]+" (join "-" $words | lower) "-" | trunc 40 | trimAll "-" }}
{{- ternary "all" $name (has $name (list "" "default")) }}
{{- end }}

{{/* -> {"further": [...], "main": a tenants' pool on ceph.pool's OSDs, if a class tells of one} */}}
{{- define "sp.discover" -}}
{{- $isListed := kindIs "slice" .Values.config.pools }}
{{- $further := list }}
{{- $listed := list }}
{{- range .Values.config.pools }}
{{- $classes := include "sp.valuesAt" (list . "storageClasses") | fromJsonArray | toStrings }}
{{- $further = append $further (dict "name" (.name | default "" | toString) "pool" (.pool | default "" | toString) "storageClasses" $classes) }}
{{- $listed = concat $listed $classes }}
{{- end }}
{{- $main := "" }}
{{- if .Values.rook.enabled }}
{{- $root := include "sp.crushRoot" . }}
{{- $blockPools := (include "sp.lookup" (list . "CephBlockPool") | fromJson).items }}
{{- $kinds := list }}
{{- $classes := list }}
{{- if $blockPools }}
{{- $classes = (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
{{- if eq (dig "metadata" "labels" "app" "" .) "rook-ceph-osd" }}{{ $kinds = append $kinds (dig "metadata" "labels" "device-class" "" .) | uniq }}{{ end }}
{{- end }}
{{- end }}
{{- $sole := ternary (first $kinds) "" (eq (len $kinds) 1) }}

{{- $called := dict }}
{{- $standing := "" }}
{{- $ours := list }}
{{- range $blockPools }}
{{- $placement := include "sp.placement" .spec | fromJson }}
{{- $name := include "sp.called" (list $placement $root $sole) }}
{{- if not $placement.replicated.size }}
{{- else if eq .metadata.name (include "sp.pool" $) }}{{ $standing = $name }}
{{- else if eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "storage-proximity" }}{{ $ours = append $ours $name }}
{{- else if not (or .spec.name .metadata.deletionTimestamp) }}{{ $_ := set $called .metadata.name $name }}
{{- end }}
{{- end }}

{{- $groups := dict }}
{{- $ranked := list }}
{{- range $classes }}
{{- $parameters := .parameters | default dict }}
{{- $pool := $parameters.dataPool | default $parameters.pool | default "" }}
{{- $here := has ($parameters.clusterID | default "") (list "" $.Release.Namespace) }}
{{- if and (hasSuffix "rbd.csi.ceph.com" .provisioner) $here (hasKey $called $pool) (not (has .metadata.name $listed)) }}
{{- $name := get $called $pool }}
{{- $_ := set $groups $name (append (get $groups $name | default list) .metadata.name | sortAlpha) }}
{{- $isDefault := eq (dig "metadata" "annotations" "storageclass.kubernetes.io/is-default-class" "" .) "true" }}
{{- $ranked = append $ranked (printf "%t %t %s %s" (has $name $ours) (not $isDefault) .metadata.name $pool) }}
{{- end }}
{{- end }}
{{- /* ceph.pool stays where it is while tenants are there, and otherwise serves the default class. */}}
{{- with $ranked }}{{ $main = sortAlpha . | first | splitList " " | last }}{{ end }}
{{- range $pool, $name := $called }}{{ if eq $name $standing }}{{ $main = $pool }}{{ end }}{{ end }}
{{- $main = .Values.rook.tenantPool | default $main }}
{{- range $name, $names := ternary dict $groups $isListed }}
{{- if ne $name (get $called $main) }}
{{- $further = append $further (dict "name" $name "pool" (printf "%s-%s" (include "sp.pool" $) $name) "storageClasses" $names) }}
{{- end }}
{{- end }}
{{- end }}
{{- dict "further" $further "main" $main | toJson }}
{{- end }}

{{- define "sp.checkPools" -}}
{{- $seen := dict "name default" true (printf "pool %s" (include "sp.pool" .)) true }}
{{- range include "sp.pools" . | fromJsonArray }}
{{- if not (regexMatch "^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$" .name) }}
{{- fail (printf "A name in config.pools cannot be %q: write up to 40 small letters, digits and dashes, like hdd." .name) }}
{{- end }}
{{- if not (regexMatch "^[\\w.][\\w.-]*$" .pool) }}
{{- fail (printf "A pool in config.pools cannot be %q: write only letters, digits, dots, dashes and underscores." .pool) }}
{{- end }}
{{- if not .storageClasses }}{{ fail (printf "In config.pools, %s has no storageClasses: name those that it stands for." .name) }}{{ end }}
{{- $keys := list (printf "name %s" .name) (printf "pool %s" .pool) }}
{{- range uniq .storageClasses }}{{ $keys = append $keys (printf "storage class %s" .) }}{{ end }}
{{- range $keys }}
{{- if hasKey $seen . }}{{ fail (printf "In config.pools, the %s is taken: keep each in one entry. ceph.pool is named default." .) }}{{ end }}
{{- $_ := set $seen . true }}
{{- end }}
{{- end }}
{{- end }}
