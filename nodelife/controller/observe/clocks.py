"""How long each heartbeating Node has gone unheard."""

import math
from collections import OrderedDict
from collections.abc import Iterator

from nodelife.controller.state import NodeState


class SilenceClocks:
    """Nodes that are given the same time stand in one line, with the longest unheard at its head."""

    def __init__(self) -> None:
        self._lines: dict[float, OrderedDict[NodeState, None]] = {}
        self._allowed: dict[NodeState, float] = {}

    def restart(self, state: NodeState, heard_at: float, allowed: float) -> None:
        state.heard_at = heard_at
        if self._allowed.get(state) == allowed:
            self._lines[allowed].move_to_end(state)
            return
        self.stop(state)
        self._allowed[state] = allowed
        self._lines.setdefault(allowed, OrderedDict())[state] = None

    def stop(self, state: NodeState) -> None:
        if (allowed := self._allowed.pop(state, None)) is not None:
            del self._lines[allowed][state]
            if not self._lines[allowed]:
                del self._lines[allowed]

    def next_overdue_at(self) -> float:
        return min((next(iter(line)).heard_at + allowed for allowed, line in self._lines.items()), default=math.inf)

    def overdue(self, now: float) -> Iterator[NodeState]:
        for allowed, line in self._lines.items():
            for state in line:
                if state.heard_at + allowed > now:
                    break
                yield state
