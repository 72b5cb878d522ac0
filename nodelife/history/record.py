"""What is remembered of a Node that was released or deleted. Times are the API server's, in epoch seconds."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from nodelife.core.errors import InvalidProviderID
from nodelife.core.model.ids import MachineId, parse_provider_id
from nodelife.core.model.machine import Machine, vm_ids_for
from nodelife.core.model.node import Taint

DEFAULT_TTL = 168 * 3600.0
MOST_RECORDS = 2000


class Fate(StrEnum):
    """A record's `outcome`: the last thing that happened to the Node."""

    RELEASED = "released"
    DELETED = "deleted"
    RETURNED = "returned"
    DELETED_BY_OTHER = "deleted-by-other"


class Verdict(StrEnum):
    """A record's `audit`: whether the deletion left a running machine without a Node."""

    PENDING = "pending"
    CLEARED = "cleared"
    WRONG = "wrong"
    RESOLVED = "resolved"  # It was wrong, and since then the Node has come back or the machine has stopped running.


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The Node as it was. It is `cut` if it had more labels or taints than a record keeps."""

    name: str
    uid: str
    provider_id: str = ""
    system_uuid: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    pod_cidrs: tuple[str, ...] = ()
    cut: bool = False

    @property
    def record_name(self) -> str:
        """Names get reused, so a digest of the UID tells the records of one name apart."""
        return f"{self.name[:240].rstrip('.-')}.{hashlib.sha256(self.uid.encode()).hexdigest()[:8]}"


@dataclass(frozen=True, slots=True)
class Times:
    """In a dry run, `released` and `deleted` are when nodelife would have acted."""

    silent: float | None = None
    released: float | None = None
    deleted: float | None = None
    returned: float | None = None
    deleted_by_other: float | None = None
    found_missing: float | None = None  # Where the Node went while nodelife was not watching.
    checked: float | None = None  # The audit's last answer from Azure.
    updated: float | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """One request to Azure, and what it was for."""

    purpose: str
    operation: str
    resource: str
    status: int
    code: str = ""
    request_id: str = ""
    at: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Record:
    node: Snapshot
    outcome: Fate
    dry_run: bool = False
    instance: str = "unknown"  # Or "gone", or "exists".
    reason: str = ""
    message: str = ""
    cause: str = ""
    audit: Verdict | None = None
    resource_id: str = ""
    vm_id: str = ""
    machine_state: str = ""
    times: Times = Times()
    evidence: tuple[Request, ...] = ()
    pods: tuple[str, ...] = ()
    pod_count: int = 0
    disks: tuple[str, ...] = ()
    disk_count: int = 0

    @property
    def machine_id(self) -> MachineId | None:
        try:
            return parse_provider_id(self.resource_id or self.node.provider_id)
        except InvalidProviderID:
            return None

    @property
    def vm_ids(self) -> set[str]:
        """The vmId that Azure showed, or else those that the Node's systemUUID can stand for."""
        return {self.vm_id.lower()} if self.vm_id else vm_ids_for(self.node.system_uuid)

    @property
    def removed_at(self) -> float | None:
        """When the Node really left the cluster."""
        if self.outcome is Fate.DELETED and not self.dry_run:
            return self.times.deleted
        return self.times.deleted_by_other or self.times.found_missing

    @property
    def happened_at(self) -> float:
        """When the outcome came about."""
        times = self.times
        return getattr(times, self.outcome.name.lower()) or times.found_missing or times.updated or 0

    @property
    def acted_at(self) -> float | None:
        """When nodelife released the Node, or would have. It deletes without a release where there is no need."""
        return self.times.released or self.times.deleted

    def is_of(self, machine: Machine) -> bool:
        """Whether this very machine was the Node's. Azure reuses resource IDs, but never a vmId."""
        return machine.vm_id.lower() in self.vm_ids
