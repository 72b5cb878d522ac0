"""Joins the recorder, the archive and the audit to a controller."""

from dataclasses import dataclass

from nodelife.azure.lookup import Lookup
from nodelife.controller.loop import Controller
from nodelife.history.archive import Archive
from nodelife.history.audit import Audit
from nodelife.history.catch_up import CatchUp
from nodelife.history.reading import Reader
from nodelife.history.record import Record
from nodelife.history.recorder import Recorder
from nodelife.history.store import RecordStore
from nodelife.history.verdicts import AUDIT_AFTER


@dataclass(frozen=True, slots=True)
class Keeping:
    """Without a `ttl` no records are kept, and the audit only logs and counts.

    Records that are `optional` were not asked for, so it is no trouble where the cluster has no place for them.
    """

    ttl: float | None = None
    audit_after: float = AUDIT_AFTER
    optional: bool = False


class Keeper:
    def __init__(
        self, controller: Controller, lookup: Lookup, store: RecordStore, keeping: Keeping, *, dry_run: bool
    ) -> None:
        tasks, view, journal = controller.tasks, controller.view, controller.journal
        self._archive = (
            None
            if keeping.ttl is None
            else Archive(controller, store, self._take_up, keeping.ttl, optional=keeping.optional)
        )
        note = self._archive.note if self._archive else lambda news: None
        self._audit = Audit(controller, Reader(tasks, lookup), note, keeping.audit_after, dry_run=dry_run)
        self._catch_up = CatchUp(view, note, self._audit.begin_late)
        if self._archive:
            journal.listeners += [Recorder(note, view.now, dry_run=dry_run), self._catch_up]
            tasks.spawn(self._archive.run())
            tasks.spawn(self._catch_up.run())
        journal.listeners.append(self._audit)
        tasks.spawn(self._audit.run())

    def hurry(self) -> None:
        """Before an exit: reads what is due and writes what is unwritten, without the usual waits."""
        if self._archive:
            self._catch_up.look()
            self._audit.hurry()
            self._archive.hurry()

    @property
    def busy(self) -> bool:
        """Whether an exit now would lose something that could be stored."""
        return self._archive is not None and not self._archive.has_ended and (self._archive.busy or self._audit.busy)

    def _take_up(self, record: Record) -> None:
        if record.removed_at:
            self._audit.resume(record)
        else:
            self._catch_up.take_up(record)
