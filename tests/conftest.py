import pytest
from hypothesis import HealthCheck, settings

from lab.provider import Provider

# Those that build images come first, so that no build starves another lab's agents.
LONGEST_FIRST = (
    "install", "upgrade", "one_command", "image", "rook", "demo", "faults", "operator", "pools", "steering",
    "rescue", "kubernetes", "slowdowns", "volumes", "doctor", "admission", "topologies", "room",
    "maintenance", "live_migration", "locality", "krbd", "redundancy",
)  # fmt: skip

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure in the lab comes with the end of each agent's log."""
    report = yield
    if report.failed:
        lab = getattr(item, "funcargs", {}).get("lab")
        for name, agent in list(lab.agents.items())[-6:] if isinstance(lab, Provider) else ():
            if agent.log.exists():
                report.sections.append((f"agent {name}", "\n".join(agent.log.read_text().splitlines()[-8:])))
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two workers share the tests. A file stays with one, and long files go first, so both end together."""
    order = {f"test_{name}": place for place, name in enumerate(LONGEST_FIRST)}

    def place(item):
        is_lab = item.path.parent.name == "lab"
        return bool(item.get_closest_marker("alone")), not is_lab, is_lab and order.get(item.path.stem, 99)

    items.sort(key=place)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))
