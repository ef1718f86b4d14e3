"""Ballast, trains and the kernel's TCP statistics, on loopback."""

import socket

import pytest

from probes.network import ballast, ceiling, flows
from probes.network.flows import Flow
from probes.results import Endpoint

MIB = 1 << 20


@pytest.mark.parametrize(
    ("size", "tail"), [(ballast.SHALLOW, False), (ballast.DEEP, False), (ballast.DEEP, True)]
)
def test_ballast_has_its_size_in_sendings_that_the_kernel_takes(size, tail):
    counts = ballast.sendings(size, tail)
    assert 0 <= size - ballast.TAIL * tail - sum(counts) * ballast.ON_THE_WIRE < ballast.ON_THE_WIRE
    assert max(counts) * ballast.PAYLOAD < 65_000


@pytest.mark.parametrize(
    ("sent", "pauses", "scored"),
    [
        (20, [], [2, 3, 4, 5]),
        (20, [0], [3, 4, 5, 6]),
        (20, [3], [2, 6, 7, 8]),
        (20, [3, 5], [2, 8, 9, 10]),
        (20, range(20), [10, 11, 12, 13]),
        (5, [], []),
        (8, [3], []),
    ],
)
def test_a_train_is_not_judged_by_rounds_for_which_a_pause_refilled_the_bucket(sent, pauses, scored):
    rounds = (
        ceiling.Round(1e-4, number, 1e-4, 0.01 if number in pauses else 0.001) for number in range(sent)
    )
    assert [each.large for each in ceiling.telling(rounds)] == scored


@pytest.mark.parametrize(("size", "passes"), [(ballast.WITHIN_DEEP, True), (ballast.DEEP, False)])
def test_a_policer_with_proxmoxs_bucket_has_too_little_left_for_the_tail_of_deep_ballast(size, passes):
    tokens = MIB + 12_500  # with a millisecond's refill at 100 Mbit/s
    for count in ballast.sendings(size, tail=True):
        tokens -= count * ballast.ON_THE_WIRE * (count * ballast.ON_THE_WIRE <= tokens)
    assert (tokens >= ballast.TAIL) is passes


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_only_the_connections_to_the_osds_are_read(address):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with (
        socket.create_server((address, 0), family=family) as osd,
        socket.create_server((address, 0), family=family) as other,
        socket.create_connection(osd.getsockname()[:2]) as tenant,
        socket.create_connection(other.getsockname()[:2]),
        osd.accept()[0] as served,
    ):
        endpoint = Endpoint(*osd.getsockname()[:2])
        (before,) = flows.read([endpoint]).values()
        tenant.sendall(bytes(5000))
        served.recv(5000, socket.MSG_WAITALL)
        served.sendall(b"k")
        tenant.recv(1)
        (after,) = flows.read([endpoint]).values()
        assert (after.address, after.sent - before.sent) == (address, 5000)
        assert flows.read([endpoint._replace(address="127.0.0.2")]) == {}


@pytest.mark.parametrize(
    ("now", "slow"),
    [
        ([("a", MIB, 90)], {"a"}),
        ([("a", MIB, 150)], set()),
        ([("a", 1000, 90)], set()),
        ([("a", MIB, None)], set()),
        ([("a", MIB, 90), ("b", MIB, 70)], {"b"}),
        ([("a", MIB, 10), ("a", MIB, 80)], set()),
    ],
)
def test_writes_are_slow_only_if_their_sharing_a_link_does_not_explain_it(now, slow):
    after = dict(enumerate(Flow(*each) for each in now))
    before = {key: flow._replace(sent=0) for key, flow in after.items()}
    assert (flows.held_below(150, before, after), flows.held_below(150, {}, after)) == (slow, set())
