"""Tells of notices and drains: as the Node's decision, in the log, as Events, in the metrics and to the records."""

from collections.abc import Mapping, Sequence

from nodelife.controller.loop import Controller
from nodelife.controller.telemetry.fields import counts
from nodelife.core.model.decision import Action, Decision, Fate
from nodelife.core.model.pod import Pod
from nodelife.core.model.reasons import Reason
from nodelife.core.text import count, format_duration
from nodelife.notice.course import Course
from nodelife.notice.mark import DrainState, Mark
from nodelife.notice.pods import BUDGETS_YIELD_AT
from nodelife.notice.wording import decision_for, describe_blocked

_STATES = {Reason.DRAIN_BLOCKED: "blocked", Reason.DRAINED: "drained"}


class Telling:
    def __init__(self, controller: Controller, *, acts: bool) -> None:
        self._controller, self._journal, self._acts = controller, controller.journal, acts
        metrics = self._journal.metrics
        self._notices = metrics.gauge("notices", "Nodes by their most urgent notice from Azure.", "type", "state")
        self._blocked = metrics.gauge("drains_blocked", "Nodes whose drain a disruption budget blocks.")
        self._pods = metrics.counter("pods_drained", "Pods that a drain evicted, or deleted past a budget.", "how")
        for how in ("evicted", "deleted"):
            self._pods.labels(how)

    def show(self, course: Course) -> None:
        """Only the replica that decides counts and announces, so that nothing is told twice."""
        decision, notice = decision_for(course, acts=self._acts), course.plan.notice
        is_skipped = course.state.facts.eligibility.skip and not course.plan.step.drains
        if (shown := None if is_skipped else decision) != course.state.drain:
            course.state.drain = shown
            if self._controller.view.has(course.state):
                self._controller.view.touch(course.state)
        if not (decision and notice and self._controller.deciding):
            self._count(course, None)
            return
        event = course.plan.mark or notice  # The mark stays the same while the condition is Unknown.
        self._count(course, (event.type, _state_of(decision)))
        emptying, occasion = course.emptying, f"{event.type} {event.id}"
        if not self._acts:
            return
        if decision.action is Action.HOLD or not (course.plan.step.drains or course.is_closed):
            self._say(course, "AdvanceNotice", decision.message, f"{occasion} {notice.not_before} {decision.reason}")
        elif emptying and emptying.blocked:
            self._say(course, "DrainBlocked", decision.message, f"{occasion} {sorted(emptying.blocked)}", warning=True)
        failure = emptying.failure if emptying else ""
        if failure and self._say(course, "DrainingNodeFailed", failure, f"{occasion} pods", warning=True):
            self._journal.metrics.write_failures.labels(Action.DRAIN).inc()

    def write_failed(self, course: Course) -> None:
        self._journal.metrics.write_failures.labels(Action.DRAIN).inc()
        self._say(course, "DrainingNodeFailed", course.write_failure, course.write_failure, warning=True)

    def marked(self, course: Course, before: Mark | None, mark: Mark | None, *, changed_taint: bool) -> None:
        if mark is None and changed_taint:
            message = "The notice has gone, and the kubelet is heartbeating."
            self._tell_of_write(course, "untainted", "UntaintingNode", Reason.NOTICE_OVER, message)
        elif mark and mark.state is DrainState.DRAINING and changed_taint:
            message = f"{course.plan.notice or mark.type}. The Node is closed, and its pods are being evicted."
            self._tell_of_write(course, "draining", "DrainingNode", Reason.DRAINING, message)
            course.state.drained = ()
            self._journal.tell(Fate.DRAINED, course.state, decision_for(course, acts=True))
        elif mark and mark.state is DrainState.DRAINED and not (before and before.state is DrainState.DRAINED):
            left = mark.deadline - self._controller.view.now().cluster
            when = f"{format_duration(abs(left))} {'before' if left >= 0 else 'after'} the deadline of the {mark.type}"
            self._tell_of_write(course, "drained", "DrainedNode", Reason.DRAINED, f"The pods have left, {when}.")

    def moved(self, course: Course, evicted: Sequence[Pod], deleted: Sequence[Pod]) -> None:
        for how, pods in (("evicted", evicted), ("deleted", deleted)):
            if not (names := [str(pod) for pod in pods]):
                continue
            course.state.drained += tuple(names)
            self._journal.tell(Fate.DRAINED, course.state, decision_for(course, acts=True))
            if not self._controller.dry_run:
                self._pods.labels(how).inc(len(names))
                self._journal.log.info(f"{how} pods", node=course.state.node.name, **_counts(names))

    def overran(self, course: Course, budgets: Mapping[str, list[str]]) -> None:
        if budgets:
            message = (
                f"{describe_blocked(budgets)} The machine goes within {BUDGETS_YIELD_AT}s, so nodelife deleted "
                f"{count(len({pod for pods in budgets.values() for pod in pods}), 'pod')}, with time to stop."
            )
            self._journal.log.warning("overran a budget", node=course.state.node.name, message=message)
            self._journal.event(course.state, "DrainOverranBudget", message, str(budgets), warning=True)

    def _tell_of_write(self, course: Course, line: str, event: str, reason: Reason, message: str) -> None:
        """A dry run tells of a drain once, when it knows the pods."""
        journal, node = self._journal, course.state.node
        if not self._controller.dry_run:
            journal.log.info(line, node=node.name, reason=reason, message=message)
            journal.event(course.state, event, message, node.version)
            if reason is not Reason.DRAINED:
                journal.metrics.wrote(Action.DRAIN if reason is Reason.DRAINING else Action.UNTAINT, reason, None)
        elif reason is Reason.DRAINED and course.plan.notice:
            journal.metrics.dry_run_actions.labels(Action.DRAIN, Reason.DRAINING).inc()
            message, pods = f"{course.plan.notice}.", _counts(course.state.drained)
            journal.log.info("would drain", node=node.name, reason=Reason.DRAINING, message=message, **pods)

    def _count(self, course: Course, labels: tuple[str, str] | None) -> None:
        for counted, change in ((course.counted_as, -1), (labels, 1)):
            if counted and course.counted_as != labels:
                self._notices.labels(*counted).inc(change)
                self._blocked.inc(change * (counted[1] == "blocked"))
        course.counted_as = labels

    def _say(self, course: Course, reason: str, message: str, occasion: str, *, warning: bool = False) -> bool:
        """Once for each occasion. True where it was news."""
        said, state, log = course.said, course.state, self._journal.log
        if is_news := said.get(reason) != occasion:
            said[reason] = occasion
            (log.warning if warning else log.info)("notice", node=state.node.name, reason=reason, message=message)
            self._journal.event(state, reason, message, occasion, warning=warning)
        return is_news


def _state_of(decision: Decision) -> str:
    others = {Action.DRAIN: "draining", Action.HOLD: "waiting"}
    return _STATES.get(decision.reason) or others.get(decision.action, "reported")


def _counts(pods: Sequence[str]) -> dict[str, object]:
    return {key: value for key, value in counts(pods, ()).items() if key != "disks"}
