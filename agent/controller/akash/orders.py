"""An order as Akash's provider gives it to a price script, and the pods that it would make of it."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from agent.kube import resources
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.kube.selectors import NodeTerm, Requirement
from agent.rules.units import with_gpus
from probes.text import printable

MANAGED = "akash.network"
CLASS_LABEL = f"{MANAGED}/capabilities.storage.class."
GPU_LABEL = f"{MANAGED}/capabilities.gpu.vendor."
TRANSIENT = ("ephemeral", "ram")
# These bound the work that one request can cause.
MAX_REPLICAS, MAX_SERVICES = 100, 50
Amount = Annotated[int, Field(ge=0, le=resources.MAX_AMOUNT)]


class BadOrder(Exception):
    """A request's body is not an order. The message says where it differs."""


class OrderPart(BaseModel):
    """A part of an order. Unknown keys are ignored, and null is the same as absent."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, raw: Any) -> Any:
        """Go writes an empty list or map as null."""
        return (
            {key: value for key, value in raw.items() if value is not None} if isinstance(raw, dict) else raw
        )


class OrderStorage(OrderPart):
    """One volume of a service: its class, and its size in bytes."""

    name: str = Field(alias="class", default="ephemeral")
    size: Amount = 0


class GpuModel(OrderPart):
    """The model of GPU that a service asks for, and its memory."""

    model: str = "*"
    ram: str = ""


class GpuAttributes(OrderPart):
    """The models that a service accepts, by vendor."""

    vendor: dict[str, GpuModel] = {}


class OrderGpu(OrderPart):
    """How many GPUs each replica of a service needs, and of what kind."""

    units: Amount = 0
    attributes: GpuAttributes = GpuAttributes()


class Overcommit(OrderPart):
    """The provider's settings, in percent. The script adds them to the order."""

    cpu: float = 0
    memory: float = 0
    storage: float = 0


class Service(OrderPart):
    """One service of an order: some replicas, and what each needs."""

    cpu: Amount  # in millicores
    memory: Amount
    count: int = Field(ge=0, le=MAX_REPLICAS)
    gpu: OrderGpu = OrderGpu()
    storage: list[OrderStorage] = []

    @property
    def classes(self) -> list[str]:
        """Those of its persistent storage."""
        return sorted({each.name for each in self.storage} - set(TRANSIENT))

    def __str__(self) -> str:
        gpus = with_gpus(self.gpu.units)
        return f"{self.count} x {self.cpu / 1000:g} CPU and {self.memory / 2**30:.3g} GiB{gpus}"

    def pod(self, overcommit: Overcommit, nodes: Sequence[Node]) -> Pod:
        disk = sum(each.size for each in self.storage if each.name == "ephemeral")
        requests = {
            resources.CPU: _committed(self.cpu, overcommit.cpu),
            resources.MEMORY: _committed(self.memory, overcommit.memory),
            resources.PODS: 1,
        }
        if any(resources.DISK in node.allocatable for node in nodes):
            requests[resources.DISK] = _committed(disk, overcommit.storage)
        wanted = [CLASS_LABEL + name for name in self.classes]
        if self.gpu.units:
            vendor, model = next(iter(self.gpu.attributes.vendor.items()), ("nvidia", GpuModel()))
            requests[f"{vendor}.com/gpu"] = self.gpu.units
            of_model = f"{GPU_LABEL}{vendor}.model.{model.model}"
            wanted += [of_model, f"{of_model}.ram.{model.ram}"]
        labels = {MANAGED: "true"} | ({"statefulset.kubernetes.io/pod-name": "order"} if self.classes else {})
        terms = (NodeTerm(term),) if (term := _required(wanted, nodes)) else ()
        return Pod("", "order", "", labels, requests=requests, node_terms=terms)


def _committed(amount: int, percent: float) -> int:
    """Akash reads the percentage as a whole number, and drops the remainder when it divides it by 100."""
    factor = 1 + int(percent) // 100 if percent > 0 and percent == int(percent) else 1
    if factor == 1:
        return amount
    return max(math.floor(amount * (1 / factor) + 0.5), 1)


def _required(counts: Iterable[str], nodes: Sequence[Node]) -> tuple[Requirement, ...]:
    """Akash asks for a price only if some node has the labels, so one that none has cannot be required."""
    tests = [Requirement(MANAGED, "In", ("true",)), *(Requirement(key, "Gt", ("0",)) for key in counts)]
    return tuple(each for each in tests if any(each.key in node.labels for node in nodes))


class Order(OrderPart):
    """A tenant's order, on which the provider may bid."""

    resources: list[Service] = Field(max_length=MAX_SERVICES)
    overcommit: Overcommit = Overcommit()

    @model_validator(mode="before")
    @classmethod
    def _a_list_is_the_resources(cls, raw: Any) -> Any:
        """Older providers send no price, and no object around the services."""
        return {"resources": raw} if isinstance(raw, list) else raw

    @classmethod
    def read(cls, text: bytes) -> "Order":
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            problem: Any = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "the order"
            raise BadOrder(
                printable(f"this is not an order in Akash's format: {where}: {problem['msg']}", 200)
            ) from None
