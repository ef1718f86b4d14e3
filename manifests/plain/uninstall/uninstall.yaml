# Rendered from manifests/chart by `make manifests`. Change it with kustomization.yaml.
---
# Source: storage-proximity/templates/uninstall.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: storage-proximity-uninstall
  namespace: rook-ceph
  annotations: {"helm.sh/hook":"pre-delete","helm.sh/hook-delete-policy":"before-hook-creation,hook-succeeded","helm.sh/hook-weight":"-1"}
---
# Source: storage-proximity/templates/uninstall.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: storage-proximity-uninstall
  annotations: {"helm.sh/hook":"pre-delete","helm.sh/hook-delete-policy":"before-hook-creation,hook-succeeded","helm.sh/hook-weight":"-1"}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
# Source: storage-proximity/templates/uninstall.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: storage-proximity-uninstall
  annotations: {"helm.sh/hook":"pre-delete","helm.sh/hook-delete-policy":"before-hook-creation,hook-succeeded","helm.sh/hook-weight":"-1"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: storage-proximity-uninstall}
subjects:
  - {kind: ServiceAccount, name: storage-proximity-uninstall, namespace: rook-ceph}
---
# Source: storage-proximity/templates/uninstall.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: storage-proximity-uninstall
  namespace: rook-ceph
  annotations: {"helm.sh/hook":"pre-delete","helm.sh/hook-delete-policy":"before-hook-creation,hook-succeeded","helm.sh/hook-weight":"-1"}
rules:
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [delete]
    resourceNames: [storage-proximity, storage-proximity-steer, storage-proximity-prepare]
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [delete]
    resourceNames: [storage-proximity, storage-proximity-steer, storage-proximity-prepare]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
# Source: storage-proximity/templates/uninstall.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: storage-proximity-uninstall
  namespace: rook-ceph
  annotations: {"helm.sh/hook":"pre-delete","helm.sh/hook-delete-policy":"before-hook-creation,hook-succeeded","helm.sh/hook-weight":"-1"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: storage-proximity-uninstall}
subjects:
  - {kind: ServiceAccount, name: storage-proximity-uninstall, namespace: rook-ceph}
---
# Source: storage-proximity/templates/uninstall.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: storage-proximity-uninstall
  namespace: rook-ceph
  annotations: {"helm.sh/hook":"pre-delete","helm.sh/hook-delete-policy":"before-hook-creation,hook-succeeded"}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: storage-proximity
        app.kubernetes.io/component: uninstall
    spec:
      enableServiceLinks: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: storage.node/remote, operator: Exists}
        - {key: storage.node/degraded, operator: Exists}
        - {key: storage.node/reserved, operator: Exists}
        - {key: storage.node/unprobed, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      serviceAccountName: storage-proximity-uninstall
      hostNetwork: true
      restartPolicy: Never
      containers:
        - name: uninstall
          image: "storage-proximity:0.3.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          command: [sh, -ec]
          args:
            - |
              storage-proximity cleanup --stop-agents=rook-ceph
              # A killed fio holds the image open for 30 s. A broken Ceph must not block the uninstall.
              storage-proximity prepare --remove --wait=35 || echo "The probe image was not removed."
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/storage-proximity, readOnly: true}
            - {name: key, mountPath: /etc/storage-proximity-key, readOnly: true}
            - {name: monitors, mountPath: /etc/storage-proximity-monitors, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: storage-proximity
            items: [{key: prepare.yaml, path: config.yaml}]
        - name: key
          secret:
            secretName: rook-ceph-client-storage-proximity-prepare
            optional: true
            items: [{key: userKey, path: userKey}]
        - name: monitors
          configMap:
            name: rook-ceph-mon-endpoints
            optional: true
            items: [{key: data, path: data}]


