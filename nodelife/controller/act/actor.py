"""Hands each Node's next step to the part that takes it."""

from collections.abc import Callable
from functools import partial

from nodelife.controller.act.events import Events
from nodelife.controller.act.fence import Fence
from nodelife.controller.act.nodes import NodeWrites
from nodelife.controller.act.pod_lists import PodLists
from nodelife.controller.act.pods import PodDeletions
from nodelife.controller.act.queue import Job, Rank, WriteQueue
from nodelife.controller.agenda import Work
from nodelife.controller.observe.view import View
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import Task
from nodelife.core.model.decision import Verb

_RANKS = {
    Verb.UNTAINT: Rank.TAKE_BACK,
    Verb.BIND: Rank.ANNOTATE,
    Verb.MARK: Rank.ANNOTATE,
    Verb.CORDON: Rank.CORDON,
    Verb.FREE_DISKS: Rank.FREE_DISKS,
    Verb.DETACH: Rank.FREE_DISKS,
    Verb.TAINT: Rank.TAINT,
    Verb.DELETE: Rank.DELETE,
}


class Actor:
    def __init__(
        self,
        view: View,
        fence: Fence,
        queue: WriteQueue,
        nodes: NodeWrites,
        lists: PodLists,
        pods: PodDeletions,
        events: Events,
    ) -> None:
        self._view, self._fence, self._queue = view, fence, queue
        self.nodes, self._lists, self._pods, self.events = nodes, lists, pods, events

    @property
    def writing(self) -> bool:
        """Whether writes to Nodes or pods are under way."""
        return self._queue.is_busy or (self._lists.is_busy and not self.stopping)

    @property
    def stopping(self) -> bool:
        return self._queue.stopping

    def stop(self) -> None:
        """Starts no more writes to Nodes or pods."""
        self._queue.stopping = True

    def start(self) -> None:
        queue, writes = self._queue, self._view.agenda.writes
        for state in writes.all() if writes and self._view.synced and not self.stopping else ():
            self._take(state)
        queue.start()
        if self._lists.is_busy:
            self._lists.start(
                others_are_coming=queue.has(Rank.CORDON, Rank.FREE_DISKS),
                others_are_deleting=queue.has(Rank.POD_WITH_DISK, Rank.POD),
            )
        self._lists.disks.start()
        self.events.start(others_are_writing=self.writing)

    def _take(self, state: NodeState) -> None:
        assert state.decision and state.decision.verb
        verb = state.decision.verb
        self._view.agenda.begin(Work.of(verb), [state])
        done: Callable[[], None] = partial(self._end, Work.of(verb), state)
        if verb is Verb.LIST_PODS:
            self._lists.add(state, done)
        elif verb is Verb.DETACH and state.attachments is None:
            self._lists.disks.find_attachments(state, done)
        elif verb is Verb.DELETE_PODS:
            self._pods.begin(state, done)
        else:
            self._queue.add(Job(_RANKS[verb], state, verb, partial(self._write, state, verb), done))

    def _write(self, state: NodeState, verb: Verb) -> Task[None]:
        if (yield from self.nodes.write(state)):
            self._queue.worked(_RANKS[verb])

    def _end(self, work: Work, state: NodeState) -> None:
        self._view.agenda.end(work, [state])
        if work is Work.DISRUPTING:
            self._fence.settle(state)
