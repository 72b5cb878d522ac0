"""`nodelife agent`"""

import os
import re
import threading
import time
from typing import Any

import click

from nodelife.cli import options
from nodelife.cli.command import Command, flag, run_until_stopped
from nodelife.core.errors import ConfigError
from nodelife.core.version import VERSION

_AZURES_ORIGIN = "http://169.254.169.254"
_ORIGIN = re.compile(r"https?://(?:\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9.-]+)(?::([0-9]{1,5}))?/?")


def _check_origin(ctx: click.Context, param: click.Parameter, text: str) -> str:
    if not (match := _ORIGIN.fullmatch(text)) or int(match[1] or 0) > 65535:
        raise click.BadParameter("it must be an origin such as http://HOST:PORT, with no path.")
    return text


@click.command(cls=Command)
@flag("--metadata-url", metavar="URL", default=_AZURES_ORIGIN, callback=_check_origin, help="The metadata service.")
@options.listen_flag
@options.cluster_flags
@options.log_flags
def agent(**flags: Any) -> None:
    """Pass Azure's notices on to this machine's Node.

    Run it on each machine outside AKS, as a DaemonSet, with NODE_NAME set. It needs no Azure identity.
    """
    run_until_stopped()
    if not (node_name := os.environ.get("NODE_NAME", "").strip()):
        raise ConfigError("NODE_NAME is not set. It must name the Node of the machine that the agent runs on.")
    import structlog

    from nodelife.cli.logs import configure_logs
    from nodelife.notice.agent import Agent
    from nodelife.notice.metadata import MetadataService
    from nodelife.runtime.probes import ProbeServer

    configure_logs(flags["log_format"], flags["log_level"])
    client, log = options.connect_to_cluster(flags), structlog.get_logger()
    relay = Agent(node_name, MetadataService(flags["metadata_url"]), client, log)
    log.info("starting", version=VERSION, node=node_name, cluster=client.host, metadata=flags["metadata_url"])
    relay.check_access()
    if flags["listen"]:
        probes = ProbeServer(flags["listen"], relay.registry, relay.health, relay.readiness)
        log.info("listening", address=probes.address)
        threading.Thread(target=probes.serve_forever, args=(60,), name="probes", daemon=True).start()
    while True:
        time.sleep(relay.turn())
