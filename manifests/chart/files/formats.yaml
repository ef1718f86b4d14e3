# What the agent accepts, for templates/_check.tpl. A test compares each pattern with the agent's parser.
choices:
  image.pullPolicy: [Always, IfNotPresent, Never]
  agent.logFormat: [text, json]
  agent.logLevel: ["", debug, info, warning]
  rook.keyType: ["", aes, aes256k]
  gpu.whenFenced: [decline, allow]
  config.taints.effect: [PreferNoSchedule, NoSchedule, None]

# A value must match `pattern` as a whole. A `quantity` is short, and a `positive` one has a digit other than 0.
# known.yaml says which values are quantities of each format.
formats:
  rate:
    quantity: true
    pattern: '\s*(\d+\.?\d*|\.\d+)\s*(?i:[kmgt]\s*i?)?\s*((?i:bits?|bytes?|b)\s*(?i:/\s*s(ec)?)|(?i:bits?|bytes?)\s*(?i:ps)|b\s*(?i:ps)|B\s*(ps|pS|Ps)|(?i:bit))\s*'
    positive: true
    example: 1500Mbit/s or 200MB/s
  hourly:
    quantity: true
    pattern: '\s*(\d+\.?\d*|\.\d+)\s*(?i:([kmgt]\s*i?)?\s*(bits?|bytes?|b)\s*/\s*h(our)?)\s*'
    positive: true
    example: 250MiB/h
  duration:
    quantity: true
    pattern: &duration '\s*((\d+\.?\d*|\.\d+)\s*(?i:[uµμm]?s|sec|min|[mhd])\s*)+'
    example: 500us, 2ms, 30s or 1h30m
  interval:
    quantity: true
    pattern: *duration
    positive: true
    example: 500us, 2ms, 30s or 1h30m, and more than zero
  period:
    quantity: true
    pattern: *duration
    positive: true
    example: 2ms, 30s or 1h30m, and more than zero
  share:
    quantity: true
    pattern: '\s*(0*(100(\.0*)?|\d\d?(\.\d*)?)|\.\d+)\s*%\s*'
    example: 50%, from 0% to 100%
  url:
    pattern: 'https://[^/@\s]+(/\S*)?'
    example: https://pve1.example.com:8006, with no password
    keys: [config.identity.proxmox.url, config.identity.vsphere.url]
  name:
    pattern: '[\w.][\w.-]*'
    example: storage-proximity, with only letters, digits, dots, dashes and underscores
    keys: [config.ceph.user, config.ceph.pool, config.ceph.image, external.prepareUser]
  selector:
    pattern: '[\w./-]+(=[\w.-]+)?(,[\w./-]+(=[\w.-]+)?)*'
    example: key=value,otherKey
    keys: [fence.storagePods]
