"""Declares Nodes late or silent. A dead watch looks like silence, so the Leases are read afresh first."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from nodelife.controller.observe.leases import Leases
from nodelife.controller.observe.view import Feed, View
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import CLUSTER_READS, Task, Tasks, sleep_until, together
from nodelife.controller.telemetry.journal import Journal
from nodelife.core.model.node import Renewal
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.errors import KubeError

_GATHER = 0.1  # Nodes that die together are read together.
_SHORTEST_REST = 0.2
_WATCH_LAG = 2.0
_RETRIES = 3
_MOST_LEASES_READ_SINGLY = 16  # For more, one list of all is cheaper.


class Heartbeats:
    def __init__(
        self,
        tasks: Tasks,
        view: View,
        leases: Leases,
        journal: Journal,
        reader: ClusterReader,
        restart_watches: Callable[..., None],
    ) -> None:
        self._tasks, self._view, self._leases, self._journal = tasks, view, leases, journal
        self._reader, self._restart_watches = reader, restart_watches
        self._rests_until = self._watch_spoke_at = -math.inf

    def heard(self, name: str, renewal: Renewal | None, at: float) -> None:
        self._watch_spoke_at = at
        self._leases.changed(name, renewal, at, is_seen_live=True)

    def next_due(self) -> float:
        return min(self._leases.until_late.next_overdue_at(), self._declaration_due())

    def start(self) -> None:
        if (now := self._tasks.clock()) >= self._leases.until_late.next_overdue_at():
            self._leases.notice_the_late(now)
        if now >= self._declaration_due():
            self._rests_until = math.inf
            self._tasks.spawn(self._declare(list(self._leases.until_silent.overdue(now))))

    def distrust_watches(self) -> None:
        self._leases.lost(Feed.HEARTBEATS)
        self._restart_watches()

    def listen_afresh(self, states: Sequence[NodeState]) -> Task[None]:
        """Takes in every renewal of theirs that the watch has not brought, and any new Node under a deleted one's name.

        Raises KubeError.
        """
        deleted = [state for state in states if state.facts.is_deleted]
        names = [state.node.name for state in states if not state.facts.is_deleted]
        batches = [names] if len(names) > _MOST_LEASES_READ_SINGLY else [[name] for name in names]
        missed: list[str] = []
        began = self._tasks.clock()
        try:
            yield from together(
                [*(self._read_leases(batch, missed) for batch in batches), *map(self.read_node, deleted)]
            )
        except KubeError as error:
            self._journal.trouble(Feed.HEARTBEATS, error)
            # Unless the watch goes on, nothing shows that kubelets can reach the API server.
            if self._watch_spoke_at < max(began, self._tasks.clock() - _WATCH_LAG):
                self.distrust_watches()
            raise
        self._journal.recovered(Feed.HEARTBEATS)
        now = self._tasks.clock()
        if missed and now - self._watch_spoke_at > _WATCH_LAG:
            self._watch_spoke_at = now
            self._journal.log.warning("a watch missed a renewal; listing again")
            self._restart_watches()
        elif missed:  # The watch lags. List again, so that its old events are not taken for new renewals.
            self._restart_watches(Feed.HEARTBEATS)

    def read_node(self, state: NodeState) -> Task[None]:
        """Goes around the watch. Raises KubeError."""
        view, name = self._view, state.node.name
        known = view.states.get(name)
        node = yield from self._tasks.call_cluster(CLUSTER_READS, partial(self._reader.node, name))
        is_the_deleted_one = state.facts.is_deleted and node is not None and node.uid == state.node.uid
        if view.states.get(name) is known and not is_the_deleted_one:
            view.node_changed(name, node)

    def _declaration_due(self) -> float:
        return max(self._leases.until_silent.next_overdue_at() + _GATHER, self._rests_until)

    def _read_leases(self, names: list[str], missed: list[str]) -> Task[None]:
        leases = self._leases
        known = {name: leases.latest.get(name) for name in names}
        fresh = yield from self._read_patiently(names)
        for name, lease in fresh.items():
            has_watch_told = leases.latest.get(name) != known[name]
            if lease != known[name] and not has_watch_told:
                missed.append(name)
                leases.changed(name, lease, self._tasks.clock())

    def _read_patiently(self, names: list[str]) -> Task[dict[str, Renewal]]:
        """A busy API server turns some requests away, and that is no outage."""
        read = partial(self._reader.heartbeats, names)
        for _ in range(_RETRIES):
            try:
                return (yield from self._tasks.call_cluster(CLUSTER_READS, read))
            except KubeError as error:
                if error.status != 429 and error.status < 500:
                    raise
                yield from sleep_until(self._tasks.clock() + min(max(error.retry_after, _SHORTEST_REST), _WATCH_LAG))
        return (yield from self._tasks.call_cluster(CLUSTER_READS, read))

    def _declare(self, overdue: list[NodeState]) -> Task[None]:
        view, clock = self._view, self._tasks.clock
        began, heard_at = clock(), [state.heard_at for state in overdue]
        try:
            yield from self.listen_afresh(overdue)
        except KubeError:
            return
        finally:
            self._rests_until = clock() + max(_SHORTEST_REST, min(clock() - began, _WATCH_LAG))
        for state, then in zip(overdue, heard_at, strict=True):
            if view.synced and view.has(state) and state.heard_at == then:
                self._leases.fall_silent(state)
