"""The heartbeating Nodes whose machines can show that Azure is answering truly."""

from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakSet

from nodelife.controller.state import NodeState
from nodelife.core.facts import Pulse
from nodelife.core.model.ids import Scope

_TRIED = 3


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
        self.failed: WeakSet[NodeState] = WeakSet()  # Their last read as a witness did not show their machine.

    def __contains__(self, state: NodeState) -> bool:
        return state in self._scope_of

    def add(self, state: NodeState) -> None:
        scope = self._scope_of[state] = state.machine_id.scope
        for key in _keys(scope):
            self._circles.setdefault(key, {})[state] = None

    def discard(self, state: NodeState) -> None:
        scope = self._scope_of.pop(state, None)
        for key in _keys(scope) if scope else ():
            del self._circles[key][state]
            if not self._circles[key]:
                del self._circles[key]

    def within(self, scope: Scope) -> list[NodeState]:
        return list(self._circles.get(scope.key, ()))

    def count(self, scope: Scope) -> int:
        return len(self._circles.get(scope.key, ()))

    def nearest(self, scope: Scope, qualifies: Callable[[NodeState], bool] = lambda state: True) -> Circle | None:
        for distance, key in enumerate(_keys(scope)):
            if any(map(qualifies, self._circles.get(key, ()))):
                labels = (str(scope), f"group {scope.group}", f"subscription {scope.subscription}")
                return Circle(key, distance, labels[distance])
        return None

    def choose(self, circle: Circle) -> list[NodeState]:
        """The likeliest to be alive, from as many different scopes as there are."""
        ranked = sorted(self._circles.get(circle.key, ()), key=self._rank)
        best_of_scope = {state.machine_id.scope: state for state in reversed(ranked)}
        return list(dict.fromkeys([*sorted(best_of_scope.values(), key=self._rank), *ranked[:_TRIED]]))[:_TRIED]

    def _rank(self, state: NodeState) -> tuple[bool, bool, bool, bool, float]:
        facts = state.facts
        return (
            state in self.failed,
            facts.is_doubted,
            facts.pulse is not Pulse.RENEWING,
            not facts.node.is_ready,
            -state.heard_at,
        )
