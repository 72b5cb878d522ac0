"""Patches and deletes Nodes."""

import contextlib
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary, WeakSet

from nodelife.controller.act.fence import Fence, NotSent
from nodelife.controller.act.rights import Rights
from nodelife.controller.setbacks import LONGEST_WRITE_RETRY
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import CLUSTER_READS, Task
from nodelife.controller.workspace import Workspace
from nodelife.core.decide import after_waiting
from nodelife.core.model.decision import Decision, Delete, Patch, Verb
from nodelife.core.model.node import OUT_OF_SERVICE, Node
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.writer import ClusterWriter

_REPEATS_THAT_MAKE_A_FIGHT = 2
_REFUSALS = (400, 403, 422)


def refresh_node(workspace: Workspace, reader: ClusterReader, state: NodeState, written_to: Node) -> Task[bool]:
    """After a conflict or a 404: reads the Node again, unless the watch has told already. True if it has changed."""
    if not workspace.view.has(state) or state.node.version != written_to.version:
        return True
    with contextlib.suppress(KubeError):
        current = yield from workspace.tasks.call_cluster(CLUSTER_READS, lambda: reader.node(written_to.name))
        if current is None or current.version != written_to.version:
            if workspace.view.has(state):
                workspace.view.node_changed(written_to.name, current)
            return True
    return False


class NodeWrites:
    def __init__(
        self, workspace: Workspace, reader: ClusterReader, writer: ClusterWriter, fence: Fence, rights: Rights
    ) -> None:
        self._workspace, self._reader, self._writer = workspace, reader, writer
        self._fence, self._rights = fence, rights
        self._last_writes: WeakKeyDictionary[NodeState, tuple[str, float, int]] = WeakKeyDictionary()
        self._deleting: WeakSet[NodeState] = WeakSet()  # The delete is on its way.
        self._deleted: WeakSet[NodeState] = WeakSet()
        self._maybe_deleted: WeakKeyDictionary[NodeState, Decision] = WeakKeyDictionary()  # The delete got no reply.

    def write(self, state: NodeState, decision: Decision, step: Patch | Delete) -> Task[bool]:
        """True where the write was made. Raises NotSent."""
        workspace, before = self._workspace, replace(state)
        is_first_write = step.verb.disrupts and self._fence.cap.mark_written(state)
        was_delayed = workspace.setbacks.apply(state, decision) is not decision
        workspace.setbacks.trying(step.verb, workspace.clock())
        try:
            if isinstance(step, Delete):
                yield from self._delete(state, decision)
            elif not (yield from self._patch(state, step)):
                return False
        except (KubeError, NotSent) as error:
            # Any failure but a refusal may have come after the write.
            if is_first_write and (isinstance(error, NotSent) or 400 <= error.status < 500):
                self._fence.cap.mark_unwritten(state)
            if isinstance(error, NotSent):
                raise
            yield from self._recover(state, before.node, decision, error)
            return False
        if step.verb is Verb.EVICT and was_delayed:
            workspace.view.update(state, after_waiting(state.facts))
        if (refusal := workspace.cordon_refusal(state)) and step.verb.disrupts:
            self._rights.cordon_refused(refusal)
        is_cordon_only = step.verb is Verb.EVICT and not refusal and not _adds_out_of_service(step, before.node)
        (workspace.journal.cordoned if is_cordon_only else workspace.journal.wrote)(state, before, decision)
        self._note_success(state, step.verb, "cordon" if is_cordon_only else step.verb)
        return True

    def is_ours_to_report(self, state: NodeState) -> bool:
        """For a Node that has left the cluster: whether we deleted it, or will know in a moment."""
        if (decision := self._maybe_deleted.pop(state, None)) and state.facts.is_silent:
            self._deleted.add(state)
            self._workspace.journal.wrote(state, state, decision)
        return state in self._deleting or state in self._deleted

    def _patch(self, state: NodeState, step: Patch) -> Task[bool]:
        workspace, node = self._workspace, state.node
        write = partial(self._writer.edit, node, step.edit)
        try:
            written = yield from (self._fence.disrupt(state, write) if step.verb.disrupts else self._fence.send(write))
        except KubeError as error:
            if not step.edit.cordon or error.status not in _REFUSALS:
                raise
            # An admission policy may allow the taint and refuse the cordon. The next write tells.
            workspace.cordon_refusals[state] = error, state.facts.silent_at
            without_cordon = workspace.decide_regardless_of_setbacks(state).step
            return isinstance(without_cordon, Patch) and (yield from self._patch(state, without_cordon))
        if step.edit.cordon:
            self._rights.cordon_worked()
        if workspace.view.has(state):
            workspace.view.node_changed(node.name, written)
        return True

    def _delete(self, state: NodeState, decision: Decision) -> Task[None]:
        node, view = state.node, self._workspace.view
        self._deleting.add(state)
        try:
            yield from self._fence.disrupt(state, lambda: self._writer.delete(node))
        except (KubeError, NotSent) as error:
            may_have_worked = isinstance(error, KubeError) and not 400 <= error.status < 500
            if may_have_worked and view.has(state):
                self._maybe_deleted[state] = decision
            elif not may_have_worked and not view.has(state) and state not in self._deleted:
                self._workspace.journal.deleted_by_other(state, decision)
            if not may_have_worked or view.has(state):
                raise
        finally:
            self._deleting.discard(state)
        self._deleted.add(state)
        self._maybe_deleted.pop(state, None)
        view.update(state, replace(state.facts, node=replace(state.node, deleting=True)))

    def _note_success(self, state: NodeState, verb: Verb, change: str) -> None:
        """A webhook or another controller may undo each write, and that must not become a fight."""
        workspace, now = self._workspace, self._workspace.clock()
        last_change, at, repeats = self._last_writes.get(state, (None, now, 0))
        repeats = repeats + 1 if last_change == change and now - at < 2 * LONGEST_WRITE_RETRY else 0
        self._last_writes[state] = change, now, repeats
        is_fight = repeats >= _REPEATS_THAT_MAKE_A_FIGHT
        if workspace.setbacks.write_worked(state, verb, forgive=not is_fight):
            for other in workspace.view.states.values():
                workspace.agenda.touch(other)
        if is_fight:
            workspace.setbacks.delay_write(state, "Something keeps undoing nodelife's change to the Node.", now)

    def _recover(self, state: NodeState, node: Node, decision: Decision, error: KubeError) -> Task[None]:
        workspace = self._workspace
        if error.status in (404, 409) and (yield from refresh_node(workspace, self._reader, state, node)):
            return
        assert decision.verb
        workspace.cordon_refusals.pop(state, None)  # It was not only the cordon.
        is_repeat = workspace.setbacks.last_write_failure(state) == str(error)
        workspace.journal.write_failed(state, decision, error, is_repeat=is_repeat)
        workspace.setbacks.write_failed(state, decision.verb, error, workspace.clock())


def _adds_out_of_service(step: Patch | Delete, node: Node) -> bool:
    return isinstance(step, Patch) and OUT_OF_SERVICE in set(step.edit.taints or ()) - set(node.taints)
