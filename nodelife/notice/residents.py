"""Reads the pods of a Node and their disruption budgets. Each read raises KubeError."""

from collections.abc import Collection

from msgspec import field

from nodelife.core.model.node import LEAVING
from nodelife.core.text import parse_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.shapes import Shape
from nodelife.kube.workloads import PodMeta, PodSpec, PodStatus, pod_pages
from nodelife.notice.pods import Budget, Requirement, Resident


class _Annotations(Shape):
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")


class _Meta(PodMeta):
    creation_timestamp: str | None = None
    labels: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    annotations: _Annotations = field(default_factory=_Annotations)


class _PodSpec(PodSpec):
    termination_grace_period_seconds: int = 30


class _Pod(Shape):
    metadata: _Meta
    spec: _PodSpec = field(default_factory=_PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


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
        has_disk=spec.has_disk,
        has_ended=item.status.phase in ("Succeeded", "Failed"),
        ends_at=parse_timestamp(meta.deletion_timestamp),
        belongs_to_node=is_mirror or meta.belongs_to_its_node,
        tolerates_leaving=any(
            one.key in ("", LEAVING.key) and one.effect in ("", LEAVING.effect) for one in spec.tolerations
        ),
    )
