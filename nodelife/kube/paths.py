from urllib.parse import quote

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
VOLUMES = "/api/v1/persistentvolumes"
NAMESPACES = "/api/v1/namespaces"
SYSTEM = "kube-system"
EVENTS = "/api/v1/namespaces/default/events"


def within(namespace: str, resource: str, api: str = "/api/v1") -> str:
    return f"{api}/namespaces/{quote(namespace, safe='')}/{resource}"


def leases(namespace: str) -> str:
    return within(namespace, "leases", "/apis/coordination.k8s.io/v1")


def member(collection: str, name: str) -> str:
    return f"{collection}/{quote(name, safe='')}"


HEARTBEATS = leases("kube-node-lease")
