"""Can one OSD host be reached at all? These symptoms apply to every host, in every tier."""

from agent.policy.inputs import Evidence, Path, Rules, Symptom
from probes.results import Banner, Cause, Check

# These pass on their own, and a bad path causes them as readily as bad storage does.
TIMEOUTS = (Cause.MONITORS_UNREACHABLE, Cause.READ_FAILED)


def can_read(evidence: Evidence, path: Path) -> bool:
    return evidence.has_key and path.readable and evidence.fault is None


def symptom(evidence: Evidence, path: Path, rules: Rules) -> Symptom | None:
    if not path.checks:
        return None
    last_two = path.checks[-2:]
    if last_two[-1].banner is Banner.NO_ANSWER:
        return Symptom.UNREACHABLE
    if len(last_two) == 2 and all(_lossy(check, rules.max_loss) for check in last_two):
        return Symptom.PACKET_LOSS
    if len(last_two) == 2 and all(check.full_size is False for check in last_two):
        # A firewall may drop large pings and nothing else, so where Ceph can be asked it has the last word.
        onset = path.full_size_lost_at or 0.0
        failed = any(fault.at >= onset for fault in path.failed_reads)
        worked = any(read.at >= onset for read in path.reads)
        timed_out = evidence.fault is not None and evidence.fault.cause in TIMEOUTS
        if not worked and (failed or timed_out or not evidence.has_key):
            return Symptom.MTU_BLACK_HOLE
    return None


def in_doubt(path: Path, rules: Rules) -> bool:
    """The last check saw something that is, or may yet prove to be, a fault of the path."""
    if not path.checks:
        return False
    last = path.checks[-1]
    worked = any(read.at >= (path.full_size_lost_at or 0.0) for read in path.reads)
    return (
        last.banner is Banner.NO_ANSWER
        or _lossy(last, rules.max_loss)
        or (last.full_size is False and not worked)
    )


def is_sound(path: Path, rules: Rules) -> bool:
    """The last check was good, with loss inside the dead band."""
    return bool(path.checks) and not in_doubt(path, rules) and not _lossy(path.checks[-1], rules.max_loss / 2)


def _lossy(check: Check, limit: float) -> bool:
    # A queue that this node's own tenants have filled drops packets too.
    return not check.busy and check.loss is not None and check.loss > limit
