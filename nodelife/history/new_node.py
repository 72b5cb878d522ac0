"""Makes a Node as its kubelet would have registered it, and waits for that kubelet."""

import contextlib
import time

from nodelife.core.model.node import Renewal
from nodelife.history.record import Snapshot
from nodelife.kube import paths
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.shapes import Shape

# A kubelet sets this only when it starts, and Kubernetes attaches no disk to a Node without it.
_ANNOTATIONS = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
_POLL_PERIOD = 0.5


def create_node(client: KubeClient, node: Snapshot) -> None:
    """The status is the kubelet's to write. Raises KubeError."""
    spec: dict[str, object] = {
        "providerID": node.provider_id,
        "taints": [{"key": taint.key, "value": taint.value, "effect": taint.effect} for taint in node.taints],
    }
    if node.pod_cidrs:
        spec |= {"podCIDR": node.pod_cidrs[0], "podCIDRs": node.pod_cidrs}
    metadata = {"name": node.name, "labels": dict(node.labels), "annotations": _ANNOTATIONS}
    client.call("POST", paths.NODES, Shape, {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec})


def last_heartbeat(client: KubeClient, name: str) -> Renewal | None:
    return ClusterReader(client).heartbeats([name]).get(name)


def await_heartbeat(client: KubeClient, name: str, before: Renewal | None, seconds: float) -> bool:
    """Whether the Node's Lease appeared or changed within that time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(KubeError):  # The Node is made, so a failed read is no reason to stop looking.
            if last_heartbeat(client, name) not in (None, before):
                return True
        time.sleep(_POLL_PERIOD)
    return False
