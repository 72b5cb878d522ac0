"""Deletes given pods of one Node, and keeps count of how that went."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from nodelife.controller.act.fence import Fence
from nodelife.controller.act.queue import Job, Rank, WriteQueue
from nodelife.controller.act.rights import Rights
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import Task
from nodelife.controller.workspace import Workspace
from nodelife.core.model.pod import Pod
from nodelife.kube.client import KubeError
from nodelife.kube.writer import ClusterWriter

_SLOW_FAILURE = 5.0


@dataclass(slots=True)
class Pass:
    """One attempt at each pod. Those that are neither gone nor refused were no longer wanted when their turn came."""

    state: NodeState
    pods: Sequence[Pod]
    is_wanted: Callable[[], bool]
    deleted: list[Pod] = field(default_factory=list)
    gone: set[Pod] = field(default_factory=set)  # Deleted by us or by another.
    refused: dict[Pod, KubeError] = field(default_factory=dict)
    ended: set[Pod] = field(default_factory=set)  # These have been given the phase Failed.
    hanging: dict[str, KubeError] = field(default_factory=dict)  # By family.

    @property
    def is_complete(self) -> bool:
        return len(self.gone) + len(self.refused) == len(self.pods)


class PodDeletions:
    def __init__(
        self, workspace: Workspace, writer: ClusterWriter, fence: Fence, queue: WriteQueue, rights: Rights
    ) -> None:
        self._workspace, self._writer = workspace, writer
        self._fence, self._queue, self._rights = fence, queue, rights
        self._failures: WeakKeyDictionary[NodeState, Counter[str]] = WeakKeyDictionary()  # By the pod's UID.

    def begin(self, attempt: Pass, rank: Rank | None, done: Callable[[], None]) -> None:
        """With no `rank`, pods with disks go first. Pods that have failed before go last."""
        unfinished, failures = len(attempt.pods), self._failures.get(attempt.state, Counter())

        def one_done() -> None:
            nonlocal unfinished
            unfinished -= 1
            if not unfinished:
                done()

        for pod in sorted(attempt.pods, key=lambda pod: failures[pod.uid]):
            pod_rank = (
                Rank.POD_AGAIN if failures[pod.uid] else rank or (Rank.POD_WITH_DISK if pod.has_disk else Rank.POD)
            )
            self._queue.add(
                Job(pod_rank, attempt.state, attempt.is_wanted, partial(self._delete, attempt, pod), one_done)
            )
        if not attempt.pods:
            done()

    def _delete(self, attempt: Pass, pod: Pod) -> Task[None]:
        state, fence, began = attempt.state, self._fence, self._workspace.clock()
        if error := attempt.hanging.get(_family(pod)):  # A webhook that hangs on one of them would hang on this one.
            attempt.refused[pod] = error
            return
        fence.cap.mark_written(state)
        try:
            if pod.has_finalizer and not pod.has_ended and pod not in attempt.ended:
                yield from fence.disrupt(state, partial(self._writer.fail_pod, pod))
                attempt.ended.add(pod)
            if attempt.is_wanted():
                yield from fence.disrupt(state, partial(self._writer.delete_pod, pod))
                attempt.deleted.append(pod)
                attempt.gone.add(pod)
        except KubeError as error:
            self._failed(attempt, pod, error, self._workspace.clock() - began)

    def _failed(self, attempt: Pass, pod: Pod, error: KubeError, seconds: float) -> None:
        if error.status in (404, 409):  # A delete under the UID of a pod that was replaced gives 409.
            attempt.gone.add(pod)
            return
        attempt.refused[pod] = error
        self._failures.setdefault(attempt.state, Counter())[pod.uid] += 1
        if seconds >= _SLOW_FAILURE:
            attempt.hanging[_family(pod)] = error
        self._rights.doubt(error)
        self._workspace.journal.release_refused(attempt.state, f"pod {pod}", error, pod.uid)


def _family(pod: Pod) -> str:
    """Pods of one owner differ only in the last part of their names."""
    return str(pod).rsplit("-", 1)[0]
