"""A RuntimeClass gives its tolerations to each pod that names it, on any API server."""

from collections.abc import Callable
from typing import NamedTuple

from agent.api import keys
from agent.kube.api import Api, Json
from agent.kube.clock import Clock
from agent.kube.errors import ApiError
from agent.kube.informer import Informer

PATH = "/apis/node.k8s.io/v1/runtimeclasses"
TOLERATION = {"key": keys.GPU, "operator": "Exists"}


class RuntimeClass(NamedTuple):
    """A RuntimeClass, reduced to its tolerations."""

    name: str
    version: str
    tolerations: list[Json]

    @classmethod
    def of(cls, raw: Json) -> "RuntimeClass":
        tolerations = (raw.get("scheduling") or {}).get("tolerations") or []
        return cls(raw["metadata"]["name"], raw["metadata"]["resourceVersion"], tolerations)


def informer(api: Api, changed: Callable[[], None], clock: Clock) -> Informer[RuntimeClass]:
    return Informer(api, "runtime classes", PATH, {}, RuntimeClass.of, changed, clock=clock)


def set_toleration(api: Api, runtime: RuntimeClass, wanted: bool) -> bool:
    if (TOLERATION in runtime.tolerations) == wanted:
        return False
    tolerations = [each for each in runtime.tolerations if each != TOLERATION]
    if wanted:
        tolerations.append(TOLERATION)
    body = {
        "metadata": {"resourceVersion": runtime.version},
        "scheduling": {"tolerations": tolerations or None},
    }
    return api.unless({404}, "PATCH", f"{PATH}/{runtime.name}", body)


def remove_tolerations(api: Api) -> None:
    try:
        found = [RuntimeClass.of(raw) for raw in api.items(PATH)]
    except ApiError as error:
        if error.status != 403:  # the chart gives no such right where `steer` had none either
            raise
        return
    for runtime in found:
        set_toleration(api, runtime, wanted=False)
