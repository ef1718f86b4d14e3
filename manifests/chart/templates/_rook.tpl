{{/*
Where the probe pool goes. `lookup` sees nothing under `helm template` and Argo CD, and no guess is safe on
every cluster. So the chart then leaves the placement out, Rook waits, and `prepare` fills it in.
agent/rook/placement.py makes the same choice as these do.
*/}}

{{/* (list root kind) -> {"items": [...]} in Rook's namespace. */}}
{{- define "sp.lookup" -}}
{{- $served := (first .).Capabilities.APIVersions.Has (printf "ceph.rook.io/v1/%s" (last .)) }}
{{- $items := list }}
{{- if $served }}{{ $items = (lookup "ceph.rook.io/v1" (last .) (first .).Release.Namespace "").items | default list }}{{ end }}
{{- dict "items" $items | toJson }}
{{- end }}

{{- define "sp.crushRoot" -}}
{{- $cluster := first (include "sp.lookup" (list . "CephCluster") | fromJson).items | default dict }}
{{- (((($cluster.spec | default dict).storage) | default dict).config | default dict).crushRoot | default "default" }}
{{- end }}

{{/* A CephBlockPool's spec -> the fields that place it, without those that are empty. */}}
{{- define "sp.placement" -}}
{{- $replicated := pick (.replicated | default dict) "size" "hybridStorage" "replicasPerFailureDomain" "subFailureDomain" }}
{{- $placement := dict "failureDomain" (.failureDomain | default "host") "replicated" $replicated }}
{{- range $key, $value := pick . "crushRoot" "deviceClass" }}{{ if $value }}{{ $_ := set $placement $key $value }}{{ end }}{{ end }}
{{- if (.erasureCoded | default dict).dataChunks }}
{{- $_ := set $replicated "size" 2 }}
{{- else if (.parameters | default dict).min_size }}
{{- $_ := set $placement "parameters" (pick .parameters "min_size") }}
{{- end }}
{{- toJson $placement }}
{{- end }}

{{/* (list placement defaultRoot) -> a name for the OSDs that it can use. */}}
{{- define "sp.osds" -}}
{{- $placement := first . }}
{{- list ($placement.crushRoot | default (last .)) ($placement.replicated.hybridStorage | default $placement.deviceClass) | toJson }}
{{- end }}

{{/* -> {"request": for `prepare`, "placement": for the spec if it is known, "copied": whether it is a tenants'} */}}
{{- define "sp.probePool" -}}
{{- $name := include "sp.pool" . }}
{{- $wanted := .Values.rook.tenantPool | default "" }}
{{- $pools := (include "sp.lookup" (list . "CephBlockPool") | fromJson).items }}
{{- $cluster := first (include "sp.lookup" (list . "CephCluster") | fromJson).items | default dict }}
{{- $root := include "sp.crushRoot" . }}
{{- $main := (include "sp.discovered" . | fromJson).main }}
{{- $mainOsds := "" }}

{{- $given := dict }}
{{- range $key, $value := .Values.rook.placement }}{{ if $value }}{{ $_ := set $given $key $value }}{{ end }}{{ end }}
{{- if $wanted }}{{ $given = dict }}{{ end }}

{{- $found := dict }}
{{- $ours := dict }}
{{- $anyReady := false }}
{{- range $pools }}
{{- $placement := include "sp.placement" .spec | fromJson }}
{{- $anyReady = or $anyReady (eq (dig "status" "phase" "" .) "Ready") }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "storage-proximity" }}
{{- if eq .metadata.name $name }}{{ $ours = . }}{{ end }}
{{- else if has .metadata.name (include "sp.cephPools" $ | fromJsonArray) }}
{{- $key := ternary "config.ceph.pool" "its entry in config.pools" (eq .metadata.name $name) }}
{{- fail (printf "Pool %s is not ours, and the agents' key would read its data: set %s to a new name." .metadata.name $key) }}
{{- /* spec.name is set only on Ceph's built-in pools. */}}
{{- else if and $placement.replicated.size (not .spec.name) (not .metadata.deletionTimestamp) (has $wanted (list "" .metadata.name)) }}
{{- /* Of the pools on one set of OSDs, the sturdiest. */}}
{{- $rank := printf "%t %03d %s" (eq $placement.failureDomain "osd") (sub 999 $placement.replicated.size) .metadata.name }}
{{- $osds := include "sp.osds" (list $placement $root) }}
{{- if eq .metadata.name $main }}{{ $mainOsds = $osds }}{{ end }}
{{- if lt $rank (dig $osds "rank" "~" $found) }}{{ $_ := set $found $osds (dict "rank" $rank "placement" $placement) }}{{ end }}
{{- end }}
{{- end }}

{{- if and ((($cluster.spec | default dict).external) | default dict).enable (not $anyReady) }}
{{- fail "Rook is in external mode here, and cannot make a pool or a key: see External Ceph in docs/install.md. `kubectl proximity doctor` prints the commands." }}
{{- end }}
{{- $current := include "sp.placement" ($ours.spec | default dict) | fromJson }}
{{- $osds := include "sp.osds" (list $current $root) }}
{{- if and $current.replicated.size (hasKey $found $osds) }}{{ $found = pick $found $osds }}{{ end }}
{{- if hasKey $found $mainOsds }}{{ $found = pick $found $mainOsds }}{{ end }}

{{- $result := dict }}
{{- if gt (len $found) 1 }}
{{- fail "The CephBlockPools in this namespace use different OSDs, and no storage class names any: set rook.tenantPool to the one that tenants use." }}
{{- else if $found }}
{{- $given = dict }}
{{- $result = dict "placement" (first (values $found)).placement "copied" true }}
{{- else if and $wanted (or $pools $cluster) }}
{{- fail (printf "There is no CephBlockPool %s in namespace %s: correct rook.tenantPool." $wanted .Release.Namespace) }}
{{- else if $given.replicas }}
{{- $spec := merge (dict "replicated" (dict "size" $given.replicas)) $given }}
{{- $result = dict "placement" (include "sp.placement" $spec | fromJson) }}
{{- end }}

{{- with $result.placement }}
{{- /* Rook would name a new rule without regard to its root or its kind, and later reuse it. */}}
{{- if and (eq (.crushRoot | default $root) $root) (not .replicated.hybridStorage) (le (int .replicated.replicasPerFailureDomain) 1) }}
{{- $_ := set . "enableCrushUpdates" true }}
{{- end }}
{{- end }}
{{- /* A server-side apply may not change fields that `prepare` or Rook has written. */}}
{{- if and $ours (or (eq (dig "metadata" "annotations" "storage.node/placed" "" $ours) "prepare") (not $current.replicated.size)) }}
{{- $result = dict }}
{{- end }}
{{- $request := merge (dict "placementGroups" (.Values.rook.placementGroups | default 32)) $given }}
{{- if $wanted }}{{ $_ := set $request "tenantPool" $wanted }}{{ end }}
{{- set $result "request" $request | toJson }}
{{- end }}

{{/* rook.keyType, or nothing where Rook is too old to be told and makes aes keys anyway. */}}
{{- define "sp.keyType" -}}
{{- $type := include "sp.choice" (list . "rook.keyType" .Values.rook.keyType) }}
{{- if $type }}
{{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "cephclients.ceph.rook.io" | dig "spec" "versions" list) }}
{{- if not (dig "schema" "openAPIV3Schema" "properties" "spec" "properties" "security" "properties" "cephx" "properties" "keyType" "" .) }}
{{- if eq $type "aes256k" }}{{ fail "This Rook cannot be told a key's type, which takes 1.19.9, 1.20.5 or later: clear rook.keyType." }}{{ end }}
{{- $type = "" }}
{{- end }}
{{- end }}
{{- end }}
{{- $type }}
{{- end }}
