"""The heartbeating Nodes that can show that Azure answers truly, and that knocks get through."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from nodelife.controller.state import NodeState
from nodelife.core.facts import Pulse
from nodelife.core.model.ids import MachineId, Scope

_TRIED = 3

Qualifies = Callable[[NodeState], bool]


@dataclass(frozen=True, slots=True)
class Circle:
    """Where witnesses come from: a scale set or a group's VMs (distance 0), a group (1), or a subscription (2)."""

    key: str
    distance: int
    label: str = field(compare=False)


def _keys(scope: Scope) -> tuple[str, str, str]:
    return scope.key, scope.group_key, scope.subscription


class Witnesses:
    def __init__(self) -> None:
        self._circles: dict[str, dict[NodeState, None]] = {}
        self._scope_of: dict[NodeState, Scope] = {}
        self._suspects: dict[NodeState, MachineId] = {}
        self._suspected_ids: Counter[MachineId] = Counter()
        self.never_knocked: dict[Scope, None] = {}
        self.out_of_reach: set[Scope] = set()  # Their heartbeating kubelets did not answer when last tried.

    def __contains__(self, state: NodeState) -> bool:
        return state in self._scope_of

    def add(self, state: NodeState) -> None:
        scope = self._scope_of[state] = state.machine_id.scope
        if scope.key not in self._circles:
            self.never_knocked[scope] = None
        for key in _keys(scope):
            self._circles.setdefault(key, {})[state] = None

    def add_suspect(self, state: NodeState) -> None:
        """A machine that seems gone cannot be its own witness, through a heartbeating Node with the same ID."""
        self._suspects[state] = state.machine_id
        self._suspected_ids[state.machine_id] += 1

    def suspects_with(self, machine_id: MachineId) -> list[NodeState]:
        is_suspected = machine_id in self._suspected_ids
        return [state for state, suspected in self._suspects.items() if suspected == machine_id] if is_suspected else []

    def discard(self, state: NodeState) -> None:
        if machine_id := self._suspects.pop(state, None):
            self._suspected_ids[machine_id] -= 1
            if not self._suspected_ids[machine_id]:
                del self._suspected_ids[machine_id]
        scope = self._scope_of.pop(state, None)
        for key in _keys(scope) if scope else ():
            del self._circles[key][state]
            if not self._circles[key]:
                del self._circles[key]
        if scope and scope.key not in self._circles:
            self.never_knocked.pop(scope, None)

    def within(self, scope: Scope) -> list[NodeState]:
        return list(self._circles.get(scope.key, ()))

    def count(self, scope: Scope) -> int:
        return len(self._circles.get(scope.key, ()))

    def nearest(self, scope: Scope, qualifies: Qualifies = lambda state: True) -> Circle | None:
        for distance, key in enumerate(_keys(scope)):
            if any(self._may_vouch(state) and qualifies(state) for state in self._circles.get(key, ())):
                labels = (str(scope), f"group {scope.group}", f"subscription {scope.subscription}")
                return Circle(key, distance, labels[distance])
        return None

    def choose(self, circle: Circle, qualifies: Qualifies = lambda state: True) -> list[NodeState]:
        """The likeliest to be alive, from as many different scopes as there are."""
        ranked = sorted(self._circles.get(circle.key, ()), key=_rank)
        best_of_scope: dict[Scope, NodeState] = {}
        for state in ranked:
            scope = self._scope_of[state]
            if (
                len(best_of_scope) < _TRIED
                and scope not in best_of_scope
                and self._may_vouch(state)
                and qualifies(state)
            ):
                best_of_scope[scope] = state
        best = islice((state for state in ranked if self._may_vouch(state) and qualifies(state)), _TRIED)
        return list(dict.fromkeys([*best_of_scope.values(), *best]))[:_TRIED]

    def _may_vouch(self, state: NodeState) -> bool:
        return state.machine_id not in self._suspected_ids


def _rank(state: NodeState) -> tuple[bool, bool, bool, bool, float]:
    facts = state.facts
    is_unheard = facts.pulse is not Pulse.RENEWING
    return state.failed_as_witness, facts.is_doubted, is_unheard, not facts.node.is_ready, -state.heard_at
