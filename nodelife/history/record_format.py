"""A NodeRecord's `spec`, as it is stored. Fields may be added, but none may be renamed or change its meaning."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated, Any

import msgspec
from msgspec import field

from nodelife.core.model.node import Taint
from nodelife.core.text import format_timestamp, parse_timestamp
from nodelife.history.record import Fate, Record, Request, Snapshot, Times, Verdict
from nodelife.kube.shapes import Shape

FORMAT = 1
_LAST_MOMENT = 2**37  # In the year 6325. Later times cannot all be printed.
_TIME_KEYS = {time.name: time.name for time in fields(Times)} | {
    "deleted_by_other": "deletedByOther",
    "found_missing": "foundMissing",
}
_Name = Annotated[str, msgspec.Meta(min_length=1)]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Taint(Shape):
    key: str
    effect: str
    value: str = ""


class _Node(Shape):
    name: _Name
    uid: _Name
    provider_id: str = field(default="", name="providerID")
    system_uuid: str = field(default="", name="systemUUID")
    labels: dict[str, str] = field(default_factory=dict)
    taints: Sequence[_Taint] = ()
    pod_cidrs: tuple[str, ...] = field(default=(), name="podCIDRs")
    cut: bool = False


class _Request(Shape, omit_defaults=True):
    purpose: str = ""
    operation: str = ""
    resource: str = ""
    status: int = 0
    code: str = ""
    request_id: str = field(default="", name="requestID")
    at: str | None = None


class _Spec(Shape):
    format: int
    node: _Node
    outcome: Fate
    dry_run: bool = False
    instance: str = "unknown"
    reason: str = ""
    message: str = ""
    cause: str = ""
    audit: str = ""
    resource_id: str = field(default="", name="resourceID")
    vm_id: str = field(default="", name="vmID")
    machine_state: str = ""
    times: dict[str, str] = field(default_factory=dict)
    evidence: Sequence[_Request] = ()
    pods: tuple[str, ...] = ()
    pod_count: _Count = 0
    disks: tuple[str, ...] = ()
    disk_count: _Count = 0


_PLAIN = [name for name in _Spec.__struct_fields__ if name not in ("format", "node", "audit", "times", "evidence")]
_DECODER = msgspec.json.Decoder(_Spec)


def decode_record(stored: msgspec.Raw | bytes) -> Record | None:
    """None for a spec that is not a record. Fields that this version does not know are passed over."""
    try:
        spec = _DECODER.decode(stored)
    except ValueError:
        return None
    node = spec.node
    taints = tuple(Taint(taint.key, taint.effect, taint.value) for taint in node.taints)
    return Record(
        node=Snapshot(
            node.name, node.uid, node.provider_id, node.system_uuid, node.labels, taints, node.pod_cidrs, node.cut
        ),
        audit=next((verdict for verdict in Verdict if verdict == spec.audit), None),
        times=Times(**{name: _moment(spec.times.get(key)) for name, key in _TIME_KEYS.items()}),
        evidence=tuple(
            Request(r.purpose, r.operation, r.resource, r.status, r.code, r.request_id, _moment(r.at))
            for r in spec.evidence
        ),
        **{name: getattr(spec, name) for name in _PLAIN},
    )


def encode_record(record: Record) -> dict[str, Any]:
    node = record.node
    taints = [_Taint(taint.key, taint.effect, taint.value) for taint in node.taints]
    spec = _Spec(
        format=FORMAT,
        node=_Node(
            node.name, node.uid, node.provider_id, node.system_uuid, dict(node.labels), taints, node.pod_cidrs, node.cut
        ),
        audit=record.audit or "",
        times={key: text for name, key in _TIME_KEYS.items() if (text := _text(getattr(record.times, name)))},
        evidence=[
            _Request(r.purpose, r.operation, r.resource, r.status, r.code, r.request_id, _text(r.at))
            for r in record.evidence
        ],
        **{name: getattr(record, name) for name in _PLAIN},
    )
    return msgspec.json.decode(msgspec.json.encode(spec), type=dict[str, Any])


def encode_over(stored: dict[str, Any], record: Record) -> dict[str, Any]:
    """Encodes the record, and keeps the stored fields that this version does not know."""
    spec = encode_record(record)
    unknown_times = {key: text for key, text in stored.get("times", {}).items() if key not in _TIME_KEYS.values()}
    return {
        **stored,
        **spec,
        "format": max(stored["format"], FORMAT),
        "node": stored["node"] | spec["node"],
        "times": unknown_times | spec["times"],
    }


def _moment(text: str | None) -> float | None:
    moment = parse_timestamp(text) if text else None
    return moment if moment is not None and 0 <= moment < _LAST_MOMENT else None


def _text(moment: float | None) -> str | None:
    return None if moment is None else format_timestamp(moment)
