"""One Lease that is taken by an update with its resourceVersion."""

from collections.abc import Mapping
from typing import Any

import msgspec

from nodelife.core.text import format_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.errors import KubeError
from nodelife.kube.shapes import Lease

WRITE_TIMEOUT = 5.0

_Annotations = Mapping[str, str | None]  # None removes one.
_Document = dict[str, Any]


class StoredLease(Lease):
    """Comes with the whole object, since a PUT must send back the fields that are not ours."""

    document: _Document = msgspec.field(default_factory=dict)


class LeaseStore:
    """Each method raises KubeError, with status 409 where someone else wrote first.

    A busy API server lets a leader's PUT ahead of other requests. `by_patch` is for a role that grants only `patch`.
    """

    def __init__(self, client: KubeClient, namespace: str, name: str, *, by_patch: bool = False) -> None:
        self._client, self._name, self._by_patch = client, name, by_patch
        self._collection = paths.leases(namespace)
        self._path = paths.member(self._collection, name)

    def read(self) -> StoredLease | None:
        document = self._client.find(self._path, _Document)
        return None if document is None else self._decode(document)

    def hold(
        self,
        seen: StoredLease | None,
        holder: str,
        seconds: int,
        annotations: _Annotations,
        timeout: float = WRITE_TIMEOUT,
    ) -> StoredLease:
        now = format_timestamp(self._client.cluster_time(), micro=True)
        spec: _Document = {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now}
        if seen is None or seen.spec.holder_identity != holder:
            spec |= {"acquireTime": now, "leaseTransitions": (seen.spec.lease_transitions or 0) + 1 if seen else 0}
        if seen:
            return self._update(seen, spec, annotations, timeout)
        body = {"metadata": {"name": self._name, "annotations": _present(annotations)}, "spec": spec}
        return self._decode(self._client.call("POST", self._collection, _Document, body, timeout))

    def give_up(self, seen: StoredLease, annotations: _Annotations) -> StoredLease:
        return self._update(seen, {"holderIdentity": ""}, annotations, WRITE_TIMEOUT)

    def _update(self, seen: StoredLease, spec: _Document, annotations: _Annotations, timeout: float) -> StoredLease:
        if self._by_patch:
            metadata = {"resourceVersion": seen.metadata.resource_version, "annotations": annotations}
            method, body = "PATCH", {"metadata": metadata, "spec": spec}
        else:
            method, body = "PUT", _replacement(seen, spec, annotations)
        return self._decode(self._client.call(method, self._path, _Document, body, timeout))

    def _decode(self, document: _Document) -> StoredLease:
        try:
            return msgspec.convert({**document, "document": document}, StoredLease)
        except msgspec.ValidationError as error:
            raise KubeError(f"The Lease {self._name} has the wrong shape: {error}.") from None


def _replacement(seen: StoredLease, spec: _Document, annotations: _Annotations) -> _Document:
    metadata = seen.document["metadata"] | {"annotations": _present({**seen.metadata.annotations, **annotations})}
    return seen.document | {"metadata": metadata, "spec": seen.document.get("spec", {}) | spec}


def _present(annotations: _Annotations) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if value is not None}
