import pytest

from agent.rook import discovery
from agent.rook.blockpools import Placement
from tests.rook.given import HDD, SSD, asked_for, pools, storage_class

POOLS = pools(fast=SSD, bulk=HDD, unused=Placement(2, crush_root="cold"))
CLASSES = storage_class("beta3", default=True, pool="fast"), storage_class("beta1", pool="bulk")
ON_SSDS, ON_HDDS = SSD.steps("default"), HDD.steps("default")


@pytest.mark.parametrize(
    ("standing", "additional", "classes", "expected"),
    [
        (None, {}, (), "fast bulk unused"),
        (None, {}, CLASSES, "fast"),
        (ON_HDDS, {}, CLASSES, "bulk"),
        (None, {"hdd": ["beta1"]}, CLASSES, "fast"),
        (None, {"ssd": ["beta3"]}, CLASSES, "bulk"),
        (ON_HDDS, {"hdd": ["beta1"]}, CLASSES, "fast"),
        (None, {"twin": ["beta3"]}, (CLASSES[0], storage_class("same", pool="fast")), "fast"),
    ],
)
def test_the_first_probe_pool_may_copy_only_its_own_tenants(standing, additional, classes, expected):
    assert (
        list(discovery.for_first_pool(asked_for(POOLS, *classes), additional, standing)) == expected.split()
    )


@pytest.mark.parametrize(
    ("other", "device_classes", "called"),
    [
        (HDD, "ssd hdd", "hdd"),
        (Placement(2, device_class="ssd", crush_root="default"), "ssd hdd", "default"),
        (Placement(2), "ssd hdd", "all"),
        (Placement(2), "ssd", "default"),
        (Placement(2, crush_root="Rack_2", hybrid=("ssd", "hdd")), "ssd hdd", "rack-2-ssd-hdd"),
    ],
)
def test_an_additional_pool_is_called_after_its_osds_unless_it_has_a_name(other, device_classes, called):
    theirs = asked_for(pools(fast=SSD, bulk=other), *CLASSES, device_classes=device_classes.split())
    assert discovery.pools_by_class(theirs, ON_SSDS, {}) == {"beta3": "default", "beta1": called}
    named = discovery.pools_by_class(theirs, ON_SSDS, {"mine": ["beta1"]})
    assert named["beta1"] == ("default" if called == "default" else "mine")


def test_a_class_that_is_listed_with_one_on_other_osds_gets_a_name_that_is_free():
    theirs = asked_for(POOLS, *CLASSES, storage_class("archive", pool="unused"))
    found = discovery.pools_by_class(theirs, ON_SSDS, {"hdd": ["archive", "beta1"]})
    assert discovery.by_pool(found) == {"hdd": ["archive"], "hdd-2": ["beta1"]}
