"""Ask one identity source: on a schedule, and again when a link event hints at a move."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from importlib import import_module

from agent.config.schema import Identity
from agent.daemon.board import Board
from agent.policy.identity import differs
from probes.identity.source import Ambiguous, Machine, NoAnswer, Source
from probes.results import Hypervisor, Sighting

log = logging.getLogger(__name__)
# A source may learn of a move a little after the guest does.
FOLLOW_UPS = (0.1, 0.5, 1.5, 6.0)
REMOTE_PROMPT_GAP = 20.0

# Name -> class and its arguments. The module is imported only when the source is configured.
SOURCES: dict[str, tuple[str, Callable[[Identity], tuple[object, ...]]]] = {
    "lldp": ("Lldp", lambda c: (c.lldp.interfaces, c.lldp.ports)),
    "fw-cfg": ("FwCfg", lambda c: (c.fw_cfg_file,)),
    "hyperv": ("HyperV", lambda c: (c.hyperv_file,)),
    "file": ("File", lambda c: (c.file,)),
    "node-label": ("NodeLabel", lambda c: (c.node_label,)),
    "proxmox": (
        "Proxmox",
        lambda c: (c.proxmox.url, c.proxmox.token_file, c.proxmox.ca_file, c.proxmox.interval),
    ),
    "vsphere": (
        "Vsphere",
        lambda c: (
            c.vsphere.url,
            c.vsphere.user,
            c.vsphere.password_file,
            c.vsphere.ca_file,
            c.vsphere.interval,
        ),
    ),
}


def build(name: str, config: Identity) -> Source:
    kind, arguments = SOURCES[name]
    source: Source = getattr(import_module(f"probes.identity.{name.replace('-', '_')}"), kind)(
        *arguments(config)
    )
    return source


def pause(source: Source, failures: int) -> float:
    """Doubles with each failure in a row after the first."""
    return min(source.period * 2.0 ** min(max(failures - 1, 0), 20), source.max_period)


class Lookout:
    def __init__(self, board: Board, name: str, source: Source, machine: Callable[[], Machine]) -> None:
        self._board, self._name, self._source, self._machine = board, name, source, machine
        self._sighting: Sighting | None = None
        self._answer: Hypervisor | None = None
        self._changed_at: float | None = None
        self._failures = 0
        self._prompted_at = -math.inf
        self._wake = threading.Event()

    @property
    def asked(self) -> bool:
        return self._sighting is not None

    def prompt(self) -> None:
        self._source.link_changed()
        now = time.monotonic()
        # A flapping link must not become load on someone else's server.
        if not self._source.remote or (not self._failures and now - self._prompted_at > REMOTE_PROMPT_GAP):
            self._prompted_at = now
            self._wake.set()

    def run(self) -> None:
        while True:
            looked_at = time.monotonic()
            self._look()
            due = time.monotonic() + pause(self._source, self._failures) * random.uniform(0.8, 1)
            while True:
                follow_ups = [at for delay in FOLLOW_UPS if (at := self._prompted_at + delay) > looked_at]
                if not self._wake.wait(max(0.0, min([due, *follow_ups]) - time.monotonic())):
                    break
                self._wake.clear()

    def _look(self) -> None:
        try:
            answer = self._source.look(self._machine())
        except NoAnswer as error:
            self._failures += 1
            sighting = Sighting(self._name, None, problem=str(error), ambiguous=isinstance(error, Ambiguous))
        else:
            if self._answer and differs(self._answer, answer):
                self._changed_at = time.monotonic()
            self._answer, self._failures = answer, 0
            sighting = Sighting(self._name, answer, self._changed_at)
        if sighting != self._sighting:
            said = sighting.hypervisor.name if sighting.hypervisor else f"no answer: {sighting.problem}"
            log.info("identity source %s: %s", self._name, said)
            self._board.post_sighting(sighting)
            self._sighting = sighting
