"""Build the identity sources, and ask each when its scheduler says."""

import logging
import threading
import time
from collections.abc import Callable
from importlib import import_module
from random import Random

from agent.config.schema import Identity
from agent.schedule.identity import IdentityScheduler
from probes.identity.source import Ambiguous, Machine, NoAnswer, Source
from probes.results import Sighting

log = logging.getLogger(__name__)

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


class IdentityPoller:
    def __init__(
        self, name: str, source: Source, machine: Callable[[], Machine], sighted: Callable[[Sighting], None]
    ) -> None:
        self._name, self._source, self._machine, self._sighted = name, source, machine, sighted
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
            sighting = self._schedule.finish(self._look(), started, time.monotonic())
            if last != (last := sighting):
                said = sighting.hypervisor.name if sighting.hypervisor else f"no answer: {sighting.problem}"
                log.info("identity source %s: %s", self._name, said)
                self._sighted(sighting)
            while self._wake.wait(max(0.0, self._schedule.due() - time.monotonic())):
                self._wake.clear()

    def _look(self) -> Sighting:
        try:
            return Sighting(self._name, self._source.look(self._machine()))
        except NoAnswer as error:
            return Sighting(self._name, None, problem=str(error), ambiguous=isinstance(error, Ambiguous))
