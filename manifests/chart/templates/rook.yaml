{{- if .Values.rook.enabled }}
{{- $pool := include "sp.pool" . }}
{{- $placement := .Values.rook.placement }}
{{- if .Capabilities.APIVersions.Has "ceph.rook.io/v1/CephBlockPool" }}
{{- $found := dict }}
{{- range (lookup "ceph.rook.io/v1" "CephBlockPool" .Release.Namespace "").items }}
{{- $ours := eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "storage-proximity" }}
{{- if and (eq .metadata.name $pool) (not $ours) }}
{{- fail (printf "Pool %s is not ours, and the agents' key would read its data: set config.ceph.pool to a new name." $pool) }}
{{- end }}
{{- /* spec.name is set only on Ceph's built-in pools. */}}
{{- if and (not $ours) (not .spec.name) (has $.Values.rook.tenantPool (list "" .metadata.name)) }}
{{- $where := dict "failureDomain" (.spec.failureDomain | default "host") "crushRoot" (.spec.crushRoot | default "") "deviceClass" (dig "replicated" "hybridStorage" "primaryDeviceClass" (.spec.deviceClass | default "") .spec) }}
{{- $key := toJson $where }}
{{- $_ := set $found $key (set $where "replicas" (dig "replicated" "size" 0 .spec | default 2)) }}
{{- end }}
{{- end }}
{{- if gt (len $found) 1 }}
{{- fail "The CephBlockPools in this namespace use different OSDs: set rook.tenantPool to the one that tenants use." }}
{{- else if $found }}
{{- $placement = first (values $found) }}
{{- else if .Values.rook.tenantPool }}
{{- fail (printf "There is no CephBlockPool %s in namespace %s: correct rook.tenantPool." .Values.rook.tenantPool .Release.Namespace) }}
{{- end }}
{{- end -}}
# A pool of its own, so that the key on every node opens no tenant's data.
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata:
  name: {{ $pool }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "sp.labels" "pool" | nindent 4 }}
spec:
  # These must match the tenants' pool, so that the probe crosses the same OSD hosts.
  failureDomain: {{ $placement.failureDomain }}
  {{- with $placement.crushRoot }}
  crushRoot: {{ . }}
  {{- end }}
  {{- with $placement.deviceClass }}
  deviceClass: {{ . }}
  {{- end }}
  replicated:
    size: {{ $placement.replicas }}
    requireSafeReplicaSize: false
  quotas:
    maxSize: {{ .Values.rook.quota }}
  parameters:
    pg_autoscale_mode: "off"
    pg_num: {{ .Values.rook.placementGroups | quote }}
{{- $reader := printf "allow r class-read pool=%s, allow rw class-read pool=%s object_prefix rbd_header." $pool $pool }}
{{- range $suffix, $caps := dict "" $reader "-prepare" (printf "allow rwx pool=%s" $pool) }}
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
  {{- with $.Values.rook.keyType }}
  security:
    cephx: {keyType: {{ . }}}
  {{- end }}
{{- end }}
{{- end }}
