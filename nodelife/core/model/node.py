"""The part of a Kubernetes Node that decisions need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

TAINTS_ANNOTATION = "nodelife.io/taints"
CORDONED_ANNOTATION = "nodelife.io/cordoned"
INSTANCE_ANNOTATION = "nodelife.io/instance"
INSTANCE_UUID_ANNOTATION = "nodelife.io/instance-uuid"
MARKED_FOR_ANNOTATION = "nodelife.io/marked-for"
NOTICE_ANNOTATION = "nodelife.io/notice"
WRONG_ID_ANNOTATION = "nodelife.io/wrong-id"
PAUSED_ANNOTATION = "nodelife.io/paused"
IGNORE_MARK = "nodelife.io/ignore"
MANAGED_LABEL = "kubernetes.azure.com/managed"

_CONTROL_PLANE_LABELS = tuple(f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd"))


@dataclass(frozen=True, slots=True)
class Taint:
    """Equal by key and effect, as Kubernetes compares taints."""

    key: str
    effect: str
    value: str = field(default="", compare=False)
    added: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


OUT_OF_SERVICE = Taint("node.kubernetes.io/out-of-service", "NoExecute", "nodeshutdown")
SHUTDOWN = Taint("node.cloudprovider.kubernetes.io/shutdown", "NoSchedule")
LEAVING = Taint("nodelife.io/leaving", "NoSchedule")

AGENT_CONDITION = "AzureScheduledEvent"
NOTICE_CONDITIONS = ("PreemptionScheduled", "VMEventScheduled", AGENT_CONDITION)
USUAL_LEASE_SECONDS = 40


class Renewal(NamedTuple):
    """A kubelet's Lease. `stamp` changes with each renewal, and `duration` is its leaseDurationSeconds."""

    stamp: str
    duration: int = USUAL_LEASE_SECONDS


class Condition(NamedTuple):
    type: str
    status: str
    reason: str = ""
    message: str = ""


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    uid: str
    version: str
    created: float
    provider_id: str = ""
    ready: str | None = None
    system_uuid: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    volumes: tuple[str, ...] = ()
    finalizers: tuple[str, ...] = ()
    deleting: bool = False
    cordoned: bool = False
    volumes_in_use: tuple[str, ...] = ()
    pod_cidrs: tuple[str, ...] = ()
    notice_conditions: tuple[Condition, ...] = ()  # Those of NOTICE_CONDITIONS that it has.
    address: str = ""  # Its first InternalIP.
    kubelet_port: int = 0
    has_more_annotations: bool = False  # More than are kept in memory.

    @property
    def is_ready(self) -> bool:
        return self.ready == "True"

    @property
    def is_control_plane(self) -> bool:
        return any(label in self.labels for label in _CONTROL_PLANE_LABELS)

    @property
    def is_unmanaged(self) -> bool:
        return self.labels.get(MANAGED_LABEL, "").lower() == "false"

    @property
    def is_ignored(self) -> bool:
        return "true" in (self.labels.get(IGNORE_MARK, "").lower(), self.annotations.get(IGNORE_MARK, "").lower())

    @property
    def is_marked_wrong(self) -> bool:
        return WRONG_ID_ANNOTATION in self.annotations

    @property
    def has_our_cordon(self) -> bool:
        return CORDONED_ANNOTATION in self.annotations

    @property
    def was_evicted_as_gone(self) -> bool:
        """Whether nodelife evicted it for a missing machine. A stopped machine's Node has the shutdown taint too."""
        was_evicted = OUT_OF_SERVICE in self.our_taints or self.has_our_cordon
        return was_evicted and SHUTDOWN not in (*self.taints, *self.our_taints)

    def lacks(self, taint: Taint) -> bool:
        """Whether to add the taint. The cloud-controller-manager strips ours from a Ready Node, and we don't fight."""
        was_stripped = self.is_ready and taint in self.our_taints
        return taint not in self.taints and not was_stripped

    @property
    def our_taints(self) -> tuple[Taint, ...]:
        """The taints on record as ours. Anyone may write the annotation, so it cannot claim any other."""
        recorded = self.annotations.get(TAINTS_ANNOTATION)
        return tuple(t for t in (OUT_OF_SERVICE, SHUTDOWN) if t.key in recorded.split(",")) if recorded else ()

    @property
    def binding(self) -> str | None:
        """The resource ID that was bound to this Node, while the Node still reports the same systemUUID."""
        bound_uuid = self.annotations.get(INSTANCE_UUID_ANNOTATION)
        is_same_machine = self.system_uuid != "" and bound_uuid == self.system_uuid.lower()
        return self.annotations.get(INSTANCE_ANNOTATION) if is_same_machine else None


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to a Node's taints, annotations and cordon. None removes an annotation, and leaves the others as is."""

    taints: tuple[Taint, ...] | None
    annotations: Mapping[str, str | None]
    cordon: bool | None = None


def retaint(node: Node, add: tuple[Taint, ...] = (), remove: tuple[Taint, ...] = ()) -> Edit:
    """Changes the taints and our record of them in one write, so that a crash cannot strand a taint."""
    new = tuple(taint for taint in add if taint not in node.taints)
    ours = sorted({taint.key for taint in node.our_taints + new if taint not in remove})
    kept = tuple(taint for taint in node.taints if taint not in remove)
    return Edit(kept + new, {TAINTS_ANNOTATION: ",".join(ours) or None})


def with_cordon(edit: Edit, cordon: bool) -> Edit:
    """Sets or lifts our cordon, and our record of it, in the same write."""
    return Edit(edit.taints, {**edit.annotations, CORDONED_ANNOTATION: "true" if cordon else None}, cordon)


def rebind(node: Node, resource_id: str | None) -> Edit:
    bound_uuid = node.system_uuid.lower() if resource_id else None
    return Edit(None, {INSTANCE_ANNOTATION: resource_id, INSTANCE_UUID_ANNOTATION: bound_uuid})
