"""The chain of evidence about one Node."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from nodelife.access import Access
from nodelife.controller.state import NodeState
from nodelife.core.errors import NodelifeError
from nodelife.core.evidence import Proven, suspicion_in
from nodelife.core.model.decision import Action
from nodelife.core.model.pod import Pod
from nodelife.core.model.policy import Policy
from nodelife.core.model.reasons import Reason
from nodelife.core.proof import Witnessed
from nodelife.core.text import format_duration
from nodelife.history.record import Record
from nodelife.history.store import RecordStore
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.volumes import attachments_of
from nodelife.kube.workloads import pods_on
from nodelife.reports.otherwise import BOUND_BUT_OFF, NEVER_BOUND, OTHERWISE, REPLACED, TWIN
from nodelife.reports.rehearsal import is_another_machine, rehearse
from nodelife.reports.release import describe_release
from nodelife.runtime.one_shot import Outcome

_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class Workload:
    name: str
    state: str
    namespace: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    """`pods` is None where they could not be read."""

    outcome: Outcome
    policy: str
    heartbeat: str
    heartbeat_age: float | None
    machine: str
    witness: str
    otherwise: str
    pods: list[Workload] | None
    volumes: list[Workload]
    unseen: list[str]
    twin: str | None
    release: str
    record: Record | None


def explain(access: Access, policy: Policy, name: str, progress: Callable[[list[NodeState], int], None]) -> Explanation:
    rehearsal = rehearse(access, replace(policy, only_node=name), progress)
    outcome = next((outcome for outcome in rehearsal.outcomes if outcome.state.node.name == name), None)
    if outcome is None:
        raise NodelifeError(f"The Node {name} was deleted just now. With --history, ask again for its record.")
    state, age, unseen, now = outcome.state, rehearsal.heartbeat_age(outcome.state), rehearsal.unseen, rehearsal.now

    def read(what: str, listing: Callable[[KubeClient, set[str]], list[_Item]]) -> list[_Item] | None:
        try:
            return listing(access.kube, {name})
        except KubeError as error:
            unseen.append(f"{what}: {error}")
            return None

    pods, attachments = read("its pods", pods_on), read("its VolumeAttachments", attachments_of)
    disks = [Workload(attachment.disk, attachment.state) for attachment in attachments or ()]
    disks = disks or [Workload(volume, "Attached") for volume in state.node.volumes]
    twin, record = rehearsal.twin_of(state), _record(access.kube, state)
    return Explanation(
        outcome,
        _policy(state, policy, now.cluster),
        _heartbeat(state, age),
        age,
        _machine(state),
        _witness(state),
        _otherwise(outcome, twin),
        None if pods is None else [_workload(pod) for pod in pods],
        disks,
        unseen,
        twin,
        describe_release(state.node, outcome.decision.action, pods, len(disks), record, policy, now.cluster),
        record,
    )


def _workload(pod: Pod) -> Workload:
    return Workload(pod.name, pod.phase if pod.grace is None else "Terminating", pod.namespace)


def _record(client: KubeClient, state: NodeState) -> Record | None:
    try:
        return RecordStore(client).find(state.node)
    except KubeError:  # Records are optional.
        return None


def _otherwise(outcome: Outcome, twin: str | None) -> str:
    state, reason = outcome.state, outcome.decision.reason
    if twin and outcome.decision.action in (Action.KEEP, Action.SKIP, Action.HOLD):
        return TWIN.format(node=state.node.name)
    if is_another_machine(state, state.facts.machine):
        return REPLACED
    if state.facts.is_silent and reason in (Reason.NO_PROVIDER_ID, Reason.FOREIGN_PROVIDER_ID):
        return (BOUND_BUT_OFF if state.node.binding else NEVER_BOUND).format(node=state.node.name)
    return OTHERWISE[reason]


def _policy(state: NodeState, policy: Policy, cluster_time: float) -> str:
    if state.facts.eligibility.skip:
        return f"Skipped. {state.facts.eligibility.skip.message}"
    age = cluster_time - state.facts.born
    role = "A control-plane or etcd Node" if state.node.is_control_plane else "A worker"
    protected = age < policy.min_node_age or (state.node.is_control_plane and not policy.include_control_plane)
    return (
        f"{role}, {format_duration(age)} old (the minimum is {format_duration(policy.min_node_age)}): "
        f"{'protected' if protected else 'it may be removed on proof'}."
    )


def _heartbeat(state: NodeState, age: float | None) -> str:
    lease = "it has no Lease" if age is None else f"its Lease was renewed {format_duration(age)} ago"
    pulse = "Silent" if state.facts.is_silent else "Heartbeating"
    return f"{pulse}: {lease}. Ready is {state.node.ready or 'absent'}."


def _machine(state: NodeState) -> str:
    machine = state.facts.machine
    if machine is None:
        return ""
    place = f"edge zone {machine.edge_zone}" if machine.edge_zone else machine.zone and f"zone {machine.zone}"
    facts = ", ".join(filter(None, (machine.state, machine.size, place)))
    replaced = " Its vmId is not the Node's systemUUID, so it is another machine." * is_another_machine(state, machine)
    return f"{facts}.{replaced}"


def _witness(state: NodeState) -> str:
    evidence = state.facts.evidence
    proof, suspicion = evidence.proof if isinstance(evidence, Proven) else None, suspicion_in(evidence)
    if suspicion is None:
        return "None needed: only a 404 needs a witness."
    if isinstance(proof, Witnessed):
        return f"Azure showed the machine of {proof.before.node} before and after the second look."
    if suspicion.unwitnessed:
        return "None: no Node in the subscription is heartbeating."
    return "None has vouched for Azure's answer."
