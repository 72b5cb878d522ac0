"""What the records add up to. This needs no Azure, and imports none of it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from nodelife.history.record import Fate, Record, Verdict
from nodelife.history.store import RecordStore
from nodelife.kube.client import KubeClient


@dataclass(frozen=True, slots=True)
class Releases:
    """The Nodes that nodelife released, or those that it would have. The four lists share them out."""

    gone: list[Record]
    came_back: list[Record]
    machine_exists: list[Record]
    unknown: list[Record]

    @property
    def records(self) -> list[Record]:
        return self.gone + self.came_back + self.machine_exists + self.unknown

    @property
    def leads(self) -> list[float]:
        """For each Node that someone else then deleted, how many seconds sooner nodelife was."""
        pairs = ((record.acted_at, record.times.deleted_by_other) for record in self.gone)
        return [max(0, theirs - ours) for ours, theirs in pairs if ours and theirs]

    @property
    def median_lead(self) -> float | None:
        return statistics.median(self.leads) if self.leads else None


@dataclass(frozen=True, slots=True)
class History:
    """`records` has the newest first. `unreadable` names the objects that someone has mangled."""

    records: list[Record]
    unreadable: list[str]
    now: float

    def releases(self, *, dry_run: bool) -> Releases:
        releases = Releases([], [], [], [])
        by_instance = {"gone": releases.gone, "exists": releases.machine_exists}
        for record in self.records:
            if record.dry_run == dry_run and record.times.returned:
                releases.came_back.append(record)
            elif record.dry_run == dry_run and record.acted_at:
                by_instance.get(record.instance, releases.unknown).append(record)
        return releases

    @property
    def deleted_by_others(self) -> list[Record]:
        return [record for record in self.records if record.outcome is Fate.DELETED_BY_OTHER]

    def audited(self, *verdicts: Verdict) -> list[Record]:
        return [record for record in self.records if record.audit in verdicts]


def read_history(client: KubeClient, node: str | None = None, since: float | None = None) -> History:
    """`node` is a Node's name or a record's, and `since` a number of seconds. Raises KubeError."""
    stored = list(RecordStore(client).scan())
    now = client.cluster_time()
    records = [
        item.record
        for item in stored
        if item.record
        and node in (None, item.record.node.name, item.name)
        and (since is None or item.record.happened_at >= now - since)
    ]
    unreadable = [
        item.name for item in stored if not item.record and node in (None, item.name, item.name.rpartition(".")[0])
    ]
    return History(_newest_first(records), unreadable, now)


def _newest_first(records: Sequence[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (-record.happened_at, record.node.name))
