"""What VM moves would do to tenants, and the fewest that would cure the stranded. Pure."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, islice, product
from typing import NamedTuple

from agent.api import keys
from agent.cli.plan.forecast import Basis, Forecaster, Moves, TierForecast
from agent.cli.shared.situation import Situation
from agent.controller import room
from agent.controller.admission.treatment import successor
from agent.controller.cluster import Cluster
from agent.controller.fit import NodeFit
from agent.controller.rescue import movable, route
from agent.controller.rescue.movable import Unproven
from agent.kube.node import Node, hypervisors
from agent.kube.pods import Pod
from agent.rules.nearness import Nearness, Tier

# Placings of storage VMs that are tried for a cure. Past that, it may not be the shortest.
MAX_TRIED = 2000
Choices = Mapping[str, Sequence[str]]  # From each VM that may move to the hypervisors that it may go to.


class TierChange(NamedTuple):
    """A node's tier for one pool before some moves, and the forecast for after them."""

    node: str
    pool: str
    before: Tier | None
    outlook: TierForecast


class StrandedPod(NamedTuple):
    """A storage pod that some moves would leave far from its storage, and whether a rescue could take it."""

    pod: Pod
    certain: bool  # else its node's tier is not known
    target: str  # where a rescue could take it
    obstacle: str


class Planner:
    """Answers `plan`'s questions for all pools, from one picture of the cluster."""

    def __init__(self, found: Situation) -> None:
        self._cluster, self._daemons = found.cluster, found.daemons
        self.where = hypervisors(found.cluster.nodes)
        self._forecasters = {pool: Forecaster(nodes) for pool, nodes in found.cluster.views.items()}
        self._views = {
            pool: {node.name: node for node in nodes} for pool, nodes in found.cluster.views.items()
        }
        self.storage = sorted(
            {n for each in self._forecasters.values() for n in each.node_of.values()} & {*self.where}
        )
        self._needs: dict[str, set[str]] = {}  # the pools that each node's tenants need
        self._tenants = Counter[str]()
        for pod, pools in found.cluster.tenants:
            if pod.node in found.cluster.node:
                self._needs.setdefault(pod.node, set()).update(pools)
                self._tenants[pod.node] += 1
        self._alike = self._group_alike()
        self._harmed_by_layout: dict[tuple[str | None, ...], frozenset[str]] = {}

    def _group_alike(self) -> list[list[str]]:
        """The nodes with tenants, in groups that fare alike. A search forecasts only one node of each."""
        groups = defaultdict(list)
        for name, pools in sorted(self._needs.items()):
            views = {pool: self._views[pool][name] for pool in sorted(pools)}
            likeness = tuple(
                (
                    pool,
                    self._forecasters[pool].likeness(node),
                    _actual(node),
                    node.degraded,
                    node.nearness.is_far,
                )
                for pool, node in views.items()
            )
            groups[name if name in self.storage else likeness].append(name)
        return list(groups.values())

    def changes(self, moves: Moves) -> list[TierChange]:
        """Of the nodes that move, and those whose tier would differ."""
        found = []
        for pool, nodes in self._views.items():
            for name, node in sorted(nodes.items()):
                outlook = self._forecasters[pool].outlook(node, moves)
                if outlook and (name in moves or outlook.tier is not _actual(node)):
                    found.append(TierChange(name, pool, _actual(node), outlook))
        return found

    def _standing(self, name: str, pool: str, moves: Moves) -> bool | None:
        """Whether a node would be near a pool, or None if that is not known."""
        node = self._views[pool][name]
        outlook = self._forecasters[pool].outlook(node, moves)
        if name not in moves and node.degraded and node.nearness.is_far:
            return False
        tier = outlook.tier if outlook else _actual(node)
        if tier is None:
            return None if outlook else True  # one that has no tier now is no concern of a plan
        return Nearness(tier).is_near

    def _is_fine(self, name: str, moves: Moves) -> bool:
        return all(self._standing(name, pool, moves) for pool in self._needs.get(name, ()))

    def harmed(self, moves: Moves) -> set[str]:
        """The nodes whose tenants would not be known to be near."""
        layout = tuple(map(moves.get, self.storage))
        if layout not in self._harmed_by_layout:
            of_storage = {name: moves[name] for name in self.storage if name in moves}
            groups = (group for group in self._alike if not self._is_fine(group[0], of_storage))
            self._harmed_by_layout[layout] = frozenset(name for group in groups for name in group)
        unmoved = self._harmed_by_layout[layout].difference(moves)
        return {*unmoved, *(name for name in moves if not self._is_fine(name, moves))}

    def harmed_pods(self, moves: Moves) -> int:
        return sum(self._tenants[name] for name in self.harmed(moves))

    def tenants_on(self, name: str) -> int:
        return self._tenants[name]

    def fates(self, moves: Moves) -> list[StrandedPod]:
        """Of the storage pods that would be stranded, or might be. Each takes its room before the next."""
        after, found = self._after(moves), []
        fit = NodeFit(after)
        for pod, pools in sorted(after.tenants, key=lambda each: each[0].precedence):
            standings = {self._standing(pod.node, pool, moves) for pool in pools if pod.node in after.node}
            if standings - {True}:
                try:
                    found.append(StrandedPod(pod, False in standings, _rescued_to(pod, pools, fit), ""))
                except Unproven as doubt:
                    found.append(StrandedPod(pod, False in standings, "", str(doubt)))
        return found

    def _after(self, moves: Moves) -> Cluster:
        """With the new tiers, and with none of our taints or fences on a node whose tier changes."""
        tiers = {(each.node, each.pool): each.outlook.tier for each in self.changes(moves)}
        changed = {name for name, _ in tiers}
        nodes = [_with_tiers(node, tiers) if node.name in changed else node for node in self._cluster.nodes]
        pods = [
            p for p in self._cluster.pods if not (self._cluster.is_ours(p, "fence") and p.node in changed)
        ]
        return replace(self._cluster, nodes=nodes, pods=pods)

    def stacked(self, moves: Moves) -> int:
        """How many OSD hosts would share a hypervisor with another of their pool."""
        homes = (each.homes(moves) for each in self._forecasters.values())
        return sum(len(each) - len(set(each.values())) for each in homes)

    def near_hypervisors(self, name: str) -> list[str]:
        """Those on which a node's tenants would be near their storage. There are none if it has no tenant."""
        known = sorted(set(self.where.values())) if name in self._needs else []
        return [each for each in known if self._is_fine(name, {name: each})]

    def slow_links(self, moves: Moves) -> int:
        return sum(each.slow_links(moves) for each in self._forecasters.values())

    def evacuation(self, vms: Collection[str], targets: Collection[str]) -> dict[str, str]:
        """Storage VMs choose first. Each VM goes where it strands fewest tenants, then where VMs are few."""
        moves: dict[str, str] = {}

        def cost(trial: Moves, name: str) -> tuple[object, ...]:
            # Those that have yet to move can follow the storage.
            waiting = set(vms) - trial.keys()
            judged = self._cluster.node.keys() - waiting if name in self.storage else {name}
            harmed = sum(self._tenants[each] for each in self.harmed(trial) & judged)
            far = sum(not self._standing(each, pool, trial) for each in judged for pool in self._views)
            load = sum(each == trial[name] for each in {**self.where, **trial}.values())
            exposed = len(self._daemons.new_exposures(trial))
            return exposed, self.stacked(trial), self.slow_links(trial), harmed, far, load, trial[name]

        for name in sorted(vms, key=lambda each: (each not in self.storage, each)):
            moves = min((moves | {name: target} for target in targets), key=lambda trial: cost(trial, name))
        return moves

    def cure(
        self, moves: Moves, closed: Collection[str] = (), staying: Collection[str] = ()
    ) -> dict[str, str] | None:
        """The fewest further moves after which every tenant is known to be near. None if there are none.

        No OSD host is moved beside another, or a slow link away from one. No VM is moved to a hypervisor
        that is `closed`, or back to where `moves` took it from.
        """
        targets = sorted({*self.where.values(), *moves.values()} - set(closed))
        layout = {**self.where, **moves}
        choices = {
            name: [each for each in targets if each not in (layout[name], self.where[name])]
            for name in self.where
            if name not in staying
        }
        stacked, slow_links = self.stacked(moves), self.slow_links(moves)
        best: dict[str, str] | None = None
        for shifted in islice(self._storage_moves(choices), MAX_TRIED):
            if best is not None and len(shifted) >= len(best):
                break
            trial = {**moves, **shifted}
            if self.stacked(trial) > stacked or self.slow_links(trial) > slow_links:
                continue
            harmed = self.harmed(trial)
            if best is not None and len(shifted) + len(harmed) >= len(best):
                continue
            found = self._workers_moves(trial, harmed, choices)
            if found is not None and not self._daemons.new_exposures(trial | found, moves):
                best = shifted | found
        return best

    def _storage_moves(self, choices: Choices) -> Iterator[dict[str, str]]:
        movable_vms = [name for name in self.storage if name in choices]
        for count in range(len(movable_vms) + 1):
            for names in combinations(movable_vms, count):
                for places in product(*(choices[name] for name in names)):
                    yield dict(zip(names, places, strict=True))

    def _workers_moves(self, moves: Moves, harmed: set[str], choices: Choices) -> dict[str, str] | None:
        """A move for each node whose tenants would still be far. None if some node has no good place."""
        if not harmed <= choices.keys() - set(self.storage):
            return None
        load, found = Counter({**self.where, **moves}.values()), {}
        for name in sorted(harmed):
            places = [each for each in choices[name] if self._is_fine(name, {**moves, name: each})]
            if not places:
                return None
            found[name] = min(places, key=lambda p: (self._doubt(name, {**moves, name: p}), load[p], p))
            load[found[name]] += 1
        return found

    def _doubt(self, name: str, moves: Moves) -> bool:
        outlooks = (
            self._forecasters[pool].outlook(self._views[pool][name], moves) for pool in self._needs[name]
        )
        return any(each and each.basis in (Basis.EARLIER, Basis.INFERRED) for each in outlooks)


def _rescued_to(pod: Pod, pools: Collection[str], fit: NodeFit) -> str:
    """The node that a rescue could take it to, where it then takes its room."""
    cluster, without = fit.cluster, fit.without(pod)
    movable.check_pod(pod, cluster)
    born = room.as_provisioned(successor(pod, cluster), cluster)
    candidates = route.targets(cluster, pools, pod.node)
    target = without.first(born, candidates)
    if target is None:
        raise route.NoRoom(without, born, candidates)
    fit.place(born, target)
    return target.name


def _actual(node: Node) -> Tier | None:
    """Whatever a pause holds."""
    return node.record.actual_tier if node.record else node.tier


def _with_tiers(node: Node, tiers: dict[tuple[str, str], Tier | None]) -> Node:
    saved = node.record
    if saved is None:
        return node
    records = {
        pool: each.model_copy(update={"tier": tiers.get((node.name, pool), each.tier)})
        for pool, each in saved.by_pool().items()
    }
    taints = tuple(each for each in node.raw_taints if each["key"] != keys.REMOTE)
    return replace(node, record=saved.of_pools(records), raw_taints=taints)
