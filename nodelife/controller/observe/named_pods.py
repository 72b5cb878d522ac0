"""Finds out, just before a Node is evicted, whether one of its pods passes on its name to its replacement."""

import contextlib
from dataclasses import replace

from nodelife.controller.agenda import Work
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import CLUSTER_READS, Task, sleep_until
from nodelife.controller.workspace import Workspace
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader

_PATIENCE = 8.0


class NamedPods:
    def __init__(self, workspace: Workspace, reader: ClusterReader) -> None:
        self._workspace, self._reader = workspace, reader
        self._reading: list[NodeState] = []

    def start(self) -> None:
        agenda = self._workspace.agenda
        if agenda.pod_reads and not self._reading:
            self._reading = states = agenda.pod_reads.within(True)
            agenda.begin(Work.ASKING, states)
            self._workspace.tasks.spawn(self._read(states))
            self._workspace.tasks.spawn(self._give_up(states))

    def _read(self, states: list[NodeState]) -> Task[None]:
        names, hosts = {state.node.name for state in states}, set()
        with contextlib.suppress(KubeError):  # The eviction goes ahead without an answer, and the release reports this.
            pods = yield from self._workspace.tasks.call_cluster(CLUSTER_READS, lambda: self._reader.pods(names))
            hosts = {pod.node for pod in pods if pod.passes_on_its_name and not pod.tolerates and not pod.is_released}
        self._conclude(states, hosts)

    def _give_up(self, states: list[NodeState]) -> Task[None]:
        """The cordon need not wait for a slow list, since it is right to come first either way."""
        yield from sleep_until(self._workspace.clock() + _PATIENCE)
        self._conclude(states, {state.node.name for state in states})

    def _conclude(self, states: list[NodeState], hosts: set[str]) -> None:
        if states is self._reading:
            self._reading = []
            for state in states:
                self._workspace.view.update(state, replace(state.facts, has_named_pods=state.node.name in hosts))
            self._workspace.agenda.end(Work.ASKING, states)
