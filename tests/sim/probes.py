"""What each order would find in a world, with noise. Each answer is how long it takes, and its result."""

import math

from agent.node.schedule.tasks import MapResult, PingAlarm
from probes.ceph import speed
from probes.ceph.osdmap import Extent, Osd, OsdHost, OsdMap
from probes.ceph.session import TIMEOUT, Answers
from probes.results import (
    Banner,
    Cause,
    Check,
    Endpoint,
    Fault,
    Link,
    ProbeError,
    Read,
    Timing,
    Transfer,
    VolumeRun,
)
from tests.sim.world import SAME_HOST

LOSS, BURST, PORT = 0.2, 1.2, 6800
# In seconds: an OSD's own time for a 4k read, and a stalling one's cycle of standing still and running.
SERVICE, STALL, RUNNING = 0.0003, 0.045, 0.005


class Probes:
    def __init__(self, world, random):
        self._world, self._random = world, random
        self.marked_down = set()  # Ceph learns of a dead host late
        self.mapped_addresses = {}
        self.link_speeds = {}
        self._reading = []  # when each transfer ends, and the uplinks that it crosses
        self._sizing = {}  # the same for each node's run over all hosts, which is long and fills them

    def address(self, host):
        return f"{host}.{self._world.machines[host].address}"

    def osd(self, host):
        return self._world.hosts.index(host)

    def routes(self, node, addresses):
        rook, speed = self._world.rook, self.link_speeds.get(node)
        ours = {address: address.rpartition(".")[0] == node for address in addresses}
        return {
            address: Link("eth0", 1500, speed, own and not rook, ("eth0",), not own)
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
            return failure[0], MapResult(OsdMap(None, failure[1]), {})
        world, hosts, up_but_out, running = self._world, [], [], set()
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
                up_but_out += [osd] * up
            else:
                extent = Extent(0, 1 << 20, f"{host}.{world.machines[host].layout}")
                hosts.append(OsdHost(host, (osd,), extent if up else None))
        osds = [*up_but_out, *(host.osds[0] for host in hosts)]
        found = OsdMap(tuple(hosts), None, tuple(up_but_out), frozenset(running))
        routes = self.routes(node, [osd.endpoints[0].address for osd in osds])
        return self._random.uniform(0.2, 0.6), MapResult(found, routes)

    def is_silent(self, node, task):
        host = task.host
        gone = task.endpoint.address != self.address(host) or self._world.has("vanished", host)
        return gone or self._world.way(node, host).cut

    def _is_loaded(self, node, host):
        return node != host and self._world.has("loaded", node)

    def _round_trip(self, node, host):
        """The least, and the jitter."""
        way = self._world.way(node, host)
        if way.congested or self._is_loaded(node, host):
            return way.rtt + self._random.uniform(0.004, 0.04), self._random.uniform(0.0015, 0.01)
        return way.rtt * self._random.uniform(0.9, 1.3), self._random.uniform(0, 0.0003)

    def look(self, node, task, now, thorough, was_silent=True):
        """`now` is the start. A burst is judged at its end too, so that a blip shorter than it is none."""
        world, host = self._world, task.host
        busy, until = self._is_loaded(node, host), now + BURST * thorough
        if was_silent and self.is_silent(node, task):
            return Check(now, until, task.endpoint, Banner.NO_ANSWER, None, None, None, busy, thorough)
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
        if world.pingless:
            loss = full_size = None
        return Check(
            now,
            until,
            task.endpoint,
            banner,
            rtt,
            loss,
            full_size,
            busy,
            thorough,
            jitter if thorough else None,
        )

    def alarm(self, node, task, started, now):
        """When a watch would raise one if the world stayed as it is, and the alarm."""
        tick = started + math.ceil((now - started) / task.interval) * task.interval
        way = self._world.way(node, task.host)
        if task.minds_loss and self.is_silent(node, task):
            return tick + 0.25, PingAlarm(tick, silent=True)
        if task.minds_loss and way.lossy:
            tick += int(self._random.expovariate(LOSS)) * task.interval
            return tick + 0.25, PingAlarm(tick, silent=self._random.random() < LOSS)
        if (self._round_trip(node, task.host)[0] > task.late_above) != task.was_late:
            tick = max(tick + 2 * task.interval, started + task.minds_change_after)
            return tick, PingAlarm(tick, silent=False)
        return math.inf, None

    def _volume_rivals(self, node, host, now):
        crossed = self._world.crossed(node, host)
        return sum(end > now and bool(crossed & theirs) for end, theirs in self._sizing.values())

    def _obstacle(self, node, task, now):
        """How long the session takes to fail, and the fault. None if it works."""
        world, host = self._world, task.host
        way = world.way(node, host)
        broken = any(world.has(fault, host) for fault in ("down", "frozen", "vanished", "dead"))
        if self._monitors_fail(node) or way.cut or way.mtu or broken:
            return self._random.choice((TIMEOUT, 5.3)), Fault(Cause.READ_FAILED, "no read; mend it", now)
        return None

    def _has_moved(self, task):
        world, host = self._world, task.host
        return task.extent.object != f"{host}.{world.machines[host].layout}" or world.has("out", host)

    def _rates(self, node, host, now):
        """What is left for us of the download and the upload."""
        world, random, way = self._world, self._random, self._world.way(node, host)
        crossed = world.crossed(node, host)
        self._reading = [run for run in self._reading if run[0] > now]
        rivals = sum(
            bool(crossed & theirs)
            for _, theirs, cross_check in self._reading
            if random.random() < cross_check
        )
        rivals += 2 * self._volume_rivals(node, host, now)
        left = world.share_left * random.uniform(0.5, 1.5) if way.congested else 1 / (1 + rivals)
        share = 0.01 if way.lossy else random.uniform(0.02, 0.2) if self._is_loaded(node, host) else left
        return [rate * share * random.uniform(0.95, 1) for rate in way[:2]]

    def _cpu_wait(self, node):
        return self._random.choice((0, 0.002, 0.006, 0.02)) * self._world.has("starved", node)

    def _small(self, node, host):
        """How long a 4k read takes."""
        stalled = max(self._random.uniform(-RUNNING, STALL), 0) * self._world.has("sluggish", host)
        lost = 0.2 * (self._world.way(node, host).lossy and self._random.random() < 0.5)
        return self._round_trip(node, host)[0] + SERVICE + stalled + lost

    def _answers(self, node, host, rate, size):
        """Answers that come while our threads wait for a CPU are handed over together."""
        first, bucket = (
            self._small(node, host),
            self._world.bucket * (rate > 0.5 * self._world.way(node, host).rate),
        )
        times = [
            first + max((sent - bucket) * 8 / rate, sent * 8 / SAME_HOST)
            for sent in range(speed.PIECE, size + 1, speed.PIECE)
        ]
        if self._world.has("sluggish", host):
            times = [at + (at - first) // (RUNNING / 10) * STALL for at in times]
        waited, since = self._cpu_wait(node), self._random.uniform(0, times[-1])
        return Answers(
            speed.PIECE, [since + waited if since < at < since + waited else at for at in times], waited
        )

    def time(self, node, task, now):
        if failure := self._obstacle(node, task, now):
            hung = failure[0] == TIMEOUT
            rtt = None if self.is_silent(node, task) else self._round_trip(node, task.host)[0]
            return (TIMEOUT, Timing(now, TIMEOUT, 0, rtt)) if hung else failure
        took, waited = self._small(node, task.host), self._cpu_wait(node)
        return took + waited, Timing(now, took + waited, waited, self._round_trip(node, task.host)[0])

    def glance(self, node, task, now):
        if failure := self._obstacle(node, task, now):
            return failure
        sizes, rates = (task.download, task.upload), self._rates(node, task.host, now)
        if speed.LONG in sizes and self._has_moved(task):
            return 0.02, None
        answers = [self._answers(node, task.host, *each) for each in zip(rates, sizes, strict=True)]
        return sum(each.elapsed for each in answers), min(
            speed.seeming_rate(each, task.rtt) for each in answers
        )

    def _read(self, node, host, now, download, upload, latency, by_fio):
        rtt, jitter = self._round_trip(node, host)
        load = self._world.way(node, host).download * 0.9 * self._is_loaded(node, host)
        size = speed.LONG * (2 if upload else 1)
        download, upload = (each and each._replace(total=max(each.own, load)) for each in (download, upload))
        return Read(
            now,
            download,
            upload,
            latency,
            rtt,
            rtt + jitter,
            rtt + 2 * jitter,
            load,
            size=size,
            by_fio=by_fio,
            lost_a_ping=self._world.way(node, host).lossy and self._random.random() > 0.8**10,
        )

    def _until_clear(self, node, host, rate, band):
        tries = [self._answers(node, host, rate, speed.LONG)]
        while speed.needs_another_try(tries, band):
            tries.append(self._answers(node, host, rate, speed.LONG))
        return tries

    def check_speed(self, node, task, now):
        if failure := self._obstacle(node, task, now):
            return failure
        if self._has_moved(task):
            return 0.1, None
        host = task.host
        band = speed.Bounds(task.slow_below, task.fast_above)
        down, up = (self._until_clear(node, host, rate, band) for rate in self._rates(node, host, now))
        download = speed.transfer(down, 0)
        upload = speed.transfer(up, 0) if download.most >= task.slow_below else None
        took = sum(each.elapsed for each in (down + up if upload else down))
        self._reading.append((now + took, self._world.crossed(node, host), 1))
        latency = max(self._small(node, host), self._small(node, host))
        return took + 0.05, self._read(node, host, now, download, upload, latency, False)

    def read(self, node, task, now):
        world, host, random = self._world, task.host, self._random
        if self._obstacle(node, task, now) or world.has("fio"):
            return random.uniform(5, 11), Fault(Cause.READ_FAILED, "fio could not read; mend it", now)
        if self._has_moved(task):
            return 1.0, None
        starved, (down, up) = world.has("starved", node), self._rates(node, host, now)
        own = min(
            down, 0.2e9 if world.has("sluggish", host) else random.uniform(0.3e9, 3e9) if starved else down
        )
        sent = self._answers(node, host, up, task.upload_size)
        took = random.uniform(0.4, 0.6) + min(task.size * 8 / own, 2) + min(sent.elapsed, 1)
        self._reading.append((now + took, world.crossed(node, host), 0.3))
        download = Transfer(own, own, math.inf if starved else own)
        return took, self._read(
            node, host, now, download, speed.long_upload(sent, 0), self._small(node, host), True
        )

    def volume(self, node, pool, task, now):
        """One replica, evenly spread."""
        world = self._world
        hosts = [host for host in world.pool if pool in world.machines[host].pools]
        ways = [world.way(node, host) for host in hosts]
        if not hosts or self._monitors_fail(node) or world.has("fio") or any(way.cut for way in ways):
            return 10.0, Fault(Cause.READ_FAILED, "fio could not read; mend it", now)
        share = 1 / (1 + max(self._volume_rivals(node, host, now) for host in hosts))
        read, sent = (share * min(way[direction] for way in ways) for direction in (0, 1))
        took = 1.5 + sum(min(task.size * 8 / rate, 1.8) for rate in (read, sent))
        self._sizing[node] = now + took, {each for host in hosts for each in world.crossed(node, host)}
        figures = {"write": sent, "write_latency": 0.001} if task.writes else {"upload": sent}
        return took, VolumeRun(
            now, 2 * task.size, {(host,): 1 / len(hosts) for host in hosts}, read, **figures
        )

    def stop_volume(self, node):
        self._sizing.pop(node, None)
