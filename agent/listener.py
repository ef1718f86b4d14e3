"""An HTTP server for a port that anyone may reach. Connections, bytes and time are all bounded."""

import io
import socket
import socketserver
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

MOST_CONNECTIONS = 48  # Akash runs up to 32 price scripts at once
LARGEST_HEAD, LARGEST_BODY = 16 << 10, 64 << 10
PATIENCE = 10.0  # for a whole request, and again for its answer


class Reply(NamedTuple):
    status: int
    body: bytes
    kind: str = "text/plain; version=0.0.4; charset=utf-8"


class _Rationed(io.RawIOBase):
    """A socket's input, up to so many bytes and until a deadline."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._deadline = connection, time.monotonic() + PATIENCE
        self.allowance = LARGEST_HEAD

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.allowance <= 0 or (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError  # on which the handler hangs up
        self._connection.settimeout(left)
        count = self._connection.recv_into(buffer, min(len(buffer), self.allowance))
        self.allowance -= count
        return count


class _Handler(BaseHTTPRequestHandler):
    server: "Listener"

    def setup(self) -> None:
        super().setup()
        self.rfile.close()
        self._input = _Rationed(self.connection)
        self.rfile = io.BufferedReader(self._input)

    def do_GET(self) -> None:
        self._send(self.server.answer(self.path, None))

    def do_POST(self) -> None:
        size = self.headers.get("Content-Length", "")
        if size.isascii() and size.isdecimal() and len(size) < 9 and int(size) <= LARGEST_BODY:
            self._input.allowance += int(size)
            self._send(self.server.answer(self.path, self.rfile.read(int(size))))
        else:
            self._send(Reply(413, b"send a Content-Length of at most %d\n" % LARGEST_BODY))

    def _send(self, reply: Reply) -> None:
        self.connection.settimeout(PATIENCE)
        self.send_response_only(reply.status)
        self.send_header("Content-Type", reply.kind)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Listener(socketserver.ThreadingTCPServer):
    """When it is full, the client with most connections loses its oldest, so the kubelet's probe gets in."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, host: str, port: int, answer: Callable[[str, bytes | None], Reply]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.answer = answer
        self._open: dict[socket.socket, str] = {}  # each one's client, the oldest first
        self._ended = threading.Condition()
        super().__init__((host, port), _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._ended:
            if len(self._open) >= MOST_CONNECTIONS:
                ((greediest, _),) = Counter(self._open.values()).most_common(1)
                with suppress(OSError):
                    next(each for each in self._open if self._open[each] == greediest).shutdown(
                        socket.SHUT_RDWR
                    )
            self._ended.wait_for(lambda: len(self._open) < MOST_CONNECTIONS)
            self._open[request] = client_address[0]
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._ended:
            super().shutdown_request(request)
            self._open.pop(request, None)
            self._ended.notify()

    def handle_error(self, request: object, client_address: object) -> None:
        pass  # a client that hung up
