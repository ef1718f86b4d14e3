"""`steer`: the controller's process. agent/controller/service.py does the work."""

import click

from agent.cli.shared import options, process


@click.command("steer")
@options.listen
@options.log_format
@options.common
def command(common: options.Common, listen: str | None, log_format: str) -> None:
    """Run the optional controller: fences, the reserve, rescues, bids and GPU nodes.

    It also reports stranded pods, and marks the nodes whose agents have gone silent. Of
    several copies, one is elected to write.

    \b
    Example:
      storage-proximity steer --config steer.yaml
    """
    process.supervise(on_signal=0, on_crash=1)
    process.log_to_stderr(log_format)
    config = options.with_listen(common.config, listen)
    from agent.controller.service import SteerService

    controller = SteerService(config, common.api)
    process.supervise(on_signal=0, on_crash=1, farewell=controller.leadership.resign)
    controller.run()
