{{/*
What the chart asks of Rook. It leaves the probe pool's placement out, Rook waits, and `prepare` fills it in
from the CRUSH rule that Ceph really uses (agent/rook/). `lookup` sees nothing under `helm template` and Argo CD.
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

{{/* A CephBlockPool -> "true" if it holds tenants' data. spec.name is set only on Ceph's built-in pools. */}}
{{- define "sp.isTenants" -}}
{{- $isOurs := eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "storage-proximity" }}
{{- $hasSize := or (dig "spec" "replicated" "size" 0 .) (dig "spec" "erasureCoded" "dataChunks" 0 .) }}
{{- if and $hasSize (not (or $isOurs .spec.name .metadata.deletionTimestamp)) }}true{{ end }}
{{- end }}

{{/* -> the first probe pool as it is in the cluster, as JSON. It is empty before the first install. */}}
{{- define "sp.standingPool" -}}
{{- $found := dict }}
{{- range (include "sp.lookup" (list . "CephBlockPool") | fromJson).items }}
{{- if eq .metadata.name (include "sp.pool" $) }}{{ $found = . }}{{ end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/* Refuse what could never work, where Helm can see it. */}}
{{- define "sp.checkRook" -}}
{{- $pools := (include "sp.lookup" (list . "CephBlockPool") | fromJson).items }}
{{- $cluster := first (include "sp.lookup" (list . "CephCluster") | fromJson).items | default dict }}
{{- $anyReady := false }}
{{- $tenants := list }}
{{- range $pools }}
{{- $anyReady = or $anyReady (eq (dig "status" "phase" "" .) "Ready") }}
{{- if include "sp.isTenants" . }}{{ $tenants = append $tenants .metadata.name }}{{ end }}
{{- $isOurs := eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "storage-proximity" }}
{{- if and (not $isOurs) (has .metadata.name (include "sp.cephPools" $ | fromJsonArray)) }}
{{- $key := ternary "config.ceph.pool" "its entry in config.pools" (eq .metadata.name (include "sp.pool" $)) }}
{{- fail (printf "Pool %s is not ours, and the agents' key would read its data: set %s to a new name." .metadata.name $key) }}
{{- end }}
{{- end }}
{{- if and ((($cluster.spec | default dict).external) | default dict).enable (not $anyReady) }}
{{- fail "Rook is in external mode here, and cannot make a pool or a key: see External Ceph in docs/install.md. `kubectl proximity doctor` prints the commands." }}
{{- end }}
{{- $wanted := .Values.rook.tenantPool }}
{{- if and $wanted (or $pools $cluster) (not (has $wanted $tenants)) }}
{{- fail (printf "There is no CephBlockPool %s in namespace %s: correct rook.tenantPool." $wanted .Release.Namespace) }}
{{- end }}
{{- end }}

{{/* -> what `prepare` is asked for, as JSON. rook.placement counts only where Helm sees no pool to copy. */}}
{{- define "sp.request" -}}
{{- $given := dict }}
{{- range $key, $value := .Values.rook.placement }}{{ if $value }}{{ $_ := set $given $key $value }}{{ end }}{{ end }}
{{- range (include "sp.lookup" (list . "CephBlockPool") | fromJson).items }}
{{- if include "sp.isTenants" . }}{{ $given = dict }}{{ end }}
{{- end }}
{{- with .Values.rook.tenantPool }}{{ $given = dict "tenantPool" . }}{{ end }}
{{- set $given "placementGroups" (.Values.rook.placementGroups | default 32) | toJson }}
{{- end }}

{{/* -> the part of the spec that the operator keeps in Git by setting rook.placement.replicas, as JSON. */}}
{{- define "sp.givenPlacement" -}}
{{- $request := include "sp.request" . | fromJson }}
{{- $standing := include "sp.standingPool" . | fromJson }}
{{- /* A server-side apply may not change fields that `prepare` or Rook has written. */}}
{{- $isPrepares := eq (dig "metadata" "annotations" "storage.node/placed" "" $standing) "prepare" }}
{{- $awaitsPrepare := and $standing (not (dig "spec" "replicated" "size" 0 $standing)) }}
{{- $spec := dict }}
{{- if and $request.replicas (not (or $isPrepares $awaitsPrepare)) }}
{{- $spec = pick $request "crushRoot" "deviceClass" }}
{{- $_ := set $spec "failureDomain" ($request.failureDomain | default "host") }}
{{- $_ = set $spec "replicated" (dict "size" $request.replicas) }}
{{- /* Rook would name a new rule without regard to its root, and later reuse it. */}}
{{- if has ($request.crushRoot | default "") (list "" (include "sp.crushRoot" .)) }}{{ $_ = set $spec "enableCrushUpdates" true }}{{ end }}
{{- end }}
{{- toJson $spec }}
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
