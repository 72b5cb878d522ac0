"""How long each heartbeating Node has gone unheard."""

import math
from collections import OrderedDict
from collections.abc import Hashable, Iterator

from nodelife.controller.state import NodeState


class Clocks:
    """Nodes that are given the same time stand in one line, with the longest unheard at its head."""

    def __init__(self) -> None:
        self._lines: dict[tuple[float, Hashable], OrderedDict[NodeState, None]] = {}
        self._line_of: dict[NodeState, tuple[float, Hashable]] = {}

    def __len__(self) -> int:
        return len(self._line_of)

    def __contains__(self, state: NodeState) -> bool:
        return state in self._line_of

    def restart(self, state: NodeState, allowed: float, kind: Hashable = None) -> None:
        """Nodes of one `kind` must come in the order in which they were heard."""
        if (key := self._line_of.get(state)) == (allowed, kind):
            self._lines[key].move_to_end(state)
            return
        self.stop(state)
        key = next((key for key in self._lines if key == (allowed, kind)), (allowed, kind))
        self._line_of[state] = key
        self._lines.setdefault(key, OrderedDict())[state] = None

    def stop(self, state: NodeState) -> None:
        if (key := self._line_of.pop(state, None)) is not None:
            del self._lines[key][state]
            if not self._lines[key]:
                del self._lines[key]

    def next_overdue_at(self) -> float:
        soonest = math.inf
        for (allowed, _), line in self._lines.items():
            soonest = min(soonest, next(iter(line)).heard_at + allowed)
        return soonest

    def overdue(self, now: float) -> Iterator[NodeState]:
        for (allowed, _), line in self._lines.items():
            for state in line:
                if state.heard_at + allowed > now:
                    break
                yield state
