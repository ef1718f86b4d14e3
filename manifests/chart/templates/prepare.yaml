{{- with include "sp.prepareSecret" . }}
apiVersion: batch/v1
kind: Job
metadata:
  name: storage-proximity-prepare
  namespace: {{ $.Release.Namespace }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- include "sp.labels" "prepare" | nindent 8 }}
    spec:
      {{- include "sp.pod" $ | nindent 6 }}
      {{- include "sp.tolerations" $ | nindent 6 }}
      automountServiceAccountToken: false
      hostNetwork: true
      restartPolicy: Never
      containers:
        - {{ include "sp.container" (list $ "prepare") | indent 10 | trim }}
          # Rook makes the pool a little after the chart asks for it.
          args: [prepare, --wait=120]
          {{- include "sp.unprivileged" $ | nindent 10 }}
          volumeMounts:
            {{- include "sp.cephMounts" $ | nindent 12 }}
      volumes:
        {{- include "sp.cephVolumes" (dict "root" $ "file" "prepare.yaml" "secret" . "optional" false) | nindent 8 }}
{{- end }}
