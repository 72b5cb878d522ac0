"""One turn of the controller. It never blocks, and it is given its clock, its threads and its servers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from nodelife.azure.cache import MachineCache
from nodelife.azure.compute import Compute
from nodelife.azure.lookup import Lookup
from nodelife.controller.act.actor import Actor
from nodelife.controller.act.cap import Leadership
from nodelife.controller.act.fence import Fence
from nodelife.controller.act.rights import Rights
from nodelife.controller.agenda import Agenda
from nodelife.controller.ask.lookups import Lookups
from nodelife.controller.ask.rounds import Rounds
from nodelife.controller.ask.true_ids import TrueIds
from nodelife.controller.observe.brakes import Braking
from nodelife.controller.observe.disks import Disks
from nodelife.controller.observe.named_pods import NamedPods
from nodelife.controller.observe.silence import Silence
from nodelife.controller.observe.view import View
from nodelife.controller.setbacks import Setbacks
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import Tasks
from nodelife.controller.telemetry.journal import Journal
from nodelife.controller.workspace import Workspace
from nodelife.core import heartbeat
from nodelife.core.brakes import Brakes, Ledger
from nodelife.core.decide import after_waiting
from nodelife.core.model.answers import Priority
from nodelife.core.model.decision import Decision, Now
from nodelife.core.model.policy import Policy
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.writer import ClusterWriter

FROZEN_AFTER = 8.0  # A turn this late means that the process was not running, and heard nothing meanwhile.
_BRIEF_LAPSE = 60.0
_VERIFICATION_YIELDS_FOR = 10.0


@dataclass(frozen=True, slots=True)
class Servers:
    compute: Compute
    cache: MachineCache
    reader: ClusterReader
    writer: ClusterWriter | None
    leadership: Leadership
    restart_watches: Callable[..., None]  # Those of the given feeds, or all.


class Controller:
    def __init__(
        self, policy: Policy, servers: Servers, tasks: Tasks, journal: Journal, clock: Callable[[], float]
    ) -> None:
        def now() -> Now:
            return Now(clock(), servers.reader.time())

        journal.now, reader = now, servers.reader
        agenda, setbacks = Agenda(), Setbacks()
        brakes = Brakes(Ledger(policy.max_deletions, policy.deletion_window))
        self.tasks, self.journal, tasks.describe_fault = tasks, journal, journal.fault
        self.view = View(policy, now, agenda, setbacks)
        self.view.on_leave = self._node_left
        self.workspace = workspace = Workspace(policy, clock, now, tasks, agenda, self.view, setbacks, brakes, journal)
        self.silence = Silence(workspace, reader, servers.restart_watches)
        self.braking = Braking(workspace, reader, self.start_over)
        true_ids = TrueIds(workspace, servers.cache)
        self._rights = Rights(workspace, reader, is_dry_run=servers.writer is None)
        self._fence = Fence(workspace, servers.leadership, self.silence, self.braking, self._rights, true_ids)
        self.actor = Actor(workspace, reader, servers.writer, self._fence, self._rights)
        self._lookups = Lookups(workspace, Lookup(servers.compute, servers.cache, clock), true_ids)
        self._rounds = Rounds(workspace, servers.compute)
        self._named_pods, self._disks = NamedPods(workspace, reader), Disks(workspace, reader)
        self._servers = servers
        self._led_at = -math.inf
        self._idle_at = self.turned_at = clock()

    @property
    def deciding(self) -> bool:
        return self._fence.term is not None and self.view.synced

    @property
    def has_urgent_work(self) -> bool:
        return self._lookups.has_first_looks or self._rounds.has_proofs or self.actor.writing

    def turn(self) -> float:
        """Returns when the next turn is due, unless something is posted before then."""
        workspace, now = self.workspace, self.workspace.clock()
        if now - self.turned_at > FROZEN_AFTER and self.view.tells_silence:
            self.silence.distrust_watches()
        self._follow_leadership()
        workspace.tasks.run_pending(now)
        due = math.inf
        if self.view.synced:
            self.silence.start()
            due = self.silence.next_due()
        if is_leading := self._fence.term is not None:
            self._led_at = now
            self._decide()
            self._ask()
        self.actor.start()
        self.turned_at = workspace.clock()
        return min(due, workspace.tasks.next_due(), workspace.agenda.next_due() if is_leading else math.inf)

    def start_over(self) -> None:
        self._servers.cache.clear()
        self.view.drop_evidence()

    def _decide(self) -> None:
        workspace, view = self.workspace, self.view
        self.braking.notice_expiry()
        self._rounds.review()
        for name in workspace.agenda.take_stale(workspace.clock()):
            if state := view.states.get(name):
                decision = workspace.decide(state)
                if decision.outdates_proof:
                    view.update(state, after_waiting(state.facts))
                self._set_decision(state, decision)
                workspace.agenda.plan(state, workspace.clock())

    def _ask(self) -> None:
        if self.actor.stopping or not self.view.tells_silence:
            return
        if self.view.synced:
            self._rounds.start(Priority.PROOF)
            self._named_pods.start()
            self._disks.start()
        for priority in (Priority.PROOF, Priority.FIRST_LOOK, Priority.ROUTINE):
            self._lookups.start(priority)
        if self.view.synced and self._may_verify():
            self._lookups.start(Priority.BACKGROUND)
            self._rounds.start(Priority.BACKGROUND)

    def _may_verify(self) -> bool:
        """Verification yields to silent Nodes. If they never let up, it makes do with what the limiter leaves it."""
        now = self.workspace.clock()
        if not self.has_urgent_work:
            self._idle_at = now
        return now == self._idle_at or now - self._idle_at > _VERIFICATION_YIELDS_FOR

    def _set_decision(self, state: NodeState, decision: Decision | None) -> None:
        previous, state.decision = state.decision, decision
        lease = self.view.leases.get(state.node.name)
        self.workspace.journal.decided(state, previous, lease.stamp if lease else "")

    def _node_left(self, state: NodeState) -> None:
        if not self.actor.node_left(state) and self._fence.term is not None:
            self.workspace.journal.deleted_by_other(state, state.decision)
        self._set_decision(state, None)

    def _follow_leadership(self) -> None:
        workspace, view = self.workspace, self.view
        if (term := self._servers.leadership.term()) == self._fence.term:
            return
        self._fence.begin_term(term)
        self.start_over()
        workspace.journal.metrics.leader.set(term is not None)
        workspace.journal.events.clear()
        if term is None:
            for state in view.states.values():
                self._set_decision(state, None)
                workspace.agenda.forget(state)
            return
        if workspace.clock() - self._led_at > _BRIEF_LAPSE:
            for state in view.states.values():
                view.update(state, heartbeat.after_standing_by(state.facts))
        workspace.tasks.spawn(self._rights.check())
