"""What nodes offer and pods request. CPU is counted in millicores, and all else in whole units."""

import functools
import math
from collections import Counter
from collections.abc import Mapping

from kubernetes.utils import parse_quantity

from agent.kube.api import Json

Amounts = Mapping[str, int]
CPU, MEMORY, DISK, PODS = "cpu", "memory", "ephemeral-storage", "pods"
GPUS = ("nvidia.com/gpu", "amd.com/gpu")
# Kubernetes stops counting here. A request that cannot be read is taken for this, and so fits nowhere.
MAX_AMOUNT = 2**63 - 1


@functools.lru_cache(maxsize=1024)
def _amount(name: str, text: str) -> int:
    try:
        amount = parse_quantity(text) * (1000 if name == CPU else 1)
        return math.ceil(amount) if 0 <= amount < MAX_AMOUNT else MAX_AMOUNT
    except (ValueError, ArithmeticError):
        return MAX_AMOUNT


def amounts(raw: Mapping[str, object] | None) -> Counter[str]:
    return Counter({name: _amount(name, str(value)) for name, value in (raw or {}).items()})


def quantities(wanted: Amounts) -> dict[str, str]:
    return {name: f"{amount}m" if name == CPU else str(amount) for name, amount in wanted.items()}


def in_words(some: Amounts) -> str:
    """Such as `0.01 CPU and 512 MiB of memory`. Bytes are rounded up."""

    def of(name: str, amount: int) -> str:
        if name == CPU:
            return f"{amount / 1000:g} CPU"
        if name in (MEMORY, DISK):
            return f"{math.ceil(amount / 2**20)} MiB of {name}"
        return f"{amount} pod slot{'s' if amount > 1 else ''}" if name == PODS else f"{amount} {name}"

    return " and ".join(of(name, amount) for name, amount in sorted(some.items()))


def gpus(some: Amounts) -> int:
    return sum(some.get(name, 0) for name in GPUS)


def requests(spec: Json, status: Json) -> dict[str, int]:
    """What a pod takes of its node, its slot included."""
    statuses = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
    actual = {each["name"]: _asked(each) for each in statuses}  # more than the spec's, during a resize

    def of(container: Json) -> Counter[str]:
        return _asked(container) | actual.get(container["name"], Counter())

    sidecars, peak = Counter[str](), Counter[str]()
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            sidecars += of(container)
        else:
            peak |= sidecars + of(container)
    total = sum(map(of, spec["containers"]), sidecars) | peak
    total |= amounts((spec.get("resources") or {}).get("requests"))
    return {**(total + amounts(spec.get("overhead"))), PODS: 1}


def _asked(container: Json) -> Counter[str]:
    """In a template, a limit stands for the request that is left out."""
    resources = container.get("resources") or {}
    return amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})
