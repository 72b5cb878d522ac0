"""Backoff after failed reads and writes. A setback only ever delays the step that `decide` chose."""

import math
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from nodelife.controller.state import NodeState
from nodelife.core.backoff import FIRST_DELAY, LONGEST_DELAY, doubling
from nodelife.core.model.answers import Deferred, Priority, Unknown
from nodelife.core.model.decision import Action, Ask, Decision, Phase, Question, Verb
from nodelife.core.model.reasons import Reason
from nodelife.kube.client import KubeError

_ABOUT_THE_CLUSTER = (Question.PODS, Question.DISKS)
_QUEUE_BEHIND_OTHERS = 1.0  # When a gate reopens, Nodes whose read failed go last, so they cannot starve the rest.
_FIRST_WRITE_RETRY, LONGEST_WRITE_RETRY = 1.0, 60.0
_FAILING_NODES_THAT_STOP_ALL = 4
_TURN_FOR_AN_UNTRIED_NODE = 5.0


@dataclass(frozen=True, slots=True)
class Setback:
    """Why a step waits until `retry_at`. With no reason, it only waits for our own limiter."""

    reason: Reason | None
    message: str
    since: float
    retry_at: float
    failures: int = 0


@dataclass(slots=True)
class _Streak:
    """Writes of one kind that have failed since the last success, and that Node after Node would go on to fail."""

    since: float
    message: str = ""
    uids: set[str] = field(default_factory=set)
    tried_at: float = -math.inf
    tries: int = 0
    may_spare_others: bool = False  # An admission webhook or policy may protect only some Nodes.

    @property
    def stops_all(self) -> bool:
        return len(self.uids) >= _FAILING_NODES_THAT_STOP_ALL


class Setbacks:
    def __init__(self) -> None:
        self._reads: WeakKeyDictionary[NodeState, Setback] = WeakKeyDictionary()
        self._writes: WeakKeyDictionary[NodeState, Setback] = WeakKeyDictionary()
        self._streaks: dict[Verb, _Streak] = {}

    def apply(self, state: NodeState, decision: Decision) -> Decision:
        step, verb = decision.step, decision.verb
        if verb:
            setback = self._of_write(state, verb)
        else:
            setback = (
                self._reads.get(state) if isinstance(step, Ask) and step.question not in _ABOUT_THE_CLUSTER else None
            )
        if setback is None:
            return decision
        decision = replace(decision, due=max(setback.retry_at, decision.due or -math.inf))
        is_verification = isinstance(step, Ask) and step.priority is Priority.BACKGROUND
        if setback.reason is None or is_verification or (decision.reason is Reason.WRONG_ID and not verb):
            return decision
        # Witnesses that Azure denied either renew or fall silent within seconds.
        phase = Phase.WORKING if setback.reason is Reason.NO_WITNESS else Phase.STUCK
        held = replace(decision, action=Action.HOLD, reason=setback.reason, message=setback.message, phase=phase)
        return replace(held, stuck_since=setback.since)

    def clear(self, state: NodeState) -> None:
        self._reads.pop(state, None)
        self._writes.pop(state, None)

    def of_read(self, state: NodeState) -> Setback | None:
        return self._reads.get(state)

    def set_read(self, state: NodeState, setback: Setback | None) -> None:
        if setback:
            self._reads[state] = setback
        else:
            self._reads.pop(state, None)

    def no_answer(self, state: NodeState, answer: Unknown | Deferred) -> None:
        before = self._reads.get(state)
        if isinstance(answer, Deferred):
            self._reads[state] = replace(before or Setback(None, "", answer.retry_at, 0), retry_at=answer.retry_at)
            return
        failures, retry_at = before.failures if before else 0, answer.retry_at
        if answer.read:
            failures += 1
            retry_at = max(retry_at + _QUEUE_BEHIND_OTHERS, answer.read.answered_at + doubling(failures))
        since = before.since if before and before.reason else answer.since
        self._reads[state] = Setback(Reason.AZURE_UNKNOWN, answer.message, since, retry_at, failures)

    def read_failed(
        self,
        state: NodeState,
        reason: Reason,
        message: str,
        now: float,
        first_wait: float = FIRST_DELAY,
        longest: float = LONGEST_DELAY,
    ) -> None:
        self._reads[state] = _after(self._reads.get(state), reason, message, now, first_wait, longest)

    def last_write_failure(self, state: NodeState) -> str | None:
        return setback.message if (setback := self._writes.get(state)) else None

    def delay_write(self, state: NodeState, message: str, now: float, at_least: float = 0) -> None:
        setback = _after(
            self._writes.get(state), Reason.WRITE_FAILED, message, now, _FIRST_WRITE_RETRY, LONGEST_WRITE_RETRY
        )
        self._writes[state] = replace(setback, retry_at=max(setback.retry_at, now + at_least))

    def write_failed(self, state: NodeState, verb: Verb, error: KubeError, now: float) -> None:
        self.delay_write(state, str(error), now, error.retry_after)
        streak = self._streaks.setdefault(verb, _Streak(now))
        streak.message, streak.tried_at = str(error), now
        streak.may_spare_others = "admission" in streak.message.lower()
        if not streak.stops_all:
            streak.uids.add(state.node.uid)

    def trying(self, verb: Verb, now: float) -> None:
        """While writes of this kind are stopped, one Node at a time finds out whether they work again."""
        if (streak := self._streaks.get(verb)) and streak.stops_all:
            streak.tried_at, streak.tries = now, streak.tries + 1

    def write_worked(self, state: NodeState, verb: Verb, *, forgive: bool) -> bool:
        """True where this ends a backoff that all Nodes shared."""
        if forgive:
            self._writes.pop(state, None)
        streak = self._streaks.pop(verb, None)
        return streak is not None and streak.stops_all

    def _of_write(self, state: NodeState, verb: Verb) -> Setback | None:
        """A Node that has not failed itself gets its turn soon, so that a few that always fail cannot starve it."""
        own, streak = self._writes.get(state), self._streaks.get(verb)
        if streak is None or not streak.stops_all or (own is None and streak.may_spare_others):
            return own
        if own is None:
            return Setback(
                Reason.WRITE_FAILED, streak.message, streak.since, streak.tried_at + _TURN_FOR_AN_UNTRIED_NODE
            )
        shared_wait = doubling(streak.tries + 1, _TURN_FOR_AN_UNTRIED_NODE + 1, LONGEST_WRITE_RETRY)
        return replace(own, retry_at=max(own.retry_at, streak.tried_at + shared_wait))


def _after(before: Setback | None, reason: Reason, message: str, now: float, first: float, longest: float) -> Setback:
    since, failures = (before.since, before.failures + 1) if before and before.reason else (now, 1)
    return Setback(reason, message, since, now + doubling(failures, first, longest), failures)
