"""The API server, as the drain uses it. Each call raises KubeError, and blocks."""

import threading
from collections.abc import Collection

from cachetools import LRUCache

from nodelife.core.model.node import Edit, Node
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.errors import KubeError
from nodelife.kube.shapes import Shape
from nodelife.kube.writer import ClusterWriter
from nodelife.notice.pods import Budget, Resident
from nodelife.notice.residents import budgets_of, residents_of

_PODS_REMEMBERED = 20_000


class Cluster:
    def __init__(self, client: KubeClient) -> None:
        self._client = client

    def residents(self, nodes: Collection[str]) -> list[Resident]:
        return residents_of(self._client, nodes)

    def budgets(self, pods: Collection[Resident]) -> list[Budget]:
        return budgets_of(self._client, pods)

    def edit(self, node: Node, edit: Edit) -> Node:
        return ClusterWriter(self._client).edit(node, edit)

    def evict(self, pod: Resident, grace: int) -> None:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": _delete_options(pod, grace)}
        self._client.call("POST", f"{_path_of(pod)}/eviction", Shape, eviction | {"metadata": {"name": pod.name}})

    def delete(self, pod: Resident, grace: int) -> None:
        """Unlike an eviction, this asks no budget."""
        self._client.call("DELETE", _path_of(pod), Shape, _delete_options(pod, grace))


class DryRun(Cluster):
    """Sends no write, and answers as if it had. No budget refuses it anything."""

    def __init__(self, client: KubeClient) -> None:
        super().__init__(client)
        self._lock = threading.Lock()
        self._gone: LRUCache[str, None] = LRUCache(_PODS_REMEMBERED)

    def residents(self, nodes: Collection[str]) -> list[Resident]:
        """They only fill out the report, so a dry run does without the right to list them."""
        try:
            pods = super().residents(nodes)
        except KubeError as error:
            if error.status != 403:
                raise
            return []
        with self._lock:
            return [pod for pod in pods if pod.uid not in self._gone]

    def edit(self, node: Node, edit: Edit) -> Node:
        return edit.applied_to(node)

    def evict(self, pod: Resident, grace: int) -> None:
        with self._lock:
            self._gone[pod.uid] = None

    delete = evict


def _delete_options(pod: Resident, grace: int) -> dict[str, object]:
    """With the UID, a replacement of the same name is never hit."""
    return {"gracePeriodSeconds": grace, "preconditions": {"uid": pod.uid}}


def _path_of(pod: Resident) -> str:
    return paths.member(f"{paths.member(paths.NAMESPACES, pod.namespace)}/pods", pod.name)
