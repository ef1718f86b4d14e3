"""Probes to evidence to verdict: all that `probe` and `run` share."""

import time
from collections.abc import Callable

from agent.config.schema import Config
from agent.daemon.board import Board
from agent.daemon.collector import Collector, Surroundings
from agent.policy.decide import decide
from agent.policy.inputs import Evidence, Fleet, Override
from agent.policy.outputs import State, Verdict

# Policy has no timers, so it is asked this often while some delay is running.
BUSY_PERIOD = 0.5


class Engine:
    def __init__(
        self,
        config: Config,
        board: Board,
        around: Surroundings,
        fleet: Callable[[float], Fleet],
        state: State,
    ) -> None:
        self.rules, self.board = config.rules(), board
        self.collector = Collector(config, board, around)
        self._fleet, self._state, self._idle_period = fleet, state, min(config.intervals.check, 20)

    def step(self, override: Override) -> tuple[Verdict, Evidence]:
        self.board.changed.clear()
        evidence, version = self.board.snapshot()
        now = time.monotonic()
        verdict = decide(self._state, evidence, self._fleet(now), override, self.rules, now)
        self._state = verdict.state
        self.collector.follow(verdict.plan, version)
        return verdict, evidence

    def wait(self, longest: float = float("inf")) -> None:
        state, now = self._state, time.monotonic()
        trouble, placing = state.trouble, state.placing
        timing = (
            (trouble and (trouble.clear_since is not None or now - trouble.since < 10))
            or (placing and now - placing.since < 2 * self.rules.identity_wait)
            or (state.identity.conflict_since is not None and not state.identity.conflict)
        )
        self.board.changed.wait(min(BUSY_PERIOD if timing else self._idle_period, longest))
