"""Follows the VolumeAttachments of released Nodes until they are gone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nodelife.controller.agenda import Work
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import CLUSTER_READS, Task
from nodelife.controller.workspace import Workspace
from nodelife.core.model.pod import Attachment, Pod
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader


def disks_to_await(attachments: Sequence[Attachment], staying: Iterable[Pod]) -> int:
    """A pod that stays until the Node goes keeps its disk. Then only the disks that have begun to detach count."""
    if any(pod.has_disk for pod in staying):
        return Counter(attachment.state for attachment in attachments)["Detaching"]
    return len(attachments)


def by_node(attachments: Iterable[Attachment]) -> dict[str, list[Attachment]]:
    grouped: dict[str, list[Attachment]] = {}
    for attachment in attachments:
        grouped.setdefault(attachment.node, []).append(attachment)
    return grouped


class Disks:
    def __init__(self, workspace: Workspace, reader: ClusterReader) -> None:
        self._workspace, self._reader = workspace, reader
        self._reading = False

    def start(self) -> None:
        agenda = self._workspace.agenda
        if agenda.disk_reads and not self._reading:
            self._reading, states = True, agenda.disk_reads.within(True)
            agenda.begin(Work.ASKING, states)
            self._workspace.tasks.spawn(self._read(states))

    def _read(self, states: list[NodeState]) -> Task[None]:
        workspace, names = self._workspace, {state.node.name for state in states}
        try:
            found = by_node(
                (yield from workspace.tasks.call_cluster(CLUSTER_READS, lambda: self._reader.attachments(names)))
            )
            workspace.journal.recovered("VolumeAttachments")
        except KubeError as error:
            workspace.journal.trouble("VolumeAttachments", error)
            found = None
        for state in states:
            if left := state.facts.leftovers:
                disks = left.disks if found is None else disks_to_await(found.get(state.node.name, []), left.tolerating)
                left = replace(left, disks=disks, disks_read_at=workspace.clock())
                workspace.view.update(state, replace(state.facts, leftovers=left))
        workspace.agenda.end(Work.ASKING, states)
        self._reading = False
