"""The controller's place for one Node."""

from dataclasses import dataclass

from nodelife.core.facts import Facts
from nodelife.core.model.answers import Entry
from nodelife.core.model.decision import Decision
from nodelife.core.model.ids import MachineId
from nodelife.core.model.node import Node


@dataclass(slots=True, weakref_slot=True, eq=False)
class NodeState:
    """Only the view replaces `facts`, and only the loop sets `decision`."""

    facts: Facts
    heard_at: float
    decision: Decision | None = None
    trail: tuple[Entry, ...] = ()  # The reads about its machine, for the log and the reports.

    @property
    def node(self) -> Node:
        return self.facts.node

    @property
    def machine_id(self) -> MachineId:
        return self.facts.machine_id
