"""The cluster as the watches tell it. Every change to the facts about a Node goes through `update`."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from enum import StrEnum
from functools import lru_cache, partial

from nodelife.controller import setbacks
from nodelife.controller.agenda import Agenda
from nodelife.controller.observe.clocks import Clocks
from nodelife.controller.observe.index import Index
from nodelife.controller.observe.pretence import carried_over
from nodelife.controller.state import NO_PROGRESS, NodeState
from nodelife.core import liveness, updates
from nodelife.core.evidence import NewWitness, Observation, Proven
from nodelife.core.facts import Facts, Search, Trust
from nodelife.core.model.answers import Deferred, Entry, Exists, Read, Unknown
from nodelife.core.model.decision import Now
from nodelife.core.model.ids import MachineId
from nodelife.core.model.machine import vm_ids_for
from nodelife.core.model.node import OUT_OF_SERVICE, Node, Renewal
from nodelife.core.model.policy import Policy
from nodelife.core.plan import NOTHING_TO_RELEASE

_READS_KEPT = 12
_MOST_LATE_NODES = 100  # More than that points to the watch or the API server, not to the machines.


class Feed(StrEnum):
    NODES = "Nodes"
    HEARTBEATS = "Node Leases"


class View:
    def __init__(self, policy: Policy, now: Callable[[], Now]) -> None:
        self.policy, self.now = policy, now
        self.states: dict[str, NodeState] = {}
        self.deleted: dict[NodeState, None] = {}  # Nodes that have left, and whose machines are still asked about.
        self.leases: dict[str, Renewal] = {}
        self.stray_leases: set[str] = set()  # Renewed, though there is no such Node.
        self.on_change: list[Callable[[NodeState], None]] = []  # For each Node that has come, changed or left.
        self.agenda, self.index = Agenda(), Index()
        self.until_late, self.until_silent = Clocks(), Clocks()
        self._uuids_are_vm_ids = False  # Some Node's systemUUID has been found to be its machine's vmId.
        self._late_and_silent_after = lru_cache(64)(partial(liveness.late_and_silent_after, policy=policy))
        self._behind = set(Feed)
        self._saw_outage = False
        self._first_met_at = math.inf

    @property
    def synced(self) -> bool:
        return not self._behind

    @property
    def tells_silence(self) -> bool:
        """At the start, first looks need not wait for the last page of Nodes. Proof does, for its witnesses."""
        return self.synced or (Feed.HEARTBEATS not in self._behind and not self._saw_outage)

    def has(self, state: NodeState) -> bool:
        return self.states.get(state.node.name) is state or state in self.deleted

    def touch(self, *states: NodeState) -> None:
        for state in states:
            self.agenda.touch(state)

    def update(self, state: NodeState, facts: Facts) -> None:
        old, state.facts = state.facts, facts
        if facts is old or not self.has(state):
            return
        self.index.file(state, old)
        if facts.is_silent != old.is_silent:
            state.progress, state.pod_failures, state.missed_a_knock = NO_PROGRESS, None, False
            state.write_setbacks.clear()
        is_new_inquiry = facts.silence.asked_from != old.silence.asked_from or facts.eligibility != old.eligibility
        if is_new_inquiry or facts.is_in_question != old.is_in_question:
            state.trail, state.read_setback = (), None
        is_tainted = facts.is_silent and OUT_OF_SERVICE in facts.node.taints
        if is_tainted != (state.progress.tainted_at is not None):
            state.progress = replace(state.progress, tainted_at=self.now().steady if is_tainted else None)
        if facts.identity.trust is Trust.RETURNED and old.identity.trust is not Trust.RETURNED:
            self._reopen_proofs(state)
        self.agenda.touch(state)

    # What Azure says.

    def observe(self, state: NodeState, observation: Observation) -> bool:
        """Records an answer from Azure. False where it came too late to count, or told nothing new."""
        if state.facts.eligibility.machine_id is None:
            return False
        facts = updates.observed(state.facts, observation, self.policy)
        if is_news := facts is not state.facts:
            state.read_setback = None
            if not self._uuids_are_vm_ids and facts.identity.trust is Trust.VERIFIED:
                self._uuids_are_vm_ids = bool(vm_ids_for(facts.node.system_uuid))
            self.update(state, facts)
        if isinstance(observation, Exists) and not observation.read.is_list:
            self._show_to_suspects(state, observation)
        return is_news

    def _show_to_suspects(self, asker: NodeState, found: Exists) -> None:
        """Another Node may have the same ID, and take this machine for gone."""
        for state in self.index.witnesses.suspects_with(asker.machine_id):
            self.update(state, updates.observed(state.facts, found, self.policy))

    def note(self, state: NodeState, read: Read, purpose: str) -> None:
        """Adds a read to the Node's trail. The first one always stays."""
        if state.facts.is_in_question and read.asked_at >= state.facts.silence.asked_from:
            state.trail = (*state.trail[:1], *state.trail[1:][2 - _READS_KEPT :], Entry(read, purpose))

    def no_answer(self, states: Iterable[NodeState], answer: Unknown | Deferred) -> None:
        for state in states:
            if isinstance(answer, Unknown) and answer.read:
                self.note(state, answer.read, "failed read")
            setbacks.no_answer(state, answer)
            self.agenda.set_aside(state)

    def drop_evidence(self) -> None:
        now = self.now().steady
        for state in [*self.states.values(), *self.deleted]:
            self.update(state, liveness.without_evidence(state.facts, now))
            state.read_setback = None
            state.write_setbacks.clear()

    def bind(self, state: NodeState, machine_id: MachineId) -> None:
        """For --bind-by-uuid: this machine is known to have the Node's systemUUID."""
        if state.facts.search:
            self.update(state, replace(state.facts, search=Search(math.inf, 1, machine_id)))

    # Nodes.

    def nodes_listed(self, nodes: Mapping[str, Node]) -> None:
        for name in [name for name in self.states if name not in nodes]:
            self.node_changed(name, None)
        for name, node in nodes.items():
            if name not in self.states or self.states[name].node.version != node.version:
                self._accept(node)
        self._caught_up(Feed.NODES)

    def node_changed(self, name: str, node: Node | None) -> None:
        state = self.states.get(name)
        if node and not (state and _is_outdated(node.version, state.node.version)):
            self._accept(node)
        elif state and not node:
            self._remove(state)

    def written(self, state: NodeState, before: Node, after: Node) -> None:
        """Takes in the answer to our own write. In a dry run nothing was stored, so the version is the same."""
        if self.states.get(before.name) is not state:
            return
        if after.version != before.version:
            self.node_changed(after.name, after)
        else:
            state.unchanged = state.stored
            self._change(state, carried_over(before, after, state.node))

    def follow(self, state: NodeState) -> NodeState:
        """Goes on with a Node that has been deleted, as a silent one, until `forget`."""
        self.deleted[state] = None
        self.update(state, liveness.deleted(state.facts, self.now().steady))
        self.index.file(state)
        return state

    def inquire(self, node: Node) -> NodeState:
        """Asks about the machine of a Node that left long ago, until `forget`. Nothing is written for it."""
        now = self.now()
        state = self.follow(NodeState(updates.met(node, self.policy, now), now.steady))
        state.progress = NOTHING_TO_RELEASE
        return state

    def forget(self, state: NodeState) -> None:
        self.deleted.pop(state, None)
        self._stop_clocks(state)
        self.index.discard(state)
        self.agenda.forget(state)

    # Heartbeats.

    def leases_listed(self, leases: Mapping[str, Renewal], at: float) -> None:
        for name in [name for name in self.leases if name not in leases]:
            self.lease_changed(name, None, at)
        for name, lease in leases.items():
            self.lease_changed(name, lease, at)
        self._caught_up(Feed.HEARTBEATS)

    def lease_changed(self, name: str, lease: Renewal | None, at: float, *, is_seen_live: bool = False) -> None:
        previous, state = self.leases.get(name), self.states.get(name)
        if lease is None:
            self.leases.pop(name, None)
            self.stray_leases.discard(name)
            return
        self.leases[name] = lease
        if previous and previous.stamp == lease.stamp:
            return
        if state is None:
            if previous is not None:
                self.stray_leases.add(name)
        elif previous is None:  # Seeing a Lease for the first time is not a renewal.
            self._judge_at_first_sight(state)
        else:
            if state.missed_a_knock and state in self.index.witnesses:
                state.missed_a_knock = False
                self.index.witnesses.out_of_reach.add(state.machine_id.scope)
            facts = updates.renewed(state.facts, at, is_seen_live=is_seen_live, uuids_are_vm_ids=self._uuids_are_vm_ids)
            self.update(state, facts)
            self._restart_clocks(state, at)

    def lost(self, feed: Feed) -> None:
        """Kubelets may be cut off as we are, so no silence counts until the feed is back."""
        could_tell, self._saw_outage = self.tells_silence, True
        self._behind.add(feed)
        if could_tell:
            self._listen_anew()

    def notice_the_late(self, now: float) -> None:
        late = list(self.until_late.overdue(now))
        is_telling = len(late) + len(self.until_silent) <= _MOST_LATE_NODES
        for state in late:
            late_after, silent_after = self._allowed(state)
            self.until_late.stop(state)
            self.until_silent.restart(state, silent_after, kind=late_after)
            if is_telling and late_after < silent_after:
                self.update(state, liveness.turned_late(state.facts, now))

    def fall_silent(self, state: NodeState) -> None:
        now = ask_from = self.now().steady
        if not self.synced:  # All pages of the first list show the same moment, so one look serves them all.
            ask_from = self._first_met_at = min(self._first_met_at, now)
        self._stop_clocks(state)
        self.update(state, liveness.fell_silent(state.facts, now, ask_from))

    def _accept(self, node: Node) -> None:
        state, now = self.states.get(node.name), self.now()
        if state and state.node.uid != node.uid:  # A new Node under an old name inherits nothing.
            self._remove(state)
            state = None
        if state is None:
            state = self.states[node.name] = NodeState(updates.met(node, self.policy, now), now.steady)
            self.stray_leases.discard(node.name)
            self.index.file(state)
            self._judge_at_first_sight(state)
            self.agenda.touch(state)
            self._tell(state)
        elif state.unchanged:
            before, state.unchanged = state.unchanged, node
            self._change(state, carried_over(before, state.node, node))
        else:
            self._change(state, node)

    def _change(self, state: NodeState, node: Node) -> None:
        was_silent, now = state.facts.is_silent, self.now()
        self.update(state, updates.node_changed(state.facts, node, self.policy, now))
        if was_silent and not state.facts.is_silent:
            self._restart_clocks(state, now.steady)
        self._tell(state)

    def _remove(self, state: NodeState) -> None:
        del self.states[state.node.name]
        self.forget(state)
        self._tell(state)

    def _tell(self, state: NodeState) -> None:
        for tell in self.on_change:
            tell(state)

    def _judge_at_first_sight(self, state: NodeState) -> None:
        now, lease = self.now(), self.leases.get(state.node.name)
        if not (self.tells_silence and liveness.is_silent_at_first_sight(state.node, lease, now.cluster)):
            self._listen(state, now.steady)
        elif not state.facts.is_silent:
            self.fall_silent(state)

    def _reopen_proofs(self, returned: NodeState) -> None:
        """One proof has just turned out wrong, and its Node can now be a witness for the others."""
        machine_id = returned.facts.eligibility.machine_id
        for state in self.index.silent.all() if machine_id else ():
            is_near = machine_id and state.machine_id.scope.subscription == machine_id.scope.subscription
            if is_near and isinstance(state.facts.evidence, Proven):
                self.observe(state, NewWitness())

    def _caught_up(self, feed: Feed) -> None:
        could_tell = self.tells_silence
        self._behind.discard(feed)
        if could_tell or not self.tells_silence:
            return
        if self._saw_outage:
            self._listen_anew()
        else:
            for state in self.states.values():
                self._judge_at_first_sight(state)

    def _listen_anew(self) -> None:
        now = self.now().steady
        for state in self.states.values():
            self._listen(state, now)

    def _listen(self, state: NodeState, now: float) -> None:
        self.update(state, liveness.unheard(state.facts))
        self._restart_clocks(state, now)

    def _allowed(self, state: NodeState) -> tuple[float, float]:
        lease = self.leases.get(state.node.name)
        return self._late_and_silent_after(lease and lease.duration)

    def _restart_clocks(self, state: NodeState, at: float) -> None:
        state.heard_at = at
        self.until_silent.stop(state)
        self.until_late.restart(state, self._allowed(state)[0])

    def _stop_clocks(self, state: NodeState) -> None:
        self.until_late.stop(state)
        self.until_silent.stop(state)


def _is_outdated(version: str, known: str) -> bool:
    """The answer to our own write can overtake the watch."""
    return version.isdecimal() and known.isdecimal() and int(version) <= int(known)
