"""What `pin` and `pause` share: a reason, an expiry and an undo, kept in an annotation on the Node."""

from datetime import timedelta

import click

from agent.api import timestamps
from agent.api.overrides import StoredOverride
from agent.cli.shared import times
from agent.cli.shared.options import Common, Handler
from agent.config import quantities
from agent.rules.nearness import Tier
from probes.text import printable

MAX_DURATION = timedelta(days=365)


def hold_options(handler: Handler) -> Handler:
    handler = click.option("--undo", is_flag=True, help="End it now.")(handler)
    handler = click.option(
        "--for", "duration", default="1h", metavar="TIME", help="When it expires. Default: 1h."
    )(handler)
    return click.option("--reason", metavar="TEXT", help="Why, for whoever finds it. Required.")(handler)


def new_hold(reason: str | None, duration: str, tier: Tier | None = None) -> StoredOverride:
    if not reason or not reason.strip():
        raise click.UsageError("say why with --reason")
    times.refuse_months(duration, "--for")
    try:
        seconds = quantities.interval(duration)
    except ValueError as error:
        raise click.BadParameter(printable(str(error)), param_hint="--for") from error
    if seconds > MAX_DURATION.total_seconds():
        raise click.BadParameter("it may last a year at most", param_hint="--for")
    return StoredOverride(
        schema_version=1,
        reason=printable(reason, 200),
        until=timestamps.now() + timedelta(seconds=seconds),
        tier=tier,
    )


def store(common: Common, name: str, key: str, hold: StoredOverride | None) -> None:
    from agent.kube import writes

    change = {key: hold.text() if hold else None}
    writes.retrying(common.api, name, lambda node: writes.patch(common.api, node, annotations=change))
