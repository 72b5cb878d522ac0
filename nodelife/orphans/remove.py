"""Plans and carries out the deletion of one scale set's orphans."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from nodelife.access import Access
from nodelife.azure.scale_in import delete_instances
from nodelife.core.errors import NodelifeError
from nodelife.core.model.machine import Machine, vm_ids_for
from nodelife.core.model.node import MANAGED_LABEL
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.resource_lock import LOCK_SECONDS, require_free, resource_lock
from nodelife.orphans.claims import Claims, machine_of
from nodelife.orphans.find import NamedSet, OrphanFinder, Survey

_LOCK_MARGIN = 60.0


@dataclass(frozen=True, slots=True)
class Plan:
    survey: Survey
    doomed: list[Machine]
    is_whole_set: bool  # No machine of the set is a Node here, so the set may be another cluster's.


class OrphanRemoval:
    """Each step raises NodelifeError where it refuses or fails."""

    def __init__(self, access: Access, name: str) -> None:
        self._access, self._finder = access, OrphanFinder(access)
        self._set: NamedSet = self._finder.resolve(name)
        if not self._set.is_scale_set:
            raise NodelifeError(f"{name} is an availability set. nodelife deletes only the instances of scale sets.")
        self.scale_set = self._set.members.sibling(self._set.name)
        self.requested: list[Machine] = []  # Azure may go on deleting these, whatever becomes of us.

    def plan(self, tell: Callable[[str], None]) -> Plan:
        require_free(ClusterReader(self._access.kube).lock(), self._access.kube.cluster_time())
        return self._read(tell)

    def carry_out(self, plan: Plan, tell: Callable[[str], None], *, force: bool) -> list[Machine]:
        """Deletes those of the plan that are still orphans, and returns them."""
        with resource_lock(self._access.kube):
            deadline = time.monotonic() + LOCK_SECONDS - _LOCK_MARGIN
            agreed = {(machine.id, machine.vm_id) for machine in plan.doomed}
            doomed = [machine for machine in self._read(tell).doomed if (machine.id, machine.vm_id) in agreed]
            if doomed:
                tell("Asking Azure to delete the instances")
                self.requested, names = doomed, [machine.id.name for machine in doomed]
                compute = self._access.azure.compute
                delete_instances(compute, self.scale_set, names, force=force, deadline=deadline, tell=tell)
            return doomed

    def _read(self, tell: Callable[[str], None]) -> Plan:
        survey = self._finder.survey([self._set], tell, named_only=True)
        if survey.unseen:
            raise NodelifeError(f"Refusing to delete, since this could not be read: {survey.unseen[0]}")
        doomed = [machine for machine in survey.orphans if not survey.reason_to_spare(machine)]
        plan = Plan(survey, doomed, not any(map(Claims(survey.nodes).covers, filter(self._set.has, survey.listed))))
        if doomed:
            _refuse_unmatched_nodes(plan)
        return plan


def _refuse_unmatched_nodes(plan: Plan) -> None:
    vm_ids, hostnames = {machine.vm_id for machine in plan.survey.listed}, {m.hostname for m in plan.doomed}
    for node in plan.survey.nodes:
        if _hostname(node.name) in hostnames:
            raise NodelifeError(f"Refusing to delete: the Node {node.name} has the host name of one of these machines.")
        if not (machine_of(node) or node.is_unmanaged or vm_ids & vm_ids_for(node.system_uuid)):
            raise NodelifeError(
                f"Refusing to delete: the Node {node.name} is not matched to a machine, and might be one of these. "
                f"If it is not in Azure, label it {MANAGED_LABEL}=false."
            )


def _hostname(node_name: str) -> str:
    return node_name.split(".")[0]
