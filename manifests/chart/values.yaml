image:
  repository: storage-proximity
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# "": storage pods prefer near nodes, and nothing is forbidden. "fences": they are kept off far nodes for certain.
# "akash": fences and bids, with no taints. "taints": NoSchedule taints in place of fences. See docs/steering.md.
preset: ""

# The agents' config file (docs/configuration.md). The chart fills in Ceph access and steering.
# With Rook it also finds `pools`, unless you list them; `pools: []` means none.
config: {}

rook:
  enabled: true
  # The CephBlockPool whose CRUSH rule and size the first probe pool copies. Empty: the default storage class's.
  tenantPool: ""
  # For when Helm sees no CephBlockPool to copy; `prepare` works out what is left empty. See docs/install.md.
  placement:
    failureDomain: ""
    crushRoot: ""
    deviceClass: ""
    replicas: null
  # The least number. `prepare` doubles it while some OSD host has no primary.
  placementGroups: 32
  quota: 4Gi
  # "aes" or "aes256k". Empty: new keys are of the cluster's default type, and old ones stay as they are.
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
  logLevel: ""  # "debug" says why each probe ran
  priorityClassName: system-node-critical
  # A dead node's agent counts as unavailable for good, so this must come to two or more.
  maxUnavailable: 51%
  nodeSelector:
    kubernetes.io/os: linux
  # From docs/performance.md. The CPU request is the agent's weight on a full node. Set no CPU limit.
  resources:
    requests:
      cpu: 200m
      memory: 128Mi
    limits:
      memory: 256Mi

# Keeps the probe pool and its image fit for the cluster.
prepare:
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 256Mi

# Confines each agent to its own Node and keys, and `steer` to its own work.
confinement:
  enabled: true

# Here null means "as the preset says".
admission:
  enabled: null  # the webhook that gives new pods their preferences and tolerations
  # Steer and report only the tenants of these classes. Empty: those of every Ceph volume.
  storageClasses: []
fence:
  enabled: null
  # Label selectors; a pod that fits any one is a storage pod. Empty: as the preset says.
  storagePods: []
# How many near nodes to keep for storage pods: a number, or a share such as "25%".
reserve: 0
# Above 0, the reserve follows demand, from `reserve` up to this.
reserveMax: 0
reserveHeadroom: 25%
reserveCooldown: 5m

# Moves stranded pods near their storage. It needs a preset. See docs/rescue.md.
rescue:
  enabled: false
  after: 10m
  timeout: 10m  # for the replacement to be Ready
  dryRun: false
  makeRoom: false  # may move pods without storage off a near node, for a stranded pod

# Answers Akash's price script. See docs/akash.md.
bids:
  enabled: null
  margin: 10%
  premium: 0%

gpu:
  reserve: false  # a soft taint on GPU nodes
  runtimeClasses: [nvidia]  # these get its toleration
  # For a storage pod whose GPUs are all on fenced nodes: "decline" or "allow".
  whenFenced: decline

steer:
  enabled: null  # false leaves only the agents, whose soft taints then nudge every pod
  replicas: 1  # every copy serves the webhook and answers bids, and one is elected for the rest
  metricsPort: 9848
  webhookPort: 9849  # the API server must be able to reach it
  # New pods wait for its answer, so its CPU request must give it a share of a full node.
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 256Mi

monitoring:
  enabled: null  # null: if the Prometheus Operator's CRDs are installed
  labels: {}
  # Where you publish docs/runbooks.md.
  runbookUrl: docs/runbooks.md
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
