"""Reads the pods of a Node and their disruption budgets. Each read raises KubeError."""

from collections.abc import Collection

from msgspec import field

from nodelife.core.model.node import LEAVING
from nodelife.core.text import parse_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.shapes import Shape
from nodelife.kube.workloads import pod_pages
from nodelife.notice.pods import Budget, Requirement, Resident

_OWNERS_ON_EVERY_NODE = ("DaemonSet", "Node")


class _Owner(Shape):
    kind: str = ""


class _Annotations(Shape):
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")


class _Meta(Shape):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    annotations: _Annotations = field(default_factory=_Annotations)
    owner_references: tuple[_Owner, ...] = ()


class _Toleration(Shape):
    key: str = ""
    effect: str = ""


_TOLERATING_LEAVING = [_Toleration(key, effect) for key in ("", LEAVING.key) for effect in ("", LEAVING.effect)]


class _Volume(Shape):
    persistent_volume_claim: Shape | None = None
    ephemeral: Shape | None = None
    azure_disk: Shape | None = None


class _PodSpec(Shape):
    node_name: str = ""
    termination_grace_period_seconds: int = 30
    volumes: tuple[_Volume, ...] = ()
    tolerations: tuple[_Toleration, ...] = ()


class _PodStatus(Shape):
    phase: str = ""


class _Pod(Shape):
    metadata: _Meta
    spec: _PodSpec = field(default_factory=_PodSpec)
    status: _PodStatus = field(default_factory=_PodStatus)


class _Selector(Shape):
    match_labels: dict[str, str] = {}  # noqa: RUF012
    match_expressions: tuple[Requirement, ...] = ()


class _BudgetSpec(Shape):
    selector: _Selector | None = None  # Without one, the budget covers no pod.


class _BudgetStatus(Shape):
    disruptions_allowed: int = 0


class _Budget(Shape):
    metadata: _Meta
    spec: _BudgetSpec = field(default_factory=_BudgetSpec)
    status: _BudgetStatus = field(default_factory=_BudgetStatus)


def residents_of(client: KubeClient, nodes: Collection[str]) -> list[Resident]:
    pages = pod_pages(client, nodes, _Pod)
    found = {item.metadata.uid: item for page in pages for item in page.items if item.spec.node_name in nodes}
    return list(map(_resident_from, found.values()))


def budgets_of(client: KubeClient, pods: Collection[Resident]) -> list[Budget]:
    """The budgets in the namespaces of these pods."""
    found = []
    for namespace in sorted({pod.namespace for pod in pods}):
        path = f"{paths.member('/apis/policy/v1/namespaces', namespace)}/poddisruptionbudgets"
        for item in client.list(path, _Budget):
            if (selector := item.spec.selector) is not None:
                exact = (Requirement(key, "In", (value,)) for key, value in selector.match_labels.items())
                requirements = (*exact, *selector.match_expressions)
                found.append(Budget(namespace, item.metadata.name, requirements, item.status.disruptions_allowed))
    return found


def _resident_from(item: _Pod) -> Resident:
    meta, spec = item.metadata, item.spec
    is_mirror = meta.annotations.mirror is not None
    return Resident(
        meta.namespace,
        meta.name,
        meta.uid,
        spec.node_name,
        created=parse_timestamp(meta.creation_timestamp) or 0,
        grace=meta.deletion_grace_period_seconds if meta.deletion_timestamp else spec.termination_grace_period_seconds,
        labels=meta.labels,
        has_disk=any(volume != _Volume() for volume in spec.volumes),
        has_ended=item.status.phase in ("Succeeded", "Failed"),
        ends_at=parse_timestamp(meta.deletion_timestamp),
        belongs_to_node=is_mirror or any(owner.kind in _OWNERS_ON_EVERY_NODE for owner in meta.owner_references),
        tolerates_leaving=any(toleration in _TOLERATING_LEAVING for toleration in spec.tolerations),
    )
