"""Spans and moments as people type them. A time with no zone is in the zone of this machine."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

import click

from agent.api import timestamps
from agent.config import quantities
from probes.text import printable

DAYS_AGO = {"today": 0, "yesterday": 1}
LONGEST_SPAN = timedelta(days=3650)
CLOCK = r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?"


def refuse_months(text: str, flag: str) -> None:
    """Our config takes a unit in any case, but someone who types a capital M may well mean months."""
    if found := re.search(r"(\d+)\s*M(?![a-zA-Z])", text):
        doubt = f"{found[0]} could mean minutes or months; write {found[1]}m for minutes, or days such as 30d"
        raise click.BadParameter(printable(doubt), param_hint=flag)


def moment(text: str, flag: str, after: datetime | None = None) -> datetime:
    """A span back from now, a time of day, `today` or `yesterday` with or without one, or an ISO date.

    A bare time of day is the first one past `after`. Without `after` it is the latest one that has passed.
    """
    refuse_months(text, flag)
    now = timestamps.now()
    if (back := span(text)) is not None:
        return now - back
    words = re.fullmatch(rf"(today|yesterday)?\s*(?:{CLOCK})?", text.strip().lower())
    if words and words[0]:
        hour, minute, second = (int(part or 0) for part in words.groups()[1:])
        clock = time(hour, minute, second)

        def on(day: datetime, days_later: int) -> datetime:
            return datetime.combine(day.astimezone().date() + timedelta(days_later), clock).astimezone(UTC)

        if words[1]:
            return on(now, -DAYS_AGO[words[1]])
        if after:
            return on(after, 0) if on(after, 0) > after else on(after, 1)
        return on(now, 0) if on(now, 0) <= now else on(now, -1)
    with suppress(ValueError, OverflowError):
        return min(max(datetime.fromisoformat(text).astimezone(UTC), timestamps.EARLIEST), timestamps.LATEST)
    cure = "write it like 24h, 7d, 02:00, yesterday or '2026-03-01 08:00'"
    raise click.BadParameter(printable(f"cannot read {text}; {cure}"), param_hint=flag)


def span(text: str) -> timedelta | None:
    try:
        return min(timedelta(seconds=quantities.duration(text)), LONGEST_SPAN)
    except ValueError:
        return None


def local(at: datetime) -> str:
    return at.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def local_with_zone(at: datetime) -> str:
    return f"{local(at)} {at.astimezone().tzname()}"
