"""The order of some moves that hurts least while they are being made. Pure."""

from functools import cache
from itertools import accumulate

from agent.cli.plan.forecast import Moves
from agent.cli.plan.planner import Planner
from agent.controller.redundancy.exposure import Daemons


def gentlest(moves: Moves, planner: Planner, daemons: Daemons) -> dict[str, str]:
    """Each move is taken to last as long as any other.

    What counts first is for how many steps one hypervisor's loss would stop I/O. Then it is how many storage
    pods are far, added up over the steps. Each VM is put into the best place of the order so far, the storage
    VMs first and then those with most tenants.
    """

    @cache
    def harm(done: frozenset[str]) -> tuple[int, int]:
        so_far = {name: moves[name] for name in done}
        return sum(each.is_from_sharing for each in daemons.exposures(so_far)), planner.harmed_pods(so_far)

    def cost(order: list[str]) -> tuple[int, int]:
        steps = [harm(done) for done in accumulate(order, lambda a, b: a | {b}, initial=frozenset[str]())]
        return sum(exposed for exposed, _ in steps), sum(pods for _, pods in steps)

    order: list[str] = []
    for name in sorted(
        moves, key=lambda each: (each not in planner.storage, -planner.tenants_on(each), each)
    ):
        # Of equal places the last is taken, so that a VM with no tenants keeps nobody waiting.
        order = min(([*order[:at], name, *order[at:]] for at in range(len(order), -1, -1)), key=cost)
    return {name: moves[name] for name in order}
