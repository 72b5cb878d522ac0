"""Every Node's state, by pool."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from nodelife.access import AzureAccess
from nodelife.azure.http.patience import patiently
from nodelife.controller.state import NodeState
from nodelife.core.model.answers import Listing, Unknown
from nodelife.core.model.decision import Action
from nodelife.core.model.ids import Scope
from nodelife.core.model.machine import Machine
from nodelife.core.model.reasons import Reason
from nodelife.core.text import excerpt
from nodelife.reports.rehearsal import Rehearsal, is_another_machine
from nodelife.runtime.one_shot import Outcome

_POOL_LABELS = ("kubernetes.azure.com/agentpool", "agentpool")
_GPU_LABELS = ("kubernetes.azure.com/accelerator", "accelerator")
_SIZE_LABEL, _ZONE_LABEL = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"


@dataclass(frozen=True, slots=True)
class NodeStatus:
    outcome: Outcome
    instance: str
    pool: str
    heartbeat_age: float | None
    machine: Machine | None
    size: str
    zone: str
    gpu: str
    flags: dict[str, str]
    twin: str | None

    @property
    def needs_attention(self) -> bool:
        decision = self.outcome.decision
        if decision.reason is Reason.NOT_SELECTED:
            return False
        at_ease = not self.outcome.state.facts.is_silent and decision.action in (Action.KEEP, Action.SKIP)
        return bool(self.flags) or not at_ease or decision.reason is Reason.MALFORMED_PROVIDER_ID


@dataclass(slots=True)
class Pool:
    name: str
    nodes: int = 0
    heartbeating: int = 0
    silent: int = 0
    gone: int = 0
    stopped: int = 0
    skipped: int = 0


@dataclass(frozen=True, slots=True)
class Status:
    nodes: list[NodeStatus]
    stray_leases: list[str]
    unseen: list[str]
    pools: list[Pool] = field(default_factory=list)


def list_heartbeating(rehearsal: Rehearsal, azure: AzureAccess, tell: Callable[[str], None]) -> dict[Scope, Listing]:
    states = [outcome.state for outcome in rehearsal.outcomes]
    listings = {}
    for scope in dict.fromkeys(
        c.machine_id.scope for c in states if not c.facts.is_silent and not c.facts.eligibility.skip
    ):
        tell(f"Listing {scope}")
        listing: Listing | Unknown = azure.cache.cached(scope) or patiently(partial(azure.cache.refresh, scope))
        if isinstance(listing, Unknown):
            rehearsal.unseen.append(f"{scope}: {listing.message}")
        else:
            listings[scope] = listing
    return listings


def status_of(rehearsal: Rehearsal, listings: dict[Scope, Listing]) -> Status:
    nodes = [_node_status(rehearsal, outcome, listings) for outcome in rehearsal.outcomes]
    pools: dict[str, Pool] = {}
    for node in nodes:
        pool, silent = pools.setdefault(node.pool.lower(), Pool(node.pool)), node.outcome.state.facts.is_silent
        pool.nodes += 1
        pool.heartbeating += not silent
        pool.silent += silent
        pool.gone += node.instance == "gone"
        pool.stopped += node.instance != "gone" and node.machine is not None and node.machine.is_shut_down
        pool.skipped += node.outcome.decision.action is Action.SKIP
    return Status(nodes, sorted(rehearsal.view.stray_leases), rehearsal.unseen, [pools[key] for key in sorted(pools)])


def _node_status(rehearsal: Rehearsal, outcome: Outcome, listings: dict[Scope, Listing]) -> NodeStatus:
    state, labels = outcome.state, outcome.state.node.labels
    machine, instance, flags = state.facts.machine, state.facts.instance, {}
    if (
        not state.facts.eligibility.skip
        and not state.facts.is_silent
        and (listing := listings.get(state.machine_id.scope))
    ):
        machine = listing.machines.get(state.machine_id)
        instance = "exists" if machine else "unknown"
        if machine is None:
            flags["NotListed"] = "Azure does not list its machine, though the kubelet is renewing."
    if not state.facts.is_silent and not state.node.is_ready:
        flags["NotReady"] = "Its kubelet is renewing, but the Node is not Ready. See `kubectl describe node`."
    if state.node.deleting and state.node.finalizers:
        flags["StuckOnFinalizer"] = f"Its deletion waits for the finalizer {excerpt(', '.join(state.node.finalizers))}."
    if twin := rehearsal.twin_of(state):
        flags["Twin"] = f"Its machine heartbeats as the Node {twin}, so this one can be deleted by hand."
    if machine and is_another_machine(state, machine):
        flags["MachineReplaced"] = f"Its ID now belongs to another machine: vmId {machine.vm_id} is not its systemUUID."
    return NodeStatus(
        outcome,
        instance,
        next((labels[key] for key in _POOL_LABELS if labels.get(key)), None) or _pool_by_id(state),
        rehearsal.heartbeat_age(state),
        machine,
        size=(machine and machine.size) or labels.get(_SIZE_LABEL, ""),
        zone=(machine and machine.zone) or labels.get(_ZONE_LABEL, ""),
        gpu=next((labels[key] for key in _GPU_LABELS if labels.get(key)), ""),
        flags=flags,
        twin=twin,
    )


def _pool_by_id(state: NodeState) -> str:
    machine_id = state.facts.eligibility.machine_id
    if machine_id is None:
        return "(no Azure ID)"
    return machine_id.scope.scale_set or f"(VMs of {machine_id.scope.group})"
