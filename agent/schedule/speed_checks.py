"""Look for a slowdown every few seconds, by the cheapest means that works on this node's paths."""

from agent.policy import means, reach, speed
from agent.policy.clock import NEVER
from agent.policy.inputs import Path, Rules
from agent.policy.means import BallastUse, Means
from agent.schedule import budget
from agent.schedule.agenda import aim
from agent.schedule.orders import Ballast, Calibrate, Pace, Tripwire, Wire
from probes.network import ballast
from probes.results import Calibration

CALIBRATION_LIFETIME = 24 * 3600.0
# A wait that this many checks have found harmless is how the path is.
ALARMS_HEEDED = 3


class SpeedChecker:
    def __init__(self, rules: Rules, pace: Pace) -> None:
        self._rules, self._pace = rules, pace
        self._calibration: Calibration | None = None
        self._calibrated_at, self._cohosted = NEVER, False
        self._usual: dict[str, float] = {}
        self._alarms: dict[str, int] = {}
        self._turn = 0

    @property
    def means(self) -> Means:
        return means.choose(self._calibration, self._cohosted, self._pace.ballast)

    @property
    def fragments(self) -> bool | None:
        """Whether they pass, if that is known."""
        return self._calibration.fragments if self._calibration else None

    @property
    def gap(self) -> float:
        return self._pace.speed * (1 if self.means is Means.DEEP_BALLAST else budget.SPEED_CHECK_GAP)

    def forget(self) -> None:
        """The paths are no longer those that were calibrated."""
        self._calibration, self._calibrated_at, self._usual = None, NEVER, {}

    def calibrating(self, paths: list[Path], cohosted: bool, now: float) -> Calibrate | None:
        """It follows a read, so that nodes which start together take turns at it too."""
        if cohosted != self._cohosted:
            self._cohosted = cohosted
            self.forget()
        if self._pace.ballast is BallastUse.NEVER or now < self._calibrated_at + CALIBRATION_LIFETIME:
            return None
        fast = (path for path in paths if path.reads and speed.proves_fast(path.reads[-1], self._rules))
        path = next(fast, None)
        why = "to learn how to notice a slowdown"
        return path and Calibrate(why, *aim(path, self._rules), reach.is_unpingable(path))

    def finish_calibration(self, calibration: Calibration | None, now: float) -> None:
        if calibration:
            self._calibration, self._calibrated_at, self._usual = calibration, now, {}

    def check(self, paths: list[Path]) -> Ballast | Tripwire:
        self._turn += 1
        path, chosen, rules = paths[self._turn % len(paths)], self.means, self._rules
        if chosen is Means.LARGE_PINGS:
            return Tripwire("routine", (Wire(path.host, path.address, speed.trip_level(path, rules), False),))
        deep, level = (
            chosen is Means.DEEP_BALLAST,
            means.trip_delay(self._usual.get(path.host, 0), chosen, rules),
        )
        size, tail = ballast.DEEP if deep else ballast.SHALLOW, deep and bool(self.fragments)
        return Ballast("routine", *aim(path, rules), size, reach.is_unpingable(path), tail, level)

    def finish_ballast(self, order: Ballast, delay: float) -> bool:
        """Returns whether it tripped."""
        host, tripped = order.host, delay > order.level
        alarms = self._alarms.pop(host, 0) + 1
        if not tripped:
            self._usual[host] = min(delay, self._usual.get(host, delay))
        elif alarms < ALARMS_HEEDED:
            self._alarms[host] = alarms
        else:
            self._usual[host] = delay
        return tripped
