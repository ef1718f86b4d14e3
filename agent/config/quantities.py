"""Quantities with units, as people write them. Each parser raises ValueError with the cure."""

import re
from collections.abc import Callable

_PREFIXES = {
    "": 1,
    "k": 10**3,
    "m": 10**6,
    "g": 10**9,
    "t": 10**12,
    "ki": 2**10,
    "mi": 2**20,
    "gi": 2**30,
    "ti": 2**40,
}
_SECONDS = {
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "sec": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "d": 86400,
}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
MAX_DURATION = 100
FOR_EVER = 100 * 365 * 86400.0  # a longer timeout would overflow
SHORTEST_PERIOD = 0.001


def _split(value: object, example: str) -> tuple[float, str]:
    text = str(value).strip()
    if len(text) >= MAX_DURATION:
        raise ValueError(f"it has {MAX_DURATION} characters or more; write it like {example}")
    if re.match(r"\d+,\d", text):
        raise ValueError(
            f'"{text}" has a comma, which could be a decimal point or not; write it like {example}'
        )
    match = re.fullmatch(rf"({_NUMBER})\s*(\D*)", text)
    if not match:
        raise ValueError(f'cannot read "{text}"; write it like {example}')
    if not match[2]:
        raise ValueError(f"{text} has no unit; write it like {example}")
    return float(match[1]), re.sub(r"\s+", "", match[2])


def _data(unit: str, per: str, example: str) -> float:
    """Bits in a unit such as Mbit or MB. The case of a lone `b` is all that tells bits from bytes."""
    match = re.fullmatch(rf"((?i:[kmgt]i?)?)((?i:bits?|bytes?)|b|B)(?i:{per})", unit)
    if not match or (match[2] == "B" and unit.endswith("PS")):
        raise ValueError(f'the unit "{unit}" is unknown or ambiguous; write it like {example}')
    return _PREFIXES[match[1].lower()] * (8 if match[2] == "B" or match[2].lower().startswith("byte") else 1)


def rate(value: object) -> float:
    """Bits per second."""
    example = "1500Mbit/s or 200MB/s"
    number, unit = _split(value, example)
    return _positive(number * _data(unit, "/s|/sec|ps|(?<=bit)", example))


def hourly(value: object) -> float:
    """Bytes per hour."""
    number, unit = _split(value, "50MiB/h")
    return _positive(number * _data(unit, "/h|/hour", "50MiB/h") / 8)


def duration(value: object) -> float:
    """Seconds. Parts add up, as in 1h30m."""
    example = "500us, 2ms, 30s or 1h30m"
    text = str(value).strip()
    parts = re.findall(rf"{_NUMBER}\s*[^\d.,\s]+\s*", text) if len(text) < MAX_DURATION else []
    total = 0.0
    for part in parts if parts and "".join(parts) == text else [text]:
        number, unit = _split(part, example)
        if unit.lower() not in _SECONDS:
            raise ValueError(f'the unit "{unit}" is unknown; write it like {example}')
        total += number * _SECONDS[unit.lower()]
    return min(total, FOR_EVER)


def interval(value: object) -> float:
    return _positive(duration(value))


def period(value: object) -> float:
    """Between two runs of something."""
    return max(interval(value), SHORTEST_PERIOD)


def share(value: object) -> float:
    number, unit = _split(value, "50%")
    if unit != "%" or number > 100:
        raise ValueError(f'"{value}" is not a share from 0% to 100%; write it like 50%')
    return number / 100


def _positive(number: float) -> float:
    if not 0 < number < float("inf"):
        raise ValueError("it must be more than zero")
    return number


def _show_duration(seconds: float) -> str:
    whole = (unit for unit in ("h", "m", "s") if seconds and seconds % _SECONDS[unit] == 0)
    unit = next(whole, "ms")
    return f"{_plain(seconds / _SECONDS[unit])}{unit}"


def _plain(number: float) -> str:
    return f"{number:.9f}".rstrip("0").rstrip(".")


# For each parser, how to write its result.
SHOW: dict[Callable[[object], float], Callable[[float], str]] = {
    rate: lambda bits: f"{_plain(bits / 1e6)}Mbit/s",
    hourly: lambda size: f"{_plain(size / 2**20)}MiB/h",
    duration: _show_duration,
    interval: _show_duration,
    period: _show_duration,
    share: lambda ratio: f"{_plain(ratio * 100)}%",
}


def host_and_port(text: str) -> tuple[str, int | None]:
    """Split `host`, `host:port`, `[v6]:port` or a bare IPv6 address."""
    match = re.fullmatch(r"\[([^\]]+)\](?::(\d+))?|([^:\[\]]*)(?::(\d+))?|([0-9a-fA-F:.]+)", text.strip())
    port = match and (match[2] or match[4])
    if not match or (port and int(port) > 65535):
        raise ValueError(f'cannot read "{text}"; write it like 10.0.0.5:6800 or [fd00::5]:6800')
    return match[1] or match[3] or match[5] or "", int(port) if port else None
