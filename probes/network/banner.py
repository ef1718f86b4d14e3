"""Connect to an OSD and hear its greeting. This needs no key, and the OSD logs nothing."""

import socket
import struct
from dataclasses import dataclass

from probes.results import Banner, Endpoint

# From struct tcp_info: tcpi_options, tcpi_snd_mss and tcpi_rtt (microseconds).
TCP_INFO = struct.Struct("=5xB10xI48xI")
TIMESTAMPS_IN_USE = 1


@dataclass(frozen=True)
class Greeting:
    """What came of one connection to an OSD."""

    banner: Banner
    rtt: float | None = None
    # The ping payload that makes a packet as large as this connection's largest. It follows the smaller
    # of the two hosts' MTUs, so a mismatch that TCP copes with is not taken for a black hole.
    full_size: int | None = None


def greet(endpoint: Endpoint, connect_timeout: float, banner_timeout: float) -> Greeting:
    family = socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_STREAM) as connection:
            connection.settimeout(connect_timeout)
            connection.connect(endpoint)
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size)
            options, segment, rtt = TCP_INFO.unpack(info)
            tcp_header = 32 if options & TIMESTAMPS_IN_USE else 20
            return Greeting(_listen(connection, banner_timeout), rtt / 1e6, segment + tcp_header - 8)
    except ConnectionRefusedError:
        return Greeting(Banner.REFUSED)
    except OSError:
        return Greeting(Banner.NO_ANSWER)


def _listen(connection: socket.socket, timeout: float) -> Banner:
    connection.settimeout(timeout)
    try:
        return Banner.ANSWERED if connection.recv(64).startswith(b"ceph v") else Banner.REFUSED
    except TimeoutError:
        return Banner.SILENT
    except OSError:
        return Banner.REFUSED
