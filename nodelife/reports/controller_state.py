"""What the cluster shows of the controller itself: who leads, whether it is live, and what holds it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from nodelife.core.brakes import parse_ledger
from nodelife.core.text import count, excerpt, format_duration, parse_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.leader import DISRUPTIONS_ANNOTATION, LEASE_SECONDS
from nodelife.kube.replicas import Replica, find_leases, find_replicas
from nodelife.kube.shapes import Lease

_Value = TypeVar("_Value")
_HOUR = 3600


class Mode(StrEnum):
    LIVE = "live"
    DRY_RUN = "dry-run"
    NOT_LEADING = "not-leading"  # Live replicas run, but none holds the Lease.
    NOT_RUNNING = "not-running"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class ControllerState:
    """A field is None where it could not be read. `disruptions` are those of the last hour that count for `cap`."""

    mode: Mode
    message: str
    leader: str | None
    paused: bool | None
    locked_by: str | None
    disruptions: int
    cap: int | None

    @property
    def capped(self) -> bool:
        return self.cap is not None and self.disruptions >= self.cap


def controller_state(client: KubeClient, namespace: str, name: str, cap: int | None) -> ControllerState:
    """`namespace` and `name` are the leader Lease's. Without a `cap`, the replicas' own is used."""
    reader = ClusterReader(client)
    leases = _if_readable(lambda: _leader_leases(client, namespace, name))
    replicas, lock = _if_readable(lambda: find_replicas(client)), _if_readable(reader.lock)
    now = client.cluster_time()
    lease = max(leases or (), key=_renewed_at, default=None)
    leader = _leader(lease, now)
    if leader:
        mode, message = Mode.LIVE, f"Live. {leader} leads."
    else:
        mode, message = _without_leader(replicas, lease, now, lease_is_readable=leases is not None)
    if cap is None:
        cap = next((replica.cap for replica in replicas or () if replica.is_running and not replica.dry_run), None)
    locked_by = excerpt(lock.holder, 80) if lock and lock.blocks(now) else None
    return ControllerState(
        mode, message, leader, _if_readable(lambda: bool(reader.paused())), locked_by, _disruptions(lease, now), cap
    )


def _leader_leases(client: KubeClient, namespace: str, name: str) -> list[Lease]:
    """A chart keeps the Lease in its own namespace, so the others are searched where that is allowed."""
    with contextlib.suppress(KubeError):
        if found := [lease for lease in find_leases(client, name) if lease.metadata.namespace != "kube-node-lease"]:
            here = [lease for lease in found if lease.metadata.namespace == namespace]
            return here if here and _leader(here[0], client.cluster_time()) else found
    lease = client.find(paths.member(paths.leases(namespace), name), Lease)
    return [lease] if lease else []


def _renewed_at(lease: Lease) -> float:
    return parse_timestamp(lease.spec.renew_time) or 0


def _leader(lease: Lease | None, now: float) -> str | None:
    """Its host's name, which in a Deployment is its pod's."""
    if lease and now < _renewed_at(lease) + (lease.spec.lease_duration_seconds or LEASE_SECONDS):
        return excerpt((lease.spec.holder_identity or "").rsplit("_", 1)[0], 80) or None
    return None


def _without_leader(
    replicas: list[Replica] | None, lease: Lease | None, now: float, *, lease_is_readable: bool
) -> tuple[Mode, str]:
    """A dry run writes no Lease, so only its pods can tell it from no controller at all."""
    running = [replica for replica in replicas or () if replica.is_running]
    last = f" The last leader was seen {format_duration(now - _renewed_at(lease))} ago." if lease else ""
    if running and all(replica.dry_run for replica in running):
        return Mode.DRY_RUN, f"Dry run, in {_names(running)}. It changes no Node or pod."
    if not lease_is_readable:
        return Mode.UNKNOWN, "Unknown: the leader Lease could not be read."
    if live := [replica for replica in running if not replica.dry_run]:
        return Mode.NOT_LEADING, (
            f"Set to be live in {_names(live)}, but nobody holds the leader Lease. "
            f"Unless leader election is off, nothing is being done: see the log.{last}"
        )
    if replicas:
        return Mode.NOT_RUNNING, f"Not running: its container is not up in {_names(replicas)}.{last}"
    if replicas is None:
        return Mode.UNKNOWN, f"No live replica leads. A dry run shows only in its pods, which could not be read.{last}"
    return Mode.NOT_RUNNING, (
        f"Not running, as far as can be seen: no leader, and no pod with `nodelife run`.{last} "
        "A CronJob, or a dry run outside the cluster, would not show here."
    )


def _names(replicas: list[Replica]) -> str:
    return (
        excerpt(", ".join(replica.name for replica in replicas)) if len(replicas) < 4 else count(len(replicas), "pod")
    )


def _disruptions(lease: Lease | None, now: float) -> int:
    ledger = lease.metadata.annotations.get(DISRUPTIONS_ANNOTATION, "") if lease else ""
    return sum(at > now - _HOUR for at in parse_ledger(ledger)[0].values())


def _if_readable(read: Callable[[], _Value]) -> _Value | None:
    try:
        return read()
    except KubeError:
        return None
