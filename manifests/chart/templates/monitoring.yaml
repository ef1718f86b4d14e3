{{- if include "sp.switch" (list .Values.monitoring.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor")) }}
{{- $labels := merge (dict) (.Values.monitoring.labels | default dict) (dict "app.kubernetes.io/name" "storage-proximity") }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: storage-proximity
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: storage-proximity
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      # Keeps the `node` that a series names itself, since `steer` reports on other nodes than its own.
      honorLabels: true
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: storage-proximity
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "docs/runbooks.md" .Values.monitoring.runbookUrl | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: storage-proximity-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    grafana_dashboard: "1"
data:
  storage-proximity.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
