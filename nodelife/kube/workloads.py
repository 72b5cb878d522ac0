"""The pods and volumes that a Node still holds. Each read raises KubeError."""

from dataclasses import dataclass

from msgspec import field

from nodelife.kube.client import KubeClient
from nodelife.kube.shapes import Object, Shape


class _PodStatus(Shape):
    phase: str = ""


class _Pod(Object):
    status: _PodStatus = field(default_factory=_PodStatus)


class _Source(Shape):
    persistent_volume_name: str = ""


class _AttachmentSpec(Shape):
    node_name: str = ""
    source: _Source = field(default_factory=_Source)


class _AttachmentStatus(Shape):
    attached: bool = False


class _Attachment(Object):
    spec: _AttachmentSpec = field(default_factory=_AttachmentSpec)
    status: _AttachmentStatus = field(default_factory=_AttachmentStatus)


@dataclass(frozen=True, slots=True)
class Workload:
    name: str
    state: str
    namespace: str = ""


def pods_on(client: KubeClient, node: str) -> list[Workload]:
    return [
        Workload(meta.name, "Terminating" if meta.deletion_timestamp else pod.status.phase, meta.namespace)
        for pod in client.list("/api/v1/pods", _Pod, fieldSelector=f"spec.nodeName={node}")
        for meta in (pod.metadata,)
    ]


def attachments_of(client: KubeClient, node: str) -> list[Workload]:
    return [
        Workload(
            item.spec.source.persistent_volume_name or item.metadata.name,
            "Detaching" if item.metadata.deletion_timestamp else "Attached" if item.status.attached else "Attaching",
        )
        for item in client.list("/apis/storage.k8s.io/v1/volumeattachments", _Attachment)
        if item.spec.node_name == node
    ]
