"""Checks that the providerID of each heartbeating Node names the machine that it runs on."""

from collections.abc import Iterator, Mapping, Sequence

from nodelife.azure.compute import Compute
from nodelife.azure.http.patience import patiently_each
from nodelife.core.identity import is_anothers
from nodelife.core.model.answers import Exists, Gone, Listing, Unknown
from nodelife.core.model.ids import MachineId, Scope
from nodelife.core.model.machine import Machine, vm_ids_for
from nodelife.core.model.node import IGNORE_MARK, Node
from nodelife.core.text import count, name_some
from nodelife.doctor.checks import Check, Grade

Member = tuple[Node, MachineId]

_NAME = "providerID"
_MOST_EXACT_READS, _MOST_NAMED = 100, 10
_MISSING = "The providerID of {} names no machine"
_MISPLACED = "The systemUUID of {} is that of a machine with another ID"
_MISMATCHED = "The providerID of {} names a machine with another vmId"
_CHECK_AGAIN = "A machine that was deleted just now looks the same, so check again in a minute. "
_MEND = (
    "Correct the kubelet's --provider-id, and register the Node again. "
    f"Until then, label it {IGNORE_MARK}=true, so that a stalled kubelet is not taken for a deleted machine."
)


def check_ids(compute: Compute, members: Sequence[Member], at_hand: Mapping[Scope, Listing]) -> Iterator[Check]:
    """Takes one list for each scope, and an exact read for each machine that the lists lack."""
    compute.requester.forgive()
    scopes = [scope for scope in dict.fromkeys(id_.scope for _, id_ in members) if scope not in at_hand]
    lists = [*at_hand.values(), *patiently_each(compute.list_machines, scopes)]
    machines = {id_: m for listing in lists if isinstance(listing, Listing) for id_, m in listing.machines.items()}
    unlisted = list(dict.fromkeys(id_ for _, id_ in members if id_ not in machines))[:_MOST_EXACT_READS]
    answers = dict(zip(unlisted, patiently_each(compute.get_machine, unlisted), strict=True))
    machines |= {id_: answer.machine for id_, answer in answers.items() if isinstance(answer, Exists)}
    by_vm_id = {machine.vm_id: machine for machine in machines.values()}
    # On some images the systemUUID is not the vmId, so a mismatch counts only where another Node's matches.
    some_match = any(id_ in machines and machines[id_].vm_id in vm_ids_for(node.system_uuid) for node, id_ in members)
    found: dict[str, list[str]] = {_MISSING: [], _MISPLACED: [], _MISMATCHED: []}
    unchecked = []
    for node, machine_id in sorted(members, key=lambda member: member[0].name):
        if other := _other_machine(node, machine_id, by_vm_id):
            found[_MISPLACED].append(f"{node.name} (runs on {other.id.resource_id})")
        elif isinstance(answers.get(machine_id), Gone):
            found[_MISSING].append(node.name)
        elif machine_id not in machines:
            unchecked.append(node.name)
        elif some_match and is_anothers(machines[machine_id], node):
            found[_MISMATCHED].append(node.name)
    for finding, names in found.items():
        if names:
            message = f"{finding.format(count(len(names), 'heartbeating Node'))}: {name_some(names, _MOST_NAMED)}."
            yield Check(_NAME, Grade.WARN, message, _CHECK_AGAIN * (finding is _MISSING) + _MEND)
    if unchecked:
        failures = (answer.message for answer in (*answers.values(), *lists) if isinstance(answer, Unknown))
        cause = next(failures, "Azure's lists lack them, and they are too many to read one by one.")
        yield Check(_NAME, Grade.WARN, f"Could not check {name_some(unchecked, _MOST_NAMED)}. {cause}")
    elif not any(found.values()):
        yield Check(_NAME, Grade.OK, f"Azure shows the machines of {count(len(members), 'heartbeating Node')}.")


def _other_machine(node: Node, machine_id: MachineId, by_vm_id: Mapping[str, Machine]) -> Machine | None:
    owners = [by_vm_id[vm_id] for vm_id in vm_ids_for(node.system_uuid) if vm_id in by_vm_id]
    return owners[0] if owners and all(owner.id != machine_id for owner in owners) else None
