"""Lists the pods and disks of the Nodes that are being released. One pass serves all that are waiting."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nodelife.controller.observe.disks import by_node
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import CLUSTER_READS, Task, together
from nodelife.controller.workspace import Workspace
from nodelife.core.model.pod import Attachment, Pod
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader


@dataclass(slots=True)
class Workloads:
    """`attachments` is None where they could not be read."""

    listed_at: float
    pods: list[Pod] = field(default_factory=list)
    attachments: list[Attachment] | None = None

    @property
    def leaving(self) -> list[Pod]:
        return [pod for pod in self.pods if not pod.tolerates and not pod.is_released]

    @property
    def staying(self) -> tuple[Pod, ...]:
        """They tolerate the taint, so they would only be put back while the Node is there."""
        return tuple(pod for pod in self.pods if pod.tolerates and not pod.is_released)

    @property
    def disks(self) -> list[str]:
        return [attachment.disk for attachment in self.attachments or ()]


def list_workloads(
    workspace: Workspace, reader: ClusterReader, states: Sequence[NodeState]
) -> Task[dict[NodeState, Workloads]]:
    """Raises KubeError where the pods cannot be listed. The disks only time a wait, so they may be missing."""
    found = {state.node.name: Workloads(workspace.clock()) for state in states}
    names = set(found)

    def list_pods() -> Task[None]:
        for pod in (yield from workspace.tasks.call_cluster(CLUSTER_READS, lambda: reader.pods(names))):
            found[pod.node].pods.append(pod)

    def list_attachments() -> Task[None]:
        try:
            attachments = by_node(
                (yield from workspace.tasks.call_cluster(CLUSTER_READS, lambda: reader.attachments(names)))
            )
        except KubeError as error:
            if error.status != 403:
                workspace.journal.trouble("VolumeAttachments", error)
            return
        for name, workloads in found.items():
            workloads.attachments = attachments.get(name, [])

    yield from together((list_pods(), list_attachments()))
    return {state: found[state.node.name] for state in states}
