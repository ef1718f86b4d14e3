"""`pin`: hold one node at a tier, whatever its agent measures."""

import click

from agent.api import keys, timestamps
from agent.cli.shared import options, overrides
from agent.rules.nearness import Tier


@click.command("pin")
@click.argument("name", metavar="NODE", shell_complete=options.node_names)
@click.argument("tier", required=False, metavar="[TIER]", type=options.choice("local", "network", "remote"))
@overrides.hold_options
@options.storage_class
@options.any_namespace
@options.common
def command(
    common: options.Common,
    name: str,
    tier: str | None,
    reason: str | None,
    duration: str,
    undo: bool,
    storage_class: str | None,
) -> None:
    """Hold a node at a tier, whatever its agent measures.

    TIER is local, network or remote. The enabled tier is how other nodes find storage, so it can be neither
    given nor taken away. A node has one pin, which a new one replaces.

    \b
    Example:
      kubectl proximity pin worker-1 remote --reason "bad NIC" --for 2d
      kubectl proximity pin worker-1 --undo
    """
    if undo == bool(tier):
        raise click.UsageError("give either a TIER or --undo")
    hold = overrides.new_hold(reason, duration, Tier(tier)) if tier else None
    node = options.named_node(common, name)
    pools = options.chosen_pools(common, [node], storage_class)
    if hold and len(pools) < len(node.pools):
        hold = hold.model_copy(update={"pool": pools[0]})
    if hold and all(node.for_pool(pool).tier is Tier.ENABLED for pool in pools):
        raise click.ClickException(f"{name} runs OSDs, so it stays enabled; cordon it to keep pods away")
    overrides.store(common, name, keys.PIN, hold)
    if hold:
        which = f" for pool {hold.pool}" if hold.pool else ""
        click.echo(f"{name} is pinned to {tier}{which} until {timestamps.stamp(hold.until)}.")
    else:
        click.echo(f"The pin of {name} is removed. Its tier follows the measurements again.")
    if not node.record or node.silent:
        click.echo("Its agent is not reporting, so this takes effect when it does.", err=True)
