"""Takes the place of the writers in a dry run: it tells what they would do, and the step then counts as taken."""

from collections.abc import Callable
from dataclasses import replace

from nodelife.controller.act.fence import Fence
from nodelife.controller.act.workloads import Workloads, list_workloads
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import Task
from nodelife.controller.workspace import Workspace
from nodelife.core.facts import Leftovers
from nodelife.core.model.decision import Decision, Verb
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader


class DryRun:
    def __init__(self, workspace: Workspace, reader: ClusterReader, fence: Fence) -> None:
        self._workspace, self._reader, self._fence = workspace, reader, fence
        self._unlisted: list[tuple[NodeState, NodeState, Decision]] = []
        self._resumed: dict[NodeState, Callable[[], None]] = {}
        self._listing = False

    @property
    def is_busy(self) -> bool:
        return self._listing or bool(self._unlisted or self._resumed)

    def rehearse(self, state: NodeState, decision: Decision) -> None:
        assert decision.verb
        workspace, facts = self._workspace, state.facts
        verb = Verb.EVICT if decision.verb is Verb.RELEASE else decision.verb
        retracts = verb is Verb.UNTAINT and any(earlier.disrupts for earlier in facts.rehearsed)
        is_new = workspace.journal.rehearsed(state, decision, verb, retracts=retracts)
        if is_new and verb is Verb.EVICT and workspace.policy.release:
            self._unlisted.append((state, replace(state), decision))
        elif is_new:
            workspace.journal.would(state, state, decision)
        if verb.disrupts:
            self._fence.cap.mark_written(state)
        workspace.view.update(state, replace(facts, rehearsed=_after(facts.rehearsed, verb)))

    def resume(self, state: NodeState, done: Callable[[], None]) -> None:
        """For a Node that someone has evicted already. There may be nothing left to release."""
        self._resumed[state] = done

    def start(self) -> None:
        if self._resumed and not self._listing:
            self._listing, resumed, self._resumed = True, self._resumed, {}
            self._workspace.tasks.spawn(self._see_what_is_left(resumed))
        if self._unlisted and not self._listing:
            self._listing, waiting, self._unlisted = True, self._unlisted, []
            self._workspace.tasks.spawn(self._tell_with_workloads(waiting))

    def _list(self, states: list[NodeState]) -> Task[dict[NodeState, Workloads]]:
        try:
            found = yield from list_workloads(self._workspace, self._reader, states)
        except KubeError as error:
            self._workspace.journal.trouble("the list of pods", error)
            return {}
        self._workspace.journal.recovered("the list of pods")
        return found

    def _see_what_is_left(self, resumed: dict[NodeState, Callable[[], None]]) -> Task[None]:
        workspace = self._workspace
        found = yield from self._list(list(resumed))
        for state, done in resumed.items():
            decision = workspace.decide(state)
            if state not in found or not (found[state].leaving or state.node.volumes_in_use):
                now = workspace.clock()
                workspace.view.update(state, replace(state.facts, leftovers=Leftovers(now, now)))
            elif decision.verb is Verb.RELEASE:
                self.rehearse(state, decision)
            done()
        self._listing = False

    def _tell_with_workloads(self, waiting: list[tuple[NodeState, NodeState, Decision]]) -> Task[None]:
        journal = self._workspace.journal
        found = yield from self._list([state for state, _, _ in waiting])
        for state, as_decided, decision in waiting:
            if workloads := found.get(state):
                journal.would_release(state, [*workloads.leaving, *workloads.staying], workloads.disks)
            journal.would(state, as_decided, decision)
        self._listing = False


def _after(rehearsed: frozenset[Verb], verb: Verb) -> frozenset[Verb]:
    """Taking the marks back and disrupting the Node undo each other."""
    if verb is Verb.UNTAINT:
        return frozenset(earlier for earlier in rehearsed if not earlier.disrupts) | {verb}
    return (rehearsed - {Verb.UNTAINT} if verb.disrupts else rehearsed) | {verb}
