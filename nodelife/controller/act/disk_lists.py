"""Reads the disks of the Nodes that are being released. One pass serves all that are waiting."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from nodelife.controller import setbacks
from nodelife.controller.act.fence import NOT_CLEARED
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import CLUSTER_READS, Task, Tasks, sleep_until
from nodelife.controller.telemetry.journal import Journal
from nodelife.core.model.decision import Verb
from nodelife.core.model.pod import Attachment
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.errors import KubeError

_BETWEEN_LISTS_OF_VOLUMES = 5.0


class DiskLists:
    def __init__(self, tasks: Tasks, journal: Journal, reader: ClusterReader) -> None:
        self._tasks, self._journal, self._reader = tasks, journal, reader
        self._to_detach: dict[NodeState, Callable[[], None]] = {}
        self._with_claims: dict[str, NodeState] = {}
        self._is_listing_attachments = self._is_listing_volumes = False

    def name_disks(self, states: Sequence[NodeState]) -> Task[None]:
        """For the log alone, so a failure is no matter."""
        with contextlib.suppress(KubeError):
            for state, attachments in (yield from self._attachments(states)).items():
                state.disks = tuple(attachment.disk for attachment in attachments)

    def find_attachments(self, state: NodeState, done: Callable[[], None]) -> None:
        self._to_detach[state] = done

    def look_for_local_volumes(self, state: NodeState) -> None:
        self._with_claims[state.node.name] = state

    def start(self) -> None:
        if self._to_detach and not self._is_listing_attachments:
            self._is_listing_attachments, waiting, self._to_detach = True, self._to_detach, {}
            self._tasks.spawn(self._store_attachments(waiting))
        if self._with_claims and not self._is_listing_volumes:
            self._is_listing_volumes, states, self._with_claims = True, self._with_claims, {}
            self._tasks.spawn(self._tell_of_local_volumes(states))

    def _attachments(self, states: Sequence[NodeState]) -> Task[dict[NodeState, list[Attachment]]]:
        found: dict[str, list[Attachment]] = {state.node.name: [] for state in states}
        for one in (yield from self._tasks.call_cluster(CLUSTER_READS, partial(self._reader.attachments, set(found)))):
            found[one.node].append(one)
        return {state: found[state.node.name] for state in states}

    def _store_attachments(self, waiting: dict[NodeState, Callable[[], None]]) -> Task[None]:
        try:
            for state, attachments in (yield from self._attachments(list(waiting))).items():
                # A new Node may have taken the name, and then these are its disks. The next clearance tells.
                state.attachments, state.clearance = tuple(attachments), NOT_CLEARED
            self._journal.recovered("the list of VolumeAttachments")
        except KubeError as error:
            self._journal.trouble("the list of VolumeAttachments", error)
            for state in waiting:
                setbacks.write_failed(state, Verb.DETACH, error, self._tasks.clock())
        self._is_listing_attachments = False
        for done in waiting.values():
            done()

    def _tell_of_local_volumes(self, states: dict[str, NodeState]) -> Task[None]:
        """A pod whose volume lives on the dead machine cannot start elsewhere, and Kubernetes does not say why."""
        read = partial(self._reader.local_claims, [state.node for state in states.values()])
        try:
            for name, claim in (yield from self._tasks.call_cluster(CLUSTER_READS, read)):
                self._journal.local_volume(states[name], claim)
        except KubeError as error:
            self._journal.trouble("the list of volumes", error)
        yield from sleep_until(self._tasks.clock() + _BETWEEN_LISTS_OF_VOLUMES)
        self._is_listing_volumes = False
