"""`nodelife withdraw`"""

from typing import Any

import click

from nodelife.cli import options
from nodelife.cli.command import Command, Exit, switch
from nodelife.core.text import count, printable


@click.command(cls=Command)
@options.cluster_flags
@switch("--dry-run", "List what would be taken back, and write nothing.")
@options.lease_flags
def withdraw(**flags: Any) -> Exit:
    """Remove nodelife's taints, cordons and annotations.

    Run it after an uninstall; `helm uninstall` does that for you. It also deletes the leader Lease. Records stay.
    """
    from nodelife.kube import withdrawal
    from nodelife.kube.client import KubeClient
    from nodelife.kube.config import KubeSource

    client = KubeClient(KubeSource(flags["kubeconfig"], flags["context"]))
    lease = flags["leader_elect_namespace"], flags["leader_elect_name"]
    done = failed = 0
    for result in withdrawal.withdraw(client, lease, dry_run=flags["dry_run"]):
        node = result.node
        if result.failure:
            failed += 1
            click.echo(printable(f"nodelife: {node.name}: {result.failure}"), err=True)
        else:
            done += 1
            taken = [f"the taint {taint.key}" for taint in withdrawal.our_taints(node)]
            taken += ["the cordon"] * withdrawal.has_our_cordon(node)
            click.echo(printable(f"{node.name}: {', '.join([*taken, 'the annotations'])}"))
    verb = "Would take" if flags["dry_run"] else "Took"
    click.echo(f"{verb} back nodelife's marks from {count(done, 'Node')}." + f" {failed} failed." * bool(failed))
    return Exit.UNDECIDED if failed else Exit.SETTLED
