"""What the schedulers fill in at each step."""

import math
from dataclasses import dataclass, field

from agent.node.schedule.tasks import AnyTask
from agent.rules import reach
from agent.rules.inputs import Path, Rules
from probes.results import Endpoint


@dataclass
class TaskBatch:
    """The tasks to start and to cancel in one step, and the time by which the next step is due."""

    now: float
    start: list[AnyTask] = field(default_factory=list)
    cancel: list[AnyTask] = field(default_factory=list)
    deadline: float = math.inf

    def is_due(self, at: float) -> bool:
        """If not, the next step will come by then."""
        if at > self.now:
            self.deadline = min(self.deadline, at)
        return at <= self.now


def aim(
    path: Path, rules: Rules, endpoint: Endpoint | None = None
) -> tuple[str, Endpoint, tuple[str, ...], float]:
    """The fields that every task for a path begins with."""
    return path.host, endpoint or path.endpoints[0], path.nics, reach.load_limit(path, rules)
