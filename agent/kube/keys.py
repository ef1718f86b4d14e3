"""The names that we put on Nodes."""

from agent.policy.inputs import Tier

TIER = "storage.node/tier"
HYPERVISOR = "storage.node/hypervisor"
DEGRADED = "storage.node/degraded"  # a label and a taint
TIER_FLAGS = {tier: f"storage.node.{tier}" for tier in Tier}
LABELS = (TIER, HYPERVISOR, DEGRADED, *TIER_FLAGS.values())

REMOTE = "storage.node/remote"
UNPROBED = "storage.node/unprobed"
RESERVED = "storage.node/reserved"
TAINTS = (REMOTE, DEGRADED, UNPROBED, RESERVED)

EVIDENCE = "storage.node/evidence"
PIN = "storage.node/pin"
PAUSE = "storage.node/pause"
REASSESS = "storage.node/reassess"
ANNOTATIONS = (EVIDENCE, PIN, PAUSE, REASSESS)

SILENT = "AgentSilent"  # the reason that `steer` gives the conditions of a node whose agent has stopped
