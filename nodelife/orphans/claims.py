"""Which machines have a Node."""

from collections import Counter
from collections.abc import Iterable

from nodelife.core.model.ids import MachineId, Scope, claims_azure, machine_named
from nodelife.core.model.machine import Machine, vm_ids_for
from nodelife.core.model.node import Node

ORPHAN_AGE = 900.0


def short_host_name(name: str) -> str:
    """Either a Node or its machine may have the domain in its name, and the other not."""
    return name.partition(".")[0]


def machine_of(node: Node) -> MachineId | None:
    """Whatever the policy: a Node that nodelife skips still has a machine."""
    return machine_named(node.provider_id if claims_azure(node.provider_id) else node.binding or "")


class Claims:
    """Which machines the cluster's Nodes stand for."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._machines: set[MachineId] = set()
        self._by_vm_id: dict[str, Node] = {}
        self.managed: dict[MachineId, Node] = {}
        for node in nodes:
            self._by_vm_id |= dict.fromkeys(vm_ids_for(node.system_uuid), node)
            if machine_id := machine_of(node):
                self._machines.add(machine_id)
                if not node.is_unmanaged:  # Such a Node is a guest, and does not make its scale set ours.
                    self.managed[machine_id] = node
        self.scopes: Counter[Scope] = Counter(machine_id.scope for machine_id in self.managed)
        self.groups = list(dict.fromkeys(scope.sibling(None) for scope in self.scopes))

    def covers(self, machine: Machine) -> bool:
        """Whether any Node may be this machine's."""
        return machine.id in self._machines or machine.vm_id in self._by_vm_id

    def node_of(self, machine: Machine) -> Node | None:
        """A providerID may name another cluster's machine, so it counts only for a Node that has no systemUUID."""
        if node := self._by_vm_id.get(machine.vm_id):
            return None if node.is_unmanaged else node
        node = self.managed.get(machine.id)
        return node if node and not node.system_uuid else None

    def unclaimed(self, machines: Iterable[Machine], now: float) -> list[Machine]:
        """Those that have had time to join, have no Node, and are not on their way out."""
        old = (machine for machine in machines if machine.created is not None and now - machine.created > ORPHAN_AGE)
        return [machine for machine in old if not self.covers(machine) and machine.provisioning != "deleting"]
