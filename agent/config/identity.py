"""The config file's `identity` section, and the one list of the platforms in probes/hypervisors/.

To add a source, name it in `SourceName`. The type checker then asks for its case in each match below.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple, Self, assert_never, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agent.config import quantities
from agent.config.fields import Names, Section, as_list, in_any_case, quantity
from probes.hypervisors.source import Mover, Source


def _https(url: str) -> str:
    if not re.fullmatch(r"https://[^/@\s]+(/\S*)?", url):
        raise ValueError("it must be an https:// address with no password in it")
    return url.rstrip("/")


Url = Annotated[str, AfterValidator(_https)]
SourceName = Literal["lldp", "fw-cfg", "hyperv", "file", "node-label", "proxmox", "vsphere"]
ChosenSource = Annotated[SourceName, in_any_case(get_args(SourceName))]


class SourceNeeds(NamedTuple):
    """What must be set up before a source can work. `make manifests` passes this on to the chart."""

    keys: Mapping[str, str | None] = {}  # Those under `identity` that must be set, with their values.
    host_path: str = ""  # What its pod must mount from the node.


class LldpConfig(Section):
    """`identity.lldp`: where to listen, and which ports of a hypervisor face its VMs."""

    interfaces: Names = ()
    ports: Names = ("tap*", "vnet*", "macvtap*")


class ProxmoxConfig(Section):
    """`identity.proxmox`: how to reach Proxmox VE's API."""

    url: Url | None = None
    token_file: str | None = None
    ca_file: str | None = None
    interval: float = quantity(quantities.period, "60s")


class VsphereConfig(Section):
    """`identity.vsphere`: how to reach vCenter's API."""

    url: Url | None = None
    user: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    interval: float = quantity(quantities.period, "60s")


class IdentityConfig(Section):
    """`identity`: the sources that name this node's hypervisor, and how long to trust each answer."""

    sources: Annotated[tuple[ChosenSource, ...], BeforeValidator(as_list)] = ("lldp", "fw-cfg", "hyperv")
    file: str = "/etc/hypervisor"
    node_label: str | None = None
    fw_cfg_file: str = "/sys/firmware/qemu_fw_cfg/by_name/opt/storage.node/hypervisor/raw"
    hyperv_file: str = "/var/lib/hyperv/.kvp_pool_3"
    lldp: LldpConfig = Field(default_factory=LldpConfig)
    proxmox: ProxmoxConfig = Field(default_factory=ProxmoxConfig)
    vsphere: VsphereConfig = Field(default_factory=VsphereConfig)
    hold_time: float = quantity(quantities.duration, "1h")
    # Longer than the five minutes that a cloud controller takes to refresh its label.
    conflict_timeout: float = quantity(quantities.duration, "6m")
    # Longer than lldpd's default period.
    wait: float = quantity(quantities.duration, "35s")

    @model_validator(mode="after")
    def _sources_are_set_up(self) -> Self:
        for name in self.sources:
            for key, value in self.needs(name).keys.items():
                if not value:
                    raise ValueError(f"the {name} source needs identity.{key}; set it or drop the source")
        return self

    def needs(self, name: SourceName) -> SourceNeeds:
        match name:
            case "lldp":
                return SourceNeeds()
            case "fw-cfg":
                return SourceNeeds(host_path="/sys/firmware")
            case "hyperv":
                return SourceNeeds(host_path="/var/lib/hyperv")
            case "file":
                return SourceNeeds(host_path=self.file)
            case "node-label":
                return SourceNeeds({"nodeLabel": self.node_label})
            case "proxmox":
                return SourceNeeds(
                    {"proxmox.url": self.proxmox.url, "proxmox.tokenFile": self.proxmox.token_file}
                )
            case "vsphere":
                vsphere = self.vsphere
                login = {"vsphere.user": vsphere.user, "vsphere.passwordFile": vsphere.password_file}
                return SourceNeeds({"vsphere.url": vsphere.url, **login})
            case _:
                assert_never(name)

    def build(self, name: SourceName) -> Source:
        """Make one source. Its module is imported only now, since some need large libraries."""
        match name:
            case "lldp":
                from probes.hypervisors.lldp import Lldp

                return Lldp(self.lldp.interfaces, self.lldp.ports)
            case "fw-cfg":
                from probes.hypervisors.fw_cfg import FwCfg

                return FwCfg(self.fw_cfg_file)
            case "hyperv":
                from probes.hypervisors.hyperv import HyperV

                return HyperV(self.hyperv_file)
            case "file":
                from probes.hypervisors.file import File

                return File(self.file)
            case "node-label":
                from probes.hypervisors.node_label import NodeLabel

                assert self.node_label  # What a chosen source needs has been checked above.
                return NodeLabel(self.node_label)
            case "proxmox":
                from probes.hypervisors.proxmox import Proxmox

                proxmox = self.proxmox
                assert proxmox.url and proxmox.token_file
                return Proxmox(proxmox.url, proxmox.token_file, proxmox.ca_file, proxmox.interval)
            case "vsphere":
                from probes.hypervisors.vsphere import Vsphere

                vsphere = self.vsphere
                assert vsphere.url and vsphere.user and vsphere.password_file
                return Vsphere(
                    vsphere.url, vsphere.user, vsphere.password_file, vsphere.ca_file, vsphere.interval
                )
            case _:
                assert_never(name)


def movers() -> list[Mover]:
    """The platforms whose VMs `plan` can say how to move."""
    from probes.hypervisors import libvirt, proxmox, vsphere

    return [proxmox.MOVER, vsphere.MOVER, libvirt.MOVER]
