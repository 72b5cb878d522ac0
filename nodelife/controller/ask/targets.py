"""What a round of proof reads."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from nodelife.controller.state import NodeState
from nodelife.core.evidence import suspicion_in
from nodelife.core.model.ids import MachineId, Scope


@dataclass(slots=True, eq=False)
class Target:
    """One read: of a machine, or with no `machine_id` of a whole scale set."""

    scope: Scope
    machine_id: MachineId | None
    states: list[NodeState] = field(default_factory=list)

    def suspects(self) -> list[NodeState]:
        """Those whose machine still seems gone. A kubelet may have returned since the round began."""
        return [state for state in self.states if suspicion_in(state.facts.evidence)]


def targets_for(states: Iterable[NodeState]) -> list[Target]:
    targets: dict[MachineId | Scope, Target] = {}
    for state in states:
        suspicion, scope = suspicion_in(state.facts.evidence), state.machine_id.scope
        machine_id = None if suspicion and suspicion.whole_scale_set else state.machine_id
        targets.setdefault(machine_id or scope, Target(scope, machine_id)).states.append(state)
    return list(targets.values())


def suspects_of(targets: Iterable[Target]) -> list[NodeState]:
    return [state for target in targets for state in target.suspects()]
