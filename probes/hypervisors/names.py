"""Compare host names as people spell them, and make label values of them."""

import functools
import hashlib
import re

_LABEL = re.compile(r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?")
_DIGEST = re.compile(r".*--[0-9a-f]{16}")
# What a host is called when nobody has named it.
_NAMELESS = {"", "localhost", "localhost4", "localhost6", "(none)", "unknown"}


def normal(name: str) -> str:
    return name.strip().rstrip(".").lower()


def short(name: str) -> str:
    """The name without its domain. An IP address stays whole."""
    name = normal(name)
    return name if re.fullmatch(r"[0-9.]+|.*:.*", name, re.DOTALL) else name.partition(".")[0]


def is_nameless(name: str) -> bool:
    return short(name) in _NAMELESS or normal(name) in ("127.0.0.1", "::1")


@functools.lru_cache(maxsize=1024)
def same_host(one: str, other: str) -> bool:
    """`PVE1`, `pve1` and `pve1.example.com` match; `pve1.a.example` and `pve1.b.example` do not."""
    one, other = normal(one), normal(other)
    return not is_nameless(one) and (one == other or one == short(other) or short(one) == other)


def label_value(name: str) -> str:
    """A valid label value. A name that had to be altered ends in a digest, which keeps it distinct."""
    name = normal(name)
    if _LABEL.fullmatch(name) and not _DIGEST.fullmatch(name):
        return name
    stem = re.sub(r"[^a-z0-9]+", "-", name)[:44].strip("-") or "host"
    return f"{stem}--{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:16]}"
