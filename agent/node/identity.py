"""Build the identity sources, and ask each when its scheduler says."""

import logging
import threading
import time
from collections.abc import Callable
from random import Random
from typing import assert_never

from agent.config.schema import IdentityConfig, SourceName
from agent.node.schedule.identity import IdentityScheduler
from probes.hypervisors.source import Ambiguous, Machine, NoAnswer, Source
from probes.results import HypervisorReport

log = logging.getLogger(__name__)


def build(name: SourceName, config: IdentityConfig) -> Source:
    """Make one source. Its module is imported only now, since some need large libraries."""
    match name:
        case "lldp":
            from probes.hypervisors.lldp import Lldp

            return Lldp(config.lldp.interfaces, config.lldp.ports)
        case "fw-cfg":
            from probes.hypervisors.fw_cfg import FwCfg

            return FwCfg(config.fw_cfg_file)
        case "hyperv":
            from probes.hypervisors.hyperv import HyperV

            return HyperV(config.hyperv_file)
        case "file":
            from probes.hypervisors.file import File

            return File(config.file)
        case "node-label":
            from probes.hypervisors.node_label import NodeLabel

            assert config.node_label  # The config's schema requires what each chosen source needs.
            return NodeLabel(config.node_label)
        case "proxmox":
            from probes.hypervisors.proxmox import Proxmox

            proxmox = config.proxmox
            assert proxmox.url and proxmox.token_file
            return Proxmox(proxmox.url, proxmox.token_file, proxmox.ca_file, proxmox.interval)
        case "vsphere":
            from probes.hypervisors.vsphere import Vsphere

            vsphere = config.vsphere
            assert vsphere.url and vsphere.user and vsphere.password_file
            return Vsphere(
                vsphere.url, vsphere.user, vsphere.password_file, vsphere.ca_file, vsphere.interval
            )
        case _:
            assert_never(name)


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
