"""The one way to the writers of Nodes, pods and Events. A dry run has none of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from nodelife.controller.act.dry_run import DryRun
from nodelife.controller.act.events import Events
from nodelife.controller.act.fence import Fence
from nodelife.controller.act.nodes import NodeWrites
from nodelife.controller.act.queue import Job, Rank, WriteQueue
from nodelife.controller.act.release import Releases
from nodelife.controller.act.rights import Rights
from nodelife.controller.agenda import Work
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import Task
from nodelife.controller.workspace import Workspace
from nodelife.core.model.decision import Delete, Patch, Verb
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.writer import ClusterWriter

_RANKS = {
    Verb.UNTAINT: Rank.TAKE_BACK,
    Verb.BIND: Rank.ANNOTATE,
    Verb.MARK: Rank.ANNOTATE,
    Verb.TAINT: Rank.EVICT,
    Verb.EVICT: Rank.EVICT,
    Verb.DELETE: Rank.DELETE,
}


@dataclass(frozen=True, slots=True)
class _Writers:
    nodes: NodeWrites
    releases: Releases
    events: Events


class Actor:
    def __init__(
        self, workspace: Workspace, reader: ClusterReader, writer: ClusterWriter | None, fence: Fence, rights: Rights
    ) -> None:
        self._workspace, self._fence = workspace, fence
        self._queue = queue = WriteQueue(workspace, fence)
        self._writers: _Writers | DryRun = DryRun(workspace, reader, fence)
        if writer:
            nodes = NodeWrites(workspace, reader, writer, fence, rights)
            releases = Releases(workspace, reader, writer, fence, queue, rights)
            self._writers = _Writers(nodes, releases, Events(workspace, writer, fence))

    @property
    def writing(self) -> bool:
        """Whether writes to Nodes or pods are under way."""
        return (
            self._queue.is_busy
            or (self._writers if isinstance(self._writers, DryRun) else self._writers.releases).is_busy
        )

    @property
    def announcing(self) -> bool:
        return isinstance(self._writers, _Writers) and self._writers.events.is_busy

    @property
    def stopping(self) -> bool:
        return self._queue.stopping

    def stop(self) -> None:
        """Starts no more writes to Nodes or pods."""
        self._queue.stopping = True

    def start(self) -> None:
        workspace, writers = self._workspace, self._writers
        if workspace.agenda.writes and workspace.view.synced and not self.stopping:
            for state in workspace.agenda.writes.within(True):
                self._take(state)
        if isinstance(writers, DryRun):
            self._queue.start()
            writers.start()
            workspace.journal.events.clear()
            return
        self._queue.start()
        writers.releases.start()
        writers.events.start(others_are_writing=self.writing)

    def node_left(self, state: NodeState) -> bool:
        """True where it was we who deleted the Node."""
        if isinstance(self._writers, DryRun):
            return False
        self._writers.releases.after_node(state)
        return self._writers.nodes.is_ours_to_report(state)

    def _take(self, state: NodeState) -> None:
        assert state.decision and state.decision.verb
        agenda, verb = self._workspace.agenda, state.decision.verb
        work = Work.DISRUPTING if verb.disrupts else Work.UPKEEP
        agenda.begin(work, [state])
        done: Callable[[], None] = partial(self._end, work, state)
        if verb is Verb.RELEASE and isinstance(self._writers, _Writers):
            self._workspace.journal.releasing(state, state.decision)
            self._writers.releases.add(state, done)
        elif verb is Verb.RELEASE and isinstance(self._writers, DryRun):
            self._writers.resume(state, done)
        else:
            self._queue.add(
                Job(_RANKS[verb], state, partial(self._is_next, state, verb), partial(self._write, state), done)
            )

    def _is_next(self, state: NodeState, verb: Verb) -> bool:
        decision = self._workspace.decide(state)
        return self._workspace.view.has(state) and decision.verb is verb and decision.is_due(self._workspace.clock())

    def _write(self, state: NodeState) -> Task[None]:
        # The log and the Event give the finding, and not the last failure.
        decision, writers = self._workspace.decide_regardless_of_setbacks(state), self._writers
        step = decision.step
        if isinstance(writers, DryRun):
            if decision.verb:
                self._queue.worked(_RANKS[decision.verb])
                writers.rehearse(state, decision)
        elif isinstance(step, Patch | Delete) and (yield from writers.nodes.write(state, decision, step)):
            self._queue.worked(_RANKS[step.verb])
            if isinstance(step, Delete) and not state.node.finalizers:
                writers.releases.after_node(state)

    def _end(self, work: Work, state: NodeState) -> None:
        self._workspace.agenda.end(work, [state])
        if work is Work.DISRUPTING:
            self._fence.settle(state)
