"""Can one OSD host be reached at all? These symptoms apply to every host, in every tier."""

from typing import NamedTuple

from agent.rules.deadlines import Deadlines
from agent.rules.inputs import Evidence, Path, Rules, Symptom
from probes.results import Banner, Cause, Check

# These pass on their own, and a bad path causes them as readily as bad storage does.
TIMEOUTS = (Cause.MONITORS_UNREACHABLE, Cause.READ_FAILED)
SPARE_THE_SESSION = (Cause.FIO_MISSING, Cause.POOL_FULL, Cause.READ_FAILED)
# An address that falls silent may only be out of date, so Ceph's map is read first. When other hosts fall
# silent too, the monitors are likely to be cut off as well, and are not waited for as long.
# A reading that was under way when the OSD stopped hangs on it for 10 s, and only the next one has the news.
MAP_TIMEOUT, MAP_TIMEOUT_IN_A_CUT = 15.0, 1.6
# Ceph takes up to 25 s to mark down an OSD whose address vanished with its pod.
RESTART_GRACE = 45.0


class Signature(NamedTuple):
    """All that the rules make of a check. Only a burst may report a change of it."""

    banner: Banner = Banner.ANSWERED
    lossy: bool = False
    late: bool = False
    loses_full_size: bool = False


def signature(check: Check, rules: Rules) -> Signature:
    late = not check.busy and is_late(check.rtt, rules)
    return Signature(check.banner, _lossy(check, rules.max_loss / 2), late, check.full_size is False)


def is_late(rtt: float | None, rules: Rules) -> bool:
    return rtt is not None and rtt > rules.max_latency


def is_calm(check: Check, rules: Rules) -> bool:
    """Whether a read made now would have had the path to itself."""
    return not (check.busy or is_late(check.rtt, rules) or is_jittery(check, rules))


def is_jittery(check: Check, rules: Rules) -> bool:
    """Distance delays every ping alike, and a queue that others fill does not."""
    return (check.jitter or 0) > rules.max_latency / 2


def shows_a_queue(check: Check, rules: Rules) -> bool:
    """A queue makes round trips vary, and a full one drops pings."""
    return is_jittery(check, rules) or bool(check.loss)


def load_limit(path: Path, rules: Rules) -> float:
    """Traffic above which a NIC counts as loaded: half of what the path is known or meant to carry."""
    carried = max((read.slower.total for read in path.reads), default=rules.min_throughput)
    return 0.5 * min(rules.min_throughput, carried)


def can_read(evidence: Evidence, path: Path) -> bool:
    return evidence.has_key and path.readable and evidence.fault is None


def greets(path: Path) -> bool:
    """Whether the OSD sent its banner at the last check, or has not been checked yet."""
    return not path.checks or path.checks[-1].banner is Banner.ANSWERED


def may_check(evidence: Evidence, path: Path) -> bool:
    """Whether to use the session now. It needs no fio and no image header, and works in a full pool."""
    allowed = evidence.fault is None or evidence.fault.cause in SPARE_THE_SESSION
    return path.up and greets(path) and evidence.has_key and path.readable and allowed


def may_read(evidence: Evidence, path: Path) -> bool:
    """The same for fio."""
    return may_check(evidence, path) and evidence.fault is None


def is_restarting(path: Path, clock: Deadlines) -> bool:
    """Silent just after its OSD stopped, which is storage's doing and not the path's."""
    return is_silent(path) and not clock.reached(path.restarting_at + RESTART_GRACE)


def is_silent(path: Path) -> bool:
    return bool(path.checks) and path.checks[-1].banner is Banner.NO_ANSWER


def is_unpingable(path: Path) -> bool:
    """ICMP is filtered or rate-limited."""
    return bool(path.checks) and path.checks[-1].loss is None and path.checks[-1].rtt is not None


def symptom(evidence: Evidence, path: Path, rules: Rules, clock: Deadlines) -> Symptom | None:
    if is_silent(path):
        return (
            None if is_restarting(path, clock) or _awaits_map(evidence, path, clock) else Symptom.UNREACHABLE
        )
    if len(last_two := path.checks[-2:]) < 2:
        return None
    if all(_lossy(check, rules.max_loss) for check in last_two):
        return Symptom.PACKET_LOSS
    if all(check.full_size is False for check in last_two) and not _read_despite(path):
        # A firewall may drop large pings and nothing else, so where Ceph can be asked it has the last word.
        failures = *path.failed_checks, *path.failed_reads
        failed = any(fault.at >= (path.full_size_lost_at or 0.0) for fault in failures)
        timed_out = evidence.fault is not None and evidence.fault.cause in TIMEOUTS
        if failed or timed_out or not evidence.has_key:
            return Symptom.MTU_BLACK_HOLE
    return None


def _awaits_map(evidence: Evidence, path: Path, clock: Deadlines) -> bool:
    if path.silent_since is None or evidence.mapped_at >= path.silent_since:
        return False
    others = [other for other in evidence.paths if other.up and other is not path]
    cut = not others or any(other.silent_since is not None for other in others)
    return not clock.reached(path.silent_since + (MAP_TIMEOUT_IN_A_CUT if cut else MAP_TIMEOUT))


def _read_despite(path: Path) -> bool:
    return any(read.at >= (path.full_size_lost_at or 0.0) for read in path.reads)


def in_doubt(path: Path, rules: Rules) -> bool:
    """The last check saw something that is, or may yet prove to be, a fault of the path."""
    if not path.checks:
        return False
    last = path.checks[-1]
    return (
        last.banner is Banner.NO_ANSWER
        or _lossy(last, rules.max_loss)
        or (last.full_size is False and not _read_despite(path))
    )


def is_unwell(path: Path, rules: Rules) -> bool:
    """In doubt, or its OSD does not answer."""
    return in_doubt(path, rules) or not greets(path)


def is_sound(path: Path, rules: Rules) -> bool:
    """The last check was good, with loss inside the dead band."""
    return bool(path.checks) and not in_doubt(path, rules) and not _lossy(path.checks[-1], rules.max_loss / 2)


def is_free_of(kind: Symptom, path: Path, rules: Rules) -> bool:
    """Whether the last check rules out one of this module's symptoms."""
    if not path.checks or is_silent(path):
        return False
    last = path.checks[-1]
    if kind is Symptom.PACKET_LOSS:
        return not _lossy(last, rules.max_loss / 2)
    return kind is Symptom.UNREACHABLE or path.full_size_lost_at is None or _read_despite(path)


def _lossy(check: Check, limit: float) -> bool:
    # A queue that this node's own tenants have filled drops packets too.
    return not check.busy and check.loss is not None and check.loss > limit
