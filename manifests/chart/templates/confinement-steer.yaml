{{- $account := printf "system:serviceaccount:%s:storage-proximity" .Release.Namespace }}
{{- if include "sp.rescue" . }}
---
# Before an eviction, `steer` asks whether the replacement would be admitted, and whether its ConfigMaps and
# Secrets exist. RBAC cannot grant a dry run alone, so this policy stays even where confinement is off.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: storage-proximity-dry-runs
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, configmaps, secrets]}
  matchConditions:
    - name: steer
      expression: request.userInfo.username == '{{ $account }}-steer'
  validations:
    - message: steer may create this only as a dry run
      expression: >-
        request.dryRun || (request.resource.resource == 'pods' && request.namespace == '{{ .Release.Namespace }}')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: storage-proximity-dry-runs
spec:
  policyName: storage-proximity-dry-runs
  validationActions: [Deny]
{{- end }}
{{- if .Values.confinement.enabled }}
{{- if include "sp.makesPods" . }}
---
# Whoever can make any pod in Rook's namespace can mount Ceph's admin key. `steer` can make only fences and holds.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: storage-proximity-fences
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, DELETE], resources: [pods]}
  matchConditions:
    - name: steer
      expression: request.userInfo.username == '{{ $account }}-steer'
    - name: in-our-namespace
      expression: request.namespace == '{{ .Release.Namespace }}'
  validations:
    - message: steer may create and delete only fences and holds
      expression: >-
        (object == null ? oldObject : object).metadata.?labels[?'app.kubernetes.io/component'].orValue('') in ['fence', 'hold']
    - message: a fence only sleeps, with no volumes, secrets or privileges
      expression: >-
        object == null || (!has(object.spec.volumes) && !has(object.spec.initContainers) &&
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) &&
        object.spec.containers.all(c, c.image == '{{ include "sp.image" . }}' && c.command == ['sleep', 'infinity'] &&
        dyn(c).all(k, k in ['name', 'image', 'imagePullPolicy', 'command', 'resources', 'securityContext',
        'terminationMessagePath', 'terminationMessagePolicy', 'ports']) && c.securityContext.allowPrivilegeEscalation == false))
    - message: only a hold that never runs may name ports
      expression: >-
        object == null || object.spec.containers.all(c, !has(c.ports)) ||
        (!has(object.spec.nodeName) && 'storage.node/hold' in object.spec.?nodeSelector.orValue({}))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: storage-proximity-fences
spec:
  policyName: storage-proximity-fences
  validationActions: [Deny]
{{- end }}
{{- if include "sp.webhook" . }}
---
# Whoever can patch a webhook can make it refuse or see anything. `steer` can change only its certificates.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: storage-proximity-webhook
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations]
  matchConditions:
    - name: steer
      expression: request.userInfo.username == '{{ $account }}-steer'
  validations:
    - message: steer may change only the certificates of its webhook
      expression: >-
        size(object.?webhooks.orValue([])) == 1 &&
        [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]].all(p,
        p[0].webhooks[0].all(k, k == 'clientConfig' || (k in p[1].webhooks[0] && p[0].webhooks[0][k] == p[1].webhooks[0][k])) &&
        p[0].webhooks[0].clientConfig.?service == p[1].webhooks[0].clientConfig.?service &&
        p[0].metadata.?labels == p[1].metadata.?labels && p[0].metadata.?annotations == p[1].metadata.?annotations &&
        p[0].metadata.?finalizers == p[1].metadata.?finalizers &&
        p[0].metadata.?ownerReferences == p[1].metadata.?ownerReferences)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: storage-proximity-webhook
spec:
  policyName: storage-proximity-webhook
  validationActions: [Deny]
{{- end }}
{{- if include "sp.amendsPods" . }}
---
# Whoever can patch a pod can change its image. `steer` can give a waiting pod only what its webhook would.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: storage-proximity-pool-labels
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, namespaces]}
  matchConditions:
    - name: steer
      expression: request.userInfo.username == '{{ $account }}-steer'
  validations:
    - message: steer may change only the storage.node labels, annotation and tolerations of a waiting pod
      expression: >-
        !has(dyn(oldObject).spec.nodeName) &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]].all(p,
        p[0].spec.all(k, k == 'tolerations' || (k in p[1].spec && p[0].spec[k] == p[1].spec[k])) &&
        p[0].spec.?tolerations.orValue([]).all(t, t.?key.orValue('').startsWith('storage.node/') ||
        t in p[1].spec.?tolerations.orValue([])) &&
        p[0].metadata.?annotations.orValue({}).all(k, k == 'storage.node/steered' ||
        p[1].metadata.?annotations[?k] == optional.of(p[0].metadata.annotations[k])) &&
        p[0].metadata.?labels.orValue({}).all(k, k.startsWith('storage.node/needs-') ||
        p[1].metadata.?labels[?k] == optional.of(p[0].metadata.labels[k])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: storage-proximity-pool-labels
spec:
  policyName: storage-proximity-pool-labels
  validationActions: [Deny]
{{- end }}
{{- if include "sp.binds" . }}
{{- $tests := list }}
{{- range include "sp.storagePods" . | fromJsonArray }}
{{- $parts := list }}
{{- range splitList "," . }}
{{- $pair := splitList "=" . }}
{{- $label := printf "params.metadata.?labels[?'%s']" (first $pair) }}
{{- $parts = append $parts (ternary (printf "%s == optional.of('%s')" $label (last $pair)) (printf "%s.hasValue()" $label) (contains "=" .)) }}
{{- end }}
{{- $tests = append $tests (printf "(%s)" (join " && " $parts)) }}
{{- end }}
---
# An Eviction or a Binding shows nothing of its pod, so the next policy takes the namespace's pods as
# parameters. That must cost no one else's requests anything, so `steer` has to mark its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: storage-proximity-marks
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction, pods/binding]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
    - name: steer
      expression: request.userInfo.username == '{{ $account }}-steer'
  validations:
    # From Kubernetes 1.35, admission adds the node's zone and region to a binding before this sees it.
    - message: steer must mark an eviction or binding as its own, and add nothing else
      expression: >-
        request.subResource == 'status' || (!has(object.metadata.annotations) &&
        object.metadata.?labels[?'storage.node/moved-by'] == optional.of('steer') &&
        object.metadata.labels.all(k, k == 'storage.node/moved-by' ||
        k.startsWith('topology.kubernetes.io/') || k.startsWith('topology.k8s.io/')))
    - message: steer may change only the node that a waiting pod is nominated for
      expression: >-
        request.subResource != 'status' || (!has(dyn(object).spec.nodeName) &&
        [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]].all(p,
        p[0].status.all(k, k == 'nominatedNodeName' || (k in p[1].status && p[0].status[k] == p[1].status[k])) &&
        p[0].metadata.?labels == p[1].metadata.?labels && p[0].metadata.?annotations == p[1].metadata.?annotations &&
        p[0].metadata.?finalizers == p[1].metadata.?finalizers))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: storage-proximity-marks
spec:
  policyName: storage-proximity-marks
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: storage-proximity-moves
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    objectSelector:
      matchLabels: {storage.node/moved-by: steer}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction, pods/binding]}
  matchConditions:
    - name: this-pod
      expression: params.metadata.name == request.name
  validations:
    - message: steer may move only storage pods, and restart only an RBD plug-in
      expression: >-
        (request.subResource == 'eviction' && params.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet') &&
        params.spec.containers.exists(c, '--type=rbd' in c.?args.orValue([]))) ||
        request.namespace != '{{ .Release.Namespace }}' &&
        !params.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ['DaemonSet', 'Node']) &&
        ({{ join " || " $tests }}
        {{- if or (include "sp.admission" .) (eq (include "sp.effect" .) "NoSchedule") }}
        {{- /* A pod that the webhook never saw has no label, and its replacement is kept away all the same. */}} ||
        (!params.metadata.?annotations[?'storage.node/steered'].hasValue() &&
        params.spec.?volumes.orValue([]).exists(v, has(v.persistentVolumeClaim)))
        {{- end }}
        {{- if and (include "sp.rescue" .) .Values.rescue.makeRoom }}
        {{- /* To make room, it moves pods that have no claim, and a controller that makes them again. */}} ||
        (request.namespace != 'kube-system' &&
        !params.spec.?volumes.orValue([]).exists(v, has(v.persistentVolumeClaim) || has(v.ephemeral)) &&
        params.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ['StatefulSet', 'ReplicaSet', 'ReplicationController']))
        {{- end }})
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: storage-proximity-moves
spec:
  policyName: storage-proximity-moves
  paramRef: {selector: {}, parameterNotFoundAction: Deny}
  validationActions: [Deny]
{{- end }}
{{- if include "sp.gpuReserve" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: storage-proximity-runtimes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [node.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [runtimeclasses]}
  matchConditions:
    - name: steer
      expression: request.userInfo.username == '{{ $account }}-steer'
  validations:
    - message: steer may change only its own toleration in a RuntimeClass
      expression: >-
        [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]].all(p,
        p[0].?scheduling.?tolerations.orValue([]).all(t, t.?key.orValue('') == 'storage.node/gpu' ||
        t in p[1].?scheduling.?tolerations.orValue([])) &&
        p[0].?scheduling.?nodeSelector == p[1].?scheduling.?nodeSelector && p[0].?overhead == p[1].?overhead &&
        p[0].metadata.?labels == p[1].metadata.?labels && p[0].metadata.?annotations == p[1].metadata.?annotations &&
        p[0].metadata.?finalizers == p[1].metadata.?finalizers &&
        p[0].metadata.?ownerReferences == p[1].metadata.?ownerReferences)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: storage-proximity-runtimes
spec:
  policyName: storage-proximity-runtimes
  validationActions: [Deny]
{{- end }}
{{- end }}
