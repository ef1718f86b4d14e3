"""`steer` and the commands at 300 nodes and 3,000 pods, on a real API server with declared verdicts."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.meter import resident, table
from lab.provider import Provider
from lab.sandbox import wait_for
from lab.steer import Steer
from lab.tenants import Tenant, add_storage_classes, mount
from lab.verdicts import declare, layout_evidence

NODES, REMOTE, PODS = 300, 100, 3000
HYPERVISORS = {f"node{number}": f"hv{number * 33 // NODES}" for number in range(NODES)}
STORAGE = {name: HYPERVISORS[name] for name in ("node275", "node285", "node299")}
SLOW = {HYPERVISORS[f"node{number}"] for number in range(REMOTE)}
COMMANDS = ("status", "capacity", "map", "plan evacuate hv32", "plan evacuate hv20")
SECONDS = 30
LISTS = r'apiserver_request_total\{.*resource="(?:pods|nodes|persistentvolume\w+)".*verb="LIST".*\} (\d+)'


def _add_node(lab: Provider, number: int) -> None:
    lab.kube.add_node(name := f"node{number}")
    declare(lab.kube, name, **layout_evidence(name, HYPERVISORS[name], STORAGE, SLOW))


def _add_pod(tenant: Tenant, number: int) -> None:
    """A third have a volume, and a tenth of those are stranded."""
    name, node = f"pod{number}", number // 3 % NODES
    if number % 3:
        tenant.pod(name, nodeName=f"node{node}")
    else:
        tenant.claim(name)
        node = node if node >= REMOTE or number % 10 < 3 else node + REMOTE
        labels = {"labels": {"storage.node/needs-storage": "true"}}
        tenant.pod(name, labels, nodeName=f"node{node}", volumes=[mount(name)])


def _all_bound(lab: Provider) -> bool:
    claims = lab.kube.get("/api/v1/persistentvolumeclaims")["items"]
    return all(each["status"]["phase"] == "Bound" for each in claims)


def run() -> None:
    with Provider() as lab, ThreadPoolExecutor(4) as pool:
        lab.build({}, osds=[])
        add_storage_classes(lab.kube)
        list(pool.map(partial(_add_node, lab), range(NODES)))
        list(pool.map(partial(_add_pod, Tenant(lab.kube)), range(PODS)))
        steer = Steer(lab)
        steer.start("--set=preset=akash,rescue.enabled=true,reserveMax=50%")
        wait_for("the fences", lambda: steer.metric("fence") == REMOTE)

        wait_for("the claims to be bound", partial(_all_bound, lab), 600, every=5)

        def watch(flapping: bool) -> tuple[str, int, float, float]:
            def reading() -> tuple[int, float]:
                lists = sum(map(int, re.findall(LISTS, lab.kube.get("/metrics"))))
                return lists, sum(steer.copies[0].handle.cpu_times()[:2])

            before = reading()
            for second in range(SECONDS):
                if flapping:
                    declare(lab.kube, f"node{REMOTE}", "network" if second % 2 else "remote")
                time.sleep(1)
            lists, cpu = (now - then for now, then in zip(reading(), before, strict=True))
            what = "one node changes its tier each second" if flapping else "steady"
            return what, int(lists), 1000 * cpu / SECONDS, resident(steer.copies[0])

        headers = ("cluster", f"LISTs in {SECONDS} s (target 0)", "millicores", "resident MiB (limit 256)")
        table(f"`steer` at {NODES} nodes and {PODS} pods", headers, map(watch, (False, True)))
        for command in COMMANDS:
            start = time.monotonic()
            lab.kube.kubectl("proximity", *command.split())
            print(f"`{command}` took {time.monotonic() - start:.1f} s.", flush=True)
