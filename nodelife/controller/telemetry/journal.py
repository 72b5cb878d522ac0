"""Tells what was decided and done, once each: in the log, as an Event, in the metrics and to the listeners."""

import math
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from structlog.typing import FilteringBoundLogger

from nodelife.controller.state import NodeState
from nodelife.controller.telemetry.fields import about, evidence, finding, to_restore
from nodelife.controller.telemetry.listener import Listener
from nodelife.controller.telemetry.metrics import Metrics
from nodelife.core.brakes import Brakes
from nodelife.core.errors import NodelifeError
from nodelife.core.model.decision import Action, Ask, Decision, Now, Phase, Question, Verb
from nodelife.core.model.node import OUT_OF_SERVICE
from nodelife.core.model.pod import Pod
from nodelife.core.model.reasons import Reason
from nodelife.core.text import count, excerpt, format_duration
from nodelife.kube.writer import Event

_EVENTS_QUEUED = 20_000
_NAMES_LOGGED = 20
_DISCARDS_LOGGED_EVERY = 60.0
_PASSING = (Reason.HEARTBEATING, Reason.LISTENING, Reason.CHECKING, Reason.CONFIRMING, Reason.TERMINATING)
_WITHOUT_EVENT = (Reason.NO_WITNESS, Reason.WRITE_FAILED)
_WORDS = {
    Verb.DELETE: ("deleted", "DeletingNode"),
    Verb.EVICT: ("evicted", "EvictingNode"),
    Verb.TAINT: ("tainted", "TaintingNode"),
    Verb.UNTAINT: ("untainted", "UntaintingNode"),
    Verb.BIND: ("changed the binding", "BindingNode"),
    Verb.MARK: ("changed the wrong-ID mark", "MarkingNode"),
}


@dataclass(slots=True)
class Told:
    """What has been said of a Node since its kubelet last renewed."""

    said: set[str] = field(default_factory=set)
    pods: list[str] = field(default_factory=list)
    disks: list[str] = field(default_factory=list)
    seconds_to_release: float | None = None

    def is_new(self, key: str) -> bool:
        is_new = key not in self.said
        self.said.add(key)
        return is_new


class Journal:
    def __init__(self, log: FilteringBoundLogger, metrics: Metrics, clock: Callable[[], float]) -> None:
        self.log, self.metrics, self._clock = log, metrics, clock
        self.now: Callable[[], Now] = lambda: Now(clock(), clock())
        self.events: deque[tuple[float, Event]] = deque(maxlen=_EVENTS_QUEUED)
        self.unsettled: dict[NodeState, float] = {}  # Since when.
        self.listeners: list[Listener] = []
        self.on_write: Callable[[NodeState, Decision], None] = lambda state, decision: None
        self._told: WeakKeyDictionary[NodeState, Told] = WeakKeyDictionary()
        self._troubles: dict[str, str] = {}
        self._discard_logged_at: dict[str, float] = {}
        metrics.oldest_undecided.set_function(
            lambda: max(0, clock() - min(self.unsettled.copy().values(), default=math.inf))
        )

    def told(self, state: NodeState) -> Told:
        return self._told.setdefault(state, Told())

    def decided(self, state: NodeState, previous: Decision | None, episode: str = "") -> None:
        """`episode` is the Lease's stamp, which tells one silence from the next."""
        decision = state.decision
        self.metrics.recount(previous, decision)
        if decision is None or decision.phase is Phase.SETTLED:
            self.unsettled.pop(state, None)
        else:
            self.unsettled.setdefault(state, self._clock())
        if decision and decision.reason is Reason.HEARTBEATING:
            self._told.pop(state, None)
        elif decision and decision.reason not in _PASSING:
            self._announce(state, decision, episode)

    def wrote(self, state: NodeState, as_decided: NodeState, decision: Decision) -> None:
        """`as_decided` is a copy from before the write."""
        verb = decision.verb
        assert verb
        details = to_restore(as_decided) if verb is Verb.DELETE else evidence(as_decided) if verb.disrupts else {}
        self.log.info(_WORDS[verb][0], **about(state, decision), **details)
        if verb is not Verb.MARK:  # The hold has an Event of its own.
            self.event(state, _WORDS[verb][1], f"{decision.reason}: {decision.message}", as_decided.node.version)
        is_first = self.told(state).is_new(f"wrote {verb}")
        self.metrics.wrote(verb, decision.reason, self._clock() - as_decided.facts.silent_at if is_first else None)
        was_evicted = OUT_OF_SERVICE in as_decided.node.our_taints or as_decided.node.has_our_cordon
        if verb is not Verb.UNTAINT or was_evicted:
            self._tell_of(verb, as_decided, decision)
        self.on_write(state, decision)

    def cordoned(self, state: NodeState, as_decided: NodeState, decision: Decision) -> None:
        """The cordon alone: the taint is there already, or follows the release."""
        self.log.info("cordoned", **about(state, decision), **evidence(as_decided))
        self.releasing(state, decision)
        self.on_write(state, decision)

    def write_failed(self, state: NodeState, decision: Decision, error: NodelifeError, *, is_repeat: bool) -> None:
        verb = decision.verb
        assert verb
        self.metrics.write_failures.labels(verb).inc()
        if not is_repeat:
            # A delete that got no reply may have happened, so this line tells as much as that of a deletion.
            details = to_restore(state) if verb is Verb.DELETE else {}
            self.log.error(f"could not {verb}", **about(state, decision), error=str(error), **details)
            self.event(state, f"{_WORDS[verb][1]}Failed", str(error), state.node.version, warning=True)

    def releasing(self, state: NodeState, decision: Decision) -> None:
        """The listeners hear of an eviction whose taint is still to come, or came from another leader."""
        told = self.told(state)
        if f"wrote {Verb.EVICT}" not in told.said and told.is_new("releasing"):
            self._tell_of(Verb.EVICT, state, decision)

    def released(self, state: NodeState, pods: Sequence[Pod], disks: Sequence[str], *, is_whole: bool) -> None:
        """A release `is_whole` when no pod that should leave is left."""
        told, seconds = self.told(state), self._clock() - state.facts.silent_at
        if is_whole and told.seconds_to_release is None:
            told.seconds_to_release = seconds
            self.metrics.release_delay.observe(seconds)
        names, disks = self._add_released(state, pods, disks)
        if not names and not disks:
            return
        self.metrics.pods_released.inc(len(names))
        self.metrics.disks_released.inc(len(disks))
        what = f"{count(len(names), 'pod')} and {count(len(disks), 'disk')}"
        message = f"Released {what}, {format_duration(seconds)} after the Node fell silent."
        self.log.info(
            "released", node=state.node.name, message=message, **_counts(names, disks), seconds=round(seconds, 1)
        )
        self.event(state, "ReleasingNode", message, f"{state.facts.silent_at} {len(told.pods)} {len(told.disks)}")

    def release_refused(self, state: NodeState, what: str, error: NodelifeError, uid: str = "") -> None:
        self.metrics.write_failures.labels(Verb.RELEASE).inc()
        if self.told(state).is_new(f"refused {what} {uid}"):
            self.log.error("could not release", node=state.node.name, what=what, error=str(error))
            self.event(
                state, "ReleasingNodeFailed", f"Could not release {what}: {error}", f"{what} {uid}", warning=True
            )

    def cannot_release(self, why: str) -> None:
        message = "nodelife stops at the taint, and leaves pods and disks to Kubernetes. See `nodelife doctor`."
        self.log.warning("cannot release", message=f"{why} {message}")

    def rehearsed(self, state: NodeState, decision: Decision, verb: Verb, *, retracts: bool) -> bool:
        """True where the log has not told of this yet."""
        told = self.told(state)
        self.metrics.dry_run_actions.labels(verb, decision.reason).inc()
        if verb is not Verb.UNTAINT or Verb.EVICT in state.facts.rehearsed:
            self._tell_of(verb, state, decision)
        if retracts:
            self.log.info("retracted", **about(state, decision), **evidence(state))
            del self._told[state]
            return False
        told.said.add(decision.reason)
        return not verb.disrupts or told.is_new(f"would {decision.action}")

    def would_release(self, state: NodeState, pods: Sequence[Pod], disks: Sequence[str]) -> None:
        self._add_released(state, pods, disks)

    def would(self, state: NodeState, as_decided: NodeState, decision: Decision) -> None:
        verb, told = decision.verb, self.told(state)
        assert verb
        details = evidence(as_decided) if verb.disrupts else {}
        counts = _counts(told.pods, told.disks) if told.pods or told.disks else {}
        self.log.info(
            f"would {decision.action if verb.disrupts else verb}", **about(state, decision), **counts, **details
        )

    def deleted_by_other(self, state: NodeState, decision: Decision | None) -> None:
        self._tell(lambda listener: listener.deleted_by_other(finding(state, decision, self.now())))

    def round_discarded(self, where: str, cause: str, why: str) -> None:
        self.metrics.rounds_discarded.labels(cause).inc()
        if self._clock() >= self._discard_logged_at.get(cause, -math.inf) + _DISCARDS_LOGGED_EVERY:
            self._discard_logged_at[cause] = self._clock()
            self.log.info("threw away a round of proof", cause=cause, message=f"In {where}: {why}.")

    def brakes_changed(self, brakes: Brakes) -> None:
        self.metrics.paused.set(brakes.paused)
        self.metrics.locked.set(brakes.locked_by is not None)
        self.log.info("brakes changed", paused=brakes.paused, locked_by=brakes.locked_by and brakes.locked_by.holder)

    def watch_went_dead(self) -> None:
        self.log.warning("a watch missed a renewal; listing again")

    def trouble(self, subject: str, error: NodelifeError) -> None:
        """Logged when it begins or changes, not at every retry."""
        if self._troubles.get(subject) != str(error):
            self._troubles[subject] = str(error)
            self.log.warning(f"trouble with {subject}", error=str(error))

    def recovered(self, subject: str) -> None:
        if self._troubles.pop(subject, None):
            self.log.info(f"no more trouble with {subject}")

    def fault(self, error: Exception) -> str:
        """Logs an error in our own code, and returns a sentence about it. Its own text may hold a secret."""
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"nodelife failed with {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}."
        self.trouble(f"nodelife itself, in {excerpt(frame.name)}", NodelifeError(message))
        return message

    def _announce(self, state: NodeState, decision: Decision, episode: str) -> None:
        is_about_to_write = decision.verb is not None or decision.step == Ask(Question.PODS)
        is_still_checking = decision.action is Action.KEEP and decision.phase is Phase.WORKING
        if is_about_to_write or is_still_checking or not self.told(state).is_new(decision.reason):
            return
        is_stuck = decision.phase is Phase.STUCK
        if is_stuck or decision.reason is Reason.MALFORMED_PROVIDER_ID:
            self.log.warning(decision.action, **about(state, decision))
        elif decision.action is Action.SKIP and not state.facts.is_silent:
            self.log.debug(decision.action, **about(state, decision))
        elif decision.action is Action.HOLD or not state.facts.rehearsed:
            is_waiting = decision.action in (Action.DELETE, Action.EVICT)
            self.log.info("wait" if is_waiting else decision.action, **about(state, decision))
        if decision.action is Action.HOLD and decision.reason not in _WITHOUT_EVENT:
            self.event(state, decision.reason, decision.message, episode, warning=is_stuck)

    def _add_released(self, state: NodeState, pods: Sequence[Pod], disks: Sequence[str]) -> tuple[list[str], list[str]]:
        told = self.told(state)
        names, new_disks = [str(pod) for pod in pods], [disk for disk in disks if disk not in told.disks]
        told.pods += names
        told.disks += new_disks
        if names or new_disks:
            self._tell(lambda listener: listener.released(state.node, names, new_disks))
        return names, new_disks

    def _tell_of(self, verb: Verb, state: NodeState, decision: Decision) -> None:
        method = {Verb.EVICT: "evicted", Verb.DELETE: "deleted", Verb.UNTAINT: "returned"}.get(verb)
        if method:
            self._tell(lambda listener: getattr(listener, method)(finding(state, decision, self.now())))

    def _tell(self, call: Callable[[Listener], None]) -> None:
        for listener in self.listeners:
            try:
                call(listener)
            except Exception as error:
                self.fault(error)

    def event(self, state: NodeState, reason: str, message: str, episode: str, *, warning: bool = False) -> None:
        self.events.append((self._clock(), Event(state.node.name, state.node.uid, reason, message, warning, episode)))


def _counts(pods: Sequence[str], disks: Sequence[str]) -> dict[str, object]:
    names = {"pod_names": list(pods[:_NAMES_LOGGED]), "disk_names": list(disks[:_NAMES_LOGGED])}
    return {"pods": len(pods), "disks": len(disks)} | {key: value for key, value in names.items() if value}
