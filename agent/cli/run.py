"""`run`: the DaemonSet's process. agent/node/service.py does the work."""

import click

from agent.cli.shared import options, process


@click.command("run")
@click.option("--node-name", envvar="NODE_NAME", required=True, help="This node. NODE_NAME also works.")
@click.option("--dry-run", is_flag=True, help="Log what would be written, and write nothing.")
@options.listen
@options.log_format
@options.log_level
@options.common
def command(
    common: options.Common, node_name: str, dry_run: bool, listen: str | None, log_format: str, log_level: str
) -> None:
    """Run the agent for one node.

    \b
    Example:
      storage-proximity run --node-name worker-1 --dry-run
    """
    process.supervise(on_signal=0, on_crash=1)
    process.log_to_stderr(log_format, log_level)
    config = options.with_listen(common.config, listen)
    from agent.node.service import AgentService

    AgentService(config, common.api, node_name, dry_run).run()
