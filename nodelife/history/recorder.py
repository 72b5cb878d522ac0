"""Turns what the controller tells its listeners into news for the records."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from cachetools import LRUCache
from msgspec.structs import replace

from nodelife.controller.telemetry.listener import Finding, Listener
from nodelife.core.model.answers import Entry
from nodelife.core.model.decision import Now
from nodelife.core.model.node import Node, Taint
from nodelife.core.model.reasons import Reason
from nodelife.core.text import excerpt
from nodelife.history.causes import likely_cause
from nodelife.history.record import MOST_RECORDS, Fate, Record, Request, Snapshot, Times
from nodelife.notice.reading import notices_of

Note = Callable[[Record], None]
_MOST_LABELS, _MOST_TAINTS = 100, 32
_LONGEST_ID, _LONGEST_WORD, _LONGEST_MESSAGE = 1024, 100, 500


class Recorder(Listener):
    """Tells of nodelife's own actions."""

    def __init__(self, note: Note, now: Callable[[], Now], *, dry_run: bool) -> None:
        self._note, self._now, self._dry_run = note, now, dry_run
        # By UID and kind. A record lists only the first pods and disks, so it cannot count them itself.
        self._totals: LRUCache[tuple[str, str], int] = LRUCache(3 * MOST_RECORDS)

    def drained(self, finding: Finding, pods: Sequence[str]) -> None:
        total = self._add(finding.node, "drained", pods)
        self._note(replace(self._news(finding, Fate.DRAINED), drained_pods=tuple(pods), drained_pod_count=total))

    def releasing(self, finding: Finding) -> None:
        self._note(self._news(finding, Fate.RELEASED))

    def released(self, node: Node, pods: Sequence[str], disks: Sequence[str]) -> None:
        news = Record(_snapshot_of(node), Fate.RELEASED, self._dry_run, times=Times(updated=moment(self._now())))
        pod_count, disk_count = self._add(node, "pods", pods), self._add(node, "disks", disks)
        self._note(replace(news, pods=tuple(pods), pod_count=pod_count, disks=tuple(disks), disk_count=disk_count))

    def deleted(self, finding: Finding) -> None:
        self._note(self._news(finding, Fate.DELETED))

    def returned(self, finding: Finding) -> None:
        for kind in ("pods", "disks"):
            self._totals.pop((finding.node.uid, kind), None)
        self._note(self._news(finding, Fate.RETURNED))

    def _news(self, finding: Finding, outcome: Fate) -> Record:
        return news_of(finding, outcome, self._now(), dry_run=self._dry_run)

    def _add(self, node: Node, kind: str, names: Sequence[str]) -> int:
        total = self._totals[node.uid, kind] = self._totals.get((node.uid, kind), 0) + len(names)
        return total


def moment(now: Now) -> float:
    """Whole seconds, as they are stored, so that news compares alike before and after it is written."""
    return math.floor(now.cluster)


def news_of(finding: Finding, outcome: Fate, now: Now, *, dry_run: bool) -> Record:
    node, at = _snapshot_of(finding.node), moment(now)
    silent = None if finding.silent_since is None or outcome is Fate.RETURNED else math.floor(finding.silent_since)
    cause = likely_cause(
        node,
        [notice.condition for notice in notices_of(finding.node) if notice.type.stops_workloads],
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
        evidence=requests_from(finding.reads, now),
    )


def requests_from(entries: Iterable[Entry], now: Now) -> tuple[Request, ...]:
    def request_from(entry: Entry) -> Request:
        read = entry.read
        code, request_id = (excerpt(text, _LONGEST_WORD) for text in (read.code, read.request_id))
        at = math.floor(now.cluster - (now.steady - read.answered_at))
        return Request(entry.purpose, read.operation, read.resource, read.status, code, request_id, at)

    return tuple(map(request_from, entries))


def _snapshot_of(node: Node) -> Snapshot:
    return Snapshot(
        node.name,
        node.uid,
        node.provider_id[:_LONGEST_ID],
        node.system_uuid[:_LONGEST_WORD],
        node.labels if len(node.labels) <= _MOST_LABELS else dict(islice(node.labels.items(), _MOST_LABELS)),
        tuple(Taint(taint.key, taint.effect, taint.value) for taint in node.taints[:_MOST_TAINTS]),
        node.pod_cidrs,
        cut=len(node.labels) > _MOST_LABELS or len(node.taints) > _MOST_TAINTS,
        annotations=node.annotations,
        annotations_cut=node.has_more_annotations,
        cordoned=node.cordoned and not node.has_our_cordon,
        address=node.address,
        kubelet_port=node.kubelet_port,
    )
