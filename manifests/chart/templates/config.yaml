{{- include "sp.check" . }}{{ include "sp.checkPools" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: storage-proximity
  namespace: {{ .Release.Namespace }}
data:
  agent.yaml: |
    {{- include "sp.agentConfig" . | nindent 4 }}
  prepare.yaml: |
    {{- include "sp.prepareConfig" . | nindent 4 }}
  {{- if include "sp.steer" . }}
  steer.yaml: |
    {{- include "sp.steerConfig" . | nindent 4 }}
  {{- end }}
