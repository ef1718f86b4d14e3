"""The pods that `steer` makes. They only sleep: the scheduler's regard for them does the work."""

from collections.abc import Mapping

from agent.config.steering import SteeringConfig
from agent.kube.api import Api, Json
from agent.kube.errors import ApiError

# The descheduler passes over a pod that has this.
NOT_TO_BE_EVICTED = {"descheduler.alpha.kubernetes.io/prefer-no-eviction": "true"}
RESTRICTED = {
    "runAsUser": 65534,
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def labels(component: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": "storage-proximity", "app.kubernetes.io/component": component}


def path(settings: SteeringConfig) -> str:
    return f"/api/v1/namespaces/{settings.namespace}/pods"


def spec(settings: SteeringConfig, component: str, node: str, **container: object) -> Json:
    container |= {"name": component, "image": settings.fence.image, "command": ["sleep", "infinity"]}
    return {
        # Bound directly, since the scheduler would preempt tenants for it.
        "nodeName": node,
        "priorityClassName": settings.fence.priority_class,
        "tolerations": [{"operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": name} for name in settings.fence.image_pull_secrets],
        "containers": [container | {"securityContext": RESTRICTED}],
    }


def owner(api: Api, settings: SteeringConfig) -> Json:
    """A controller reference lets `kubectl drain` evict a pod, and removes an object with the Deployment."""
    found = api.get(f"/apis/apps/v1/namespaces/{settings.namespace}/deployments/{settings.deployment}")
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": settings.deployment}
    return reference | {"uid": found["metadata"]["uid"], "controller": True}


def create(
    api: Api, settings: SteeringConfig, name: str, pod_spec: Json, annotations: Mapping[str, str]
) -> bool:
    metadata = {
        "name": name,
        "labels": labels(pod_spec["containers"][0]["name"]),
        "annotations": dict(annotations),
        "ownerReferences": [owner(api, settings)],
    }
    pod = {"metadata": metadata, "spec": pod_spec}
    (container,) = pod_spec["containers"]
    if "resources" in container:
        return api.unless({409}, "POST", path(settings), pod)
    # A quota wants requests and limits to be stated, and a LimitRange's defaults would take up room.
    nothing = {"cpu": "0", "memory": "0"}
    stated = container | {"resources": {"requests": nothing, "limits": nothing}}
    try:
        return api.unless({409}, "POST", path(settings), pod | {"spec": pod_spec | {"containers": [stated]}})
    except ApiError as error:
        if "minimum" not in error.reason and "ratio" not in error.reason:
            raise
    # A LimitRange that forbids zero has defaults of its own.
    return api.unless({409}, "POST", path(settings), pod)


def delete(api: Api, settings: SteeringConfig, name: str) -> bool:
    return api.unless({404}, "DELETE", f"{path(settings)}/{name}", {"gracePeriodSeconds": 0})
