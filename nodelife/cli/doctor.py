"""`nodelife doctor`"""

from typing import TYPE_CHECKING, Any

import click

from nodelife.cli import options
from nodelife.cli.command import Command, Exit, switch
from nodelife.cli.screen import Screen, print_json, progress
from nodelife.core.model.policy import Policy
from nodelife.core.text import count

if TYPE_CHECKING:
    from nodelife.kube.permissions import Need


@click.command(cls=Command)
@options.connection_flags
@options.output_flag()
@switch("--dry-run", "Check only the permissions that a dry run needs.")
@switch("--no-release", "Do not check what releasing pods and disks needs, nor draining.")
@switch("--no-drain", "Do not check what draining needs.")
@switch("--no-knock", "Do not try the kubelets' ports.")
@switch("--history", "Also check the NodeRecord CRD, and the permissions for it.")
@options.selection_flags
@options.election_flags
def doctor(**flags: Any) -> Exit:
    """Check the set-up, and say who deletes Nodes now.

    It checks the configuration, the sign-in, each permission, the admission policies, and each pool's knocks and
    notices. It changes nothing.
    """
    sources = options.sources_from(flags)
    from nodelife.doctor.checks import Verdict
    from nodelife.doctor.examine import examine

    release, knock = not flags["no_release"], not flags["no_knock"]
    policy = Policy(
        release=release, drain=release and not flags["no_drain"], knock=knock, **options.selection_from(flags)
    )
    findings = examine(sources, policy, _needs(flags, policy), options.lease_from(flags))
    checks = [next(findings)]  # It connects, and a spinner would garble the prompt of a credential plugin.
    with progress("Checking") as shown:
        for check in findings:
            checks.append(check)
            shown.tell(f"Checked {check.name}")
    healthy = all(check.verdict is not Verdict.FAIL for check in checks)
    if flags["output"] == "json":
        found = [{"name": c.name, "status": c.verdict, "message": c.message, "mend": c.mend or None} for c in checks]
        print_json({"ok": healthy, "checks": found})
    else:
        screen = Screen()
        for check in checks:
            screen.labelled(
                check.verdict, [f"{check.name}: {check.message}", check.mend and f"To mend: {check.mend}"], 6
            )
        verdicts = [check.verdict for check in checks]
        screen.say()
        screen.say(
            f"{count(verdicts.count(Verdict.FAIL), 'failure')}, {count(verdicts.count(Verdict.WARN), 'warning')}."
        )
    return Exit.SETTLED if healthy else Exit.COULD_NOT_START


def _needs(flags: options.Flags, policy: Policy) -> "set[Need]":
    from nodelife.kube.permissions import Need

    needs = {Need.READING, Need.RECORDING} if flags["history"] else {Need.READING}
    if flags["dry_run"]:
        return needs | {Need.EXPLAINING}
    if options.leader_lease(flags):
        needs |= {Need.ELECTING}
    if policy.drain:
        needs |= {Need.DRAINING}
    return needs | {Need.ACTING, Need.RELEASING if policy.release else Need.EXPLAINING}
