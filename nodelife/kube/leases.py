"""One Lease that is taken by an update with its resourceVersion."""

from collections.abc import Mapping

from nodelife.core.text import format_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.shapes import Lease

_TIMEOUT = 2.0


class LeaseStore:
    """Each method raises KubeError, with status 409 where someone else wrote first."""

    def __init__(self, client: KubeClient, namespace: str, name: str) -> None:
        self._client, self._name = client, name
        self._collection = paths.leases(namespace)
        self._path = paths.member(self._collection, name)

    def read(self) -> Lease | None:
        return self._client.find(self._path, Lease)

    def hold(self, seen: Lease | None, holder: str, seconds: int, annotations: Mapping[str, str | None]) -> Lease:
        now = format_timestamp(self._client.cluster_time(), micro=True)
        spec: dict[str, object] = {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now}
        if seen is None or seen.spec.holder_identity != holder:
            spec |= {"acquireTime": now, "leaseTransitions": (seen.spec.lease_transitions or 0) + 1 if seen else 0}
        if seen:
            return self._update(seen, spec, annotations)
        metadata = {"name": self._name, "annotations": {key: value for key, value in annotations.items() if value}}
        return self._client.call("POST", self._collection, Lease, {"metadata": metadata, "spec": spec})

    def release(self, seen: Lease, annotations: Mapping[str, str | None]) -> None:
        self._update(seen, {"holderIdentity": ""}, annotations, _TIMEOUT)

    def _update(
        self, seen: Lease, spec: Mapping[str, object], annotations: Mapping[str, str | None], timeout: float = 4
    ) -> Lease:
        metadata = {"resourceVersion": seen.metadata.resource_version, "annotations": annotations}
        return self._client.call("PATCH", self._path, Lease, {"metadata": metadata, "spec": spec}, timeout)
