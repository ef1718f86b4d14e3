apiVersion: v1
kind: ConfigMap
metadata:
  name: storage-proximity
  namespace: {{ .Release.Namespace }}
data:
  agent.yaml: |
    {{- include "sp.agentConfig" . | nindent 4 }}
  prepare.yaml: |
    ceph:
      user: {{ ternary (printf "%s-prepare" (include "sp.user" .)) .Values.external.prepareUser .Values.rook.enabled }}
      {{- include "sp.ceph" . | nindent 6 }}
  {{- if include "sp.steer" . }}
  steer.yaml: |
    {{- include "sp.steerConfig" . | nindent 4 }}
  {{- end }}
