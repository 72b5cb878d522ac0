"""A short dry run of the real controller, which `status` and `explain` report on."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from nodelife.access import Access
from nodelife.controller.observe.leases import Leases
from nodelife.controller.observe.view import View
from nodelife.controller.state import NodeState
from nodelife.core.brakes import Lock
from nodelife.core.facts import Pulse
from nodelife.core.identity import is_anothers
from nodelife.core.model.decision import Now
from nodelife.core.model.machine import Machine
from nodelife.core.model.node import Node
from nodelife.core.model.pod import Attachment, Pod
from nodelife.core.model.policy import Policy
from nodelife.core.text import parse_timestamp
from nodelife.kube.client import KubeClient
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.errors import KubeError
from nodelife.runtime.one_shot import OneShot, Outcome
from nodelife.runtime.runtime import Runtime, Unopposed

_Value = TypeVar("_Value")
_TIME_TO_ASK, _LONGEST_LISTENING = 120.0, 60.0


class _LenientReader(ClusterReader):
    """Does without the brakes where they may not be read, and says so. The reports read pods and disks themselves."""

    def __init__(self, client: KubeClient, pause_namespace: str, unseen: list[str]) -> None:
        super().__init__(client, pause_namespace)
        self._unseen = unseen

    def paused(self) -> frozenset[str]:
        return self._or_else(super().paused, frozenset(), "the pause annotation")

    def lock(self) -> Lock:
        return self._or_else(super().lock, Lock(), "the Azure resource lock")

    def pods(self, nodes: Set[str]) -> list[Pod]:
        return []

    def attachments(self, nodes: Set[str]) -> list[Attachment]:
        return []

    def local_claims(self, nodes: Sequence[Node]) -> list[tuple[str, str]]:
        return []

    def _or_else(self, read: Callable[[], _Value], default: _Value, what: str) -> _Value:
        try:
            return read()
        except KubeError as error:
            if error.status != 403:
                raise
            if (gap := f"{what}: {error}") not in self._unseen:
                self._unseen.append(gap)
                self._unseen.sort(key=lambda text: text.startswith("the Azure"))  # The two are read at the same time.
            return default


@dataclass(frozen=True)
class Rehearsal:
    outcomes: list[Outcome]
    view: View
    leases: Leases
    now: Now
    unseen: list[str]

    def heartbeat_age(self, state: NodeState) -> float | None:
        """By our own clock where we saw the renewal, else by the kubelet's."""
        if state.facts.pulse is Pulse.RENEWING:
            return self.now.steady - state.heard_at
        lease = self.leases.latest.get(state.node.name)
        renewed = parse_timestamp(lease.stamp if lease else None)
        return None if renewed is None else max(0.0, self.now.cluster - renewed)

    def twin_of(self, state: NodeState) -> str | None:
        """The heartbeating Node that stands for the same machine as this silent one, as after a change of host name."""
        if not state.facts.is_silent:
            return None
        return next(filter(None, map(self._heartbeating.get, _identities(state))), None)

    @cached_property
    def _heartbeating(self) -> dict[object, str]:
        states = (state for state in self.view.states.values() if not state.facts.is_silent)
        return {identity: state.node.name for state in states for identity in _identities(state)}


def _identities(state: NodeState) -> list[object]:
    return [identity for identity in (state.node.system_uuid.lower(), state.facts.eligibility.machine_id) if identity]


def rehearse(
    access: Access, policy: Policy, ledger: str, progress: Callable[[list[NodeState], int], None]
) -> Rehearsal:
    """`ledger` is the leader's, so that its disruptions count against the cap here too."""
    unseen: list[str] = []
    # There is no time to check a listed machine three times or to verify IDs.
    policy = replace(policy, checks_by_list=1, verify_ids=False)
    reader = _LenientReader(access.kube, policy.pause_namespace, unseen)
    runtime = Runtime(access, policy, dry_run=True, leadership=Unopposed(ledger), reader=reader)
    one_shot = OneShot(runtime, min(2 * policy.silence, _LONGEST_LISTENING) + _TIME_TO_ASK, patient=False)
    outcomes = one_shot.run(progress, lambda state: policy.only_node in ("", state.node.name))
    if one_shot.lost_cluster:
        raise one_shot.lost_cluster
    view = runtime.controller.view
    return Rehearsal(outcomes, view, runtime.controller.leases, view.now(), unseen)


def is_another_machine(state: NodeState, machine: Machine | None) -> bool:
    """The Node's ID has been given to a new machine."""
    return state.facts.is_silent and machine is not None and is_anothers(machine, state.node)
