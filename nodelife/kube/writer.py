"""Writes to Nodes, and Events about them. Each raises KubeError."""

import hashlib
from dataclasses import dataclass

from nodelife.core.node import Edit, Node, Taint
from nodelife.core.text import format_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.shapes import NodeObject, Shape, node_from


@dataclass(frozen=True, slots=True)
class Event:
    node: str
    uid: str
    reason: str
    message: str
    warning: bool
    episode: str  # Tells one silence of a Node from the next.


class ClusterWriter:
    def __init__(self, client: KubeClient) -> None:
        self._client = client

    def edit(self, node: Node, edit: Edit) -> Node:
        """A patch replaces the whole list of taints, so it only applies to the version that was decided on."""
        metadata = {"uid": node.uid, "resourceVersion": node.version, "annotations": edit.annotations}
        patch: dict[str, object] = {"metadata": metadata}
        if edit.taints is not None:
            patch["spec"] = {"taints": [self._taint(taint, new=taint not in node.taints) for taint in edit.taints]}
        return node_from(self._client.call("PATCH", paths.member(paths.NODES, node.name), NodeObject, patch))

    def delete(self, node: Node) -> None:
        options = {"preconditions": {"uid": node.uid, "resourceVersion": node.version}}
        self._client.call("DELETE", paths.member(paths.NODES, node.name), Shape, options)

    def record(self, event: Event) -> None:
        # The name follows from the content, so a restarted or one-shot run cannot say the same thing twice.
        digest = hashlib.sha256(f"{event.uid} {event.reason} {event.episode}".encode()).hexdigest()[:16]
        now = format_timestamp(self._client.cluster_time())
        body = {
            "metadata": {"name": f"{event.node[:230].rstrip('.-')}.{digest}"},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": event.node, "uid": event.uid},
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "nodelife"},
            "reportingComponent": "nodelife",
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._client.call("POST", paths.EVENTS, Shape, body)
        except KubeError as error:
            if error.status != 409:
                raise

    def _taint(self, taint: Taint, *, new: bool) -> dict[str, str]:
        added = format_timestamp(self._client.cluster_time()) if new and taint.effect == "NoExecute" else taint.added
        fields = {"key": taint.key, "value": taint.value, "effect": taint.effect, "timeAdded": added}
        return {name: value for name, value in fields.items() if value}
