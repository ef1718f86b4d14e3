"""What each order would find in a world, with noise. Each answer is how long it takes, and its result."""

import math

from agent.schedule.orders import Alarm, Mapped
from probes.ceph.osdmap import Extent, Osd, OsdHost, OsdMap
from probes.network import ballast
from probes.results import (
    BandwidthCeiling,
    Banner,
    Cause,
    Check,
    Endpoint,
    Fault,
    Link,
    ProbeError,
    Read,
    Upload,
    VolumeRun,
)
from tests.policy.given import calibrated

LOSS, BURST, PORT = 0.2, 1.2, 6800
CALIBRATING_SIZES = ballast.SHALLOW, ballast.WITHIN_DEEP, ballast.BEYOND_DEEP


class Probes:
    def __init__(self, world, random):
        self._world, self._random = world, random
        self.marked_down = set()  # Ceph learns of a dead host late
        self.mapped_addresses = {}
        self.link_speeds = {}
        self._reading = []  # when each run of fio ends, and the uplinks that it crosses
        self._spans = []  # every run's uplinks, with its start and end
        self._sizing = {}  # the same for each node's run over all hosts, which is long and fills them

    def address(self, host):
        return f"{host}.{self._world.machines[host].address}"

    def osd(self, host):
        return self._world.hosts.index(host)

    def routes(self, node, addresses):
        rook, speed = self._world.rook, self.link_speeds.get(node)
        ours = {address: address.rpartition(".")[0] == node for address in addresses}
        return {
            address: Link("eth0", 1500, speed, own and not rook, ("eth0",), rook and not own, not own)
            for address, own in ours.items()
        }

    def _monitors_fail(self, node):
        world = self._world
        if world.has("refused"):
            return 0.3, ProbeError(Cause.AUTH_FAILED, "Ceph refused the key; mend it")
        if world.has("monitors") or world.has("cut", node) or world.has("mtu", node):
            return 5.3, ProbeError(Cause.MONITORS_UNREACHABLE, "no monitor answered; mend it")
        return None

    def read_map(self, node, pool):
        if failure := self._monitors_fail(node):
            return failure[0], Mapped(OsdMap(None, failure[1]), {})
        world, hosts, benched, running = self._world, [], [], set()
        for host in world.hosts:
            up = not world.has("down", host) and host not in self.marked_down
            if up and not world.has("vanished", host):
                self.mapped_addresses[host] = self.address(host)
            osd = Osd(
                self.osd(host), up, (Endpoint(self.mapped_addresses.get(host, self.address(host)), PORT),)
            )
            running |= {osd.id} if up else set()
            if pool not in world.machines[host].pools:
                continue
            if world.has("out", host):
                benched += [osd] * up
            else:
                extent = Extent(0, 1 << 20, f"{host}.{world.machines[host].layout}")
                hosts.append(OsdHost(host, (osd,), extent if up else None))
        osds = [*benched, *(host.osds[0] for host in hosts)]
        found = OsdMap(tuple(hosts), None, tuple(benched), frozenset(running))
        routes = self.routes(node, [osd.endpoints[0].address for osd in osds])
        return self._random.uniform(0.2, 0.6), Mapped(found, routes)

    def is_silent(self, node, order):
        host = order.host
        gone = order.endpoint.address != self.address(host) or self._world.has("vanished", host)
        return gone or self._world.way(node, host).cut

    def _is_loaded(self, node, host):
        return node != host and self._world.has("loaded", node)

    def _round_trip(self, node, host):
        """The least, and the jitter."""
        way = self._world.way(node, host)
        if way.congested or self._is_loaded(node, host):
            return way.rtt + self._random.uniform(0.004, 0.04), self._random.uniform(0.0015, 0.01)
        return way.rtt * self._random.uniform(0.9, 1.3), self._random.uniform(0, 0.0003)

    def look(self, node, order, now, thorough, was_silent=True):
        """`now` is the start. A burst is judged at its end too, so that a blip shorter than it is none."""
        world, host = self._world, order.host
        busy, starved, until = self._is_loaded(node, host), world.has("starved", node), now + BURST * thorough
        if was_silent and self.is_silent(node, order):
            return Check(now, until, order.endpoint, Banner.NO_ANSWER, None, None, None, busy, thorough)
        way, (rtt, jitter) = world.way(node, host), self._round_trip(node, host)
        banner = (
            Banner.REFUSED
            if world.has("down", host)
            else Banner.SILENT
            if world.has("frozen", host)
            else Banner.ANSWERED
        )
        share = LOSS if way.lossy else self._random.choice((0, 0, 0.08)) if way.congested or busy else 0
        loss = max(0.0, self._random.gauss(share, share / 4)) if thorough else 0.0
        full_size = None if banner is Banner.REFUSED else not way.mtu
        return Check(
            now,
            until,
            order.endpoint,
            banner,
            rtt,
            loss,
            full_size,
            busy,
            thorough,
            jitter if thorough else None,
            starved,
        )

    def alarm(self, node, order, started, now):
        """When a watch would raise one if the world stayed as it is, and the alarm."""
        tick = started + math.ceil((now - started) / order.interval) * order.interval
        way = self._world.way(node, order.host)
        if order.minds_loss and self.is_silent(node, order):
            return tick + 0.25, Alarm(tick, silent=True)
        if order.minds_loss and way.lossy:
            tick += int(self._random.expovariate(LOSS)) * order.interval
            return tick + 0.25, Alarm(tick, silent=self._random.random() < LOSS)
        if (self._round_trip(node, order.host)[0] > order.late_above) != order.was_late:
            tick = max(tick + 2 * order.interval, started + order.minds_change_after)
            return tick, Alarm(tick, silent=False)
        return math.inf, None

    def _large_ping(self, node, host):
        way = self._world.way(node, host)
        if (
            self._world.blind
            or self._world.bucket > ballast.SHALLOW
            or way.cut
            or way.mtu
            or way.lossy
            or node == host
        ):
            return math.inf
        if way.congested or self._is_loaded(node, host):
            return way.rate * self._random.choice((0.05, 0.5, math.inf))
        both_ways = 2 / (1 / way.download + 1 / way.upload)
        return both_ways * self._random.uniform(0.95, 1.5) * (0.45 if self._world.rook else 1)

    def _volume_rivals(self, node, host, now):
        crossed = self._world.crossed(node, host)
        return sum(end > now and bool(crossed & theirs) for end, theirs in self._sizing.values())

    def train(self, node, order, now):
        if self._is_loaded(node, order.host):
            return 0.05, BandwidthCeiling(now, math.inf, disturbed=True)
        rate, way = self._large_ping(node, order.host), self._world.way(node, order.host)
        if self._world.blind or way.cut:
            return 1.05, BandwidthCeiling(now, rate)
        if self._volume_rivals(node, order.host, now):
            queue = self._random.uniform(0, 0.02)
            return 0.15, BandwidthCeiling(now, rate * (0.3 if queue > 0.002 else 1), way.rtt + queue, True)
        return 0.15, BandwidthCeiling(now, rate, self._round_trip(node, order.host)[0], way.congested)

    def tripwire(self, node, order):
        return 0.05, tuple(
            w.host for w in order.wires if (self._large_ping(node, w.host) >= w.level) == w.rising
        )

    def _behind(self, node, host, size):
        way = self._world.way(node, host)
        if way.cut or self._is_loaded(node, host):
            return None
        stray = self._random.uniform(0, 0.01) if way.congested else self._random.uniform(0, 0.0001)
        return max(size - self._world.bucket, 0) * 8 / way.upload + stray

    def ballast(self, node, order):
        return 0.002, self._behind(node, order.host, order.size)

    def calibrate(self, node, order):
        delays = [self._behind(node, order.host, size) for size in CALIBRATING_SIZES]
        return 0.4, None if None in delays else calibrated(not self._world.blind, *delays)

    def read(self, node, order, now):
        world, host, random = self._world, order.host, self._random
        way = world.way(node, host)
        broken = any(world.has(fault, host) for fault in ("down", "frozen", "vanished", "dead"))
        if self._monitors_fail(node) or world.has("fio") or way.cut or way.mtu or broken:
            return random.uniform(5, 11), Fault(Cause.READ_FAILED, "fio could not read; mend it", now)
        if order.extent.object != f"{host}.{world.machines[host].layout}" or world.has("out", host):
            return 1.0, None
        crossed = world.crossed(node, host)
        self._reading = [run for run in self._reading if run[0] > now]
        rivals = sum(bool(crossed & theirs) for _, theirs in self._reading if random.random() < 0.3)
        rivals += 2 * self._volume_rivals(node, host, now)
        loaded, starved, sluggish = (
            self._is_loaded(node, host),
            world.has("starved", node),
            world.has("sluggish", host),
        )
        left = world.share_left * random.uniform(0.5, 1.5) if way.congested else 1 / (1 + rivals)
        share = 0.01 if way.lossy else random.uniform(0.02, 0.2) if loaded else left
        most = 0.2e9 if sluggish else random.uniform(0.3e9, 3e9) if starved else math.inf
        own, sent = (min(rate * share * random.uniform(0.9, 1), most) for rate in way[:2])
        rtt, _ = self._round_trip(node, host)
        latency = None if order.cold else rtt + (0.06 if sluggish else 0.0003)
        took = random.uniform(0.5, 0.9) + min(order.size * 8 / own, 2) + min(order.upload_size * 8 / sent, 1)
        self._reading.append((now + took, crossed))
        self._spans += [(each, now, now + took) for each in crossed]
        other, upload = way.download - own if loaded else 0, Upload(sent, way.upload if loaded else sent)
        return took, Read(now, own, own + other, latency, starved, rtt * 2, rtt, other, upload)

    def longest_overlap(self, since):
        """For how long without a break an uplink has had two runs of fio under way."""
        longest, last, doubled = 0, {}, {}
        for uplink, start, end in (span for span in self._spans if span[1] >= since):
            if (until := min(end, last.get(uplink, 0))) > start:
                began, lasted = doubled.get(uplink, (start, start))
                doubled[uplink] = began if start <= lasted else start, max(until, lasted)
                longest = max(longest, until - doubled[uplink][0])
            last[uplink] = max(end, last.get(uplink, 0))
        return longest

    def volume(self, node, pool, order, now):
        """One replica, evenly spread."""
        world = self._world
        hosts = [host for host in world.pool if pool in world.machines[host].pools]
        ways = [world.way(node, host) for host in hosts]
        if not hosts or self._monitors_fail(node) or world.has("fio") or any(way.cut for way in ways):
            return 10.0, Fault(Cause.READ_FAILED, "fio could not read; mend it", now)
        share = 1 / (1 + max(self._volume_rivals(node, host, now) for host in hosts))
        read, sent = (share * min(way[direction] for way in ways) for direction in (0, 1))
        took = 1.5 + sum(min(order.size * 8 / rate, 1.8) for rate in (read, sent))
        self._sizing[node] = now + took, {each for host in hosts for each in world.crossed(node, host)}
        figures = {"write": sent, "write_latency": 0.001} if order.writes else {"upload": sent}
        return took, VolumeRun(
            now, 2 * order.size, {(host,): 1 / len(hosts) for host in hosts}, read, **figures
        )

    def stop_volume(self, node):
        self._sizing.pop(node, None)
