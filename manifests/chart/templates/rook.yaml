{{- if .Values.rook.enabled }}
{{- $pool := include "sp.pool" . }}
{{- include "sp.checkRook" . }}
{{- $request := include "sp.request" . | fromJson }}
{{- /* `prepare` owns pg_num, so that it can raise it with no GitOps tool putting it back. */}}
{{- $parameters := dict "pg_autoscale_mode" "off" -}}
# A pool of its own, so that the key on every node opens no tenant's data.
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata:
  name: {{ $pool | quote }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "sp.labels" "pool" | nindent 4 }}
  annotations:
    # `prepare` completes the spec from this and from the tenants' pool.
    storage.node/placement: {{ toJson $request | squote }}
    {{- /* Under any other name it may be someone's pool, so there `prepare` sets this once it has looked. */}}
    {{- if hasPrefix "storage-proximity" $pool }}
    # Lets Rook delete the pool while the probe image is still in it.
    rook.io/force-deletion: "true"
    {{- end }}
spec:
  {{- merge (dict "quotas" (dict "maxSize" .Values.rook.quota) "parameters" $parameters) (include "sp.givenPlacement" . | fromJson) | toYaml | nindent 2 }}
{{- range include "sp.pools" . | fromJsonArray }}
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata:
  name: {{ .pool | quote }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "sp.labels" "pool" | nindent 4 }}
  annotations:
    # `prepare` completes the spec from the pool behind this pool's storage classes.
    storage.node/placement: {{ pick $request "placementGroups" | toJson | squote }}
    {{- if hasPrefix "storage-proximity" .pool }}
    rook.io/force-deletion: "true"
    {{- end }}
spec:
  {{- dict "quotas" (dict "maxSize" $.Values.rook.quota) "parameters" (dict "pg_autoscale_mode" "off") | toYaml | nindent 2 }}
{{- end }}
{{- $reader := list }}
{{- $writer := list }}
{{- range include "sp.cephPools" . | fromJsonArray }}
{{- $reader = append $reader (printf "allow r class-read pool=%s, allow rw class-read pool=%s object_prefix rbd_header." . .) }}
{{- if include "sp.writes" $ }}{{ $reader = append $reader (printf "allow rw pool=%s object_prefix rbd_data.scratch." .) }}{{ end }}
{{- $writer = append $writer (printf "allow rwx pool=%s" .) }}
{{- end }}
{{- $keyType := include "sp.keyType" . }}
{{- range $suffix, $caps := dict "" (join ", " $reader) "-prepare" (join ", " $writer) }}
---
apiVersion: ceph.rook.io/v1
kind: CephClient
metadata:
  name: {{ include "sp.user" $ }}{{ $suffix }}
  namespace: {{ $.Release.Namespace }}
spec:
  caps:
    mon: allow r
    osd: {{ $caps | quote }}
  {{- with $keyType }}
  security:
    # Without a policy Rook keeps a key of another type.
    cephx: {keyType: {{ . }}, keyRotationPolicy: KeyGeneration}
  {{- end }}
{{- end }}
{{- end }}
