"""Draw providers and what befalls them, play that against the oracle, and shrink what fails."""

import copy
import math
from dataclasses import replace
from random import Random
from typing import NamedTuple

from agent.api.checkpoint import Checkpoint
from agent.rules.nearness import Tier
from tests.sim.fleet import PACE, RULES, Fleet
from tests.sim.oracle import Oracle, Settings, Wrong, check_taints
from tests.sim.outcomes import Shown
from tests.sim.world import EVERYWHERE, FAST, MAIN, SLOW, Machine, PoolWorld, World

# Half of the histories run at the shipped settings. The others have shorter waits, so more runs out in them.
BRISK_RULES = replace(RULES, slow_for=90.0, recovery_delay=10.0)
BRISK_PACE = PACE._replace(check=60.0, latency=15.0, map=100.0)
MAX_CALM = 3600.0
FOR_GOOD = math.inf


class Event(NamedTuple):
    gap: float  # since the event before
    kind: str
    target: str = EVERYWHERE
    lasts: float | None = None
    to: object = None


class History(NamedTuple):
    seed: int
    world: World
    defaults: bool
    events: tuple[Event, ...]
    crowd: int = PACE.crowd


def draw_world(random):
    uplinks = {f"hv{n}": random.choice((FAST, FAST, SLOW)) for n in range(random.randint(2, 4))}
    hosts = random.choices(range(1, 11), weights=(30, 28, 24, 6, 4, 2, 2, 1, 1, 2))[0]
    machines = {}
    for number in range(hosts):
        agent = random.random() < (0.8 if hosts < 4 else 0.25)
        machines[f"s{number}"] = Machine(random.choice(list(uplinks)), True, agent, random.random() < 0.85)
    if random.random() < 0.25:
        layouts = [("hdd",), ("hdd",), (MAIN,), (MAIN, "hdd"), ("hdd", "cold")]
        for name, machine in machines.items():
            machine.pools = random.choice([(MAIN,), (MAIN, "hdd")] if name == "s0" else layouts)
    for number in range(random.randint(1, 3)):
        machines[f"w{number}"] = Machine(random.choice(list(uplinks)), named=random.random() < 0.75)
    rook = all(machine.agent for machine in machines.values()) and random.random() < 0.5
    return World(
        uplinks,
        machines,
        rook=rook,
        pingless=random.random() < 0.1,
        bucket=random.choice((0, 128 << 10, 1 << 20)),
    )


def draw_event(random, world):
    hypervisor, host = random.choice(list(world.uplinks)), random.choice(world.hosts)
    node, brief = random.choice(world.nodes), random.choice((1, 4, 12, 40))
    lasting = random.choice((brief, FOR_GOOD))
    options = {
        "move": (4, random.choice(list(world.machines)), None, hypervisor),
        # A storage node that is cut off for good is a host that is down.
        "cut": (3, node, brief if node in world.hosts else lasting),
        "lossy": (1, node, brief),
        "mtu": (1, node, brief),
        "loaded": (1, node, brief * 3),
        "starved": (2, node, random.choice((brief * 3, FOR_GOOD))),
        "slowed": (2, hypervisor, lasting),
        "one-way": (1, hypervisor, lasting),
        "delayed": (1, hypervisor, lasting),
        "congested": (2, hypervisor, random.choices((brief * 3, 800), (5, 1))[0]),
        "sluggish": (1, host, random.choice((brief * 3, brief * 3, FOR_GOOD))),
        "paused": (1, node, brief * 3),
        "pinned": (1, node, lasting, random.choice((Tier.NETWORK, Tier.REMOTE))),
        "down": (2, host, lasting),
        "out": (2, host, lasting),
        "dead": (1, host, brief * 2),
        "vanished": (1, host, brief),
        "primaries": (1, host),
        "threshold": (1, EVERYWHERE, None, random.choice((0.5e9, 1.5e9, 12e9))),
        "reassess": (1, node),
        "api": (1, EVERYWHERE, brief),
        "killed": (2, node, brief),
        "repair": (2,),
    }
    (kind,) = random.choices(list(options), [each[0] for each in options.values()])
    return Event(random.choice((0.3, 2, 6, 20)), kind, *options[kind][1:])


def draw(seed):
    random = Random(seed)
    world, events = draw_world(random), []
    for number in range(random.randint(1, 2)):
        # Some begin while the agents are still starting.
        events += [Event(0, "calm")] * (number == 0 and random.random() < 0.7)
        events += [*(draw_event(random, world) for _ in range(random.randint(1, 3))), Event(0, "calm")]
    if random.random() < 0.05:  # a switch fails, and takes every worker with it
        workers = [name for name in world.nodes if name not in world.hosts]
        events += [*(Event(0.1, "cut", name, FOR_GOOD) for name in workers), Event(0, "calm")]
    if seed % 2 == 0:
        return History(seed, world, True, tuple(events))
    # With a crowd of one, these few nodes overflow as a thousand would.
    return History(seed, world, False, tuple(events), random.choice((1, 1, PACE.crowd)))


def shown_by(node):
    reasons = [
        node.conditions[kind].reason if node.conditions else None
        for kind in ("StoragePathDegraded", "StorageProbeFailed")
    ]
    taints = {key.rpartition("/")[2]: str(effect) for key, effect in node.taints.items()}
    return Shown(node.labels.get("storage.node/tier"), taints, *reasons)


def shown_for(node, pool):
    """With several pools, each is judged by the taints that it would call for alone."""
    shown = shown_by(node.for_pool(pool))
    record = Checkpoint.of(node.name, node.annotations).by_pool()[pool]
    earned = {"remote": shown.tier == "remote", "degraded": record.degraded and record.degraded.confirmed}
    taints = {key: str(record.effect) for key, due in earned.items() if due and record.effect != "None"}
    if "degraded" in taints and not record.degraded.closes:
        taints["degraded"] = "PreferNoSchedule"
    return shown._replace(taints=taints)


class Play:
    def __init__(self, history, trace=lambda text: None):
        self.world, self._trace = copy.deepcopy(history.world), trace
        rules = RULES if history.defaults else BRISK_RULES
        intervals = PACE if history.defaults else BRISK_PACE
        self.fleet = Fleet(
            self.world, history.seed, rules, intervals._replace(crowd=history.crowd), self._written
        )
        self._oracles = {
            pool: Oracle(
                PoolWorld(self.world, pool), Settings(rules.slow_for, rules.recovery_delay), self.fleet.now
            )
            for pool in self.world.pools
        }
        self._quiet_at, self._lasting, self._map_changed = 0.0, [], False

    def _written(self, node):
        if not node.conditions:
            return
        several = len(self._oracles) > 1
        shown = {pool: shown_for(node, pool) if several else shown_by(node) for pool in self._oracles}
        for pool, oracle in self._oracles.items():
            saved = node.for_pool(pool).record
            remarks = f"{saved.waiting_for} {saved.held_back}"
            self._trace(f"{self.fleet.now:8.2f} {node.name} {pool} {tuple(shown[pool])} {remarks}")
            oracle.check_write(node.name, shown[pool], self.fleet.now)
        check_taints(node.name, shown_by(node).taints, list(shown.values()))

    def _note(self, *disturbed, **reassessed):
        for oracle in self._oracles.values():
            oracle.note(self.fleet.now, *disturbed, **reassessed)

    def _set(self, kind, target, on):
        self._trace(f"{self.fleet.now:8.2f} -- {kind} {target} {'begins' if on else 'ends'}")
        self.fleet.set(kind, target, on)
        of_ceph = kind in ("out", "dead", "vanished", "down") or (
            kind == "cut" and target in self.world.hosts
        )
        self._map_changed |= of_ceph
        self._note([target] * (of_ceph or kind == "sluggish"))

    def apply(self, event):
        fleet, world = self.fleet, self.world
        fleet.run(event.gap)
        if event.kind == "pinned":
            world.pins[event.target] = event.to
        if event.lasts is not None:
            self._set(event.kind, event.target, True)
            if event.lasts == FOR_GOOD:
                self._lasting.append(event)
            else:
                fleet.after(event.lasts, self._set, event.kind, event.target, False)
                self._quiet_at = max(self._quiet_at, fleet.now + event.lasts)
            return
        self._trace(f"{fleet.now:8.2f} -- {event.kind} {event.target} {event.to or ''}")
        match event.kind:
            case "calm":
                self._calm()
            case "repair":
                while self._lasting:
                    self._set(*self._lasting.pop()[1:3], False)
            case "move":
                fleet.move(event.target, event.to)
                self._note([event.target])
            case "primaries":
                world.machines[event.target].layout += 1
            case "threshold":
                world.threshold = event.to
                self._note(world.nodes)
                for name in world.nodes:
                    fleet.after(fleet.random.uniform(0, 5), fleet.start, name)
                self._quiet_at = max(self._quiet_at, fleet.now + 5)
            case "reassess":
                fleet.reassess(event.target)
                self._note(reassessed=[event.target])

    def _calm(self):
        """The Nodes must come to agree with the oracle, and stay so until all has been measured again."""
        fleet = self.fleet
        fleet.run(max(0.0, self._quiet_at - fleet.now) + 0.01)
        start = agreed_at = fleet.now
        hold = max(fleet.intervals.speed * 1.5, fleet.intervals.map * 1.1 * self._map_changed) + 20
        self._map_changed = False
        while fleet.now < agreed_at + hold:
            fleet.run(20)
            if problem := "; ".join(f"{p}: {d}" for p, o in self._oracles.items() if (d := o.disagreement())):
                agreed_at = fleet.now
                if fleet.now > start + MAX_CALM:
                    raise Wrong(f"stuck: {problem}")
        for oracle in self._oracles.values():
            oracle.note_calm()


def failure(history, trace=lambda text: None):
    try:
        play = Play(history, trace)
        for event in history.events:
            play.apply(event)
    except AssertionError as error:
        return str(error)
    return None


def _simpler(history):
    events, world = history.events, history.world
    for number in range(len(events)):
        yield history._replace(events=events[:number] + events[number + 1 :])
    named = {event.target for event in events}
    for name in set(world.machines) - named:
        smaller = replace(
            world, machines={key: value for key, value in world.machines.items() if key != name}
        )
        if PoolWorld(smaller, MAIN).hosts and smaller.nodes:
            yield history._replace(world=smaller)
    for flag in ("rook", "pingless", "bucket"):
        if getattr(world, flag):
            yield history._replace(world=replace(world, **{flag: False}))


def shrink(history):
    """Drop events and machines for as long as it still fails."""
    while simpler := next(filter(failure, _simpler(history)), None):
        history = simpler
    return history


def report(history):
    """A failing history, shrunk, with all that its Nodes showed."""
    history, lines = shrink(history), []
    problem, world = failure(history, lines.append), history.world
    machines = [f"{name}: {machine}" for name, machine in world.machines.items()]
    flags = f"{world.rook=} {world.pingless=} {world.bucket=} {history.defaults=} {history.crowd=}"
    return "\n".join([f"seed {history.seed}: {problem}", f"{world.uplinks} {flags}", *machines, *lines[-60:]])
