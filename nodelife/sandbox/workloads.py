"""Pods and disks on the sandbox's Nodes, as far as a kubelet and a CSI driver would report them."""

from nodelife.sandbox.api import Api
from nodelife.sandbox.store import Json

PODS = "/api/v1/namespaces/default/pods"
ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
_CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
_DRIVER = "disk.sandbox.invalid"


def run_pod(api: Api, name: str, node: str, *, with_disk: bool = False) -> None:
    container: Json = {"name": "main", "image": "images.invalid/main"}
    spec: Json = {"nodeName": node, "containers": [container]}
    if with_disk:
        _provide_disk(api, name, node)
        container["volumeMounts"] = [{"name": "disk", "mountPath": "/disk"}]
        spec["volumes"] = [{"name": "disk", "persistentVolumeClaim": {"claimName": name}}]
    api.post(PODS, {"metadata": {"name": name}, "spec": spec})
    running = {"name": "main", "image": container["image"], "ready": True, "state": {"running": {}}}
    api.patch(f"{PODS}/{name}/status", {"status": {"phase": "Running", "containerStatuses": [running]}})


def is_evicted(api: Api, pod: str) -> bool:
    found = api.get(f"{PODS}/{pod}")
    return found is None or "deletionTimestamp" in found["metadata"]


def complete_attachments(api: Api) -> list[str]:
    """Does a CSI driver's part for the attachments that kube-controller-manager has asked for."""
    paths = [f"{ATTACHMENTS}/{item['metadata']['name']}" for item in api.get(ATTACHMENTS)["items"]]
    for path in paths:
        api.patch(f"{path}/status", {"status": {"attached": True}})
    return paths


def _provide_disk(api: Api, name: str, node: str) -> None:
    common, capacity = {"accessModes": ["ReadWriteOnce"]}, {"storage": "8Gi"}
    wanted = common | {"resources": {"requests": capacity}, "volumeName": name}
    uid = api.post(_CLAIMS, {"metadata": {"name": name}, "spec": wanted})["metadata"]["uid"]
    disk = {"capacity": capacity, "csi": {"driver": _DRIVER, "volumeHandle": name}}
    owner = {"claimRef": {"namespace": "default", "name": name, "uid": uid}}
    api.post("/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": {**common, **disk, **owner}})
    api.patch(f"{_CLAIMS}/{name}/status", {"status": {"phase": "Bound"}})
    api.patch(f"/api/v1/nodes/{node}/status", {"status": {"volumesInUse": [f"kubernetes.io/csi/{_DRIVER}^{name}"]}})
