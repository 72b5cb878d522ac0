"""Writes records in the background and drops the old ones. Nothing waits for it, and no failure of it spreads."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

from nodelife.controller.loop import Controller
from nodelife.controller.tasks import RECORDS, Task, in_parallel, sleep_until
from nodelife.core.backoff import doubling
from nodelife.history.record import MOST_RECORDS, Record, Verdict
from nodelife.history.store import RecordStore
from nodelife.history.story import merge
from nodelife.kube.client import KubeError

_Result = TypeVar("_Result")
_SUBJECT = "the records"
_TICK = 0.5
_LONGEST_YIELD = 30.0  # After this, one record is written each tick, so that endless Node writes cannot starve them.
_TIDY_PERIOD = 600.0
_TRIES_ON_CONFLICT = 5
_REFUSED_FOR_GOOD = (400, 413, 422)


class _Kept(NamedTuple):
    """Sorts those to drop first to the front. A finding that is still open is dropped last."""

    is_finding: bool
    updated: float
    name: str
    version: str


@dataclass(slots=True)
class _Chore:
    """Writing or tidying. Each has its own backoff, since a role may allow one and not the other."""

    due: float = -math.inf
    failures: int = 0
    has_failed: bool = False  # In the pass that is under way.

    def end_pass(self, now: float, period: float) -> None:
        self.failures = self.failures + 1 if self.has_failed else 0
        self.due, self.has_failed = now + (doubling(self.failures) if self.failures else period), False


class Archive:
    def __init__(
        self, controller: Controller, store: RecordStore, ttl: float, unfinished: Callable[[Record], None]
    ) -> None:
        """`unfinished` gets each stored record whose story may go on."""
        self._controller, self._clock = controller, controller.tasks.clock
        self._store, self._ttl, self._unfinished = store, ttl, unfinished
        self._unwritten: dict[str, Record] = {}
        self._stored = 0  # As of the last tidying, plus those created since.
        self._writing, self._tidying = _Chore(), _Chore()
        self._yielding_since = self._clock()
        self._warned = self._working = self._hurried = False

    def note(self, news: Record) -> None:
        name = news.node.record_name
        self._unwritten[name] = merge(self._unwritten.get(name), news)
        if len(self._unwritten) > MOST_RECORDS:
            del self._unwritten[next(iter(self._unwritten))]

    def hurry(self) -> None:
        """Before an exit: yields no more, and tries once again the writes that have failed."""
        self._hurried, self._writing.due = True, -math.inf

    @property
    def busy(self) -> bool:
        """False while it only waits to retry."""
        return self._working or self._is_writing_due() or self._is_tidying_due()

    def run(self) -> Task[None]:
        while True:
            yield from sleep_until(self._clock() + _TICK)
            if not self._controller.deciding:
                self._tidying.due = -math.inf  # The next term begins by reading what other leaders have left.
            if not self._must_yield():
                self._yielding_since = self._clock()
            self._working = True
            if self._is_writing_due():
                yield from self._write_unwritten()
            if self._is_tidying_due() and not self._must_yield():
                yield from self._tidy()
                self._tidying.end_pass(self._clock(), min(_TIDY_PERIOD, self._ttl))
            self._working = False
            if self._warned and not (self._writing.failures or self._tidying.failures):
                self._warned = False
                self._controller.journal.recovered(_SUBJECT)

    def _is_writing_due(self) -> bool:
        return bool(self._unwritten) and self._clock() >= self._writing.due

    def _is_tidying_due(self) -> bool:
        is_over_cap = self._stored > MOST_RECORDS and not self._tidying.failures
        return self._controller.deciding and (is_over_cap or self._clock() >= self._tidying.due)

    def _must_yield(self) -> bool:
        return self._controller.actor.writing and not self._hurried

    def _write_unwritten(self) -> Task[None]:
        def write_unless_held(name: str) -> Task[None]:
            if not self._writing.has_failed and not self._must_yield():
                yield from self._write(name)

        if self._must_yield() and self._clock() - self._yielding_since < _LONGEST_YIELD:
            return
        # The first goes alone, so that a cluster which refuses them all gets one request for each backoff.
        yield from self._write(next(iter(self._unwritten)))
        if not self._writing.has_failed and not self._must_yield():
            yield from in_parallel(list(self._unwritten), write_unless_held, RECORDS)
        self._writing.end_pass(self._clock(), 0)

    def _write(self, name: str) -> Task[None]:
        if (news := self._unwritten.pop(name, None)) is None:
            return
        result = yield from self._attempt(self._writing, partial(_store_news, self._store, news))
        if not isinstance(result, KubeError):
            self._stored += result
        elif result.status not in _REFUSED_FOR_GOOD:
            meanwhile = self._unwritten.pop(name, None)
            self.note(merge(news, meanwhile) if meanwhile else news)

    def _tidy(self) -> Task[None]:
        result = yield from self._attempt(self._tidying, partial(_take_stock, self._store))
        if isinstance(result, KubeError):
            return
        kept, unfinished = result
        expired_before = self._controller.view.now().cluster - self._ttl
        fresh = [item for item in kept if item.updated >= expired_before]
        doomed = [item for item in kept if item.updated < expired_before] + fresh[:-MOST_RECORDS]
        self._stored, dropped = len(kept) - len(doomed), {item.name for item in doomed}
        for record in unfinished:
            if (name := record.node.record_name) not in self._unwritten and name not in dropped:
                self._unfinished(record)

        def drop(item: _Kept) -> Task[None]:
            while self._must_yield():
                yield from sleep_until(self._clock() + _TICK)
            if not self._tidying.has_failed:
                yield from self._attempt(self._tidying, partial(self._store.delete, item.name, item.version))

        yield from in_parallel(doomed, drop, RECORDS)

    def _attempt(self, chore: _Chore, work: Callable[[], _Result]) -> Task[_Result | KubeError]:
        try:
            return (yield from self._controller.tasks.call_cluster(RECORDS, work))
        except KubeError as error:
            chore.has_failed = True
            if not self._warned:
                self._warned = True
                self._controller.journal.trouble(_SUBJECT, error)
            return error


def _store_news(store: RecordStore, news: Record) -> bool:
    """Returns whether that made a new record."""
    for _ in range(_TRIES_ON_CONFLICT):
        try:
            if store.update(news.node.record_name, lambda stored: merge(stored, news)):
                return False
            if store.create(news):
                return True
        except KubeError as error:
            if error.status != 409:
                raise
    raise KubeError("Other writers keep changing a record.", 409)


def _take_stock(store: RecordStore) -> tuple[list[_Kept], list[Record]]:
    """Keeps little of each record, since all of them would not fit the controller's memory."""
    kept, unfinished = [], []
    for item in store.scan():
        verdict = item.record and item.record.audit
        kept.append(_Kept(verdict is Verdict.WRONG, item.updated, item.name, item.version))
        if item.record and (verdict in (Verdict.PENDING, Verdict.WRONG) or item.record.removed_at is None):
            unfinished.append(replace(item.record, evidence=(), pods=(), disks=()))
    return sorted(kept), unfinished
