"""In a VM on a busy host, a sleeping CPU can take milliseconds to wake, which skews timings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def kept_awake() -> Iterator[None]:
    """Idle CPUs poll, and still count as idle. The kernel drops the request when the file is closed."""
    with ExitStack() as stack:
        with suppress(OSError):  # a container may have no such device
            stack.enter_context(open("/dev/cpu_dma_latency", "r+b", buffering=0)).write(bytes(4))
        yield
