"""The cluster as the watches tell it. Every change to the facts about a Node goes through `update`."""

import math
from collections.abc import Callable, Mapping
from enum import StrEnum

from nodelife.controller.agenda import Agenda, by_scope
from nodelife.controller.observe.clocks import SilenceClocks
from nodelife.controller.observe.witnesses import Witnesses
from nodelife.controller.setbacks import Setbacks
from nodelife.controller.state import NodeState
from nodelife.core import heartbeat
from nodelife.core.evidence import NewWitness, Observation, Proven
from nodelife.core.facts import Facts, Trust
from nodelife.core.model.answers import Entry, Read
from nodelife.core.model.decision import Now
from nodelife.core.model.node import Node, Renewal
from nodelife.core.model.policy import Policy

_READS_KEPT = 12


class Feed(StrEnum):
    NODES = "Nodes"
    HEARTBEATS = "Node Leases"


class View:
    def __init__(self, policy: Policy, now: Callable[[], Now], agenda: Agenda, setbacks: Setbacks) -> None:
        self.policy, self.now, self._agenda, self._setbacks = policy, now, agenda, setbacks
        self.states: dict[str, NodeState] = {}
        self.leases: dict[str, Renewal] = {}
        self.stray_leases: set[str] = set()  # Renewed, though there is no such Node.
        self.clocks = SilenceClocks()
        self.witnesses = Witnesses()
        self.silent = by_scope()  # Without those that are skipped.
        self.doubted: dict[NodeState, None] = {}  # Their machine seems gone, or their ID is wrong.
        self.unbound: dict[str, NodeState] = {}
        self.on_leave: Callable[[NodeState], None] = lambda state: None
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
        return self.states.get(state.node.name) is state

    def update(self, state: NodeState, facts: Facts) -> None:
        old, state.facts = state.facts, facts
        if facts is old or not self.has(state):
            return
        has_moved = facts.is_silent != old.is_silent or facts.eligibility != old.eligibility
        if has_moved or facts.search != old.search or facts.is_doubted != old.is_doubted:
            self._index(state)
        if has_moved or facts.since != old.since or facts.is_in_question != old.is_in_question:
            state.trail = ()
            self._setbacks.clear(state)
        if facts.trust is Trust.RETURNED and old.trust is not Trust.RETURNED:
            self._reopen_proofs(state)
        self._agenda.touch(state)

    def observe(self, state: NodeState, observation: Observation) -> bool:
        """Records an answer from Azure. False where it came too late to count, or told nothing new."""
        if state.facts.eligibility.machine_id is None:
            return False
        facts = heartbeat.observed(state.facts, observation, self.policy)
        if is_news := facts is not state.facts:
            self._setbacks.set_read(state, None)
            self.update(state, facts)
        return is_news

    def note(self, state: NodeState, read: Read, purpose: str) -> None:
        """Adds a read to the Node's trail. The first one always stays."""
        if state.facts.is_in_question and read.asked_at >= state.facts.since:
            state.trail = (*state.trail[:1], *state.trail[1:][2 - _READS_KEPT :], Entry(read, purpose))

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
            self.update(state, heartbeat.renewed(state.facts, at, is_seen_live=is_seen_live))
            self._restart_clock(state, at)

    def lost(self, feed: Feed) -> None:
        """Kubelets may be cut off as we are, so no silence counts until the feed is back."""
        could_tell, self._saw_outage = self.tells_silence, True
        self._behind.add(feed)
        if could_tell:
            self._listen_anew()

    def fall_silent(self, state: NodeState) -> None:
        now = since = self.now().steady
        if not self.synced:  # All pages of the first list show the same moment, so one look serves them all.
            since = self._first_met_at = min(self._first_met_at, now)
        self.clocks.stop(state)
        self.update(state, heartbeat.fell_silent(state.facts, now, since))

    def drop_evidence(self) -> None:
        now = self.now().steady
        for state in self.states.values():
            self.update(state, heartbeat.without_evidence(state.facts, now))
            self._setbacks.clear(state)

    def _accept(self, node: Node) -> None:
        state, now = self.states.get(node.name), self.now()
        if state and not heartbeat.is_same_node(state.node, node):
            self._remove(state)
            state = None
        if state is None:
            state = self.states[node.name] = NodeState(heartbeat.met(node, self.policy, now), now.steady)
            self.stray_leases.discard(node.name)
            self._index(state)
            self._judge_at_first_sight(state)
            return
        was_silent = state.facts.is_silent
        self.update(state, heartbeat.node_changed(state.facts, node, self.policy, now))
        if was_silent and not state.facts.is_silent:
            self._restart_clock(state, now.steady)

    def _remove(self, state: NodeState) -> None:
        del self.states[state.node.name]
        self.clocks.stop(state)
        self._unindex(state)
        self._agenda.forget(state)
        self.on_leave(state)

    def _judge_at_first_sight(self, state: NodeState) -> None:
        now, lease = self.now(), self.leases.get(state.node.name)
        if self.tells_silence and heartbeat.is_silent_at_first_sight(state.node, lease, now.cluster):
            self.fall_silent(state)
        else:
            self._listen(state, now.steady)

    def _reopen_proofs(self, returned: NodeState) -> None:
        """One proof has just turned out wrong, and its Node can now be a witness for the others."""
        machine_id = returned.facts.eligibility.machine_id
        for scope in self.silent.groups():
            if machine_id and scope.subscription == machine_id.scope.subscription:
                for state in self.silent.within(scope):
                    if isinstance(state.facts.evidence, Proven):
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
        self.update(state, heartbeat.unheard(state.facts))
        self._restart_clock(state, now)

    def _restart_clock(self, state: NodeState, at: float) -> None:
        self.clocks.restart(state, at, heartbeat.silent_after(self.leases.get(state.node.name), self.policy))

    def _index(self, state: NodeState) -> None:
        self._unindex(state)
        facts = state.facts
        if not facts.is_silent and facts.eligibility.may_witness:
            self.witnesses.add(state)
        elif facts.is_silent and not facts.eligibility.skip:
            self.silent.add(state)
        if facts.is_doubted:
            self.doubted[state] = None
        if facts.search:
            self.unbound[state.node.name] = state

    def _unindex(self, state: NodeState) -> None:
        self.witnesses.discard(state)
        self.silent.discard(state)
        self.doubted.pop(state, None)
        self.unbound.pop(state.node.name, None)


def _is_outdated(version: str, known: str) -> bool:
    """The answer to our own write can overtake the watch."""
    return version.isdecimal() and known.isdecimal() and int(version) <= int(known)
