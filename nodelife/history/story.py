"""Joins what different writers know of one Node into one record.

Leaders follow each other and dry-run replicas work side by side, so news may come twice or late. The outcome therefore
follows from the times, and never from who wrote last.
"""

from collections.abc import Iterable

from nodelife.history.record import Fate, Record, Request, Times, Verdict

MOST_PODS, MOST_DISKS = 110, 64
_FIRST_REQUESTS, _LAST_REQUESTS = 8, 16
_VERDICTS = (None, Verdict.PENDING, Verdict.CLEARED, Verdict.WRONG, Verdict.RESOLVED)  # Each can follow those before.


def merge(stored: Record | None, news: Record) -> Record:
    """Adds the news to a record, and cuts the result to a record's limits."""
    old = stored or news
    earlier, later = (old, news) if (old.times.updated or 0) <= (news.times.updated or 0) else (news, old)
    actors = _actors(earlier, later)
    dry_run = all(record.dry_run for record in actors or (earlier, later))
    times = _times(earlier, later, actors, dry_run)
    outcome = _outcome(times, later.outcome)
    decided = _last_decision(earlier, later, actors)
    seen = _last_sight(earlier, later)
    pods, disks = (_union(names for record in actors for names in getattr(record, kind)) for kind in ("pods", "disks"))
    return Record(
        node=later.node,
        outcome=outcome,
        dry_run=dry_run,
        instance=seen.instance,
        reason=decided.reason,
        message=decided.message,
        cause=later.cause or earlier.cause,
        audit=max(earlier.audit, later.audit, key=_VERDICTS.index),
        resource_id=later.resource_id or earlier.resource_id,
        vm_id=earlier.vm_id or later.vm_id,
        machine_state=seen.machine_state,
        times=times,
        evidence=_cut_evidence((*earlier.evidence, *later.evidence)),
        pods=pods[:MOST_PODS],
        pod_count=max([len(pods), *(record.pod_count for record in actors)]),
        disks=disks[:MOST_DISKS],
        disk_count=max([len(disks), *(record.disk_count for record in actors)]),
    )


def _actors(*records: Record) -> list[Record]:
    """Those that tell of nodelife's actions. What was really done replaces what a dry run would have done."""
    acted = [r for r in records if r.acted_at or r.times.returned or r.pods or r.disks]
    return [record for record in acted if not record.dry_run] or acted


def _times(earlier: Record, later: Record, actors: list[Record], dry_run: bool) -> Times:
    returned = _latest(record.times.returned for record in actors)
    released = _of_last_silence((record.times.released for record in actors), returned)
    deleted = _of_last_silence((record.times.deleted for record in actors), returned)
    by_other = _earliest((earlier.times.deleted_by_other, later.times.deleted_by_other))
    missing = _earliest((earlier.times.found_missing, later.times.found_missing))
    we_deleted = deleted and not dry_run  # An onlooker takes that for someone else's deletion.
    silences = [record.times.silent for record in actors if record.times.released == released]
    return Times(
        silent=next(filter(None, (*silences, earlier.times.silent, later.times.silent)), None),
        released=released,
        deleted=deleted,
        returned=returned,
        deleted_by_other=None if we_deleted else by_other,
        found_missing=None if we_deleted or by_other else missing,
        checked=_latest((earlier.times.checked, later.times.checked)),
        updated=later.times.updated,
    )


def _earliest(moments: Iterable[float | None]) -> float | None:
    return min(filter(None, moments), default=None)


def _latest(moments: Iterable[float | None]) -> float | None:
    return max(filter(None, moments), default=None)


def _of_last_silence(moments: Iterable[float | None], returned: float | None) -> float | None:
    """The first of the moments since the kubelet last returned, or else the last one before that."""
    known = list(filter(None, moments))
    return min((moment for moment in known if moment > (returned or 0)), default=_latest(known))


def _outcome(times: Times, otherwise: Fate) -> Fate:
    if times.deleted_by_other or times.found_missing:
        return Fate.DELETED_BY_OTHER
    if times.deleted and times.deleted > (times.returned or 0):
        return Fate.DELETED
    if times.released and times.released > (times.returned or 0):
        return Fate.RELEASED
    return Fate.RETURNED if times.returned else otherwise


def _last_decision(earlier: Record, later: Record, actors: list[Record]) -> Record:
    """The reason for an action says more than what nodelife thought when the Node returned or was deleted."""
    acted = [record for record in reversed(actors) if record.acted_at]
    return next((record for record in (*acted, later) if record.reason), earlier)


def _last_sight(earlier: Record, later: Record) -> Record:
    """The record that knows best about the machine. A kubelet's return voids what Azure said before."""
    if earlier.times.checked or later.times.checked:
        return max(later, earlier, key=lambda record: record.times.checked or 0)
    return later if later.instance != "unknown" or later.outcome is Fate.RETURNED else earlier


def _union(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _cut_evidence(requests: Iterable[Request]) -> tuple[Request, ...]:
    unique = tuple(dict.fromkeys(requests))
    return unique[:_FIRST_REQUESTS] + unique[_FIRST_REQUESTS:][-_LAST_REQUESTS:]
