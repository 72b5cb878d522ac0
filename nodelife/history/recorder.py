"""Tells each Node's story to the archive."""

from collections.abc import Callable, Sequence

from cachetools import LRUCache

from nodelife.controller.telemetry.listener import Finding, Listener
from nodelife.core.model.decision import Now
from nodelife.core.model.node import Node
from nodelife.history.news import moment, news_of, snapshot_of
from nodelife.history.record import MOST_RECORDS, Fate, Record, Times


class Recorder(Listener):
    def __init__(self, note: Callable[[Record], None], now: Callable[[], Now], *, dry_run: bool) -> None:
        self._note, self._now, self._dry_run = note, now, dry_run
        # How many pods and disks each UID has released. A record lists only the first, so it cannot count them.
        self._released: LRUCache[str, tuple[int, int]] = LRUCache(MOST_RECORDS)

    def evicted(self, finding: Finding) -> None:
        self._tell(finding, Fate.RELEASED)

    def released(self, node: Node, pods: Sequence[str], disks: Sequence[str]) -> None:
        pods_before, disks_before = self._released.get(node.uid, (0, 0))
        pod_count, disk_count = self._released[node.uid] = pods_before + len(pods), disks_before + len(disks)
        self._note(
            Record(
                snapshot_of(node),
                Fate.RELEASED,
                self._dry_run,
                times=Times(updated=moment(self._now())),
                pods=tuple(pods),
                pod_count=pod_count,
                disks=tuple(disks),
                disk_count=disk_count,
            )
        )

    def deleted(self, finding: Finding) -> None:
        self._tell(finding, Fate.DELETED)

    def returned(self, finding: Finding) -> None:
        self._released.pop(finding.node.uid, None)
        self._tell(finding, Fate.RETURNED)

    def deleted_by_other(self, finding: Finding) -> None:
        self._tell(finding, Fate.DELETED_BY_OTHER)

    def _tell(self, finding: Finding, outcome: Fate) -> None:
        self._note(news_of(finding, outcome, self._now(), dry_run=self._dry_run))
