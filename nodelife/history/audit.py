"""Follows the machine of each deleted Node, to catch a deletion that left it running."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from nodelife.controller.loop import Controller
from nodelife.controller.tasks import Task, sleep_until
from nodelife.controller.telemetry.listener import Finding, Listener
from nodelife.core.backoff import LONGEST_DELAY, doubling
from nodelife.core.eligibility import eligibility_of
from nodelife.core.errors import UnknownInstanceState
from nodelife.core.model.answers import Answer, Deferred, Entry, Exists, Gone, Unknown
from nodelife.core.model.ids import MachineId, Scope
from nodelife.core.text import format_duration
from nodelife.history.reading import Question, Reader
from nodelife.history.record import Fate, Record, Verdict
from nodelife.history.recorder import moment, news_of, requests_from
from nodelife.history.verdicts import closed, may_be_running, verdict_on, with_answer

_TICK = 1.0
_GATHER_FIRST, _GATHER_LATER = 8.0, 30.0  # How long a read waits for others of its scope, to share a list with them.
_LONGEST_YIELD = 4.0  # To silent Nodes. After that it makes do with what the limiter leaves it.
_MOST_FOLLOWED = 10_000
_MOST_FAILURES = 300  # About a day.
_SCOPES_AT_ONCE = 4


@dataclass(slots=True)
class _Followed:
    """Its machine may be read from `due` on, and must be by `latest`. These times are on the steady clock."""

    record: Record
    removed_at: float
    due: float = 0
    latest: float = 0
    failures: int = 0

    @property
    def awaits_first_read(self) -> bool:
        return self.record.outcome is Fate.DELETED_BY_OTHER and self.record.times.checked is None


class Audit(Listener):
    """Reads a machine soon after its Node is deleted, and judges it `after` seconds later."""

    def __init__(
        self, controller: Controller, reader: Reader, note: Callable[[Record], None], after: float, *, dry_run: bool
    ) -> None:
        self._controller, self._tasks = controller, controller.tasks
        self._view, self._journal = controller.view, controller.journal
        self._reader, self._note, self._after, self._dry_run = reader, note, after, dry_run
        self._followed: dict[MachineId, _Followed] = {}
        self._reading: set[Scope] = set()
        self._hurried = False

    def deleted(self, finding: Finding) -> None:
        """nodelife's own deletions are judged too. Their proof stands in for the first read."""
        if not self._dry_run:
            self._begin(finding, news_of(finding, Fate.DELETED, self._view.now(), dry_run=False))

    def deleted_by_other(self, finding: Finding) -> None:
        record = news_of(finding, Fate.DELETED_BY_OTHER, self._view.now(), dry_run=self._dry_run)
        self._journal.metrics.deleted_by_others.inc()
        fields = _fields(record) | {"heartbeating": finding.silent_since is None, "cause": record.cause or None}
        self._journal.log.info("deleted by someone else", **fields)
        self._begin(finding, record)

    def resume(self, record: Record) -> None:
        """Takes up an audit that an earlier leader left open."""
        machine_id, now = record.machine_id, self._view.now()
        if machine_id and record.removed_at and machine_id not in self._followed:
            self._follow(machine_id, _Followed(record, now.steady - max(0, now.cluster - record.removed_at)))

    def begin_late(self, record: Record) -> None:
        """For a Node that went while nodelife was not watching."""
        if record.machine_id and record.machine_id not in self._followed:
            self._note(pending := replace(record, audit=Verdict.PENDING))
            self.resume(pending)

    def hurry(self) -> None:
        """Before an exit: no read waits for others any more."""
        self._hurried = True

    @property
    def busy(self) -> bool:
        return bool(self._reading or self._due_scopes())

    def run(self) -> Task[None]:
        while True:
            yield from sleep_until(self._tasks.clock() + _TICK)
            if self._followed and self._view.synced:
                self._close_those_with_a_node()
                self._start_reads()
            wrong = sum(item.record.audit is Verdict.WRONG for item in self._followed.values())
            self._journal.metrics.live_without_node.set(wrong)

    def _begin(self, finding: Finding, record: Record) -> None:
        if finding.machine_id is None or eligibility_of(finding.node, self._view.policy).skip:
            return
        if (earlier := self._followed.get(finding.machine_id)) and earlier.record.node.uid != record.node.uid:
            self._close(finding.machine_id)  # The machine had a Node again, if only for a moment.
        record = replace(record, audit=Verdict.PENDING, evidence=())
        self._note(record)
        self._follow(finding.machine_id, _Followed(record.outline(), self._tasks.clock()))

    def _follow(self, machine_id: MachineId, item: _Followed) -> None:
        if len(self._followed) < _MOST_FOLLOWED:
            self._followed[machine_id] = item
            if item.awaits_first_read:
                self._plan(item, item.removed_at, _GATHER_FIRST)
            else:
                self._plan(item, item.removed_at + self._after, _GATHER_LATER)

    def _plan(self, item: _Followed, due: float, gather: float = 0) -> None:
        item.due, item.latest = due, due + min(gather, self._after / 4)

    def _close_those_with_a_node(self) -> None:
        """A Node that has just registered may not have its providerID yet, but it has its systemUUID."""
        deleted = {item.record.node.uid for item in self._followed.values()}  # The watch may not have told of it yet.
        states = [state for state in self._view.states.values() if state.node.uid not in deleted]
        ids, uuids = (
            {state.facts.eligibility.machine_id for state in states},
            {state.node.system_uuid for state in states} - {""},
        )
        for machine_id, item in list(self._followed.items()):
            has_node = machine_id in ids or item.record.node.system_uuid in uuids
            if has_node and (item.failures or not item.awaits_first_read):
                self._close(machine_id)

    def _close(self, machine_id: MachineId) -> None:
        record = self._followed.pop(machine_id).record
        if record.audit is Verdict.WRONG:
            self._journal.log.info("live machine has a Node again", **_fields(record))
        times = replace(record.times, updated=moment(self._view.now()))
        self._note(replace(record, audit=closed(record), times=times))

    def _due_scopes(self) -> list[Scope]:
        now = self._tasks.clock() - _LONGEST_YIELD * (self._controller.has_urgent_work and not self._hurried)
        due = (key for key, item in self._followed.items() if (item.due if self._hurried else item.latest) <= now)
        return [scope for scope in dict.fromkeys(key.scope for key in due) if scope not in self._reading]

    def _start_reads(self) -> None:
        if scopes := self._due_scopes():
            machine_ids = (state.facts.eligibility.machine_id for state in self._view.states.values())
            nodes = Counter(machine_id.scope for machine_id in machine_ids if machine_id)
            waiting = iter(scopes)

            def work() -> Task[None]:
                for scope in waiting:
                    yield from self._read(scope, nodes[scope])
                    self._reading.discard(scope)

            self._reading.update(scopes)
            for _ in range(_SCOPES_AT_ONCE):
                self._tasks.spawn(work())

    def _read(self, scope: Scope, nodes: int) -> Task[None]:
        now = self._tasks.clock()
        batch = {key: item for key, item in self._followed.items() if key.scope == scope and item.due <= now}
        ripe = {key for key, item in batch.items() if now >= item.removed_at + self._after}
        questions = {
            key: Question(item.due, partial(_needs_exact, item.record, key in ripe)) for key, item in batch.items()
        }
        answers = (yield from self._reader.read(scope, questions, nodes)) if batch else {}
        if self._view.synced:
            self._close_those_with_a_node()
        for key, answer in answers.items():
            if self._followed.get(key) is batch[key]:
                self._take(key, answer, is_ripe=key in ripe and self._view.synced)

    def _take(self, machine_id: MachineId, answer: Answer, *, is_ripe: bool) -> None:
        item, now = self._followed[machine_id], self._view.now()
        if isinstance(answer, Deferred):
            self._plan(item, answer.retry_at)
            return
        if isinstance(answer, Unknown):
            self._retry(machine_id, answer)
            return
        self._journal.recovered(f"the audit of {machine_id.scope}")
        before, item.failures = item.record, 0
        may_wait = now.steady < item.removed_at + 2 * self._after
        verdict = verdict_on(before, answer, may_wait=may_wait) if is_ripe else before.audit
        item.record = record = replace(with_answer(before, answer, moment(now)), audit=verdict)
        if verdict != before.audit or before.times.checked is None:
            self._note(replace(record, evidence=requests_from([Entry(answer.read, "audit")], now)))
        if verdict is Verdict.WRONG and before.audit is not Verdict.WRONG:
            self._report(record, now.steady - item.removed_at)
        if verdict in (Verdict.CLEARED, Verdict.RESOLVED):
            del self._followed[machine_id]
        else:
            again = now.steady + min(LONGEST_DELAY, self._after) if is_ripe else item.removed_at + self._after
            self._plan(item, again, _GATHER_LATER)

    def _retry(self, machine_id: MachineId, answer: Unknown) -> None:
        item = self._followed[machine_id]
        item.failures += 1
        if item.failures == 1:
            self._journal.trouble(f"the audit of {machine_id.scope}", UnknownInstanceState(answer.message))
        self._plan(item, max(answer.retry_at, self._tasks.clock() + doubling(item.failures)), _GATHER_FIRST)
        if item.failures > _MOST_FAILURES:
            del self._followed[machine_id]

    def _report(self, record: Record, age: float) -> None:
        self._journal.metrics.wrong_deletions.inc()
        who = "nodelife" if record.outcome is Fate.DELETED else "Someone else"
        message = (
            f"{who} deleted the Node {format_duration(age)} ago, and its machine still runs. "
            f"Restart its kubelet, or with --history run `nodelife restore {record.node.name}`."
        )
        self._journal.log.warning("live machine without a Node", **_fields(record), message=message)


def _needs_exact(record: Record, is_ripe: bool, listed: Exists | Gone) -> bool:
    """Deleted machines can stay listed, and a list of VMs has no power states, so no finding rests on a list."""
    if not is_ripe or not may_be_running(record, listed):
        return False
    return record.audit is not Verdict.WRONG or (isinstance(listed, Exists) and listed.machine.power is None)


def _fields(record: Record) -> dict[str, object]:
    return {"node": record.node.name, "uid": record.node.uid, "provider_id": record.resource_id}
