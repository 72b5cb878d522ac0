"""Turns what the controller tells its listeners into news for a record."""

import math
from itertools import islice

from nodelife.controller.telemetry.listener import Finding
from nodelife.core.model.answers import Read
from nodelife.core.model.decision import Now
from nodelife.core.model.node import Node, Taint
from nodelife.core.model.reasons import Reason
from nodelife.core.text import excerpt
from nodelife.history.causes import likely_cause
from nodelife.history.record import Fate, Record, Request, Snapshot, Times

MOST_LABELS, MOST_TAINTS = 100, 32
_LONGEST_ID, _LONGEST_WORD, _LONGEST_MESSAGE = 1024, 100, 500


def snapshot_of(node: Node) -> Snapshot:
    return Snapshot(
        node.name,
        node.uid,
        node.provider_id[:_LONGEST_ID],
        node.system_uuid[:_LONGEST_WORD],
        node.labels if len(node.labels) <= MOST_LABELS else dict(islice(node.labels.items(), MOST_LABELS)),
        tuple(Taint(taint.key, taint.effect, taint.value) for taint in node.taints[:MOST_TAINTS]),
        node.pod_cidrs,
        cut=len(node.labels) > MOST_LABELS or len(node.taints) > MOST_TAINTS,
    )


def moment(now: Now) -> float:
    """Whole seconds, as they are stored, so that news compares alike before and after it is written."""
    return math.floor(now.cluster)


def request_from(read: Read, purpose: str, now: Now) -> Request:
    code, request_id = (excerpt(text, _LONGEST_WORD) for text in (read.code, read.request_id))
    at = math.floor(now.cluster - (now.steady - read.answered_at))
    return Request(purpose, read.operation, read.resource, read.status, code, request_id, at)


def news_of(finding: Finding, outcome: Fate, now: Now, *, dry_run: bool) -> Record:
    node, at = snapshot_of(finding.node), moment(now)
    silent = None if finding.silent_since is None or outcome is Fate.RETURNED else math.floor(finding.silent_since)
    cause = likely_cause(
        node,
        [condition.type for condition in finding.node.notice_conditions if condition.status == "True"],
        lost=silent is not None,
        whole_scale_set=finding.reason is Reason.SCALE_SET_GONE,
    )
    return Record(
        node,
        outcome,
        dry_run,
        instance=finding.instance if finding.instance in ("gone", "exists") else "unknown",
        reason=str(finding.reason or ""),
        message=excerpt(finding.message, _LONGEST_MESSAGE),
        cause=cause,
        resource_id=finding.machine_id.resource_id if finding.machine_id else "",
        times=Times(silent=silent, updated=at, **{outcome.name.lower(): at}),
        evidence=tuple(request_from(entry.read, entry.purpose, now) for entry in finding.reads),
    )
