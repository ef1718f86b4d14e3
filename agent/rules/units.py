"""Figures as people read them."""

from collections.abc import Sequence
from itertools import dropwhile


def rate(bits_per_second: float | None) -> str:
    if bits_per_second is None:
        return "-"
    megabits = bits_per_second / 1e6
    if megabits >= 10_000:
        return f"{megabits / 1000:.1f} Gbit/s"
    return f"{megabits:.0f} Mbit/s" if megabits >= 10 else f"{megabits:.2g} Mbit/s"


def rates(least: float, most: float) -> str:
    return rate(most) if rate(least) == rate(most) else f"{rate(least)} to {rate(most)}"


def span(total_seconds: float) -> str:
    """A length of time in its two largest units, such as 3h 20m."""
    minutes, whole_seconds = divmod(round(total_seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = list(
        dropwhile(lambda part: not part[0], zip((days, hours, minutes, whole_seconds), "dhms", strict=True))
    )
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count) or "0s"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def writes(measured: float | None, at_most: float | None) -> str:
    """A volume's write rate in a table. Where nothing is written, only a bound is known."""
    return f"<= {rate(at_most)}" if at_most and not measured else rate(measured)


def size(count: float) -> str:
    """Rounded down, so that a pod of the size shown fits."""
    return f"{count * 10 // 2**30 / 10:g} GiB" if count >= 2**30 else f"{count // 2**20:.0f} MiB"


def with_gpus(count: int) -> str:
    """The words that follow a pod's CPU and memory, if it has any GPU."""
    if count == 0:
        return ""
    return " with 1 GPU" if count == 1 else f" with {count} GPUs"


def seconds(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value * 1000:.0f} ms" if value >= 0.01 else f"{value * 1000:.2g} ms"


def percent(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio * 100:.3g}%"


def volume(read: float | None, write: float | None, at_most: float | None, latency: float | None) -> str:
    writing = f"writes at {rate(write)}" if write else f"writes at no more than {rate(at_most)}"
    return f"reads at {rate(read)} and {writing}" + (
        f", with a 4k write taking {seconds(latency)}" if latency else ""
    )


def age(value: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if value >= 2 * size:
            return f"{value // size:.0f}{unit}"
    return f"{max(value, 0):.0f}s"


def listed(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    extra = f" and {len(names) - most} more" if len(names) > most else ""
    return separator.join(names[:most]) + extra
