"""Why a node has its verdict, and what would change it."""

from collections.abc import Iterator

from agent.api import keys, timestamps
from agent.api.output.explain import Comparison
from agent.api.record import Limits, PathFigures, Record
from agent.kube.node import Node
from agent.rules import units
from agent.rules.inputs import Effect, Symptom
from agent.rules.nearness import Nearness, Tier
from agent.rules.thresholds import DEAD_BAND, compared_to_least, compared_to_most
from probes.hypervisors.names import same_host


def comparisons(saved: Record, path: PathFigures, limits: Limits) -> Iterator[Comparison]:
    """For one OSD host: what was measured, its figure, its threshold, and how they compare."""
    is_judged = path in saved.deciding_paths()
    is_faulty = any(each.host == path.host for each in saved.degradations)
    tier = saved.unpaused.tier if saved.unpaused else saved.tier
    band = DEAD_BAND if Nearness(tier, degraded=is_faulty).is_near else 0.0

    def judged(figure: float | None, result: str) -> str:
        return result if is_judged or figure is None else "not judged"

    least = limits.min_throughput_bits_per_second
    rate = path.throughput_bits_per_second or path.at_most_bits_per_second
    shown = f"<= {units.rate(rate)}" if path.at_most_bits_per_second else units.rate(rate)
    yield Comparison(
        "throughput", shown, f">= {units.rate(least)}", judged(rate, compared_to_least(rate, least, band))
    )
    upload = path.upload_bits_per_second
    result = judged(upload, compared_to_least(upload, least, band))
    yield Comparison("upload", units.rate(upload), f">= {units.rate(least)}", result)
    rtt, longest = path.rtt_seconds, limits.max_latency_seconds
    result = judged(rtt, compared_to_most(rtt, longest, band))
    yield Comparison("round trip", units.seconds(rtt), f"<= {units.seconds(longest)}", result)
    loss, most = path.loss_ratio, limits.max_loss_ratio
    yield Comparison(
        "loss", units.percent(loss), f"<= {units.percent(most)}", compared_to_most(loss, most, margin=0)
    )
    yield Comparison("4k read", units.seconds(path.read_latency_seconds), "-", "-")


def hypervisor(saved: Record, every_source: bool) -> Iterator[str]:
    """A source with no answer is worth a line only while no other has one."""
    yield f"{saved.place}, from {saved.source}" if saved.place and saved.source else saved.place or "unknown"
    for source, answer in saved.sources.items():
        silent = answer.startswith("no answer")
        if every_source or not saved.place or not (silent or same_host(answer, saved.place)):
            yield f"{source}: {answer}"


def volume(saved: Record) -> Iterator[str]:
    found = saved.volume
    if saved.blocked_pools:
        yield f"I/O is blocked in Ceph pool {units.listed(saved.blocked_pools)}, whatever the figures say."
    if found and found.measured_at:
        writes = found.write_bits_per_second, found.write_at_most_bits_per_second, found.write_latency_seconds
        age = units.age((timestamps.now() - found.measured_at).total_seconds())
        yield f"It {units.volume(found.read_bits_per_second, *writes)}. Measured {age} ago."
        if found.local_read_share is not None and saved.local_osd_hosts:
            policy = f"read affinity for {found.read_location}" if found.read_location else "no read affinity"
            yield f"With {policy}, {found.local_read_share:.0%} of its reads stay on the hypervisor."
    else:
        yield "Not measured yet."
    if found and found.problem:
        yield f"The last run failed: {found.problem}."
    slow_hosts = [host for host, proof in saved.proofs.items() if proof.grade == "slow"]
    if saved.slow_links or saved.spans_a_slow_link:
        hosts = units.listed(saved.slow_links or slow_hosts)
        yield f"The link to {hosts} is slow, which holds back every volume."


def route(saved: Record) -> Iterator[str]:
    """A slow path may only mean that the route takes the wrong NIC."""
    used = saved.route
    is_slow = saved.actual_tier is Tier.REMOTE or any(
        each.reason == Symptom.LOW_THROUGHPUT for each in saved.degradations
    )
    if used is None or not is_slow:
        return
    leaves = f"Storage traffic leaves by {_nic(used.interface, used.bits_per_second)}."
    # A NIC that reports no speed, or the same one, may still lead to a faster network.
    others = [
        _nic(name, speed)
        for name, speed in used.other_nics.items()
        if not (speed and used.bits_per_second and speed < used.bits_per_second)
    ]
    if others:
        yield (
            f"{leaves} The node also has {units.listed(others)}. If Ceph can be reached faster that way, "
            "change the route before you move the VM."
        )
    else:
        yield leaves


def _nic(name: str, speed: float | None) -> str:
    return f"{name} (link speed {units.rate(speed)})" if speed else name


def taints(node: Node, saved: Record, several_pools: bool, fenced: bool) -> Iterator[str]:
    reasons = {
        keys.REMOTE: "the node is remote",
        keys.DEGRADED: "its path is degraded, and another agent showed that its own is good",
        keys.RESERVED: "`steer` keeps this node for storage pods",
        keys.GPU: "`steer` keeps this node for GPU pods",
        keys.UNPROBED: "the kubelet registered it, and there is no verdict yet",
    }
    for key, effect in node.taints.items():
        yield f"{key}:{effect}, because {reasons[key]}."
    if fenced:
        yield "A fence keeps new storage pods off this node. Other pods may use it."
    elif saved.held_back:
        yield f"The taint is missing or soft, because {saved.held_back}."
    elif saved.limits and saved.limits.effect is Effect.NONE and (node.tier is Tier.REMOTE or node.degraded):
        yield "No taint, since taints.effect is None. There is no fence either."
    elif several_pools and not node.taints and (node.tier is Tier.REMOTE or node.degraded):
        yield "No taint, since another pool is usable here. A preset's fence keeps this pool's tenants away."
    elif not node.taints:
        yield "No taint or fence is needed."


def outlook(node: Node, saved: Record, limits: Limits) -> Iterator[str]:
    least = units.rate(limits.min_throughput_bits_per_second)
    fast = f"the thresholds ({least}, {units.seconds(limits.max_latency_seconds)})"
    homes = (
        units.listed(sorted({home.name for home in saved.homes.values()})) or "a storage node's hypervisor"
    )
    if node.silent:
        yield "Its agent has stopped reporting, so nothing changes until that pod runs again."
    if node.hold(keys.PAUSE):
        yield "A pause holds its labels and taints as they are. `pause --undo` ends the pause."
    if node.hold(keys.PIN):
        yield f"`pin {node.name} --undo` returns it to the measured tier: {saved.tier or 'none yet'}."
    if saved.waiting_for:
        yield f"A new verdict waits for {saved.waiting_for}."
    if saved.degraded:
        fault = saved.degraded
        # A later release may have symptoms that this one has no cure for.
        cure = (
            Symptom(fault.reason).cure(fault.address or fault.host) if fault.reason in list(Symptom) else ""
        )
        yield f"{cure} It recovers after {limits.recovery_delay_seconds:g} s of good probes."
    if saved.fault:
        yield "The tier stays as it is while storage has a fault. StorageProbeFailed, above, has the cure."
    yield from route(saved)
    yield {
        None: f"It gets a tier when it is found beside storage, or is measured against {fast}.",
        Tier.ENABLED: "It stays enabled for as long as it runs an OSD of the pool.",
        Tier.LOCAL: "It is measured afresh if it or its storage VM migrates.",
        Tier.NETWORK: f"It would be local on {homes}. If all its paths fall below {fast}, it is degraded at "
        "first. It is remote after a migration, a change of link speed, `reassess` or six hours.",
        Tier.REMOTE: f"Migrate it to {homes} to make it local, or have its paths meet {fast}. "
        "Run `plan move` first, which warns if that would put too much of Ceph on one hypervisor.",
    }[saved.tier]
