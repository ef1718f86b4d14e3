"""Turn hints of a slowdown that only fio can check into reads, ever fewer while they prove false."""

from agent.policy import speed
from agent.policy.clock import NEVER
from agent.policy.inputs import Rules
from agent.schedule.agenda import Agenda
from agent.schedule.evidence import EvidenceStore

FIRST_PAUSE, LONGEST_PAUSE, GROWTH = 15.0, 4 * 3600.0, 3


class HintLimiter:
    def __init__(self, store: EvidenceStore, rules: Rules) -> None:
        self._store, self._rules = store, rules
        self._waiting = self._last = ""
        self._at, self._pause = NEVER, 0.0

    def hear(self, host: str) -> None:
        self._waiting = host

    def step(self, agenda: Agenda) -> None:
        last = self._store.paths.get(self._last)
        if last and last.reads and last.reads[-1].at >= self._at:
            self._last = ""
            if speed.has_fallen(last.reads[-1], self._rules):
                self._pause = 0.0
        if self._waiting and agenda.is_due(self._at + self._pause):
            rested = not self._pause or agenda.now > self._at + max(GROWTH * self._pause, LONGEST_PAUSE)
            self._pause = FIRST_PAUSE if rested else min(GROWTH * self._pause, LONGEST_PAUSE)
            self._at, self._last, self._waiting = agenda.now, self._waiting, ""
            self._store.note_hint(self._last, agenda.now)
            agenda.again()
