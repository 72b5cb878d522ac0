"""`nodelife run`"""

from typing import Any

import click

from nodelife.cli import options, shared_policy
from nodelife.cli.command import Command, on_termination, run_until_stopped, switch


@click.command(cls=Command)
@options.connection_flags
@switch("--dry-run", "Decide and log, but write nothing.")
@options.listen_flag
@options.policy_flags
@options.election_flags
@options.history_flags
@options.log_flags
def run(**flags: Any) -> None:
    """Run the controller, as a sidecar or a Deployment."""
    run_until_stopped()
    from nodelife.cli.logs import configure_logs
    from nodelife.runtime.service import Service

    configure_logs(flags["log_format"], flags["log_level"])
    access = options.connect(flags)
    policy, lease = options.policy_from(flags, access), options.leader_lease(flags)
    service = Service(
        access,
        policy,
        dry_run=flags["dry_run"],
        lease=lease,
        listen=flags["listen"],
        keeping=options.keeping_from(flags),
        flags=shared_policy.as_flags(flags, policy),
    )
    on_termination(service.stop)
    service.run()
