"""How soon each node would notice that its link has slowed."""

from collections import defaultdict
from collections.abc import Iterator

from agent.diagnose.context import DoctorContext, Finding
from agent.policy.means import Means
from agent.policy.units import listed

WAYS = {
    Means.LARGE_PINGS: "large pings",
    Means.BALLAST: "UDP ballast",
    Means.DEEP_BALLAST: "deep UDP ballast, which is sent less often, to outlast a bucket of 1 MiB",
}


def _described(means: tuple[str, ...]) -> str:
    ways = [words for each, words in WAYS.items() if each in means]
    if Means.TCP in means:
        filtered = "timed by TCP, since ICMP is filtered"
        ways = ["routine fio, since ICMP is filtered"] if Means.LARGE_PINGS in means else [*ways, filtered]
    tenants = "and by tenants' writes" if Means.TENANTS in means else "but its kernel gives no TCP statistics"
    return ", ".join([*ways, tenants])


def means(doctor: DoctorContext) -> Iterator[Finding]:
    for which, nodes in doctor.by_pool():
        alike = defaultdict(list)
        for node in nodes:
            if node.record and node.record.means:
                alike[_described(node.record.means)].append(node.name)
        for how, names in alike.items():
            yield Finding("ok", f"{which}On {listed(names, 20)}, a slowdown is noticed by {how}.")
