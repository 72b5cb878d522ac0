"""Declares Nodes silent. A dead watch looks like silence, so the Leases are read afresh first."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from nodelife.controller.observe.view import Feed
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import CLUSTER_READS, Task, sleep_until, together
from nodelife.controller.workspace import Workspace
from nodelife.core.model.node import Renewal
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader

_GATHER = 0.1  # Nodes that die together are read together.
_SHORTEST_REST = 0.2
_WATCH_LAG = 2.0
_RETRIES = 3
_MOST_LEASES_READ_SINGLY = 16  # For more, one list of all is cheaper.


class Silence:
    def __init__(self, workspace: Workspace, reader: ClusterReader, restart_watches: Callable[..., None]) -> None:
        self._workspace, self._reader, self._restart_watches = workspace, reader, restart_watches
        self._rests_until = self._watch_spoke_at = -math.inf

    def heard(self, name: str, renewal: Renewal | None, at: float) -> None:
        self._watch_spoke_at = at
        self._workspace.view.lease_changed(name, renewal, at, is_seen_live=True)

    def next_due(self) -> float:
        return max(self._workspace.view.clocks.next_overdue_at() + _GATHER, self._rests_until)

    def start(self) -> None:
        if (now := self._workspace.clock()) >= self.next_due():
            self._rests_until = math.inf
            self._workspace.tasks.spawn(self._declare(list(self._workspace.view.clocks.overdue(now))))

    def distrust_watches(self) -> None:
        self._workspace.view.lost(Feed.HEARTBEATS)
        self._restart_watches()

    def listen_afresh(self, states: Sequence[NodeState]) -> Task[None]:
        """Takes in every renewal of theirs that the watch has not brought. Raises KubeError."""
        names = [state.node.name for state in states]
        batches = [names] if len(names) > _MOST_LEASES_READ_SINGLY else [[name] for name in names]
        missed: list[str] = []
        began = self._workspace.clock()
        try:
            yield from together(self._read_leases(batch, missed) for batch in batches)
        except KubeError as error:
            self._workspace.journal.trouble(Feed.HEARTBEATS, error)
            if self._watch_spoke_at < max(
                began, self._workspace.clock() - _WATCH_LAG
            ):  # Nothing shows that kubelets can reach the API server.
                self.distrust_watches()
            raise
        self._workspace.journal.recovered(Feed.HEARTBEATS)
        now = self._workspace.clock()
        if missed and now - self._watch_spoke_at > _WATCH_LAG:
            self._watch_spoke_at = now
            self._workspace.journal.watch_went_dead()
            self._restart_watches()
        elif missed:  # The watch lags. List again, so that its old events are not taken for new renewals.
            self._restart_watches(Feed.HEARTBEATS)

    def _read_leases(self, names: list[str], missed: list[str]) -> Task[None]:
        view = self._workspace.view
        known = {name: view.leases.get(name) for name in names}
        fresh = yield from self._read_patiently(names)
        for name, lease in fresh.items():
            has_watch_told = view.leases.get(name) != known[name]
            if lease != known[name] and not has_watch_told:
                missed.append(name)
                view.lease_changed(name, lease, self._workspace.clock())

    def _read_patiently(self, names: list[str]) -> Task[dict[str, Renewal]]:
        """A busy API server turns some requests away, and that is no outage."""
        workspace, read = self._workspace, partial(self._reader.heartbeats, names)
        for _ in range(_RETRIES):
            try:
                return (yield from workspace.tasks.call_cluster(CLUSTER_READS, read))
            except KubeError as error:
                if error.status != 429 and error.status < 500:
                    raise
                yield from sleep_until(workspace.clock() + min(max(error.retry_after, _SHORTEST_REST), _WATCH_LAG))
        return (yield from workspace.tasks.call_cluster(CLUSTER_READS, read))

    def _declare(self, overdue: list[NodeState]) -> Task[None]:
        view, clock = self._workspace.view, self._workspace.clock
        began, heard_at = clock(), [state.heard_at for state in overdue]
        try:
            yield from self.listen_afresh(overdue)
        except KubeError:
            return
        finally:
            self._rests_until = clock() + max(_SHORTEST_REST, min(clock() - began, _WATCH_LAG))
        for state, then in zip(overdue, heard_at, strict=True):
            if view.synced and view.has(state) and state.heard_at == then:
                view.fall_silent(state)
