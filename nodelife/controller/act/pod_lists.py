"""Lists the pods and disks of the Nodes that are being released. One pass serves all that are waiting."""

from collections import defaultdict
from collections.abc import Callable, Set
from functools import partial

from nodelife.controller import setbacks
from nodelife.controller.act.fence import NOT_CLEARED
from nodelife.controller.observe.view import View
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import CLUSTER_READS, Task, Tasks, sleep_until, together
from nodelife.controller.telemetry.journal import Journal
from nodelife.core.model.decision import Verb
from nodelife.core.model.pod import Attachment, Pod
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.errors import KubeError

# How long a Node waits for the writes of others, so that they share one list. Only the first list holds a workload up.
_GATHER_FOR_THE_FIRST, _GATHER_FOR_LATER_ONES = 1.0, 5.0
_BETWEEN_VOLUME_LISTS = 5.0


class PodLists:
    def __init__(
        self, tasks: Tasks, view: View, journal: Journal, reader: ClusterReader, pods: Callable[[Set[str]], list[Pod]]
    ) -> None:
        self._tasks, self._view, self._journal, self._reader, self._pods = tasks, view, journal, reader, pods
        self._waiting: dict[NodeState, Callable[[], None]] = {}
        self._first_due = self._later_due = float("inf")
        self._with_claims: list[NodeState] = []
        self._is_listing = self._is_listing_volumes = False

    @property
    def is_busy(self) -> bool:
        return self._is_listing or bool(self._waiting)

    def add(self, state: NodeState, done: Callable[[], None]) -> None:
        self._waiting[state], now = done, self._tasks.clock()
        if state.progress.pods:
            self._later_due = min(self._later_due, now + _GATHER_FOR_LATER_ONES)
        else:
            self._first_due = min(self._first_due, now + _GATHER_FOR_THE_FIRST)

    def start(self, *, others_are_coming: bool, others_are_deleting: bool) -> None:
        if not self._waiting or self._is_listing:
            return
        is_a_first_list = self._first_due < float("inf")
        may_wait = others_are_coming or (others_are_deleting and not is_a_first_list)
        if not may_wait or self._tasks.clock() >= min(self._first_due, self._later_due):
            self._is_listing, waiting, self._waiting = True, self._waiting, {}
            self._first_due = self._later_due = float("inf")
            self._tasks.spawn(self._list(waiting))

    def _list(self, waiting: dict[NodeState, Callable[[], None]]) -> Task[None]:
        clock, asked_at = self._tasks.clock, self._tasks.clock()
        silences = {state: state.facts.silence.began_at for state in waiting}
        pods: dict[str, list[Pod]] = defaultdict(list)

        def list_pods() -> Task[None]:
            names = {state.node.name for state in waiting}
            for pod in (yield from self._tasks.call_cluster(CLUSTER_READS, lambda: self._pods(names))):
                pods[pod.node].append(pod)

        failure = None
        try:
            yield from together((list_pods(), self._list_attachments(list(waiting))))
            self._journal.recovered("the list of pods")
        except KubeError as error:  # A list that failed is not an empty list.
            self._journal.trouble("the list of pods", error)
            failure = KubeError(f"Cannot list its pods and disks. {error}", error.status, error.retry_after)
        for state, done in waiting.items():
            if failure:
                setbacks.write_failed(state, Verb.LIST_PODS, failure, clock())
            elif state.facts.silence.began_at == silences[state]:
                self._store(state, pods[state.node.name], asked_at)
            done()
        self._is_listing = False
        if self._with_claims and not self._is_listing_volumes:
            self._tasks.spawn(self._tell_of_local_volumes())

    def _store(self, state: NodeState, pods: list[Pod], asked_at: float) -> None:
        if state.progress.pods is None and any(pod.has_disk for pod in pods):
            self._with_claims.append(state)
        state.progress = state.progress.after_listing(pods, asked_at, self._tasks.clock())
        state.write_setbacks.pop(Verb.LIST_PODS, None)
        if state.facts.is_deleted:  # A new Node may have taken the name, and then these are its pods.
            state.clearance = NOT_CLEARED

    def _list_attachments(self, states: list[NodeState]) -> Task[None]:
        """They only name the disks for the log, unless they must be deleted. Then this raises KubeError."""
        wanted = {s.node.name: s for s in states if s.progress.pods is None or s.progress.must_detach}
        found: dict[str, list[Attachment]] = {name: [] for name in wanted}
        try:
            read = self._tasks.call_cluster(CLUSTER_READS, lambda: self._reader.attachments(set(wanted)))
            for attachment in (yield from read) if wanted else ():
                found[attachment.node].append(attachment)
        except KubeError:
            if any(state.progress.must_detach for state in states):
                raise
        for name, state in wanted.items():
            state.attachments = tuple(found[name])

    def _tell_of_local_volumes(self) -> Task[None]:
        """A pod whose volume lives on the dead machine cannot start elsewhere, and Kubernetes does not say why."""
        self._is_listing_volumes = True
        while self._with_claims:
            states, self._with_claims = {state.node.name: state for state in self._with_claims}, []
            read = partial(self._reader.local_claims, [state.node for state in states.values()])
            try:
                for name, claim in (yield from self._tasks.call_cluster(CLUSTER_READS, read)):
                    self._journal.local_volume(states[name], claim)
            except KubeError as error:
                self._journal.trouble("the list of volumes", error)
            yield from sleep_until(self._tasks.clock() + _BETWEEN_VOLUME_LISTS)
        self._is_listing_volumes = False
