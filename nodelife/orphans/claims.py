"""Machines that belong to this cluster's scale sets or availability sets, and have no Node."""

from collections import Counter
from collections.abc import Collection, Iterable

from nodelife.core.errors import InvalidProviderID
from nodelife.core.model.answers import Listing
from nodelife.core.model.ids import MachineId, Scope, claims_azure, parse_provider_id
from nodelife.core.model.machine import Machine, vm_ids_for
from nodelife.core.model.node import Node
from nodelife.core.text import format_duration
from nodelife.history.record import Record

ORPHAN_AGE = 900.0
_DELETABLE_POWER = ("running", "stopped")


def machine_of(node: Node) -> MachineId | None:
    """Whatever the policy: a Node that nodelife skips still has a machine."""
    try:
        return parse_provider_id(node.provider_id if claims_azure(node.provider_id) else node.binding or "")
    except InvalidProviderID:
        return None


class Claims:
    """Which machines the cluster's Nodes stand for."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._machines: set[MachineId] = set()
        self._managed: set[MachineId] = set()
        self._vm_ids: set[str] = set()
        for node in nodes:
            self._vm_ids |= vm_ids_for(node.system_uuid)
            if machine_id := machine_of(node):
                self._machines.add(machine_id)
                if not node.is_unmanaged:  # Such a Node is a guest, and does not make its scale set ours.
                    self._managed.add(machine_id)
        self.scopes: Counter[Scope] = Counter(machine_id.scope for machine_id in self._managed)

    def covers(self, machine: Machine) -> bool:
        return machine.id in self._machines or machine.vm_id in self._vm_ids

    def orphans_in(self, listing: Listing, now: float, named_sets: Collection[str] = ()) -> list[Machine]:
        """A scale set's listing is taken to be ours. Among a group's VMs, only those of our sets are."""
        machines = list(listing.machines.values())
        if listing.scope.scale_set is None:
            ours = {machine.parent.lower() for machine in machines if machine.id in self._managed}
            named = {name.lower() for name in named_sets}
            machines = [m for m in machines if m.parent and (m.parent.lower() in ours or m.pool.lower() in named)]
        return [
            machine
            for machine in machines
            if not self.covers(machine)
            and machine.provisioning != "deleting"
            and machine.created is not None
            and now - machine.created > ORPHAN_AGE
        ]


def former_node(machine: Machine, records: Iterable[Record]) -> str | None:
    """The name of the last Node that ran on this machine. A record with no vmId is matched by its resource ID."""
    own = [r for r in records if (r.is_of(machine) if r.vm_ids and machine.vm_id else r.machine_id == machine.id)]
    return max(own, key=lambda record: record.happened_at).node.name if own else None


def reason_to_spare(machine: Machine, now: float, was_node: str | None) -> str | None:
    """Why a machine that has no Node may be healthy or wanted all the same."""
    if machine.protected:
        return "It has an instance protection policy."
    if machine.in_standby_pool:
        return "It is in a standby pool."
    if machine.in_transition:
        return "An operation on it is under way."
    if was_node:
        return f"It was the Node {was_node}. To bring that back: nodelife restore {was_node}"
    if machine.power not in _DELETABLE_POWER:
        return "It is deallocated." if machine.power == "deallocated" else "Azure gives no power state for it."
    if machine.last_operation is None:
        return "Azure does not say when its last operation ended."
    if (since := now - machine.last_operation) < ORPHAN_AGE:
        return f"Its last operation ended {format_duration(since, short=True)} ago, so it may still join."
    return None
