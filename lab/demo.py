"""`make demo`: four tiers, a worker and a storage VM that migrate, a rescue, and local reads."""

import shlex
import signal
import sys
import time

import click

from lab import picture, spread
from lab.csi import Csi
from lab.provider import Provider
from lab.runner import PodRunner
from lab.sandbox import ENV, LabError, wait_for
from lab.steer import Steer
from lab.tenants import Tenant, add_storage_classes

MACHINES = {"storage": "pve1", "worker-a": "pve1", "worker-b": "pve2", "worker-c": "pve3"}
TIERS = {"storage": "enabled", "worker-a": "local", "worker-b": "network", "worker-c": "remote"}
SETTINGS = {"probes": {"writes": True}, "intervals": {"speed": "5s"}}  # the first volume run waits that long
COLUMNS = (
    r"NAME:.metadata.name,TIER:.metadata.labels.storage\.node/tier,"
    r"HYPERVISOR:.metadata.labels.storage\.node/hypervisor,TAINTS:.spec.taints[*].key"
)


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def kubectl(lab: Provider, *args: str, until: str | None = None) -> None:
    output = lab.kube.kubectl(*args)
    print(
        f"$ kubectl {shlex.join(args)}\n{output.partition(until)[0] if until else output}", end="", flush=True
    )


def show_nodes(lab: Provider) -> None:
    kubectl(lab, "get", "nodes", "-o", f"custom-columns={COLUMNS}")


def move(lab: Provider, name: str, hypervisor: str, tiers: dict[str, str]) -> None:
    started = time.monotonic()
    lab.move(name, hypervisor)
    for node, tier in tiers.items():
        lab.wait(node, lambda view, tier=tier: view.tier == tier)  # type: ignore[misc]
    print(f"The labels and taints followed in {time.monotonic() - started:.1f} s.")
    lab.wait_tiers(tiers)
    show_nodes(lab)


def four_tiers(lab: Provider) -> None:
    say("Starting three hypervisors, Ceph and Kubernetes. pve1 and pve2 have 1G uplinks, and pve3 has 100M.")
    lab.start(MACHINES, osds=["storage"])
    lab.wait_tiers(TIERS)
    say("Each agent has found its tier. In this scaled-down lab, the threshold is 300 Mbit/s.")
    show_nodes(lab)
    print()
    kubectl(lab, "describe", "node", "worker-c", until="Addresses:")


def volumes(lab: Provider) -> None:
    say("Each agent also reads and writes as a tenant's volume would.")
    for name in MACHINES:
        found = lab.wait(name, lambda view: "writeBitsPerSecond" in view.evidence.get("volume", {}))
        reads, writes = (found.evidence["volume"][f"{kind}BitsPerSecond"] / 1e6 for kind in ("read", "write"))
        print(f"{name:10} reads at {reads:5.0f} and writes at {writes:5.0f} Mbit/s", flush=True)


def worker_moves(lab: Provider) -> None:
    say("worker-a migrates from the storage hypervisor to pve3.")
    move(lab, "worker-a", "pve3", TIERS | {"worker-a": "remote"})
    say("A new pod avoids the tainted nodes.")
    wait_for("a service account", lambda: lab.kube.get("/api/v1/namespaces/default/serviceaccounts/default"))
    kubectl(lab, "run", "database", "--image=postgres")
    wait_for(
        "the scheduler",
        lambda: lab.kube.get("/api/v1/namespaces/default/pods/database")["spec"].get("nodeName"),
    )
    kubectl(lab, "get", "pod", "database", "-o", "custom-columns=NAME:.metadata.name,NODE:.spec.nodeName")


def storage_moves(lab: Provider) -> None:
    say("The storage VM migrates to pve3, and every tier follows.")
    move(lab, "storage", "pve3", TIERS | {"worker-a": "local", "worker-b": "remote", "worker-c": "local"})


def proximity(lab: Provider, *args: str) -> str:
    """Print a command and its output, and return both in colour."""
    env = lab.kube.env | {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80"}
    screen = f"\x1b[1m$ kubectl proximity {shlex.join(args)}\x1b[0m\n"
    screen += lab.kube.core.run("kubectl", "proximity", *args, env=env)
    click.echo(screen)
    return screen


def database(lab: Provider, steer: Steer) -> Tenant:
    say("Now `steer` runs too, with fences and with rescues after 3 s. A database starts on worker-c.")
    steer.start("--set=preset=fences,rescue.enabled=true,rescue.after=3s")
    add_storage_classes(lab.kube)
    tenant = Tenant(lab.kube)
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["worker-c"]}]}
    liking = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
    tenant.database("postgres", {"storage.node/needs-storage": "true"}, affinity={"nodeAffinity": liking})
    tenant.scheduled(1)
    return tenant


def wait_for_volumes(lab: Provider) -> None:
    for name in MACHINES:
        lab.wait(name, lambda view: "readBitsPerSecond" in view.evidence.get("volume", {}))


def draw_map(lab: Provider) -> None:
    """The four tiers, with a database on the remote node."""
    tenant, labels = Tenant(lab.kube), {"labels": {"storage.node/needs-storage": "true"}}
    tenant.pod("postgres-0", labels, nodeName="worker-c")
    lab.kube.kubectl("proximity", "map", "-o", "svg", "--write", picture.MAP)
    tenant.remove()


def rescue(lab: Provider, tenant: Tenant) -> None:
    say("worker-c migrates away from the storage all the same, and the database comes back by itself.")
    lab.move("worker-c", "pve1")
    wait_for("the rescue", lambda: any(reason == "Rescued" for _, reason, _ in tenant.events()))
    for _, reason, message in tenant.events():
        print(f"{reason:14} {message}")
    print()


def replicas(lab: Provider) -> None:
    say("Another layout: a storage VM on each hypervisor, three replicas, and 200M links between them.")
    spread.build(lab)
    columns = rf"{COLUMNS.partition(',TAINTS')[0]},HOST:.metadata.labels.storage\.node/host"
    kubectl(lab, "get", "nodes", "-o", f"custom-columns={columns}")
    with PodRunner(lab.kube), Csi(lab.kube) as csi:

        def read(node: str) -> None:
            found = spread.read(lab, node, csi.location(node), seconds=2)
            senders = ", ".join(f"{share:.0%} from {host}" for host, share in found.shares.items())
            print(f"A volume on {node} reads at {found.megabits:.0f} Mbit/s: {senders}.", flush=True)

        read("worker")
        say("Ceph CSI's read affinity is turned on, by our label. Its plug-in is a stand-in here.")
        spread.turn_on(lab, Steer(lab))
        read("worker")
        say("worker migrates to pve2. `steer` restarts its plug-in, which would go on preferring s1.")
        lab.move("worker", "pve2")
        wait_for("the plug-in", lambda: spread.noted_location(lab, "worker") == "s2")
        read("worker")
        say("Storage VM s2 migrates to pve1, which Ceph cannot see.")
        lab.move("s2", "pve1")
        lab.wait("s2", lambda view: view.conditions["StorageSharedHypervisor"]["status"] == "True")
        proximity(lab, "status")


def playground(lab: Provider) -> None:
    prefix = lab.box.id
    ports = " ".join(f"{name}) port={machine.port};;" for name, machine in lab.machines.items())
    script = f"""\
export KUBECONFIG={lab.kube.kubeconfig} PATH={ENV["PATH"]}:$PATH
on() {{ local name=$1; shift; ip netns exec {prefix}-$name env NODE_NAME=$name "$@"; }}
kubectl() {{ on core kubectl "$@"; }}
probe() {{ on $1 storage-proximity probe --config {lab.box.dir}/$1.yaml --kubeconfig $KUBECONFIG; }}
migrate() {{
  local port; case $1 in {ports} esac
  for hv in pve1 pve2 pve3; do ip -n {prefix}-$hv link set $port netns {prefix}-$2 2>/dev/null; done
  ip -n {prefix}-$2 link set $port master vmbr0 up
}}
"""
    say("The lab stays up until you press Ctrl-C. In another root shell:")
    print(f"  source {lab.box.write('play.sh', script)}")
    print("  kubectl proximity status\n  migrate worker-b pve3\n  probe worker-b", flush=True)
    signal.pause()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Provider(SETTINGS) as lab:
            four_tiers(lab)
            volumes(lab)
            if "--picture" in sys.argv:
                draw_map(lab)
            worker_moves(lab)
            storage_moves(lab)
            with PodRunner(lab.kube):
                tenant = database(lab, Steer(lab))
                wait_for_volumes(lab)
                screens = [proximity(lab, "status"), proximity(lab, "plan", "move", "worker-c", "pve1")]
                rescue(lab, tenant)
            screens.append(proximity(lab, "history", "pod/postgres-0", "-n", tenant.name))
            if "--picture" in sys.argv:
                picture.draw(screens)
            if "--keep" in sys.argv:
                playground(lab)
        if "--picture" not in sys.argv:
            with Provider() as lab:
                replicas(lab)
    except KeyboardInterrupt:
        pass
    except LabError as error:
        sys.exit(f"The lab failed: {error}")
    say("The lab is gone.")


if __name__ == "__main__":
    main()
