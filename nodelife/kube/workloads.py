"""The pods of given Nodes. They are read only when needed, and never kept. Each read raises KubeError."""

import itertools
import math
import time
from collections.abc import Collection, Iterator
from typing import TypeVar
from weakref import WeakKeyDictionary

from msgspec import field

from nodelife.core.model.node import OUT_OF_SERVICE
from nodelife.core.model.pod import Pod
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.shapes import Page, Shape

_PAGE_SIZE = 500
_TRUST_A_TIMING_FOR = 120.0
_Item = TypeVar("_Item")
_last_list_of_a_node: WeakKeyDictionary[KubeClient, tuple[float, float]] = WeakKeyDictionary()  # When, and how long.


class _Owner(Shape):
    kind: str = ""


class PodMeta(Shape):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int = 0
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[_Owner, ...] = ()

    @property
    def belongs_to_its_node(self) -> bool:
        return any(owner.kind in ("DaemonSet", "Node") for owner in self.owner_references)


class _Toleration(Shape):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class _Volume(Shape):
    persistent_volume_claim: Shape | None = None
    ephemeral: Shape | None = None
    azure_disk: Shape | None = None


class PodSpec(Shape):
    node_name: str = ""
    volumes: tuple[_Volume, ...] = ()
    tolerations: tuple[_Toleration, ...] = ()

    @property
    def has_disk(self) -> bool:
        return any(volume != _Volume() for volume in self.volumes)


class PodStatus(Shape):
    phase: str = ""


class _Pod(Shape):
    metadata: PodMeta
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


def pods_on(client: KubeClient, nodes: Collection[str]) -> list[Pod]:
    pages = pod_pages(client, nodes, _Pod)
    found = {item.metadata.uid: item for page in pages for item in page.items if item.spec.node_name in nodes}
    return list(map(_pod_from, found.values()))


def pod_pages(client: KubeClient, nodes: Collection[str], shape: type[_Item]) -> Iterator[Page[_Item]]:
    """Pages that hold every pod of these Nodes. They may hold other pods, and a pod twice.

    A list of one Node's pods is quick where the API server has an index, and reads every pod where etcd is old. No
    version tells which, so this times both ways, and goes on with one pass over all pods once that is the quicker.
    It never sends `resourceVersion=0`: that is cheaper on old servers, but may be stale and miss a pod.
    """
    everything, seconds_for_a_pass = client.pages(paths.PODS, shape, {}, _PAGE_SIZE), math.inf
    if len(nodes) > 1:
        began, first = time.monotonic(), next(everything)
        pages_left = first.metadata.remaining_item_count / max(1, len(first.items))
        seconds_for_a_pass = (time.monotonic() - began) * pages_left if pages_left > len(nodes) else 0
        everything = itertools.chain([first], everything)
    measured_at, seconds_for_a_node = _last_list_of_a_node.get(client, (0, 0))
    if time.monotonic() > measured_at + _TRUST_A_TIMING_FOR:
        seconds_for_a_node = 0
    for number, node in enumerate(nodes):
        if seconds_for_a_node * (len(nodes) - number) >= seconds_for_a_pass:
            yield from everything
            return
        began = time.monotonic()
        yield from client.pages(paths.PODS, shape, {"fieldSelector": f"spec.nodeName={node}"}, _PAGE_SIZE)
        seconds_for_a_node = time.monotonic() - began
        _last_list_of_a_node[client] = began, seconds_for_a_node


def _pod_from(item: _Pod) -> Pod:
    meta, spec = item.metadata, item.spec
    return Pod(
        meta.namespace,
        meta.name,
        meta.uid,
        spec.node_name,
        item.status.phase,
        has_disk=spec.has_disk,
        has_finalizer=bool(meta.finalizers),
        tolerates=any(map(_tolerates_out_of_service, spec.tolerations)),
        grace=meta.deletion_grace_period_seconds if meta.deletion_timestamp else None,
        is_daemon=meta.belongs_to_its_node,
    )


def _tolerates_out_of_service(toleration: _Toleration) -> bool:
    return (
        toleration.key in ("", OUT_OF_SERVICE.key)
        and toleration.effect in ("", OUT_OF_SERVICE.effect)
        and (toleration.operator == "Exists" or toleration.value == OUT_OF_SERVICE.value)
        and toleration.toleration_seconds is None
    )
