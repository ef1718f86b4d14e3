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
    """Print the exclusions that would make Akash's inventory match the fences.

    Exits 1 if the live config differs, and says how on standard error. Akash's own chart ignores such
    exclusions, so to gate bids see `price-script`.

    \b
    Example:
      kubectl proximity akash
    """
    from agent.diagnose import bids
    from agent.kube import classes as storage_classes
    from agent.kube import cluster, installation, node

    nodes, live = node.fetch_all(common.api), installation.akash_inventory(common.api, namespace)
    is_ceph = {each.name: each.is_ceph for each in storage_classes.fetch_all(common.api)}
    # Akash's operator refuses an exclusion of a class that it does not list, and can panic on one that
    # does not exist, such as its own `default`.
    usable = [name for name in (live.classes if live else is_ceph) if name in is_ceph]
    notes = [
        f"{name} is left out: it is no storage class that Akash lists"
        for name in classes
        if name not in usable
    ]
    chosen = (
        [name for name in classes if name in usable]
        if classes
        else [name for name in usable if is_ceph[name]]
    )
    if not chosen:
        cure = f"choose from {', '.join(usable)} with --class" if usable else "Akash lists none that exists"
        raise click.ClickException(printable(f"no Ceph storage class was found; {cure}"))
    standings = bids.standings(cluster.with_far_pods(common.api, cluster.of_nodes(nodes)), chosen)
    click.echo(
        yaml.safe_dump({"exclude": {"node_storage": bids.exclusions(standings)}}, sort_keys=False), nl=False
    )
    notes += [f"{each.name} has no tier yet, and is not excluded" for each in nodes if each.tier is None]
    notes += bids.spared(standings)
    drift = [f"drift: {line}" for line in bids.drift(standings, live)] if live else []
    if not drift:
        notes.append("The live config matches." if live else f"There is no inventory config in {namespace}.")
    for line in notes + drift:
        click.echo(printable(line), err=True)
    sys.exit(bool(drift))
