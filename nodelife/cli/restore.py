"""`nodelife restore`"""

from typing import TYPE_CHECKING, Any

import click

from nodelife.cli import options
from nodelife.cli.command import Command, Exit, switch
from nodelife.cli.screen import Screen, print_json, progress
from nodelife.cli.story import LABEL_WIDTH
from nodelife.core.errors import NodelifeError
from nodelife.core.text import format_duration
from nodelife.history.causes import describe_cause
from nodelife.history.record import Fate

if TYPE_CHECKING:
    from nodelife.access import Access
    from nodelife.history.restore import Plan

HEARTBEAT_WAIT = 30.0
_AFTERWARDS = (
    "If disks do not attach or pods get no network, restart the CSI and CNI pods on that Node: "
    "what they had registered was deleted with it."
)


@click.command(cls=Command)
@click.argument("node")
@options.connection_flags
@switch("--dry-run", "Show the plan, and write nothing.")
@switch("--yes", "Do not ask.")
@options.output_flag()
def restore(node: str, **flags: Any) -> Exit:
    """Bring back a wrongly deleted Node, from its record.

    Its machine must still be running. It uses your own right to create Nodes, which the controller does not have.
    Exits 0 once the kubelet heartbeats, 1 when it refuses, and 3 when the Node was made but no heartbeat came.
    """
    from nodelife.history.restore import check, plan_restore

    access, as_json = options.connect(flags), flags["output"] == "json"
    screen = Screen(stderr=as_json)
    with progress("Reading the record and the machine"):
        plan = plan_restore(access, node.removeprefix("node/"))
    _print_plan(screen, plan, access.kube.cluster_time())
    name, heard = plan.node.name, False
    if flags["dry_run"]:
        screen.say(f"Would create the Node {name}. Dry run: nothing was written.")
    else:
        if not flags["yes"]:
            click.confirm("Create this Node?", abort=True, err=True)
            check(access, plan.record)  # The answer may have taken a long time.
        heard = _carry_out(screen, access, plan)
    if as_json:
        print_json(_as_json(plan) | {"dryRun": flags["dry_run"], "created": not flags["dry_run"], "heartbeat": heard})
    return Exit.SETTLED if heard or flags["dry_run"] else Exit.UNDECIDED


def _carry_out(screen: Screen, access: "Access", plan: "Plan") -> bool:
    from nodelife.history.new_node import await_heartbeat, create_node, last_heartbeat
    from nodelife.kube.client import KubeError

    name = plan.node.name
    before = last_heartbeat(access.kube, name)
    try:
        create_node(access.kube, plan.node)
    except KubeError as error:
        hint = " Use your own kubeconfig: the controller's identity may not create Nodes." * (error.status == 403)
        raise NodelifeError(f"{error}{hint}") from None
    screen.say(f"Created the Node {name}.")
    with progress("Waiting for its kubelet"):
        heard = await_heartbeat(access.kube, name, before, HEARTBEAT_WAIT)
    if heard:
        screen.say("Its kubelet is heartbeating again.", "green")
        screen.say(_AFTERWARDS)
    else:
        screen.say(
            f"No heartbeat came within {format_duration(HEARTBEAT_WAIT)}. The Node stays, and a kubelet that starts "
            f"takes it up: restart the kubelet on that machine. To undo this, run `kubectl delete node {name}`.",
            "yellow",
        )
    return heard


def _left_out(plan: "Plan") -> list[str]:
    return [str(taint) for taint in plan.record.node.taints if taint not in plan.node.taints]


def _print_plan(screen: Screen, plan: "Plan", now: float) -> None:
    node, record = plan.node, plan.record
    who = "nodelife" if record.outcome is Fate.DELETED else "someone else"
    deleted = f"{format_duration(now - record.removed_at)} ago, by {who}." if record.removed_at else "Not on record."
    sections = {
        "Node": [node.name],
        "Deleted": [deleted, describe_cause(record.cause)],
        "Machine": [f"{plan.machine.id} is {plan.machine.state}, with the recorded vmId {plan.machine.vm_id}."],
        "ProviderID": [node.provider_id or "None."],
        "Pod CIDRs": [", ".join(node.pod_cidrs) or "None."],
        "Labels": [", ".join(f"{key}={value}" for key, value in sorted(node.labels.items())) or "None."],
        "Taints": [", ".join(map(str, node.taints)) or "None."],
        "Left out": [", ".join(_left_out(plan))],
    }
    for label, lines in sections.items():
        screen.labelled(label, lines, LABEL_WIDTH)
    screen.say()


def _as_json(plan: "Plan") -> dict[str, object]:
    node = plan.node
    return {
        "name": node.name,
        "providerID": node.provider_id,
        "vmID": plan.machine.vm_id,
        "podCIDRs": node.pod_cidrs,
        "labels": dict(node.labels),
        "taints": [str(taint) for taint in node.taints],
        "taintsLeftOut": _left_out(plan),
    }
