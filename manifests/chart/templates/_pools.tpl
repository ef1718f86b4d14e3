{{/*
The additional probe pools: those in config.pools, or else one for each further set of OSDs that is behind a
storage class. `prepare` works that out from Ceph's own rules, and notes it on the first probe pool. But the
agents' keys and config must name every pool, so a class that it has not seen yet goes by Rook's specs here.
*/}}

{{/* -> a JSON list, as config.pools is written. Many templates ask, and the cluster is read once. */}}
{{- define "sp.pools" -}}
{{- if not (hasKey . "pools") }}
{{- $pools := list }}
{{- if kindIs "slice" .Values.config.pools }}
{{- range .Values.config.pools }}
{{- $classes := include "sp.valuesAt" (list . "storageClasses") | fromJsonArray | toStrings }}
{{- $pools = append $pools (dict "name" (.name | default "" | toString) "pool" (.pool | default "" | toString) "storageClasses" $classes) }}
{{- end }}
{{- else if .Values.rook.enabled }}
{{- range $name, $classes := omit (include "sp.classesByPool" . | fromJson) "default" }}
{{- $pools = append $pools (dict "name" $name "pool" (printf "%s-%s" (include "sp.pool" $) $name) "storageClasses" $classes) }}
{{- end }}
{{- end }}
{{- $_ := set . "pools" (toJson $pools) }}
{{- end }}
{{- .pools }}
{{- end }}

{{- define "sp.severalPools" -}}{{ if include "sp.pools" . | fromJsonArray }}true{{ end }}{{- end }}

{{/* -> the name of each probe pool in Ceph, as a JSON list. */}}
{{- define "sp.cephPools" -}}
{{- $names := list (include "sp.pool" .) }}
{{- range include "sp.pools" . | fromJsonArray }}{{ $names = append $names .pool }}{{ end }}
{{- toJson $names }}
{{- end }}

{{/* (list spec defaultRoot soleClass) -> a name for the OSDs that a pool's spec asks for. */}}
{{- define "sp.osds" -}}
{{- $spec := first . }}
{{- $kinds := list $spec.deviceClass }}
{{- with ($spec.replicated | default dict).hybridStorage }}{{ $kinds = list .primaryDeviceClass .secondaryDeviceClass }}{{ end }}
{{- $words := concat (without (list $spec.crushRoot) (index . 1)) (without $kinds (last .)) | compact }}
{{- with ($spec.parameters | default dict).crush_rule }}{{ $words = list "rule" . }}{{ end }}
{{- $name := regexReplaceAll "[^a-z0-9]+" (join "-" $words | lower) "-" | trimAll "-" | trunc 40 | trimSuffix "-" }}
{{- ternary "all" $name (has $name (list "" "default")) }}
{{- end }}

{{/* -> {"specs": each tenants' pool's by its name in Ceph, "firstOf": each filesystem's default data pool} */}}
{{- define "sp.tenantPools" -}}
{{- $specs := dict }}
{{- $firstOf := dict }}
{{- range (include "sp.lookup" (list . "CephBlockPool") | fromJson).items }}
{{- if include "sp.isTenants" . }}{{ $_ := set $specs .metadata.name .spec }}{{ end }}
{{- end }}
{{- range $filesystem := (include "sp.lookup" (list . "CephFilesystem") | fromJson).items }}
{{- range $number, $spec := $filesystem.spec.dataPools }}
{{- $name := printf "%s-%s" $filesystem.metadata.name ($spec.name | default (printf "data%d" $number)) }}
{{- if and $spec.name $filesystem.spec.preservePoolNames }}{{ $name = $spec.name }}{{ end }}
{{- $_ := set $specs $name $spec }}
{{- if not $number }}{{ $_ = set $firstOf $filesystem.metadata.name $name }}{{ end }}
{{- end }}
{{- end }}
{{- dict "specs" $specs "firstOf" $firstOf | toJson }}
{{- end }}

{{/* -> a JSON list of [class, its data pool] for this Ceph cluster: the default class first, then RBD's. */}}
{{- define "sp.classes" -}}
{{- $ids := dict "" "" .Release.Namespace "" }}
{{- range $kind := list "CephBlockPoolRadosNamespace" "CephFilesystemSubVolumeGroup" }}
{{- range $part := (include "sp.lookup" (list $ $kind) | fromJson).items }}
{{- with dig "status" "info" "clusterID" "" $part }}{{ $_ := set $ids . ($part.spec.dataPoolName | default "") }}{{ end }}
{{- end }}
{{- end }}
{{- $firstOf := (include "sp.tenantPools" . | fromJson).firstOf }}
{{- $ranked := dict }}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- $given := .parameters | default dict }}
{{- $id := $given.clusterID | default "" }}
{{- $isRbd := hasSuffix "rbd.csi.ceph.com" .provisioner }}
{{- if and (or $isRbd (hasSuffix "cephfs.csi.ceph.com" .provisioner)) (hasKey $ids $id) }}
{{- $pool := coalesce $given.dataPool $given.pool (get $ids $id) (get $firstOf ($given.fsName | default "")) | default "" }}
{{- $isDefault := eq (dig "metadata" "annotations" "storageclass.kubernetes.io/is-default-class" "" .) "true" }}
{{- $_ := set $ranked (printf "%t %t %s" (not $isDefault) (not $isRbd) .metadata.name) (list .metadata.name $pool) }}
{{- end }}
{{- end }}
{{- $classes := list }}
{{- range $ranked }}{{ $classes = append $classes . }}{{ end }}
{{- toJson $classes }}
{{- end }}

{{/* -> the storage classes of each probe pool, as JSON. ceph.pool is named "default". */}}
{{- define "sp.classesByPool" -}}
{{- $groups := dict }}
{{- $specs := (include "sp.tenantPools" . | fromJson).specs }}
{{- if $specs }}
{{- $root := include "sp.crushRoot" . }}
{{- $kinds := list }}
{{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
{{- if eq (dig "metadata" "labels" "app" "" .) "rook-ceph-osd" }}{{ $kinds = append $kinds (dig "metadata" "labels" "device-class" "" .) | uniq }}{{ end }}
{{- end }}
{{- $sole := ternary (first $kinds) "" (eq (len $kinds) 1) }}
{{- $osdsOf := dict }}
{{- range $pool, $spec := $specs }}{{ $_ := set $osdsOf $pool (include "sp.osds" (list $spec $root $sole)) }}{{ end }}
{{- $classes := include "sp.classes" . | fromJsonArray }}

{{- /* ceph.pool copies rook.tenantPool, or stays where it is while tenants are there, or serves the first class. */}}
{{- $standing := include "sp.standingPool" . | fromJson }}
{{- $first := list (get $osdsOf (.Values.rook.tenantPool | default "")) }}
{{- if dig "spec" "replicated" "size" 0 $standing }}
{{- $osds := include "sp.osds" (list $standing.spec $root $sole) }}
{{- if has $osds (values $osdsOf) }}{{ $first = append $first $osds }}{{ end }}
{{- end }}
{{- range $classes }}{{ $first = append $first (get $osdsOf (last .)) }}{{ end }}
{{- $first = compact $first | first | default "" }}

{{- $notes := dig "metadata" "annotations" dict $standing }}
{{- $seen := (get $notes "storage.node/classes" | fromJson).pools | default dict }}
{{- $asked := (get $notes "storage.node/placement" | fromJson).tenantPool | default "" }}
{{- if ne $asked (.Values.rook.tenantPool | default "") }}{{ $seen = dict }}{{ end }}
{{- range $classes }}
{{- $guess := get $osdsOf (last .) | default $first }}
{{- $pool := get $seen (first .) | default (ternary "default" $guess (eq $guess $first)) }}
{{- $_ := set $groups $pool (append (get $groups $pool | default list) (first .) | sortAlpha) }}
{{- end }}
{{- end }}
{{- toJson $groups }}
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
