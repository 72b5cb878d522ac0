"""`nodelife status`"""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

import click

from nodelife.cli import options
from nodelife.cli.command import Command, Exit, switch
from nodelife.cli.outcomes import outcome_json, report_exit
from nodelife.cli.screen import Row, Screen, print_json, progress
from nodelife.core.model.node import PAUSED_ANNOTATION
from nodelife.core.model.reasons import Reason
from nodelife.core.text import count, format_duration

if TYPE_CHECKING:
    from nodelife.reports.controller_state import ControllerState
    from nodelife.reports.status import NodeStatus, Status

_LABEL_WIDTH = 12
_FEWEST_IN_A_GROUP = 4
_NAMES_IN_A_GROUP = 3


@click.command(cls=Command)
@options.connection_flags
@switch("--all", "Also ask Azure about heartbeating Nodes, and show every Node.")
@options.output_flag("wide")
@options.policy_flags
@options.lease_flags
def status(**flags: Any) -> Exit:
    """Show the controller, the pools, and the Nodes in trouble."""
    from nodelife.cli.logs import configure_logs
    from nodelife.reports.controller_state import controller_state
    from nodelife.reports.rehearsal import rehearse
    from nodelife.reports.status import list_heartbeating, status_of

    configure_logs()
    access = options.connect(flags)
    access.azure.require_sign_in()
    with progress("Reading the Nodes") as shown:
        rehearsal = rehearse(access, options.policy_from(flags, access), shown.nodes)
        report = status_of(rehearsal, list_heartbeating(rehearsal, access.azure, shown.tell) if flags["all"] else {})
        lease = flags["leader_elect_namespace"], flags["leader_elect_name"]
        controller = controller_state(access.kube, *lease, flags["max_deletions_per_hour"])
    if flags["output"] == "json":
        print_json(
            {
                "controller": _controller_json(controller),
                "pools": [asdict(pool) for pool in report.pools],
                "nodes": [_node_json(node) for node in report.nodes],
                "leasesWithoutNode": report.stray_leases,
                "unseen": report.unseen,
            }
        )
    else:
        _print_controller(controller)
        _print_tables(report, every_node=flags["all"], wide=flags["output"] == "wide")
    return report_exit(rehearsal.outcomes)


def _controller_json(state: "ControllerState") -> dict[str, object]:
    return {
        "state": state.mode,
        "message": state.message,
        "leader": state.leader,
        "paused": state.paused,
        "lockedBy": state.locked_by,
        "capped": state.capped,
        "maxDeletionsPerHour": state.cap,
        "disruptionsLastHour": state.disruptions,
    }


def _print_controller(state: "ControllerState") -> None:
    lines = [state.message]
    if state.paused:
        lines.append(f"Paused: the kube-system Namespace is annotated {PAUSED_ANNOTATION}=true.")
    if state.locked_by:
        lines.append(f"Locked: {state.locked_by} holds the Azure resource lock, so releases and deletions wait.")
    used = f"{count(state.disruptions, 'Node')} disrupted in the last hour"
    if state.capped:
        lines.append(f"Capped: {used}, and --max-deletions-per-hour is {state.cap}.")
    elif state.disruptions:
        lines.append(f"{used}, counted against --max-deletions-per-hour{f'={state.cap}' if state.cap else ''}.")
    screen = Screen()
    screen.labelled("Controller", lines, _LABEL_WIDTH)
    screen.say()


def _node_json(node: "NodeStatus") -> dict[str, object]:
    machine = node.machine
    return outcome_json(node.outcome) | {
        "instance": node.instance,
        "pool": node.pool,
        "ready": node.outcome.state.node.ready,
        "heartbeatAgeSeconds": None if node.heartbeat_age is None else round(node.heartbeat_age),
        "powerState": machine.power if machine else None,
        "provisioningState": machine.provisioning if machine else None,
        "size": node.size or None,
        "zone": node.zone or None,
        "edgeZone": (machine and machine.edge_zone) or None,
        "gpu": node.gpu or None,
        "twin": node.twin,
        "flags": [{"reason": reason, "message": message} for reason, message in node.flags.items()],
    }


def _print_tables(report: "Status", *, every_node: bool, wide: bool) -> None:
    screen = Screen()
    pools = [Row([str(value) for value in astuple(pool)]) for pool in report.pools]
    screen.table(("POOL", "NODES", "HEARTBEATING", "SILENT", "GONE", "STOPPED", "SKIPPED"), pools)
    screen.say()
    attention = [node for node in report.nodes if node.needs_attention]
    shown = attention + [node for node in report.nodes if every_node and not node.needs_attention]
    if shown:
        headers = ("NODE", "HEARD", "MACHINE", "WOULD", "REASON", *(("SIZE", "ZONE", "GPU") if wide else ()))
        groups = [[node] for node in shown] if every_node else _grouped(shown)
        screen.table(headers, [_group_row(group, wide) for group in groups], optional=3 * wide)
        screen.say()
    screen.say(f"Needing attention: {len(attention)} of {count(len(report.nodes), 'Node')}.")
    screen.unseen(report.unseen)


def _grouped(nodes: "list[NodeStatus]") -> "list[list[NodeStatus]]":
    """Many Nodes of one pool whose machines are gone, and which would end alike, share a row."""
    groups: dict[object, list[NodeStatus]] = {}
    for node in nodes:
        decision, may_share = node.outcome.decision, node.instance == "gone" and not node.flags
        key = (node.pool, decision.action, decision.reason) if may_share else node.outcome.state.node.name
        groups.setdefault(key, []).append(node)
    return [
        row
        for group in groups.values()
        for row in ([group] if len(group) >= _FEWEST_IN_A_GROUP else [[node] for node in group])
    ]


def _group_row(group: "list[NodeStatus]", wide: bool) -> Row:
    """HEARD is that of the Node that was heard last."""
    if len(group) == 1:
        return _row(group[0], wide)
    rows = [_row(node, wide) for node in group]
    ages = [node.heartbeat_age for node in group if node.heartbeat_age is not None]
    heard = format_duration(min(ages), short=True) if ages else "never"
    shared = [cells[0] if len(set(cells)) == 1 else "various" for cells in zip(*(r.cells for r in rows), strict=True)]
    names = ", ".join(row.cells[0] for row in rows[:_NAMES_IN_A_GROUP])
    example = "" if all(row.notes == rows[0].notes for row in rows) else "For example: "
    return Row(
        [f"{len(group)} of {group[0].pool}", heard, *shared[2:]],
        [
            *(example + note for note in rows[0].notes),
            f"{names} and {len(group) - _NAMES_IN_A_GROUP} more. --all shows each.",
        ],
    )


def _row(node: "NodeStatus", wide: bool) -> Row:
    decision, machine = node.outcome.decision, node.machine
    cells = [
        node.outcome.state.node.name,
        "never" if node.heartbeat_age is None else format_duration(node.heartbeat_age, short=True),
        machine.state if machine else node.instance,
        decision.action,
        decision.reason,
    ]
    if wide:
        cells += [node.size, (machine and machine.edge_zone) or node.zone, node.gpu]
    return Row(
        cells,
        [
            *([] if decision.reason in (Reason.HEARTBEATING, Reason.TERMINATING) else [decision.message]),
            *node.flags.values(),
        ],
    )
