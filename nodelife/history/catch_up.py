"""Finishes the stories that went on while no nodelife was watching, as between two runs of a CronJob."""

from collections.abc import Callable

from msgspec.structs import replace

from nodelife.controller.observe.view import View
from nodelife.controller.tasks import Task, sleep_until
from nodelife.controller.telemetry.listener import Finding, Listener
from nodelife.core.facts import Pulse
from nodelife.history.record import Fate, Record, Times
from nodelife.history.recorder import moment

_TICK = 1.0


class CatchUp(Listener):
    """`missing` is told of each Node that has gone meanwhile."""

    def __init__(self, view: View, note: Callable[[Record], None], missing: Callable[[Record], None]) -> None:
        self._view, self._note, self._missing = view, note, missing
        self._open: dict[str, Record] = {}  # By UID.

    def take_up(self, record: Record) -> None:
        """For a stored record whose Node was still in the cluster when it was written."""
        self._open[record.node.uid] = record
        self._catch_up(record)

    def returned(self, finding: Finding) -> None:
        self._open.pop(finding.node.uid, None)

    deleted = deleted_by_other = releasing = returned  # From then on, the story is told as it happens.

    def run(self) -> Task[None]:
        while True:
            yield from sleep_until(self._view.now().steady + _TICK)
            self.look()

    def look(self) -> None:
        for record in list(self._open.values()):
            self._catch_up(record)

    def _catch_up(self, record: Record) -> None:
        view = self._view
        if not view.synced:
            return
        state, at = view.states.get(record.node.name), moment(self._view.now())
        if state is None or state.node.uid != record.node.uid:
            times = replace(record.times, found_missing=at, updated=at)
            self._note(news := replace(record, outcome=Fate.DELETED_BY_OTHER, times=times))
            self._missing(news)
        elif record.outcome in (Fate.RELEASED, Fate.DELETED):
            if state.facts.pulse is not Pulse.RENEWING:
                return
            self._note(Record(record.node, Fate.RETURNED, record.dry_run, times=Times(returned=at, updated=at)))
        del self._open[record.node.uid]
