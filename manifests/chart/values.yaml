image:
  repository: storage-proximity
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# "taints": NoSchedule taints and the admission policy. "akash": fences and no taints. See docs/steering.md.
preset: ""

# The agents' config file (docs/configuration.md). The chart fills in Ceph access and steering.
config: {}

rook:
  enabled: true
  # The CephBlockPool whose placement the probe pool copies. Needed only if the pools differ.
  tenantPool: ""
  # Used when there is no CephBlockPool to copy, as under `helm template`.
  placement:
    failureDomain: host
    crushRoot: ""
    deviceClass: ""
    replicas: 3
  # Every OSD host needs a primary: allow about eight for each host.
  placementGroups: 32
  quota: 4Gi
  # "aes" if the cluster makes aes256k keys and the image's Ceph client is too old for them.
  keyType: ""

# With rook.enabled=false. Each Secret holds a bare key under `userKey`.
external:
  monitors: []
  secretName: ""
  prepareUser: storage-proximity-prepare
  prepareSecretName: ""  # empty: you run `prepare` yourself

# A Secret for the proxmox or vsphere source, mounted at /etc/storage-proximity-identity.
identitySecretName: ""

agent:
  metricsPort: 9847
  logFormat: text
  priorityClassName: system-node-critical
  nodeSelector:
    kubernetes.io/os: linux
  # From docs/performance.md. Set no CPU limit: a throttled fio reads as a slow path.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 256Mi

# Confines each agent to its own Node and keys, and `steer` to its fences.
confinement:
  enabled: true

# Here null means "as the preset says".
admission:
  enabled: null
  # The Ceph storage classes. Empty: every claim counts.
  storageClasses: []
fence:
  enabled: null
  # Label selectors; a pod that fits any one is a storage pod. Empty: as the preset says.
  storagePods: []
# How many near nodes to keep for storage pods: a number, or a share such as "25%".
reserve: 0

steer:
  enabled: null  # null: whenever any steering is on
  replicas: 1
  metricsPort: 9848
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 256Mi

monitoring:
  enabled: null  # null: if the Prometheus Operator's CRDs are installed
  labels: {}
  # Where you publish docs/runbooks.md.
  runbookUrl: docs/runbooks.md
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
