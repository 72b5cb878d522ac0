"""What must be true at the instant of a write, and so cannot be part of a decision.

This replica leads. For a write that disrupts, the Node's Lease and the brakes were read afresh just now, since a dead
watch looks like silence, and the hourly cap has the Node on record.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from nodelife.controller.act.cap import Cap, Leadership
from nodelife.controller.act.rights import Rights
from nodelife.controller.ask.true_ids import TrueIds
from nodelife.controller.observe.brakes import Braking
from nodelife.controller.observe.silence import Silence
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import NODE_WRITES, UPKEEP_WRITES, Task, together
from nodelife.controller.workspace import Workspace

_Result = TypeVar("_Result")
_FRESH_FOR = 4.0


class _Clearance(NamedTuple):
    valid_until: float
    brake_changes: int  # A change of the brakes ends it too.


class NotSent(Exception):
    """The moment for the write had passed."""


class Fence:
    def __init__(
        self,
        workspace: Workspace,
        leadership: Leadership,
        silence: Silence,
        braking: Braking,
        rights: Rights,
        true_ids: TrueIds,
    ) -> None:
        self._workspace, self._leadership = workspace, leadership
        self._silence, self._braking, self._rights, self._true_ids = silence, braking, rights, true_ids
        self._cleared: WeakKeyDictionary[NodeState, _Clearance] = WeakKeyDictionary()
        self.cap = Cap(workspace, leadership)
        self.term: int | None = None

    def begin_term(self, term: int | None) -> None:
        self.term = term
        self._cleared.clear()
        if term is not None:
            self.cap.begin_term()

    def is_clear(self, state: NodeState) -> bool:
        return self._workspace.clock() <= self._clear_until(state)

    def clear(self, states: Sequence[NodeState]) -> Task[None]:
        """For Nodes that the cap has counted. Raises KubeError."""
        if (term := self.term) is None:
            return
        clock, changes, heard_at = self._workspace.clock, self._braking.changes, -math.inf

        def listen() -> Task[None]:
            nonlocal heard_at
            yield from self._silence.listen_afresh(states)
            heard_at = clock()

        self._true_ids.check(states)
        yield from together((self.cap.store(term), self._rights.check()))
        yield from together((listen(), self._braking.read_afresh()))
        if clock() - heard_at > _FRESH_FOR / 2:  # The brakes took so long that the Leases are old again.
            yield from listen()
        if self.term == term:
            self._cleared.update(dict.fromkeys(states, _Clearance(heard_at + _FRESH_FOR, changes)))

    def settle(self, state: NodeState) -> None:
        """The work on a Node has ended. If nothing was written, the cap does not count it."""
        if self.cap.refund_if_unwritten(state):
            self._cleared.pop(state, None)
            if self.term is not None:
                self._workspace.tasks.spawn(self.cap.store_refund(self.term))

    def disrupt(self, state: NodeState, write: Callable[[], _Result]) -> Task[_Result]:
        """Raises KubeError and NotSent."""
        return (yield from self._send(NODE_WRITES, write, self._clear_until(state)))

    def send(self, write: Callable[[], _Result], lane: str = UPKEEP_WRITES) -> Task[_Result]:
        """For a write that disrupts nothing. Raises KubeError and NotSent."""
        return (yield from self._send(lane, write, math.inf))

    def _clear_until(self, state: NodeState) -> float:
        until, changes = self._cleared.get(state, _Clearance(-math.inf, -1))
        return until if changes == self._braking.changes else -math.inf

    def _send(self, lane: str, write: Callable[[], _Result], deadline: float) -> Task[_Result]:
        term, clock = self.term, self._workspace.clock

        def send_if_in_time() -> list[_Result]:
            is_in_time = term is not None and self._leadership.term() == term and clock() <= deadline
            return [write()] if is_in_time else []

        if sent := (yield from self._workspace.tasks.call_cluster(lane, send_if_in_time)):
            return sent[0]
        raise NotSent
