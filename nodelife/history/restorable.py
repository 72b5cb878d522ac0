"""Whether a deleted Node may be made again, and as what."""

import ipaddress
from collections.abc import Iterable
from dataclasses import replace

from nodelife.core.errors import InvalidProviderID
from nodelife.core.model.answers import Exists, Gone
from nodelife.core.model.ids import MachineId, parse_provider_id
from nodelife.core.model.machine import vm_ids_for
from nodelife.core.model.node import Node, Taint
from nodelife.history.record import Record, Snapshot
from nodelife.history.verdicts import is_running

# Taints that tell of the old Node's condition or of its removal. Whoever needs one adds it again.
_LIFECYCLE_PREFIXES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "remediator.kubernetes.azure.com/")
_LIFECYCLE_KEYS = (
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "karpenter.sh/unregistered",
    "node.cluster.x-k8s.io/uninitialized",
)
_RESTART = "Restart its kubelet instead, which registers the Node afresh."


def is_lifecycle(taint: Taint) -> bool:
    return taint.key.startswith(_LIFECYCLE_PREFIXES) or taint.key in _LIFECYCLE_KEYS


def restored(node: Snapshot) -> Snapshot:
    return replace(node, taints=tuple(taint for taint in node.taints if not is_lifecycle(taint)))


def refusal_by_record(record: Record) -> str | None:
    machine_id = record.machine_id
    if machine_id is None:
        return f"it had no Azure ID, so its machine cannot be checked. {_RESTART}"
    if _machine_of(record.node.provider_id) not in (None, machine_id):
        return "its record names two different machines."
    if not record.vm_ids:
        return f"its record has neither a vmId nor a systemUUID to tell its machine by. {_RESTART}"
    if record.node.cut:
        return f"it had more labels or taints than its record keeps. {_RESTART}"
    return None


def refusal_by_machine(record: Record, answer: Exists | Gone) -> str | None:
    if isinstance(answer, Gone):
        return f"Azure says that its machine is gone ({answer.read})."
    machine = answer.machine
    if not record.is_of(machine):
        return f"its ID now belongs to another machine: the vmId {machine.vm_id or '(none)'} is not the recorded one."
    if not is_running(machine):
        return f"its machine is {machine.state}, not running. A kubelet that starts registers its Node by itself."
    if machine.in_transition:
        return f"its machine is {machine.state}, as during a reimage. Try again when that has ended."
    return None


def refusal_by_cluster(record: Record, nodes: Iterable[Node]) -> str | None:
    machine_id, vm_ids = record.machine_id, record.vm_ids
    for node in nodes:
        if _machine_of(node.binding or node.provider_id) == machine_id or vm_ids_for(node.system_uuid) & vm_ids:
            return f"its machine is now the Node {node.name}."
        for ours in record.node.pod_cidrs:
            if theirs := next((cidr for cidr in node.pod_cidrs if _overlap(ours, cidr)), None):
                return (
                    f"the Node {node.name} now has the pod CIDR {theirs}, so pods would share addresses. "
                    "Reboot or replace the machine instead."
                )
    return None


def _machine_of(provider_id: str) -> MachineId | None:
    try:
        return parse_provider_id(provider_id)
    except InvalidProviderID:
        return None


def _overlap(one: str, other: str) -> bool:
    try:
        return ipaddress.ip_network(one, strict=False).overlaps(ipaddress.ip_network(other, strict=False))
    except ValueError:
        return one == other
