import sys

import click
import yaml

from agent.cli import options
from probes.text import printable


@click.command("akash")
@click.option(
    "-n", "--namespace", default="akash-services", help="Akash's namespace. Default: akash-services."
)
@click.option(
    "--class", "classes", multiple=True, metavar="NAME", help="Default: the Ceph classes Akash offers."
)
@options.common
def command(common: options.Common, namespace: str, classes: tuple[str, ...]) -> None:
    """Print the exclusions that make Akash's bids match the tiers.

    The block goes under inventoryConfig in the inventory operator's values. Exits 1 if the live config
    differs, and says how on standard error.

    \b
    Example:
      kubectl proximity akash
    """
    from agent.diagnose import bids
    from agent.kube import classes as storage_classes
    from agent.kube import installation, node

    nodes, live = node.fetch_all(common.api), installation.akash_inventory(common.api, namespace)
    is_ceph = {each.name: each.is_ceph for each in storage_classes.fetch_all(common.api)}
    offered = live.classes if live else tuple(is_ceph)
    # `ram` is shared memory. Akash's `default` need not be a StorageClass's name.
    classes = classes or tuple(name for name in offered if name != "ram" and is_ceph.get(name, True))
    if not classes:
        raise click.ClickException("no Ceph storage class was found; name one with --class")
    click.echo(
        yaml.safe_dump({"exclude": {"node_storage": bids.exclusions(nodes, classes)}}, sort_keys=False),
        nl=False,
    )
    notes = [f"{each.name} has no tier yet, and is not excluded" for each in nodes if each.tier is None]
    drift = [f"drift: {line}" for line in bids.drift(nodes, classes, live)] if live else []
    if not drift:
        notes.append("The live config matches." if live else f"There is no inventory config in {namespace}.")
    for line in notes + drift:
        click.echo(printable(line), err=True)
    sys.exit(bool(drift))
