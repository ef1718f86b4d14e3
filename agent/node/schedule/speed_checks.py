"""Time the speed checks: full ones when the plan asks, and routine ones as often as the budget allows."""

from dataclasses import dataclass
from random import Random

from agent.config.intervals import ProbeIntervals
from agent.node.schedule import budget
from agent.node.schedule.batch import TaskBatch
from agent.node.schedule.evidence import EvidenceStore
from agent.node.schedule.tasks import FullSpeedCheck, RoutineSpeedCheck
from agent.rules import speed
from agent.rules.backoff import Backoff
from agent.rules.deadlines import NEVER
from agent.rules.inputs import Rules
from agent.rules.outputs import Plan, ProbeRequest
from probes.ceph.speed import LONG, SHORT
from probes.results import Fault, Read

GLANCES_PER_ROUND = 4  # in each intervals.speed, and the last is long in one direction
# A node that glances at some hosts gives the others a full check once in so many rounds.
ROUNDS_PER_RECHECK = 10
# The least seconds between two checks of one host, which must not meet the same hiccup.
APART, APART_IF_URGENT, PATIENT_PAUSE = 1.0, 0.3, 15.0
# Repeats get further and further apart, and after about a minute they wait for the budget too.
REPEAT_FACTOR, FREE_REPEATS = 1.4, 9
# When every node has the same reason to check, each waits at random, for up to this long.
SPREAD_PER_NODE, MAX_SPREAD = 0.15, 40.0
# A check that meets another's queue proves nothing. So each node past FEW_NODES widens the spread by the time
# that TRANSFERS_PER_NODE long transfers take at the threshold.
FEW_NODES, TRANSFERS_PER_NODE = 6, 21
# With the repeats of those that collide, the checks are taken to last CROWDED_SPREADS times the spread.
CROWDED_SPREADS, MAX_CROWDED = 4, 60.0


def _spread(nodes: int, rules: Rules) -> float:
    transfer = LONG * 8 / rules.min_throughput
    return min(
        max((nodes - 1) * SPREAD_PER_NODE, (nodes - FEW_NODES) * TRANSFERS_PER_NODE * transfer), MAX_SPREAD
    )


@dataclass
class _Past:
    started: float | None = None
    ended: float = NEVER
    repeats: int = 0
    jitter: float = 1.0
    shared_after: float | None = None  # of the last request that other nodes had too


class SpeedScheduler:
    """Decides which OSD host gets the next speed check, of which size, and when."""

    def __init__(
        self,
        store: EvidenceStore,
        rules: Rules,
        intervals: ProbeIntervals,
        random: Random,
        phase: float,
        now: float,
    ) -> None:
        """`phase` is the share of the first interval that counts as gone."""
        self._store, self._rules, self._intervals, self._random = store, rules, intervals, random
        self._account, self._budget = budget.Account(now), intervals.budget / 3600
        self._past: dict[str, _Past] = {}
        self._glanced_at = now - phase * intervals.speed / GLANCES_PER_ROUND
        self._glances, self._checked_at, self._spread_until = random.randrange(1000), now, NEVER
        self.running: RoutineSpeedCheck | FullSpeedCheck | None = None
        self.wanted = False  # a verdict waits for a check that is due, or soon will be
        self.has_news = False  # one is due that must not even wait for fio to end
        self._is_free = False  # the running check is not charged to the budget
        self.crowded_until = NEVER  # until then, other nodes may be making the same checks
        self.runs = 0
        self.map_prompt = ""

    def step(self, plan: Plan, nodes: int, may_start: bool, batch: TaskBatch) -> None:
        hosts = len(plan.glanced or plan.rechecked)
        self._budget = budget.bytes_per_second(self._intervals, self._rules, nodes, hosts)
        self._past = {name: self._past.get(name) or _Past() for name in self._store.paths}
        for name, past in self._past.items():
            if name not in plan.speed_checks:
                past.repeats = 0
        due = {name: self._due(name, each, nodes, batch.now) for name, each in plan.speed_checks.items()}
        asked = [name for name, at in due.items() if batch.is_due(at)]
        self.has_news = any(self._is_news(name, plan.speed_checks[name]) for name in asked)
        self.wanted = bool(asked) or any(
            at < batch.now + 2 * APART and self._past[name].repeats < 2 for name, at in due.items()
        )
        if self.running or not (may_start or self.has_news):
            return
        if asked:
            name = min(asked, key=lambda name: (name not in plan.judged, self._past[name].ended))
            past, request = self._past[name], plan.speed_checks[name]
            past.repeats = 0 if self._is_news(name, request) else past.repeats + 1
            # The budget is for steady traffic. What a move or a fault calls for is not, until it has lasted.
            recurs = request.patient or request.after == self._store.paths[name].slow_glance_at > NEVER
            self._is_free = past.repeats < FREE_REPEATS and not recurs
            self.running = self._full_check(name, request.why, batch.now)
        elif batch.is_due(self._account.open_at):
            self._is_free = False
            self.running = self._glance(plan, batch) or self._recheck(plan, batch)
        batch.start += filter(None, [self.running])

    def _is_news(self, name: str, request: ProbeRequest) -> bool:
        started = self._past[name].started
        return started is None or started < request.after

    def _due(self, name: str, request: ProbeRequest, nodes: int, now: float) -> float:
        past = self._past[name]
        if request.shared and past.shared_after != request.after:
            past.shared_after = request.after
            spread = _spread(nodes, self._rules)
            self.crowded_until = now + min(CROWDED_SPREADS * spread, MAX_CROWDED)
            if self._spread_until < now:
                self._spread_until = now + self._random.uniform(0, spread)
        if self._is_news(name, request):
            at = max(request.after, past.ended + PATIENT_PAUSE if request.patient else NEVER)
            return max(at, self._spread_until) if request.shared else at
        first = APART_IF_URGENT if request.urgent else APART
        backoff = Backoff(first, longest=max(self._intervals.speed / 2, APART), factor=REPEAT_FACTOR)
        at = past.ended + backoff.pause(past.repeats) * past.jitter
        return at if past.repeats < FREE_REPEATS else max(at, self._account.open_to_repeats_at)

    def _full_check(self, name: str, why: str, now: float) -> FullSpeedCheck:
        self._past[name].started = self._checked_at = now
        return FullSpeedCheck(
            why, *self._store.target(name), speed.clearly_slow(self._rules), self._rules.min_throughput
        )

    def _glance(self, plan: Plan, batch: TaskBatch) -> RoutineSpeedCheck | None:
        if not plan.glanced or not batch.is_due(self._glanced_at + self._intervals.speed / GLANCES_PER_ROUND):
            return None
        self._glanced_at, self._glances = batch.now, self._glances + 1
        rounds, place = divmod(self._glances, GLANCES_PER_ROUND)
        # Short and long ones each go round all the hosts, and the long ones change direction.
        turn, sizes = self._glances - rounds, (SHORT, SHORT)
        if place == 0:
            turn, sizes = rounds // 2, (LONG, SHORT) if rounds % 2 else (SHORT, LONG)
        name = plan.glanced[turn % len(plan.glanced)]
        rtt = min((check.rtt for check in self._store.paths[name].checks if check.rtt), default=0.0)
        return RoutineSpeedCheck("routine", *self._store.target(name), *sizes, rtt)

    def _recheck(self, plan: Plan, batch: TaskBatch) -> FullSpeedCheck | None:
        rounds = ROUNDS_PER_RECHECK if plan.glanced else 1
        if not plan.rechecked or not batch.is_due(self._checked_at + rounds * self._intervals.speed):
            return None
        return self._full_check(min(plan.rechecked, key=lambda n: self._past[n].ended), "routine", batch.now)

    def finish(
        self, task: RoutineSpeedCheck | FullSpeedCheck, result: Read | float | Fault | None, now: float
    ) -> None:
        self.running = None
        self.runs += 1
        if result is None:
            self.map_prompt = f"another host now serves what was to be read from {task.host}"
        elif isinstance(result, Fault):
            self.map_prompt = "a speed check failed, and Ceph's map may say why"
        if isinstance(task, RoutineSpeedCheck):
            self._account.spend(task.download + task.upload, self._budget, now)
        else:
            past = self._past.setdefault(task.host, _Past())
            past.ended, past.jitter = now, self._random.uniform(1, 1.5)
            if isinstance(result, Read) and not self._is_free:
                self._account.spend(result.size, self._budget, now)
        if not isinstance(result, float | int):
            self._store.note_speed_check(task.host, result)
        elif speed.hints_slow(result, self._rules):
            self._store.note_slow_glance(task.host, now)
