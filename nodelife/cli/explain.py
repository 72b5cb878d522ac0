"""`nodelife explain`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from nodelife.cli import options
from nodelife.cli.command import Command, Exit
from nodelife.cli.outcomes import outcome_json, report_exit
from nodelife.cli.screen import Screen, print_json, progress
from nodelife.cli.story import LABEL_WIDTH, outcome_words, print_story, record_json
from nodelife.controller.state import NodeState
from nodelife.core.model.answers import Entry
from nodelife.core.text import count
from nodelife.history.record import Record

if TYPE_CHECKING:
    from nodelife.reports.explain import Explanation


@click.command(cls=Command)
@click.argument("node")
@options.connection_flags
@options.output_flag()
@options.policy_flags
def explain(node: str, **flags: Any) -> Exit:
    """Say what nodelife decides about one Node, and why.

    It shows Azure's answers, and the pods and disks that are still on the Node. For a deleted Node it shows the record.
    """
    from nodelife.history.absent import records_if_deleted

    name = node.removeprefix("node/")
    cluster = options.connect_to_cluster(flags)
    if records := records_if_deleted(cluster, name):
        _tell_of_deleted(records, cluster.cluster_time(), as_json=flags["output"] == "json")
        return Exit.SETTLED
    return _explain_present(name, flags)


def _tell_of_deleted(records: list[Record], now: float, *, as_json: bool) -> None:
    if as_json:
        print_json(record_json(records[0]))
        return
    screen, name = Screen(), records[0].node.name
    screen.say(f"The Node {name} no longer exists. This is its record.", "bold")
    print_story(screen, records[0], now)
    if earlier := len(records) - 1:
        screen.say()
        screen.say(f"`nodelife history {name}` also shows {count(earlier, 'earlier Node')} of this name.")


def _explain_present(name: str, flags: options.Flags) -> Exit:
    from nodelife.cli.logs import configure_logs
    from nodelife.reports.explain import explain as explanation_of

    configure_logs()
    access = options.connect(flags)
    with progress("Reading the Nodes") as shown:

        def tell(still_open: list[NodeState], total: int) -> None:
            shown.tell(
                next((state.decision.message for state in still_open if state.decision), "Reading its workloads")
            )

        report = explanation_of(access, options.policy_from(flags, access), name, tell)
    if flags["output"] == "json":
        print_json(_as_json(report))
    else:
        _print_chain(report)
    return report_exit([report.outcome])


def _chain(state: NodeState) -> list[Entry]:
    return list(state.trail)


def _parsed_id(state: NodeState) -> dict[str, str | None] | None:
    machine_id = state.facts.eligibility.machine_id
    if machine_id is None:
        return None
    scope = machine_id.scope
    return {
        "subscription": scope.subscription,
        "group": scope.group,
        "scaleSet": scope.scale_set,
        "name": machine_id.name,
    }


def _as_json(report: "Explanation") -> dict[str, object]:
    state = report.outcome.state
    return outcome_json(report.outcome) | {
        "parsedID": _parsed_id(state),
        "policy": report.policy,
        "heartbeat": report.heartbeat,
        "requests": [
            {"purpose": e.purpose, **{key: getattr(e.read, key) for key in ("operation", "resource", "status", "code")}}
            for e in _chain(state)
        ],
        "machine": report.machine or None,
        "witness": report.witness,
        "otherwise": report.otherwise,
        "pods": None if report.pods is None else [asdict(pod) for pod in report.pods],
        "volumes": [{"name": volume.name, "state": volume.state} for volume in report.volumes],
        "twin": report.twin,
        "release": report.release or None,
        "record": report.record and record_json(report.record),
        "unseen": report.unseen,
    }


def _print_chain(report: "Explanation") -> None:
    screen, state, decision = Screen(), report.outcome.state, report.outcome.decision
    machine_id = state.facts.eligibility.machine_id
    requests = [f"{number}. {entry.purpose}: {entry.read}" for number, entry in enumerate(_chain(state), 1)]
    if decision.stuck_since is not None and not requests:
        requests = [decision.message]
    parsed = [state.node.provider_id or "None."]
    if machine_id:
        parsed = [str(machine_id), f"group {machine_id.scope.group}", f"subscription {machine_id.scope.subscription}"]
    pods = [f"{pod.namespace}/{pod.name} ({pod.state})" for pod in report.pods or ()]
    sections = {
        "Node": [state.node.name],
        "ProviderID": parsed,
        "Policy": [report.policy],
        "Heartbeat": [report.heartbeat],
        "Azure": requests or ["Not asked."],
        "Machine": [report.machine],
        "Twin": [f"Its machine heartbeats as the Node {report.twin}."] if report.twin else [],
        "Witness": [report.witness],
        "Decision": [f"{decision.action} ({decision.reason}): {decision.message}"],
        "Otherwise": [report.otherwise],
        "Release": [report.release],
        "Pods": pods or ["Unknown." if report.pods is None else "None."],
        "Volumes": [f"{volume.name} ({volume.state})" for volume in report.volumes] or ["None."],
        "Record": [f"{outcome_words(record)}. See `nodelife history {state.node.name}`."]
        if (record := report.record)
        else [],
    }
    for label, lines in sections.items():
        screen.labelled(label, lines, LABEL_WIDTH)
    screen.unseen(report.unseen)
