"""Which Nodes need a new decision, a read or a write, so that no turn of the loop passes over all of them."""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable
from enum import Enum, auto
from typing import Generic, TypeVar, assert_never

from nodelife.controller.state import NodeState
from nodelife.core.model.answers import Priority
from nodelife.core.model.decision import Ask, Delete, Patch, Question, Release, Wait
from nodelife.core.model.ids import Scope

_SHORTEST_WAIT = 0.1
_Key = TypeVar("_Key", bound=Hashable)


class Queue(Generic[_Key]):
    """Nodes in the order of their arrival, grouped by a key."""

    def __init__(self, key_of: Callable[[NodeState], _Key]) -> None:
        self._key_of = key_of
        self._groups: dict[_Key, dict[NodeState, None]] = {}
        self._keys: dict[NodeState, _Key] = {}

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, state: NodeState) -> None:
        key = self._keys[state] = self._key_of(state)
        self._groups.setdefault(key, {})[state] = None

    def discard(self, state: NodeState) -> None:
        if (key := self._keys.pop(state, None)) is not None:
            del self._groups[key][state]
            if not self._groups[key]:
                del self._groups[key]

    def groups(self) -> list[_Key]:
        return list(self._groups)

    def within(self, key: _Key) -> list[NodeState]:
        return list(self._groups.get(key, ()))

    def first(self, key: _Key) -> NodeState | None:
        return next(iter(self._groups.get(key, ())), None)


def by_scope() -> Queue[Scope]:
    return Queue(lambda state: state.machine_id.scope)


class Work(Enum):
    """A Node has one piece of work of each kind under way at most. So a read that hangs cannot hold up a write."""

    ASKING = auto()
    DISRUPTING = auto()
    UPKEEP = auto()


class Agenda:
    def __init__(self) -> None:
        self.lookups = {priority: by_scope() for priority in Priority}
        self.exact_reads = {priority: Queue(lambda state: state.machine_id.scope.group_key) for priority in Priority}
        self.proofs = {priority: by_scope() for priority in (Priority.PROOF, Priority.BACKGROUND)}
        self.pod_reads: Queue[bool] = Queue(lambda state: True)
        self.disk_reads: Queue[bool] = Queue(lambda state: True)
        self.writes: Queue[bool] = Queue(lambda state: True)
        self._queue_of: dict[NodeState, Queue[Scope] | Queue[str] | Queue[bool]] = {}
        self._under_way: dict[Work, set[NodeState]] = {work: set() for work in Work}
        self._stale: dict[str, None] = {}
        self._due: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []

    def touch(self, state: NodeState) -> None:
        """Something about the Node has changed, so it must be decided again."""
        self._stale[state.node.name] = None

    def take_stale(self, now: float) -> list[str]:
        while self._timers and self._timers[0][0] <= now:
            due, name = heapq.heappop(self._timers)
            if self._due.get(name) == due:
                del self._due[name]
                self._stale[name] = None
        stale, self._stale = self._stale, {}
        return list(stale)

    def next_due(self) -> float:
        return -math.inf if self._stale else self._timers[0][0] if self._timers else math.inf

    def plan(self, state: NodeState, now: float) -> None:
        """Queues the Node for the step of its decision, or sets a timer for it."""
        self._dequeue(state)
        if (decision := state.decision) is None:
            return
        if decision.due is not None and decision.due > now:
            self._set_timer(state.node.name, decision.due)
            return
        match step := decision.step:
            case Wait():
                if decision.due is not None:
                    self._set_timer(state.node.name, now + _SHORTEST_WAIT)
            case Ask():
                if state not in self._under_way[Work.ASKING]:
                    self.enqueue(state, step)
            case Patch() | Release() | Delete():
                if state not in self._under_way[Work.DISRUPTING if step.verb.disrupts else Work.UPKEEP]:
                    self._move(state, self.writes)
            case _:
                assert_never(step)

    def enqueue(self, state: NodeState, ask: Ask) -> None:
        match ask.question:
            case Question.LOOKUP:
                self._move(state, self.lookups[ask.priority])
            case Question.EXACT:
                self._move(state, self.exact_reads[ask.priority])
            case Question.PROOF:
                self._move(state, self.proofs[ask.priority])
            case Question.PODS:
                self._move(state, self.pod_reads)
            case Question.DISKS:
                self._move(state, self.disk_reads)

    def begin(self, work: Work, states: Iterable[NodeState]) -> None:
        for state in states:
            self._dequeue(state)
            self._under_way[work].add(state)

    def end(self, work: Work, states: Iterable[NodeState]) -> None:
        for state in states:
            self._under_way[work].discard(state)
            self.touch(state)

    def set_aside(self, state: NodeState) -> None:
        """Takes the Node out of its queue, to be decided again."""
        self._dequeue(state)
        self.touch(state)

    def forget(self, state: NodeState) -> None:
        self._dequeue(state)
        self._due.pop(state.node.name, None)
        self._stale.pop(state.node.name, None)

    def _move(self, state: NodeState, queue: Queue[Scope] | Queue[str] | Queue[bool]) -> None:
        self._dequeue(state)
        self._queue_of[state] = queue
        queue.add(state)

    def _dequeue(self, state: NodeState) -> None:
        if (queue := self._queue_of.pop(state, None)) is not None:
            queue.discard(state)

    def _set_timer(self, name: str, due: float) -> None:
        if due < self._due.get(name, math.inf):  # Otherwise an earlier timer will come back here.
            self._due[name] = due
            heapq.heappush(self._timers, (due, name))
