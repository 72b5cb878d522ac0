"""The one gate. Every write that can disrupt a dead Node's workload needs a Permit, and only `permit` makes one.

There are three sources. The kubelet's Lease says whether the Node is silent. Azure says whether its machine is gone or
down, in two reads. A knock at the kubelet's port says whether the machine still answers.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

from nodelife.core.brakes import Brakes
from nodelife.core.evidence import Down, Proven
from nodelife.core.facts import NEVER, Facts
from nodelife.core.model.answers import Read
from nodelife.core.model.decision import Hold, Now, Verb
from nodelife.core.model.knock import Heard, endpoint_of
from nodelife.core.model.policy import Policy
from nodelife.core.model.reasons import Reason
from nodelife.core.proof import KNOCK_LIFETIME, READ_LIFETIME, Witnessed, flaw_in, heard_twice

CAUTIOUS_WAIT = 30.0
FOREVER = math.inf


class Azure(Enum):
    """What Azure says of the machine."""

    GONE = auto()  # A 404, between two reads that found a witness's machine.
    GONE_AFTER_A_HANG = auto()  # The same, but it was last seen running when its Node was no longer Ready.
    GONE_WITHOUT_WITNESS = auto()
    POWERED_OFF = auto()
    GOING_DOWN = auto()  # Being deleted or deallocated. That may fail, or take minutes.


def required_wait(azure: Azure, heard: Heard, policy: Policy) -> float:
    """For how many seconds Azure must have kept saying so, given what answers the knock."""
    short, long = policy.confirm_after, policy.unwitnessed_wait  # By default 5 s and 10 minutes.
    kubelet, something, nothing, blind = {
        #                            kubelet  something  nothing        blind
        Azure.GONE:                 (FOREVER, long,      short,         CAUTIOUS_WAIT),
        Azure.GONE_AFTER_A_HANG:    (FOREVER, long,      CAUTIOUS_WAIT, CAUTIOUS_WAIT),
        Azure.GONE_WITHOUT_WITNESS: (FOREVER, long,      long,          long),
        Azure.POWERED_OFF:          (FOREVER, long,      short,         short),
        Azure.GOING_DOWN:           (FOREVER, FOREVER,   short,         FOREVER),
    }[azure]  # fmt: skip
    return {Heard.KUBELET: kubelet, Heard.SOMETHING: something, Heard.NOTHING: nothing, Heard.BLIND: blind}[heard]


@dataclass(frozen=True, slots=True)
class Permit:
    """Any permit allows the taints. It runs out with the read and the knock that it rests on."""

    may_release: bool  # To cordon the Node, free its disks and delete its pods.
    no_delete: Hold | None  # Why the Node itself must stay, or None if it may be deleted.
    read_expires_at: float
    knock_expires_at: float

    def valid_until(self, verb: Verb) -> float:
        is_allowed = self.no_delete is None if verb is Verb.DELETE else self.may_release or verb is Verb.TAINT
        return min(self.read_expires_at, self.knock_expires_at) if is_allowed else NEVER


def permit(facts: Facts, policy: Policy, brakes: Brakes, now: Now) -> Permit | Hold:
    if facts.eligibility.skip:
        return Hold(facts.eligibility.skip.reason)
    if facts.has_wrong_id:
        return Hold(Reason.WRONG_ID)
    if not facts.is_silent:
        return Hold(Reason.HEARTBEATING)
    if now.steady < (old_enough := old_enough_at(facts, policy, now)):
        return Hold(Reason.TOO_YOUNG, old_enough)
    if hold := doubt_of_death(facts, policy) or brakes.applied_to(facts.node.uid, now):
        return hold
    evidence = facts.evidence
    assert isinstance(evidence, Proven | Down)
    return Permit(
        may_release=isinstance(evidence, Proven) or _may_release_a_down_machine(evidence, policy),
        no_delete=_reason_to_keep_the_node(facts, policy),
        read_expires_at=NEVER if evidence.is_outdated else evidence.last.asked_at + READ_LIFETIME,
        knock_expires_at=facts.silence.knocks[-1].asked_at + KNOCK_LIFETIME if can_knock(facts, policy) else FOREVER,
    )


def doubt_of_death(facts: Facts, policy: Policy) -> Hold | None:
    """Applies the table. None means that Azure and the knocks together show the machine to be dead."""
    if not (answers := _azures_answers(facts, policy)):
        return Hold(Reason.CHECKING)
    if (heard := heard_twice(facts.silence.knocks) if can_knock(facts, policy) else Heard.BLIND) is None:
        return Hold(Reason.CONFIRMING)
    assert isinstance(facts.evidence, Proven | Down)
    # What Azure said before the kubelet last answered was false, so that time does not count.
    enough_at = min(
        max(first.answered_at, facts.silence.kubelet_answered_at) + required_wait(azure, heard, policy)
        for azure, first in answers.items()
    )
    if facts.evidence.last.asked_at < enough_at:
        return Hold(_WAITING_ON[heard], enough_at)
    if heard is Heard.BLIND and Azure.GONE in answers and facts.node.is_ready:  # Kubernetes stands in for the knock.
        return Hold(Reason.KNOCK_BLIND)
    return None


def old_enough_at(facts: Facts, policy: Policy, now: Now) -> float:
    return now.steady + (facts.born + policy.min_node_age - now.cluster)


def can_knock(facts: Facts, policy: Policy) -> bool:
    return policy.knock and endpoint_of(facts.node) is not None


def _azures_answers(facts: Facts, policy: Policy) -> dict[Azure, Read]:
    """The rows of the table that apply, each with the read from which it has held."""
    match facts.evidence:
        case Proven(proof) if not flaw_in(proof, facts.inquiry(policy)):
            if not isinstance(proof, Witnessed):
                return {Azure.GONE_WITHOUT_WITNESS: proof.first.read}
            return {Azure.GONE_AFTER_A_HANG if _had_hung(facts) else Azure.GONE: proof.first.read}
        case Down(first=first, first_off=first_off):
            return {Azure.GOING_DOWN: first} | ({Azure.POWERED_OFF: first_off} if first_off else {})
    return {}


def _had_hung(facts: Facts) -> bool:
    seen = facts.silence.last_sighting
    ran_without_kubelet = seen is not None and not seen.machine.is_down and seen.read.answered_at > facts.ready_lost_at
    return ran_without_kubelet and not facts.node.is_ready


def _may_release_a_down_machine(evidence: Down, policy: Policy) -> bool:
    """A hibernated machine wakes with its containers running, so they would be second writers."""
    machine = evidence.sighting.machine
    return (policy.evict_stopped or machine.is_being_deleted) and not machine.hibernated


def _reason_to_keep_the_node(facts: Facts, policy: Policy) -> Hold | None:
    evidence, node = facts.evidence, facts.node
    if not isinstance(evidence, Proven):  # A machine that exists may start again, even after a deletion has begun.
        return Hold(Reason.MACHINE_STOPPED)
    if node.is_control_plane and not policy.include_control_plane:
        return Hold(Reason.CONTROL_PLANE)
    if not policy.delete:
        return Hold(Reason.NO_DELETE)
    if node.is_ready:
        return Hold(Reason.STILL_READY)
    # The proof must be newer than the wait for Ready. A machine that was seen during this silence, and was not being
    # deleted, may still be there, so its absence must last longer.
    prove_again_at = facts.ready_lost_at
    if (seen := facts.silence.last_sighting) and not seen.machine.is_being_deleted:
        prove_again_at = max(prove_again_at, evidence.proof.first.read.answered_at + CAUTIOUS_WAIT)
    return Hold(Reason.CONFIRMING, prove_again_at) if evidence.last.asked_at < prove_again_at else None


_WAITING_ON = {
    Heard.KUBELET: Reason.KUBELET_ANSWERS,
    Heard.SOMETHING: Reason.HOST_ANSWERS,
    Heard.NOTHING: Reason.CONFIRMING,
    Heard.BLIND: Reason.KNOCK_BLIND,
}
