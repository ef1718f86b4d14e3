from agent.node.latencies import Latencies
from agent.node.schedule.tasks import TimeRead, TimeWrite
from probes.results import Cause, Fault, Timing
from tests.node.schedule.given import store


def samples(latencies):
    return {
        (
            each.name.removeprefix("storage_proximity_"),
            each.labels.get("host"),
            each.labels.get("le"),
        ): each.value
        for metric in latencies.collect()
        for each in metric.samples
    }


def timed(*results):
    latencies, evidence = Latencies("me"), store("a", "b")
    for kind, host, result in results:
        latencies.observe("default", kind("why", *evidence.target(host), 0.01), result)
    return latencies


def test_each_timing_is_counted_for_its_host_and_a_failure_is_not():
    found = samples(
        timed(
            (TimeRead, "a", Timing(0, 0.0004)),
            (TimeRead, "b", Timing(0, 0.045)),
            (TimeRead, "b", Fault(Cause.READ_FAILED, "")),
            (TimeWrite, "a", Timing(0, 0.002)),
        )
    )
    assert found["read_duration_seconds_bucket", "a", "0.0005"] == 1
    assert [found["read_duration_seconds_bucket", "b", le] for le in ("0.025", "0.05", "+Inf")] == [0, 1, 1]
    assert found["write_duration_seconds_sum", None, None] == 0.002
    assert not [name for name, _, _ in found if name.endswith("_created")]


def test_a_host_that_leaves_the_pool_loses_its_series():
    latencies = timed((TimeRead, "a", Timing(0, 0.001)), (TimeRead, "b", Timing(0, 0.001)))
    latencies.keep_only("default", ["a"])
    assert {host for _, host, _ in samples(latencies)} == {"a"}
