"""The flags of `price-script`, which fills in wrapper.sh with the provider's own script."""

import base64
import codecs
import re
import shlex
from importlib import resources
from typing import BinaryIO

import click

from agent.cli.shared import options

# The provider's chart keeps the script in a ConfigMap, which holds 1 MiB.
MAX_ANNOTATION_SIZE = 512 << 10


def _unwrapped(script: bytes) -> bytes:
    """As the kernel can run it, and without a wrapper of ours that it has from an earlier run."""
    script = script.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    inner = re.search(rb"proximity price-script`.*?^own_script='([\w+/=\n]*)'$", script, re.S | re.M)
    return base64.b64decode(inner[1]) if inner else script


@click.command("price-script")
@click.argument("own", metavar="SCRIPT", type=click.File("rb"))
@click.option(
    "-n", "--namespace", default="rook-ceph", help="Where the chart is installed. Default: rook-ceph."
)
@click.option("--steer", metavar="URL", help="Default: the chart's Service in that namespace.")
@click.option(
    "--unreachable",
    type=options.choice("decline", "bid"),
    default="decline",
    help="What to do with an order for persistent storage when steer does not answer. Default: decline.",
)
@options.common
def command(_: options.Common, own: BinaryIO, namespace: str, steer: str | None, unreachable: str) -> None:
    """Print an Akash price script that wraps the provider's own.

    It declines an order with persistent storage that would not fit near that storage. Give it to the
    provider's chart as bidpricescript.

    \b
    Example:
      kubectl proximity price-script price_script_generic.sh > gated.sh
    """
    given = own.read(2 * MAX_ANNOTATION_SIZE + 1)
    if len(script := _unwrapped(given)) > MAX_ANNOTATION_SIZE or len(given) > 2 * MAX_ANNOTATION_SIZE:
        raise click.BadParameter("it has over 512 KiB, too much for Akash's chart", param_hint="SCRIPT")
    if not script.startswith(b"#!"):
        cure = "give the script itself, as UTF-8 and not as base64"
        raise click.BadParameter(
            f"it does not begin with a line like #!/bin/bash; {cure}", param_hint="SCRIPT"
        )
    url = (steer or f"http://storage-proximity-steer.{namespace}.svc").rstrip("/")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", url, re.ASCII):
        raise click.BadParameter(
            "write it like http://10.0.0.5:9848", param_hint="--steer" if steer else "-n"
        )
    fields = {
        "STEER": shlex.quote(url),
        "UNREACHABLE": unreachable,
        "OWN": base64.encodebytes(script).decode(),
    }
    template = resources.files(__package__).joinpath("wrapper.sh").read_text()
    click.echo(re.sub(r"@([A-Z]+)@", lambda found: fields[found[1]], template), nl=False)
