"""The hourly cap. A Node is counted, and the count is stored in the leader Lease, before the Node is written to."""

from dataclasses import replace
from typing import Protocol

from nodelife.controller.state import NodeState
from nodelife.controller.tasks import UPKEEP_WRITES, Task, sleep_until
from nodelife.controller.workspace import Workspace
from nodelife.core.brakes import Ledger, parse_ledger
from nodelife.kube.client import KubeError

_POLL = 0.05


class Leadership(Protocol):
    @property
    def ledger(self) -> str: ...

    def term(self) -> int | None: ...

    def store_ledger(self, ledger: str, term: int | None = None) -> None: ...


class Cap:
    def __init__(self, workspace: Workspace, leadership: Leadership) -> None:
        self._workspace, self._leadership = workspace, leadership
        self._stored = workspace.brakes.ledger
        self._unwritten: set[str] = set()  # Counted, but not written to so far.
        self._storing = False

    def begin_term(self) -> None:
        workspace = self._workspace
        earlier, unreadable = parse_ledger(self._leadership.ledger)
        if unreadable:
            workspace.journal.log.warning("set aside ledger entries that cannot be read", entries=unreadable[:10])
        self._set(workspace.brakes.ledger.merged(earlier, workspace.now().cluster))

    def charge(self, state: NodeState) -> None:
        ledger = self._workspace.brakes.ledger
        if (charged := ledger.charged(state.node.uid, self._workspace.now().cluster)) is not ledger:
            self._unwritten.add(state.node.uid)
            self._set(charged)
            if len(charged.spent) == charged.limit:
                self._workspace.touch_silent_nodes()

    def mark_written(self, state: NodeState) -> bool:
        """A write is about to be sent. True where it is the first since the Node was counted."""
        was_unwritten = state.node.uid in self._unwritten
        self._unwritten.discard(state.node.uid)
        return was_unwritten

    def mark_unwritten(self, state: NodeState) -> None:
        self._unwritten.add(state.node.uid)

    def refund_if_unwritten(self, state: NodeState) -> bool:
        if was_unwritten := self.mark_written(state):
            self._set(self._workspace.brakes.ledger.refunded(state.node.uid))
            self._workspace.touch_silent_nodes()
        return was_unwritten

    def store(self, term: int) -> Task[None]:
        """Returns once the Lease holds every count so far. Raises KubeError."""
        workspace = self._workspace
        while self._storing:
            yield from sleep_until(workspace.clock() + _POLL)
        if (ledger := workspace.brakes.ledger) is self._stored:
            return
        self._storing = True
        try:
            yield from workspace.tasks.call_cluster(
                UPKEEP_WRITES, lambda: self._leadership.store_ledger(ledger.dump(), term)
            )
            self._stored = ledger
        finally:
            self._storing = False

    def store_refund(self, term: int) -> Task[None]:
        try:
            yield from self.store(term)
        except KubeError as error:  # The next leader then counts too many, which is safe.
            self._workspace.journal.trouble("the ledger", error)

    def _set(self, ledger: Ledger) -> None:
        self._workspace.brakes = replace(self._workspace.brakes, ledger=ledger)
