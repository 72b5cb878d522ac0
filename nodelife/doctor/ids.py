"""Checks that the providerID of each heartbeating Node names the machine that it runs on."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool

from nodelife.azure.compute import Compute
from nodelife.azure.http.patience import patiently
from nodelife.core.identity import is_anothers
from nodelife.core.model.answers import Exists, Gone, Listing, Unknown
from nodelife.core.model.ids import MachineId, Scope
from nodelife.core.model.machine import Machine, vm_ids_for
from nodelife.core.model.node import IGNORE_MARK, Node
from nodelife.core.text import count
from nodelife.doctor.checks import Check, Verdict

Member = tuple[Node, MachineId]

_NAME = "providerID"
_MOST_EXACT_READS, _MOST_NAMED = 100, 10
_MEND = (
    "Correct the kubelet's --provider-id, and register the Node again. "
    f"Until then, label it {IGNORE_MARK}=true, so that a stalled kubelet is not taken for a deleted machine."
)


def check_ids(compute: Compute, members: Sequence[Member], at_hand: Mapping[Scope, Listing]) -> Iterator[Check]:
    """Takes one list for each scope, and an exact read for each machine that the lists lack."""
    compute.requester.forgive()
    scopes = [scope for scope in dict.fromkeys(id_.scope for _, id_ in members) if scope not in at_hand]
    lists_to_read = [partial(compute.list_machines, scope) for scope in scopes]
    with ThreadPool(8) as pool:  # Its threads are daemons, so Ctrl-C need not wait for Azure.
        lists = [*at_hand.values(), *pool.map(patiently, lists_to_read, chunksize=1)]
        machines = {id_: m for found in lists if isinstance(found, Listing) for id_, m in found.machines.items()}
        unlisted = list(dict.fromkeys(id_ for _, id_ in members if id_ not in machines))[:_MOST_EXACT_READS]
        exact_reads = [partial(compute.get_machine, machine_id) for machine_id in unlisted]
        answers = dict(zip(unlisted, pool.map(patiently, exact_reads, chunksize=1), strict=True))
    machines |= {id_: answer.machine for id_, answer in answers.items() if isinstance(answer, Exists)}
    by_vm_id = {machine.vm_id: machine for machine in machines.values()}
    # On some images the systemUUID is not the vmId, so a mismatch counts only where another Node's matches.
    some_match = any(id_ in machines and machines[id_].vm_id in vm_ids_for(node.system_uuid) for node, id_ in members)
    missing, misplaced, mismatched, unchecked = [], [], [], []
    for node, machine_id in members:
        if other := _other_machine(node, machine_id, by_vm_id):
            misplaced.append(f"{node.name} (runs on {other.id.resource_id})")
        elif isinstance(answers.get(machine_id), Gone):
            missing.append(node.name)
        elif machine_id not in machines:
            unchecked.append(node.name)
        elif some_match and is_anothers(machines[machine_id], node):
            mismatched.append(node.name)
    if missing:
        finding = f"The providerID of {count(len(missing), 'heartbeating Node')} names no machine"
        mend = f"A machine that was deleted just now looks the same, so check again in a minute. {_MEND}"
        yield Check(_NAME, Verdict.WARN, f"{finding}: {_some(missing)}.", mend)
    if misplaced:
        finding = f"The systemUUID of {count(len(misplaced), 'heartbeating Node')} is that of a machine with another ID"
        yield Check(_NAME, Verdict.WARN, f"{finding}: {_some(misplaced)}.", _MEND)
    if mismatched:
        finding = f"The providerID of {count(len(mismatched), 'heartbeating Node')} names a machine with another vmId"
        yield Check(_NAME, Verdict.WARN, f"{finding}: {_some(mismatched)}.", _MEND)
    if unchecked:
        failures = (answer.message for answer in (*answers.values(), *lists) if isinstance(answer, Unknown))
        cause = next(failures, "Azure's lists lack them, and they are too many to read one by one.")
        yield Check(_NAME, Verdict.WARN, f"Could not check {_some(unchecked)}. {cause}")
    if not (missing or misplaced or mismatched or unchecked):
        yield Check(_NAME, Verdict.OK, f"Azure shows the machines of {count(len(members), 'heartbeating Node')}.")


def _other_machine(node: Node, machine_id: MachineId, by_vm_id: Mapping[str, Machine]) -> Machine | None:
    owners = [by_vm_id[vm_id] for vm_id in vm_ids_for(node.system_uuid) if vm_id in by_vm_id]
    return owners[0] if owners and all(owner.id != machine_id for owner in owners) else None


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
