"""Ask each identity source for the hypervisor when its scheduler says."""

import logging
import threading
import time
from collections.abc import Callable
from random import Random

from agent.node.schedule.identity import IdentityScheduler
from probes.hypervisors.source import Ambiguous, Machine, NoAnswer, Source
from probes.results import HypervisorReport

log = logging.getLogger(__name__)


class IdentityPoller:
    """Asks one identity source for the hypervisor, on a thread of its own, and reports each change."""

    def __init__(
        self,
        name: str,
        source: Source,
        machine: Callable[[], Machine],
        reported: Callable[[HypervisorReport], None],
    ) -> None:
        self._name, self._source, self._machine, self._reported = name, source, machine, reported
        self._schedule = IdentityScheduler(name, source, Random())
        self._wake = threading.Event()

    def prompt(self) -> None:
        self._source.link_changed()
        self._schedule.prompt(time.monotonic())
        self._wake.set()

    def run(self) -> None:
        last = None
        while True:
            started = time.monotonic()
            hypervisor_report = self._schedule.finish(self._look(), started, time.monotonic())
            if last != (last := hypervisor_report):
                said = (
                    hypervisor_report.hypervisor.name
                    if hypervisor_report.hypervisor
                    else f"no answer: {hypervisor_report.problem}"
                )
                log.info("identity source %s: %s", self._name, said)
                self._reported(hypervisor_report)
            while self._wake.wait(max(0.0, self._schedule.due() - time.monotonic())):
                self._wake.clear()

    def _look(self) -> HypervisorReport:
        try:
            return HypervisorReport(self._name, self._source.look(self._machine()))
        except NoAnswer as error:
            return HypervisorReport(
                self._name, None, problem=str(error), ambiguous=isinstance(error, Ambiguous)
            )
