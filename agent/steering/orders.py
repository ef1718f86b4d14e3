"""An order as Akash's provider gives it to a price script, and the pods that it would make of it."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from agent.kube import resources
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.kube.selectors import NodeTerm, Requirement
from probes.text import printable

MANAGED = "akash.network"
CLASS_LABEL = f"{MANAGED}/capabilities.storage.class."
GPU_LABEL = f"{MANAGED}/capabilities.gpu.vendor."
TRANSIENT = ("ephemeral", "ram")
# These bound the work that one request can cause.
MOST_REPLICAS, MOST_SERVICES = 100, 50
Amount = Annotated[int, Field(ge=0, le=resources.MOST)]
NullIsEmpty = BeforeValidator(lambda value: value or [])


class BadOrder(Exception):
    pass


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class Storage(Part):
    name: str = Field(alias="class")
    size: Amount


class Model(Part):
    model: str = "*"
    ram: str = ""


class Attributes(Part):
    vendor: dict[str, Model] = {}


class Gpu(Part):
    units: Amount = 0
    attributes: Attributes = Attributes()


class Overcommit(Part):
    """The provider's settings, in percent. The script adds them to the order."""

    cpu: float = Field(default=0, ge=0)
    memory: float = Field(default=0, ge=0)
    storage: float = Field(default=0, ge=0)


class Service(Part):
    cpu: Amount  # in millicores
    memory: Amount
    count: int = Field(ge=0, le=MOST_REPLICAS)
    gpu: Gpu = Gpu()
    storage: Annotated[list[Storage], NullIsEmpty] = []

    @property
    def classes(self) -> list[str]:
        """Those of its persistent storage."""
        return sorted({each.name for each in self.storage} - set(TRANSIENT))

    def __str__(self) -> str:
        gpus = f" with {self.gpu.units} GPU{'s' * (self.gpu.units > 1)}" if self.gpu.units else ""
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
        wanted = [MANAGED, *(CLASS_LABEL + name for name in self.classes)]
        if self.gpu.units:
            vendor, model = next(iter(self.gpu.attributes.vendor.items()), ("nvidia", Model()))
            requests[f"{vendor}.com/gpu"] = self.gpu.units
            of_model = f"{GPU_LABEL}{vendor}.model.{model.model}"
            wanted += [of_model, f"{of_model}.ram.{model.ram}"]
        labels = {MANAGED: "true"} | ({"statefulset.kubernetes.io/pod-name": "order"} if self.classes else {})
        terms = (NodeTerm(term),) if (term := _required(wanted, nodes)) else ()
        return Pod("", "order", "", labels, requests=requests, node_terms=terms)


def _committed(amount: int, percent: float) -> int:
    return amount and max(round(amount / (1 + percent / 100)), 1)


def _required(keys: Iterable[str], nodes: Sequence[Node]) -> tuple[Requirement, ...]:
    """Akash asks for a price only if some node has the labels, so one that none has cannot be required."""
    return tuple(Requirement(key, "Exists") for key in keys if any(key in node.labels for node in nodes))


class Order(Part):
    resources: list[Service] = Field(max_length=MOST_SERVICES)
    overcommit: Overcommit = Overcommit()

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
