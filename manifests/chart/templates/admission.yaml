{{- if and (include "sp.reserve" .) (not (include "sp.admission" .)) }}
{{- fail "The reserve needs the admission policy, which gives storage pods its toleration: set admission.enabled=true." }}
{{- end }}
{{- if include "sp.admission" . }}
{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = printf "admissionregistration.k8s.io/%s" . }}
{{- end }}
{{- end }}
{{- if not $version }}
{{- fail "This cluster does not serve MutatingAdmissionPolicy. On Kubernetes 1.34 or later, start the API server with --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true. Or use preset=akash, whose fences need no admission policy." }}
{{- end }}
{{- /*
A policy sees claims only one at a time, as its parameter, and does not run at all where there is none. So
there are two. The first treats every claim as Ceph's. The second runs for each claim of another class and
notes it on the pod. Their order is not defined, so both work out the whole result from those notes.
*/}}
{{- $classes := .Values.admission.storageClasses }}
{{- range $byClaim := ternary (list false true) (list false) (not (empty $classes)) }}
{{- $name := ternary "storage-proximity-claims" "storage-proximity" $byClaim }}
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  # A pod that is not steered has no tolerations, which keeps it near storage: the safe side.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  {{- if $byClaim }}
  paramKind: {apiVersion: v1, kind: PersistentVolumeClaim}
  {{- end }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: not-tied-to-a-node
      expression: >-
        !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet') &&
        !('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))
    {{- if $byClaim }}
    - name: mounts-this-claim-of-another-class
      expression: >-
        object.spec.?volumes.orValue([]).exists(v, v.?persistentVolumeClaim.claimName.orValue('') == params.metadata.name)
        && !(params.spec.?storageClassName.orValue('') in {{ append $classes "" | toJson }})
    {{- end }}
  variables:
    - name: notes
      expression: object.metadata.?annotations.orValue({})
    - name: was
      expression: variables.notes[?'storage.node/steered'].orValue('')
    - name: otherClaims
      expression: >-
        variables.notes[?'storage.node/other-claims'].orValue(''){{ if $byClaim }} + params.metadata.name + ','{{ end }}
    - name: mountsCeph
      expression: >-
        object.spec.?volumes.orValue([]).exists(v, has(v.rbd) || has(v.cephfs) ||
        v.?csi.driver.orValue('').endsWith('csi.ceph.com') ||
        (has(v.persistentVolumeClaim) && !(v.persistentVolumeClaim.claimName in variables.otherClaims.split(','))) ||
        (has(v.ephemeral){{ if $classes }} &&
        v.ephemeral.volumeClaimTemplate.spec.?storageClassName.orValue('') in {{ append $classes "" | toJson }}{{ end }}))
    - name: labelled
      expression: object.metadata.?labels[?'storage.node/needs-storage'].orValue('') == 'true'
    - name: kind
      expression: >-
        request.namespace == '{{ $.Release.Namespace }}' ? 'rook' :
        variables.was == 'labelled' || (variables.was == '' && variables.labelled) ? 'labelled' :
        variables.mountsCeph ? 'storage' : 'other'
    - name: near
      expression: variables.kind in ['storage', 'labelled']
    - name: tolerated
      expression: >-
        (variables.near ? ['reserved'] : variables.kind == 'rook' ? ['remote', 'degraded', 'reserved'] :
        ['remote', 'degraded']).map(k, 'storage.node/' + k)
    - name: tiers
      expression: >-
        variables.near ? ['enabled', 'local', 'network'] : variables.kind == 'other' ? ['remote'] : []
    - name: weights
      expression: "{'enabled': 100, 'local': 67, 'network': 33, 'remote': 100}"
    - name: tolerations
      expression: object.spec.?tolerations.orValue([])
    - name: terms
      expression: >-
        object.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])
    # What the other policy added, when a claim now shows that this is no storage pod after all.
    - name: undo
      expression: variables.was == 'storage' && variables.kind == 'other'
    - name: staleTolerations
      expression: >-
        !variables.undo ? [] : variables.tolerations.transformList(i, t,
        t.?key.orValue('') == 'storage.node/reserved' && t.?value.orValue('') == 'true', i)
    - name: staleTerms
      expression: >-
        !variables.undo ? [] : variables.terms.transformList(i, t,
        t.preference.?matchExpressions.orValue([]).exists(e, e.key == 'storage.node/tier' && has(e.values) &&
        variables.weights[?e.values[0]] == optional.of(t.weight)), i)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}]) +
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          (variables.otherClaims == '' ? [] : [JSONPatch{op: 'add',
          path: '/metadata/annotations/storage.node~1other-claims', value: variables.otherClaims}]) +
          (variables.kind == variables.was ? [] :

          [JSONPatch{op: 'add', path: '/metadata/annotations/storage.node~1steered', value: variables.kind}] +
          (variables.near ? [JSONPatch{op: 'add', path: '/metadata/labels/storage.node~1needs-storage', value: 'true'}] :
          variables.undo && variables.labelled ? [JSONPatch{op: 'remove', path: '/metadata/labels/storage.node~1needs-storage'}] : []) +

          (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}]) +
          variables.tolerated.map(k, JSONPatch{op: 'add', path: '/spec/tolerations/-',
          value: {'key': k, 'operator': 'Equal', 'value': 'true'}}) +
          (size(variables.staleTolerations) == 0 ? [] :
          [JSONPatch{op: 'remove', path: '/spec/tolerations/' + string(variables.staleTolerations.max())}]) +

          (size(variables.tiers) == 0 ? [] :
          (has(object.spec.affinity) ? [] : [JSONPatch{op: 'add', path: '/spec/affinity', value: {}}]) +
          (object.spec.?affinity.?nodeAffinity.hasValue() ? [] :
          [JSONPatch{op: 'add', path: '/spec/affinity/nodeAffinity', value: {}}]) +
          (size(variables.terms) > 0 ? [] : [JSONPatch{op: 'add',
          path: '/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution', value: []}]) +
          variables.tiers.map(tier, JSONPatch{op: 'add',
          path: '/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/-',
          value: {'weight': dyn(variables.weights[tier]), 'preference': dyn({'matchExpressions':
          [{'key': dyn('storage.node/tier'), 'operator': dyn('In'), 'values': dyn([tier])}]})}}) +
          [1, 2, 3].filter(n, n <= size(variables.staleTerms)).map(n, JSONPatch{op: 'remove',
          path: '/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/' +
          string(variables.staleTerms[size(variables.staleTerms) - n])})))
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  {{- if $byClaim }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
{{- end }}
{{- end }}
