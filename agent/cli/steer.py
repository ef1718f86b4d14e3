"""`steer`: the controller's process. agent/controller/service.py does the work."""

import click

from agent.cli.shared import options, process


@click.command("steer")
@options.listen
@click.option("--webhook-listen", metavar="HOST:PORT", help="Serve the admission webhook here, with TLS.")
@options.log_format
@options.common
def command(common: options.Common, listen: str | None, webhook_listen: str | None, log_format: str) -> None:
    """Run the controller that keeps storage pods near storage.

    It serves the webhook, and keeps whichever of fences, the reserve, rescues, bids and GPU nodes are on.
    It also reports stranded pods, and marks the nodes whose agents have gone silent. Of
    several copies, one is elected to write.

    \b
    Example:
      storage-proximity steer --config steer.yaml
    """
    process.supervise(on_signal=0, on_crash=1)
    process.log_to_stderr(log_format)
    config = options.with_listen(common.config, listen)
    webhook_address = options.listen_address(webhook_listen, "--webhook-listen") if webhook_listen else ""
    from agent.controller.service import SteerService

    controller = SteerService(config, common.api, webhook_address)
    process.supervise(on_signal=0, on_crash=1, farewell=controller.leadership.resign)
    controller.run()
