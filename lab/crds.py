"""Check the chart and the stand-in's schemas against vendors' own CRDs: `python -m lab.crds FILE...`.

Each file holds Rook's or the Prometheus Operator's CRDs, and gets a real API server of its own.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from agent.rook.blockpools import Placement
from lab import rook
from lab.kube import NAMESPACE, Kube
from lab.network import Network
from lab.provider import CHART
from lab.sandbox import Sandbox

LIMITS = ("type", "enum", "pattern", "minimum", "minLength")
VALUES = (
    "monitoring.labels.release=stack",
    "rook.keyType=aes",
    "rook.placement.replicas=1,rook.placement.failureDomain=osd,rook.placement.deviceClass=ssd",
    "rook.placement.replicas=2,rook.placement.crushRoot=cold",
)
PLACEMENTS = (
    Placement(3, hybrid=("ssd", "hdd"), min_size="1"),
    Placement(4, "rack", "a", "ssd", (), 2, "host"),
)


def differences(ours: Any, theirs: Any, path: str) -> Iterator[str]:
    if theirs is None:
        yield f"{path} is not in the vendor's schema"
        return
    for limit in LIMITS:
        if ours.get(limit) != theirs.get(limit) and not (limit == "minLength" and "enum" in ours):
            yield f"{path}: our {limit} is {ours.get(limit)}, and theirs {theirs.get(limit)}"
    if set(ours.get("required", ())) != set(theirs.get("required", ())):
        yield f"{path}: other fields are required"
    for name, child in ours.get("properties", {}).items():
        yield from differences(child, theirs.get("properties", {}).get(name), f"{path}.{name}")
    for part in {"items", "additionalProperties"} & set(ours):
        yield from differences(ours[part], theirs.get(part), f"{path}[]")


def check(kube: Kube, path: Path) -> Iterator[str]:
    specs = {
        crd["spec"]["names"]["kind"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][
            "spec"
        ]
        for crd in yaml.safe_load_all(path.read_text())
        if crd
    }
    kube.kubectl("apply", "--server-side", "-f", path)
    kube.kubectl("wait", "--for=condition=established", "-f", path)
    if is_rook := "CephClient" in specs:
        for kind, ours in rook.specs("security" in specs["CephClient"]["properties"]).items():
            yield from differences(ours, specs[kind], kind)
    else:
        rook.install_crds(kube)
    template = "--show-only=templates/" + ("rook.yaml" if is_rook else "monitoring.yaml")
    for values in VALUES:
        text = kube.helm("template", CHART, "--dry-run=server", template, f"--set={values}")
        kube.kubectl("apply", "--validate=strict", "--dry-run=server", "-f", "-", stdin=text)
    for number, placement in enumerate(PLACEMENTS if is_rook else ()):
        rook.create(kube, "CephBlockPool", f"p{number}", {})
        kube.merge(
            f"{rook.API}/cephblockpools/p{number}?fieldValidation=Strict", {"spec": placement.patch(True)}
        )


def main(paths: list[str]) -> int:
    problems = 0
    for path in paths:
        box = Sandbox()
        try:
            kube = Kube(Network(box))
            kube.wait_ready()
            kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
            found = list(check(kube, Path(path).absolute()))
        finally:
            box.close()
        print(f"{path}:", *(found or ["the chart applies, and our schemas agree"]), sep="\n  ")
        problems += len(found)
    return int(problems > 0 or not paths)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
