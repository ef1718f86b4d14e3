"""Run `doctor`'s checks. Each yields findings, and each finding that is not fine gets its cure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus

from agent.cli.doctor import (
    additional_pools,
    admission,
    fleet,
    install,
    monitoring,
    replicas,
    rook,
    tolerations,
)
from agent.cli.doctor.context import DoctorContext, Finding
from agent.cli.shared import installation
from agent.config import values as chart_values
from agent.config.schema import Config
from agent.kube.api import Api
from agent.kube.errors import ApiError
from agent.kube.node import fetch_all

Check = Callable[[DoctorContext], Iterator[Finding]]
# Changes to the cluster come before changes of values, whose cure also installs.
CHECKS: tuple[tuple[str, Check], ...] = (
    ("namespace", install.namespace),
    ("permissions", install.permissions),
    ("permissions", admission.pod_security),
    ("agents", fleet.agents),
    ("pods", install.pods),
    ("webhook", admission.webhook),
    ("attention", fleet.present),
    ("ceph", fleet.ceph),
    ("identity", fleet.identity),
    ("tolerations", tolerations.rook_placement),
    ("tolerations", tolerations.daemons),
    ("redundancy", replicas.redundancy),
    ("links", fleet.links),
    ("read-affinity", replicas.affinity),
    ("taints", fleet.under_no_schedule),
    ("scheduler", additional_pools.retries),
    ("monitoring", monitoring.selectors),
    ("values", install.values),
    ("pool", rook.pool),
    ("key-type", rook.key_type),
)


def run(doctor: DoctorContext, checks: Sequence[tuple[str, Check]]) -> list[tuple[str, Finding]]:
    """Each finding, with the name of its check."""
    found: list[tuple[str, Finding]] = []
    for name, check in checks:
        try:
            found.extend((name, finding) for finding in check(doctor))
        except ApiError as error:
            found.append((name, _could_not_check(name, error)))
    return found


def examine(
    api: Api, config: Config, namespace: str, value_files: Sequence[str]
) -> list[tuple[str, Finding]]:
    values, release = chart_values.load(value_files), installation.release(api, namespace)
    doctor = DoctorContext(api, config, namespace, fetch_all(api), release, value_files, values)
    found = run(doctor, CHECKS)
    # One command with every change of values, since an install that lacks any of them would fail.
    together = doctor.apply({key: value for _, each in found for key, value in each.settings.items()})
    return [
        (
            name,
            replace(each, cure=" &&\n".join(filter(None, (each.cure, together)))) if each.settings else each,
        )
        for name, each in found
    ]


def _could_not_check(name: str, error: ApiError) -> Finding:
    """A check that the user may not run is only a warning. A failure of the API server is an error."""
    if error.status == HTTPStatus.FORBIDDEN:
        message = f"The {name} check needs a cluster administrator's context: {str(error).partition(';')[0]}."
        return Finding("warning", message, "kubectl config get-contexts")
    return Finding(
        "error", f"The {name} check could not run: {error}.", "kubectl get --raw '/readyz?verbose'"
    )
