{{- $file := include "sp.identityFile" . }}
{{- /* A mounted file does not follow a rename, so its directory is mounted, unless that is all of /etc. */}}
{{- $fileMount := ternary $file (dir $file) (has (dir $file) (list "/" "/etc" "/run" "/var/run")) }}
{{- $hostPaths := dict }}
{{- range $source := include "sp.sources" . | fromJsonArray }}
{{- with (get (include "sp.known" $ | fromJson).sources $source).hostPath }}
{{- $_ := set $hostPaths $source (ternary $fileMount . (eq $source "file")) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: storage-proximity
  namespace: {{ .Release.Namespace }}
{{- $account := dict "root" . "account" "storage-proximity" }}
{{- include "sp.grant" (merge (dict "rules" (dict "nodes" "get, list, watch, patch" "nodes/status" "patch")) $account) }}
{{- /* Events about a Node live in the default namespace. */}}
{{- include "sp.grant" (merge (dict "name" "storage-proximity-events" "namespace" "default" "rules" (dict "events" "create")) $account) }}
{{- if .Values.rook.enabled }}
{{- include "sp.grant" (merge (dict "namespace" .Release.Namespace "rules" (dict "pods" "list, watch")) $account) }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: storage-proximity
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "sp.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "sp.labels" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ .Values.agent.maxUnavailable | default "51%" }}}
  template:
    metadata:
      labels:
        {{- include "sp.labels" "agent" | nindent 8 }}
      annotations:
        storage.node/config-checksum: {{ include "sp.agentConfig" . | sha256sum }}
    spec:
      {{- include "sp.pod" . | nindent 6 }}
      serviceAccountName: storage-proximity
      # Ceph CSI uses the host's network, so that is the path to measure.
      hostNetwork: true
      dnsPolicy: Default
      priorityClassName: {{ .Values.agent.priorityClassName | quote }}
      terminationGracePeriodSeconds: 5
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations:
        - operator: Exists
      containers:
        - {{ include "sp.container" (list . "agent") | indent 10 | trim }}
          args:
            - run
            - --listen=$(NODE_IP):{{ .Values.agent.metricsPort }}
            - --log-format={{ include "sp.logFormat" . }}
            {{- with include "sp.choice" (list . "agent.logLevel" .Values.agent.logLevel) }}
            - --log-level={{ . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          ports:
            - {name: metrics, containerPort: {{ .Values.agent.metricsPort }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 60
            timeoutSeconds: 10
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            # Kubernetes gives an added capability only to root. fw_cfg is readable only by root, too.
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_RAW]}
          volumeMounts:
            {{- include "sp.cephMounts" . | nindent 12 }}
            {{- range $source, $path := $hostPaths }}
            - {name: {{ $source }}, mountPath: /host{{ $path }}, readOnly: true}
            {{- end }}
            {{- if .Values.identitySecretName }}
            - {name: identity, mountPath: /etc/storage-proximity-identity, readOnly: true}
            {{- end }}
      volumes:
        {{- include "sp.cephVolumes" (dict "root" . "file" "agent.yaml" "secret" (include "sp.agentSecret" .) "optional" false) | nindent 8 }}
        {{- range $source, $path := $hostPaths }}
        - name: {{ $source }}
          hostPath: {path: {{ $path }}, type: {{ ternary "FileOrCreate" "DirectoryOrCreate" (eq $path $file) }}}
        {{- end }}
        {{- with .Values.identitySecretName }}
        - name: identity
          secret: {secretName: {{ . }}}
        {{- end }}
