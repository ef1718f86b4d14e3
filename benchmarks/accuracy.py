"""The probe's throughput figure beside iperf3 and a longer fio run on the same link, and the volume's."""

import json
import statistics
from collections.abc import Iterator

from benchmarks import volumes
from benchmarks.meter import table
from lab.provider import Provider
from lab.sandbox import wait_for


def long_fio(lab: Provider) -> float:
    report = lab.machines["worker"].run(
        "fio", "--readonly", "--output-format=json", "--ioengine=rbd", "--clientname=admin", "--direct=1",
        "--pool=storage-proximity", "--rbdname=storage-proximity-probe", "--name=long", "--rw=read",
        "--bs=256k", "--iodepth=8", "--time_based", "--runtime=4", env=lab.ceph.env,
    )  # fmt: skip
    return float(json.loads(report)["jobs"][0]["read"]["bw_bytes"]) * 8


def _links() -> Iterator[tuple[object, ...]]:
    with Provider() as lab:
        lab.build({"storage": None, "worker": "pve2"}, osds=["storage"])
        lab.prepare()
        storage, worker, config = lab.machines["storage"], lab.machines["worker"], lab.config("worker")
        server = storage.spawn("iperf3", "iperf3", "--server", "--forceflush")
        wait_for("iperf3", lambda: "listening" in server.output())
        for megabits in (100, 1000, 2500):
            lab.hypervisors["pve2"].set_rate(f"{megabits}mbit")
            report = worker.run("iperf3", "--client", storage.address, "--reverse", "--json", "--time=4")
            iperf = json.loads(report)["end"]["sum_received"]["bits_per_second"]
            long = long_fio(lab)
            command = ["storage-proximity", "probe", "-o", "json", "--wait=0", "--config", str(config)]
            ours = [
                json.loads(worker.attempt(*command).stdout)["paths"][0]["throughputBitsPerSecond"]
                for _ in range(5)
            ]
            median, error = statistics.median(ours), max(abs(figure / iperf - 1) for figure in ours)
            megas = [round(figure / 1e6) for figure in (iperf, long, median)]
            yield megabits, *megas, median / iperf, median / long, f"{error:.1%}"


def run() -> None:
    headers = ("link", "iperf3", "long fio", "probe", "probe/iperf3", "probe/fio", "worst error of 5")
    table("Throughput, in Mbit/s (target: within 5%)", headers, _links())
    volumes.run()
