{{- if and (include "sp.reserve" .) (not (include "sp.softReserve" .)) (not (include "sp.admission" .)) }}
{{- fail "The reserve needs the admission policy, which gives storage pods its toleration: set admission.enabled=true." }}
{{- end }}
{{- $steers := include "sp.admission" . }}
{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = printf "admissionregistration.k8s.io/%s" . }}
{{- end }}
{{- end }}
{{- if and $steers (not $version) }}
{{- fail "This cluster does not serve MutatingAdmissionPolicy. On Kubernetes 1.34 or later, start the API server with --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true. Or use preset=akash, whose fences need no admission policy." }}
{{- end }}
{{- /* Fences for several pools go by a pod's labels, which are best set before the scheduler first sees it. */}}
{{- $onlyLabels := and $version (not $steers) (not (kindIs "bool" .Values.admission.enabled)) (include "sp.fence" .) (include "sp.severalPools" .) }}
{{- if or $steers $onlyLabels }}
{{- /*
A policy sees claims only one at a time, as its parameter, and does not run at all where there is none. So
there are two. The first treats every claim as Ceph's, and as needing every pool. The second runs for each claim
whose class tells more, and notes that on the pod. Their order is not defined, so both work out the whole
result from those notes.
*/}}
{{- $classes := .Values.admission.storageClasses }}
{{- $pools := list "default" }}
{{- $tierKeys := dict "default" "storage.node/tier" }}
{{- $poolOf := dict "" "default" }}
{{- range $pool := include "sp.pools" . | fromJsonArray }}
{{- $pools = append $pools $pool.name }}
{{- $_ := set $tierKeys $pool.name (printf "storage.node/tier.%s" $pool.name) }}
{{- range $pool.storageClasses }}{{ $_ := set $poolOf . $pool.name }}{{ end }}
{{- if $classes }}{{ $classes = concat $classes $pool.storageClasses | uniq }}{{ end }}
{{- end }}
{{- $several := gt (len $pools) 1 }}
{{- $policies := ternary (list false true) (list false) (or $several (not (empty $classes))) }}
{{- range $byClaim := ternary (list true) $policies (not $steers) }}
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
    - name: mounts-this-claim-whose-class-tells-more
      expression: >-
        object.spec.?volumes.orValue([]).exists(v, v.?persistentVolumeClaim.claimName.orValue('') == params.metadata.name)
        {{- if $several }}
        && has(params.spec.storageClassName)
        {{- else }}
        && !(params.spec.?storageClassName.orValue('') in {{ append $classes "" | toJson }})
        {{- end }}
    {{- end }}
  variables:
    - name: notes
      expression: object.metadata.?annotations.orValue({})
    - name: was
      expression: variables.notes[?'storage.node/steered'].orValue('')
    - name: otherClaims
      expression: >-
        variables.notes[?'storage.node/other-claims'].orValue('')
        {{- if and $byClaim $classes }} +
        (params.spec.storageClassName in {{ append $classes "" | toJson }} ? '' : params.metadata.name + ',')
        {{- end }}
    - name: cephVolumes
      expression: >-
        object.spec.?volumes.orValue([]).filter(v, has(v.rbd) || has(v.cephfs) ||
        v.?csi.driver.orValue('').endsWith('csi.ceph.com') ||
        (has(v.persistentVolumeClaim) && !(v.persistentVolumeClaim.claimName in variables.otherClaims.split(','))) ||
        (has(v.ephemeral){{ if $classes }} &&
        v.ephemeral.volumeClaimTemplate.spec.?storageClassName.orValue('') in {{ append $classes "" | toJson }}{{ end }}))
    {{- if $several }}
    - name: claimPools
      expression: >-
        variables.notes[?'storage.node/claim-pools'].orValue('')
        {{- if $byClaim }} +
        params.metadata.name + '=' + {{ toJson $poolOf }}[?params.spec.storageClassName].orValue('default') + ','
        {{- end }}
    # Empty where a volume's pool is not known.
    - name: volumePools
      expression: >-
        variables.cephVolumes.map(v, has(v.persistentVolumeClaim) ?
        {{ toJson $pools }}.filter(p, v.persistentVolumeClaim.claimName + '=' + p in variables.claimPools.split(',')).join() :
        !has(v.ephemeral) ? 'default' : !has(v.ephemeral.volumeClaimTemplate.spec.storageClassName) ? '' :
        {{ toJson $poolOf }}[?v.ephemeral.volumeClaimTemplate.spec.storageClassName].orValue('default'))
    - name: known
      expression: "variables.volumePools.all(p, p in {{ toJson $pools | replace "\"" "'" }})"
    - name: needed
      expression: >-
        size(variables.volumePools) == 0 ? ['default'] :
        {{ toJson $pools }}.filter(p, !variables.known || p in variables.volumePools)
    {{- end }}
    - name: labelled
      expression: object.metadata.?labels[?'storage.node/needs-storage'].orValue('') == 'true'
    - name: kind
      expression: >-
        request.namespace == '{{ $.Release.Namespace }}' ? 'rook' :
        variables.was == 'labelled' || (variables.was == '' && variables.labelled) ? 'labelled' :
        size(variables.cephVolumes) > 0 ? 'storage' : 'other'
    - name: near
      expression: variables.kind in ['storage', 'labelled']
    - name: tolerated
      expression: >-
        (variables.near ? ['reserved'] : variables.kind == 'rook' ? ['remote', 'degraded', 'reserved'] :
        ['remote', 'degraded']).map(k, 'storage.node/' + k)
    # Each is a label's key, a tier and the pool.
    - name: preferences
      expression: >-
        {{- $near := list }}
        {{- $far := list }}
        {{- range $pool := $pools }}
        {{- $far = append $far (list (get $tierKeys $pool) "remote" $pool) }}
        {{- range list "enabled" "local" "network" }}{{ $near = append $near (list (get $tierKeys $pool) . $pool) }}{{ end }}
        {{- end }}
        variables.near ? {{ toJson $near }}{{ if $several }}.filter(e, e[2] in variables.needed){{ end }} :
        variables.kind == 'other' ? {{ toJson $far }} : []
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
        !(variables.was in ['storage', 'labelled']) ? [] : variables.terms.transformList(i, t,
        t.preference.?matchExpressions.orValue([]).exists(e, has(e.values) && {{ toJson $near }}.exists(n,
        !(n in variables.preferences) && e.key == n[0] && e.values == [n[1]] && variables.weights[n[1]] == t.weight)), i)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.labels) ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}]) +
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          (variables.otherClaims == '' ? [] : [JSONPatch{op: 'add',
          path: '/metadata/annotations/storage.node~1other-claims', value: variables.otherClaims}]) +
          {{- if $several }}
          (variables.claimPools == '' ? [] : [JSONPatch{op: 'add',
          path: '/metadata/annotations/storage.node~1claim-pools', value: variables.claimPools}]) +
          (!(variables.near && variables.known) ? [] : {{ toJson $pools }}.map(p, JSONPatch{op: 'add',
          path: '/metadata/labels/storage.node~1needs-pool.' + p, value: string(p in variables.needed)})) +
          {{- end }}
          {{- if not $steers }}
          []
          {{- else }}
          (variables.kind == variables.was ? [] :

          [JSONPatch{op: 'add', path: '/metadata/annotations/storage.node~1steered', value: variables.kind}] +
          (variables.near ? [JSONPatch{op: 'add', path: '/metadata/labels/storage.node~1needs-storage', value: 'true'}] :
          variables.undo && variables.labelled ? [JSONPatch{op: 'remove', path: '/metadata/labels/storage.node~1needs-storage'}] : []) +

          (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}]) +
          variables.tolerated.map(k, JSONPatch{op: 'add', path: '/spec/tolerations/-',
          value: {'key': k, 'operator': 'Equal', 'value': 'true'}}) +
          (size(variables.staleTolerations) == 0 ? [] :
          [JSONPatch{op: 'remove', path: '/spec/tolerations/' + string(variables.staleTolerations.max())}]) +

          (size(variables.preferences) == 0 ? [] :
          (has(object.spec.affinity) ? [] : [JSONPatch{op: 'add', path: '/spec/affinity', value: {}}]) +
          (object.spec.?affinity.?nodeAffinity.hasValue() ? [] :
          [JSONPatch{op: 'add', path: '/spec/affinity/nodeAffinity', value: {}}]) +
          (size(variables.terms) > 0 ? [] : [JSONPatch{op: 'add',
          path: '/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution', value: []}]) +
          variables.preferences.map(e, JSONPatch{op: 'add',
          path: '/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/-',
          value: {'weight': dyn(variables.weights[e[1]]), 'preference': dyn({'matchExpressions':
          [{'key': dyn(e[0]), 'operator': dyn('In'), 'values': dyn([e[1]])}]})}}))) +

          {{ untilStep 1 (int (add1 (len $near))) 1 | toJson }}.filter(n, n <= size(variables.staleTerms)).map(n, JSONPatch{op: 'remove',
          path: '/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/' +
          string(variables.staleTerms[size(variables.staleTerms) - n])})
          {{- end }}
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
