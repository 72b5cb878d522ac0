"""`nodelife explain`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from nodelife.cli import options, shared_policy
from nodelife.cli.command import Command, Exit
from nodelife.cli.outcomes import outcome_json, report_exit
from nodelife.cli.screen import Screen, print_json, progress
from nodelife.cli.story import LABEL_WIDTH, outcome_words, print_story, record_json
from nodelife.controller.state import NodeState
from nodelife.core.errors import NodelifeError
from nodelife.core.model.knock import endpoint_of
from nodelife.core.text import count
from nodelife.history.record import Record

if TYPE_CHECKING:
    from nodelife.kube.client import KubeClient
    from nodelife.reports.explain import Explanation
    from nodelife.reports.obstacles import Refusal


@click.command(cls=Command)
@click.argument("node")
@options.connection_flags
@options.output_flag()
@options.policy_flags
@options.lease_flags
def explain(node: str, **flags: Any) -> Exit:
    """Say what nodelife decides about one Node, and why.

    It shows Azure's answers, what a knock found, and the pods and disks that are still on the Node. For a deleted Node
    it shows the record. It judges by the controller's flags, except for those that you give.
    """
    from nodelife.history.absent import records_if_deleted

    name = node.removeprefix("node/")
    cluster = options.connect_to_cluster(flags)
    try:
        records = records_if_deleted(cluster, name)
    except NodelifeError:
        if not _tell_of_deleted(cluster, name, [], as_json=flags["output"] == "json"):
            raise
        return Exit.SETTLED
    if not records:
        return _explain_present(name, flags)
    _tell_of_deleted(cluster, name, records, as_json=flags["output"] == "json")
    return Exit.SETTLED


def _tell_of_deleted(cluster: "KubeClient", name: str, records: list[Record], *, as_json: bool) -> bool:
    """False where nothing shows that there was such a Node."""
    from nodelife.reports.obstacles import traces_of

    refusals, claims = traces_of(cluster, name, records[0].node.uid if records else "")
    if not (records or refusals or claims):
        return False
    if as_json:
        print_json((record_json(records[0]) if records else {"name": name}) | _obstacles_json(refusals, claims))
        return True
    screen = Screen()
    screen.say(f"The Node {name} no longer exists. {'This is its' if records else 'It has no'} record.", "bold")
    if records:
        print_story(screen, records[0], cluster.cluster_time())
    for label, lines in _obstacle_sections(refusals, claims).items():
        screen.labelled(label, lines, LABEL_WIDTH)
    if len(records) > 1:
        screen.say()
        screen.say(f"`nodelife history {name}` also shows {count(len(records) - 1, 'earlier Node')} of this name.")
    return True


def _obstacles_json(refusals: "list[Refusal]", claims: list[str]) -> dict[str, object]:
    told = [{"webhook": one.webhook, "message": one.message, "secondsAgo": one.seconds_ago} for one in refusals]
    return {"refusals": told, "localClaims": claims}


def _obstacle_sections(refusals: "list[Refusal]", claims: list[str]) -> dict[str, list[str]]:
    local = "is on this machine alone, so its pod cannot start on another. nodelife deletes no claim."
    return {
        "Refused": [str(refusal) for refusal in refusals],
        "Local": [f"The volume of the claim {claim} {local}" for claim in claims],
    }


def _explain_present(name: str, flags: options.Flags) -> Exit:
    from nodelife.cli.logs import configure_logs
    from nodelife.reports.controller_state import controller_state
    from nodelife.reports.explain import explain as explanation_of

    configure_logs()
    access = options.connect(flags)
    with progress("Reading the Nodes") as shown:

        def tell(still_open: list[NodeState], total: int) -> None:
            shown.tell(
                next((state.decision.message for state in still_open if state.decision), "Reading its workloads")
            )

        controller = controller_state(access.kube, *options.lease_from(flags))
        policy, judged_by = shared_policy.adopt(flags, access, controller)
        report = explanation_of(access, policy, controller.ledger, name, tell)
    if flags["output"] == "json":
        print_json(_as_json(report) | {"judgedBy": judged_by})
    else:
        _print_chain(report, judged_by)
    return report_exit([report.outcome])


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
        "notices": report.notices,
        "requests": [
            {"purpose": e.purpose, **{key: getattr(e.read, key) for key in ("operation", "resource", "status", "code")}}
            for e in state.trail
        ],
        "knock": report.knock or None,
        "knocks": [
            {"endpoint": str(endpoint_of(state.node)), "answer": knock.heard, "detail": knock.detail}
            for knock in state.facts.silence.knocks
        ],
        "machine": report.machine or None,
        "witness": report.witness,
        "otherwise": report.otherwise,
        "pods": None if report.pods is None else [asdict(pod) for pod in report.pods],
        "volumes": [{"name": volume.name, "state": volume.state} for volume in report.volumes],
        "twin": report.twin,
        "release": report.release or None,
        "freeing": report.freeing and report.freeing._asdict(),
        **_obstacles_json(report.refusals, report.local_claims),
        "record": report.record and record_json(report.record),
        "unseen": report.unseen,
    }


def _print_chain(report: "Explanation", judged_by: list[str]) -> None:
    screen, state, decision = Screen(), report.outcome.state, report.outcome.decision
    machine_id = state.facts.eligibility.machine_id
    requests = [f"{number}. {entry.purpose}: {entry.read}" for number, entry in enumerate(state.trail, 1)]
    if decision.stuck_since is not None and not requests:
        requests = [decision.message]
    parsed = [state.node.provider_id or "None."]
    if machine_id:
        parsed = [str(machine_id), f"group {machine_id.scope.group}", f"subscription {machine_id.scope.subscription}"]
    pods = [f"{pod.namespace}/{pod.name} ({pod.state})" for pod in report.pods or ()]
    sections = {
        "Node": [state.node.name],
        "ProviderID": parsed,
        "Policy": [report.policy, *judged_by],
        "Heartbeat": [report.heartbeat],
        "Notice": report.notices,
        "Knock": [report.knock],
        "Azure": requests or ["Not asked."],
        "Machine": [report.machine],
        "Twin": [f"Its machine heartbeats as the Node {report.twin}."] if report.twin else [],
        "Witness": [report.witness],
        "Decision": [f"{decision.action} ({decision.reason}): {decision.message}"],
        "Otherwise": [report.otherwise],
        "Release": [report.release],
        "Pods": pods or ["Unknown." if report.pods is None else "None."],
        "Volumes": [f"{volume.name} ({volume.state})" for volume in report.volumes] or ["None."],
        **_obstacle_sections(report.refusals, report.local_claims),
        "Record": [f"{outcome_words(record)}. See `nodelife history {state.node.name}`."]
        if (record := report.record)
        else [],
    }
    for label, lines in sections.items():
        screen.labelled(label, lines, LABEL_WIDTH)
    if report.freeing:
        screen.labelled("To free", [report.freeing.note], LABEL_WIDTH)
        screen.command(report.freeing.command, LABEL_WIDTH)
    screen.unseen(report.unseen)
