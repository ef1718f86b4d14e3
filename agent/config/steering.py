"""The config file's `steering` section, which only `steer` and the commands read."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from agent.config import quantities
from agent.config.fields import Names, Section, in_any_case, quantity
from agent.config.presets import NEEDS_STORAGE


def _count_or_share(value: object) -> str:
    text = str(value).strip()
    return text if text.isdecimal() else f"{quantities.share(text) * 100:g}%"


ADMISSION_MODES = ("none", "labels", "full")


class AdmissionConfig(Section):
    """`steering.admission`: what the webhook gives new pods, and which storage classes have tenants."""

    # With `labels` a pod gets only the labels that name its pools, which the fences go by.
    mode: Annotated[Literal["none", "labels", "full"], in_any_case(ADMISSION_MODES)] = "none"
    storage_classes: Names = ()
    amend_waiting_pods: bool = False


class FenceConfig(Section):
    """`steering.fence`: whether `steer` makes fences, and the image of their pods."""

    enabled: bool = False
    image: str = ""
    image_pull_secrets: Names = ()
    priority_class: str = "storage-proximity-fence"


class RescueConfig(Section):
    """`steering.rescue`: whether and when `steer` moves a stranded pod."""

    enabled: bool = False
    # Longer than a VM is usually away for a hypervisor's reboot.
    after: float = quantity(quantities.duration, "10m")
    timeout: float = quantity(quantities.period, "10m")
    dry_run: bool = False
    make_room: bool = False

    @property
    def evicts(self) -> bool:
        return self.enabled and not self.dry_run


class BidsConfig(Section):
    """`steering.bids`: how `steer` answers Akash's price script."""

    enabled: bool = False
    # For leases that are won and not yet deployed, which nothing shows.
    margin: float = quantity(quantities.share, "10%")
    premium: float = quantity(quantities.share, "0%")


class GpuConfig(Section):
    """`steering.gpu`: how `steer` treats GPU nodes and GPU pods."""

    reserve: bool = False
    runtime_classes: Names = ("nvidia",)
    when_fenced: Annotated[Literal["decline", "allow"], in_any_case(("decline", "allow"))] = "decline"


class SteeringConfig(Section):
    """`steering`: all that only `steer` and the commands read."""

    namespace: str = "rook-ceph"
    deployment: str = "storage-proximity-steer"
    storage_pods: Names = (NEEDS_STORAGE,)
    admission: AdmissionConfig = Field(default_factory=AdmissionConfig)
    fence: FenceConfig = Field(default_factory=FenceConfig)
    reserve: Annotated[str, BeforeValidator(_count_or_share)] = "0"
    reserve_max: Annotated[str, BeforeValidator(_count_or_share)] = "0"
    reserve_headroom: float = quantity(quantities.share, "25%")
    reserve_cooldown: float = quantity(quantities.duration, "5m")
    reserve_soft: bool = False
    rescue: RescueConfig = Field(default_factory=RescueConfig)
    bids: BidsConfig = Field(default_factory=BidsConfig)
    gpu: GpuConfig = Field(default_factory=GpuConfig)

    @property
    def reserve_follows_demand(self) -> bool:
        return self.reserve_max not in ("0", "0%")

    @property
    def reserves(self) -> bool:
        return self.reserve_follows_demand or self.reserve not in ("0", "0%")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for on, what in ((self.fence.enabled, "fences"), (self.rescue.enabled, "rescues")):
            if on and not self.fence.image:
                raise ValueError(f"{what} need steering.fence.image; set it to an image that has `sleep`")
        for selector in self.storage_pods:
            if not re.fullmatch(r"[\w./-]+(=[\w.-]+)?(,[\w./-]+(=[\w.-]+)?)*", selector, re.ASCII):
                raise ValueError(
                    f'cannot read storagePods entry "{selector}"; write it like key=value,otherKey'
                )
        return self
