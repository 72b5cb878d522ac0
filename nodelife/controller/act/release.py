"""Releases evicted Nodes: empties volumesInUse, and deletes their pods, those with disks first.

Nothing is stored about a release. Every step starts from the cluster's state, so the next leader can resume it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from nodelife.controller.act.fence import Fence
from nodelife.controller.act.nodes import refresh_node
from nodelife.controller.act.pods import Pass, PodDeletions
from nodelife.controller.act.queue import Job, Rank, WriteQueue
from nodelife.controller.act.rights import Rights
from nodelife.controller.act.workloads import Workloads, list_workloads
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import Task, sleep_until
from nodelife.controller.workspace import Workspace
from nodelife.core.backoff import doubling
from nodelife.core.decide import may_release_without_node
from nodelife.core.facts import Leftovers, Refusal
from nodelife.core.model.decision import Verb
from nodelife.core.model.pod import Pod
from nodelife.core.model.reasons import Reason
from nodelife.core.text import count
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.writer import ClusterWriter

_GATHER_FOR = 1.0  # How long a Node waits for others that are being evicted, so that they share one list.
_LONGEST_WAIT_FOR_PROOFS, _POLL = 30.0, 0.25
_TRIES_ON_CONFLICT = 8  # Kubernetes and the neighbours all write to a Node that has just been cordoned.
_FIRST_RETRY, _LONGEST_RETRY = 2.0, 60.0


class Releases:
    def __init__(
        self,
        workspace: Workspace,
        reader: ClusterReader,
        writer: ClusterWriter,
        fence: Fence,
        queue: WriteQueue,
        rights: Rights,
    ) -> None:
        self._workspace, self._reader, self._writer = workspace, reader, writer
        self._fence, self._queue, self._rights = fence, queue, rights
        self._unlisted: dict[NodeState, tuple[float, Callable[[], None]]] = {}
        self._listing = False
        self._pods = PodDeletions(workspace, writer, fence, queue, rights)
        self._disk_failures: WeakKeyDictionary[NodeState, KubeError] = WeakKeyDictionary()

    @property
    def is_busy(self) -> bool:
        return self._listing or bool(self._unlisted)

    def add(self, state: NodeState, done: Callable[[], None]) -> None:
        def await_list() -> None:
            self._unlisted[state] = self._workspace.clock(), done

        if state.node.volumes_in_use:
            wanted = partial(self._is_wanted, state)
            self._queue.add(Job(Rank.FREE_DISKS, state, wanted, partial(self._free_disks, state), await_list))
        else:
            await_list()

    def start(self) -> None:
        if not self._unlisted or self._listing:
            return
        waited = self._workspace.clock() - next(iter(self._unlisted.values()))[0]
        if waited >= _GATHER_FOR or not self._queue.has(Rank.EVICT, Rank.FREE_DISKS):
            self._listing, waiting, self._unlisted = True, self._unlisted, {}
            self._workspace.tasks.spawn(self._list({state: done for state, (_, done) in waiting.items()}))

    def after_node(self, state: NodeState) -> None:
        """The Node is gone, so the pods that tolerate the taint can go without being put back."""
        self._delete_after_node(state, self._forget_staying(state))

    def _is_wanted(self, state: NodeState, *, after_node: bool = False) -> bool:
        workspace = self._workspace
        if workspace.view.has(state) and not after_node:
            decision = workspace.decide(state)
            return decision.verb is Verb.RELEASE and decision.is_due(workspace.clock())
        # A new Node of that name would run the pods that are bound to the name.
        has_successor = workspace.view.states.get(state.node.name) not in (None, state)
        return not has_successor and may_release_without_node(
            state.facts, workspace.policy, workspace.brakes, workspace.now()
        )

    def _free_disks(self, state: NodeState) -> Task[None]:
        workspace = self._workspace
        for _ in range(_TRIES_ON_CONFLICT):
            node = state.node
            if not (workspace.view.has(state) and node.volumes_in_use and self._is_wanted(state)):
                return
            try:
                self._fence.cap.mark_written(state)
                written = yield from self._fence.disrupt(state, partial(self._writer.empty_volumes_in_use, node))
            except KubeError as error:
                if error.status in (404, 409) and (yield from refresh_node(workspace, self._reader, state, node)):
                    continue
                self._rights.doubt(error)
                workspace.journal.release_refused(state, "volumesInUse", error)
                if error.status in (0, 429) or error.status >= 500:  # A plain refusal must not keep the Node for good.
                    self._disk_failures[state] = error
                return
            if workspace.view.has(state):
                workspace.view.node_changed(node.name, written)
            return

    def _list(self, waiting: dict[NodeState, Callable[[], None]]) -> Task[None]:
        workspace, wanted = self._workspace, [state for state in waiting if self._is_wanted(state)]
        found: dict[NodeState, Workloads] = {}
        try:
            if wanted and not self._queue.stopping:
                found = yield from list_workloads(workspace, self._reader, wanted)
        except KubeError as error:
            self._cannot_list(wanted, error)
        self._listing = False
        yield from self._await_fresh_proofs(list(found))
        for state, done in waiting.items():
            if workloads := found.get(state):
                attempt = Pass(state, workloads.leaving, partial(self._is_wanted, state))
                self._pods.begin(attempt, None, partial(self._end_pass, attempt, workloads, done))
            else:
                done()

    def _await_fresh_proofs(self, states: Sequence[NodeState]) -> Task[None]:
        """A slow list can outlast the proofs. They are then made again, and the list is not thrown away."""
        workspace = self._workspace
        deadline = workspace.clock() + _LONGEST_WAIT_FOR_PROOFS
        while states := [
            state
            for state in states
            if workspace.view.has(state) and workspace.decide(state).reason is Reason.CONFIRMING
        ]:
            if workspace.clock() > deadline or self._queue.stopping:
                return
            for state in states:
                workspace.agenda.touch(state)
            yield from sleep_until(workspace.clock() + _POLL)

    def _cannot_list(self, states: Sequence[NodeState], error: KubeError) -> None:
        workspace = self._workspace
        if error.status == 403:
            self._rights.refused("the list of pods", error)
            return
        for state in states:
            workspace.view.update(
                state, replace(state.facts, has_named_pods=False)
            )  # The taint must not wait for this.
            message = f"Cannot list its pods. {error}"
            workspace.setbacks.delay_write(state, message, workspace.clock(), error.retry_after)

    def _end_pass(self, attempt: Pass, workloads: Workloads, done: Callable[[], None]) -> None:
        workspace, state, now = self._workspace, attempt.state, self._workspace.clock()
        has_freed_a_disk = any(pod.has_disk for pod in attempt.deleted)
        is_whole = len(attempt.gone) == len(attempt.pods)
        workspace.journal.released(
            state, attempt.deleted, workloads.disks if has_freed_a_disk else (), is_whole=is_whole
        )
        failure = self._disk_failures.pop(state, None)
        if not workspace.view.has(state):
            self._forget_staying(state)
            self._delete_after_node(
                state, [*(pod for pod in attempt.pods if pod not in attempt.gone), *workloads.staying]
            )
        elif attempt.is_complete and state.facts.is_silent:
            before = state.facts.leftovers
            leftovers = Leftovers(
                workloads.listed_at,
                ended_at=now,
                disks=len(state.node.volumes if workloads.attachments is None else workloads.attachments),
                disks_read_at=now,
                tolerating=workloads.staying,
                refusal=_refusal(attempt, failure, before.refusal if before else None, now),
                freed_disk_at=now if has_freed_a_disk else before.freed_disk_at if before else -math.inf,
            )
            workspace.view.update(state, replace(state.facts, leftovers=leftovers))
        done()

    def _forget_staying(self, state: NodeState) -> tuple[Pod, ...]:
        if (leftovers := state.facts.leftovers) is None:
            return ()
        self._workspace.view.update(state, replace(state.facts, leftovers=replace(leftovers, tolerating=())))
        return leftovers.tolerating

    def _delete_after_node(self, state: NodeState, pods: Sequence[Pod], attempts: int = 1) -> None:
        """Tries for as long as the proof is fresh. After that, Kubernetes has collected the pods itself."""

        def try_again(left: list[Pod]) -> Task[None]:
            yield from sleep_until(self._workspace.clock() + doubling(attempts, _FIRST_RETRY, _LONGEST_RETRY))
            self._delete_after_node(state, left, attempts + 1)

        def end() -> None:
            self._workspace.journal.released(state, attempt.deleted, (), is_whole=False)
            self._fence.settle(state)
            if left := [pod for pod in pods if pod not in attempt.gone]:
                self._workspace.tasks.spawn(try_again(left))

        attempt = Pass(state, pods, partial(self._is_wanted, state, after_node=True))
        if pods and attempt.is_wanted():
            self._pods.begin(attempt, Rank.POD_AFTER_NODE, end)


def _refusal(attempt: Pass, disk_failure: KubeError | None, before: Refusal | None, now: float) -> Refusal | None:
    if attempt.refused:
        pod, error = next(iter(attempt.refused.items()))
        message = f"{count(len(attempt.refused), 'pod')} could not be deleted, such as {pod}: {error}"
    elif disk_failure:
        error, message = disk_failure, f"its volumesInUse could not be emptied: {disk_failure}"
    else:
        return None
    since, attempts = (before.since, before.attempts + 1) if before else (now, 1)
    return Refusal(
        message, since, now + max(doubling(attempts, _FIRST_RETRY, _LONGEST_RETRY), error.retry_after), attempts
    )
