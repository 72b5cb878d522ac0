"""What counts as proof that a machine is gone. A proof holds the reads themselves, so anyone can check it.

The *first look* is any read that misses the machine, usually a list, and only raises a suspicion. A *second look* is an
uncached read of its exact ID. Azure's 404 is sometimes false, so a second look counts only in a *round*: between two
reads that find the machine of a *witness*, which is another Node whose kubelet is heartbeating.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

from nodelife.core.model.answers import GONE_CODES, Gone, Read
from nodelife.core.model.ids import MachineId
from nodelife.core.model.knock import Heard, Knock
from nodelife.core.model.policy import Policy

WITNESS_WINDOW = 2.0  # The second look starts within this long of the first witness read's answer.
LONGEST_GAP_TO_WITNESS = 5.0  # The second witness read starts within this long of the second look's answer.
LONGEST_GAP_IN_AN_ABSENCE = 150.0  # Time in which Azure gave no answer shows no absence.
KNOCKS_APART = 2.0
_CAUTION = (Heard.KUBELET, Heard.SOMETHING, Heard.BLIND, Heard.NOTHING)  # The longest wait comes first.
READ_LIFETIME, KNOCK_LIFETIME = 120.0, 10.0  # Nothing is written on an older answer.


@dataclass(frozen=True, slots=True)
class Inquiry:
    """Which machine is in question. Reads that were asked before `since` say nothing about this silence."""

    machine_id: MachineId
    since: float
    policy: Policy


@dataclass(frozen=True, slots=True)
class Witness:
    """One read of the machine of a heartbeating Node."""

    node: str
    machine_id: MachineId
    read: Read


@dataclass(frozen=True, slots=True)
class Witnessed:
    """Azure denied the machine twice, and showed a witness's machine just before and after the second time."""

    first: Gone
    before: Witness
    second: Gone
    after: Witness


@dataclass(frozen=True, slots=True)
class Lasting:
    """No other Node of the subscription was heartbeating, and Azure denied the machine for all of --unwitnessed-wait.

    While one is heartbeating no look is added, even if Azure denies that one too, and the earlier looks are dropped.
    The controller sees to that as it gathers them. `flaw_in` cannot tell it from the reads.
    """

    first: Gone
    looks: tuple[Gone, ...]

    @property
    def second(self) -> Gone:
        """The latest of the second looks."""
        return self.looks[-1]


Proof: TypeAlias = Witnessed | Lasting


def flaw_in(proof: Proof, inquiry: Inquiry) -> str | None:
    """Why this is no proof about the machine in question, or None if it is."""
    if not _is_first_look(proof.first, inquiry):
        return "the first look did not miss this machine during this silence"
    return _flaw_in_witnessed(proof, inquiry) if isinstance(proof, Witnessed) else _flaw_in_lasting(proof, inquiry)


def heard_twice(knocks: Sequence[Knock]) -> Heard | None:
    """What the last two knocks show together: the more cautious answer. None until there are two.

    One answer from the kubelet is enough, since that can only hold nodelife back.
    """
    answers = [knock.heard for knock in knocks[-2:]]
    are_two = len(answers) == 2 and knocks[-1].asked_at - knocks[-2].asked_at >= KNOCKS_APART
    return min(answers, key=_CAUTION.index) if are_two or Heard.KUBELET in answers else None


def opens_a_round(before: Witness) -> bool:
    return _shows_its_machine(before)


def closes_a_round(before: Witness, after: Witness) -> bool:
    """It must be the same witness. If it is denied, an outage has begun, which could end before another is read."""
    return after.machine_id == before.machine_id and _shows_its_machine(after)


def _flaw_in_witnessed(proof: Witnessed, inquiry: Inquiry) -> str | None:
    before, second, after = proof.before, proof.second, proof.after
    if not _is_second_look(second, proof.first, inquiry):
        return "the second look was no 404 for this machine, or came too soon"
    if before.machine_id == inquiry.machine_id:
        return "the witness has the same ID"
    if before.machine_id.scope.subscription != inquiry.machine_id.scope.subscription:
        return "the witness is in another subscription"
    if not opens_a_round(before) or not closes_a_round(before, after):
        return "Azure did not show the witness's machine both times"
    if not 0 <= second.read.asked_at - before.read.answered_at <= WITNESS_WINDOW:
        return "the second look did not start just after the first witness read"
    if not 0 <= after.read.asked_at - second.read.answered_at <= LONGEST_GAP_TO_WITNESS:
        return "the second witness read did not start just after the second look"
    return None


def _flaw_in_lasting(proof: Lasting, inquiry: Inquiry) -> str | None:
    if not proof.looks or not all(_is_second_look(look, proof.first, inquiry) for look in proof.looks):
        return "a look was no 404 for this machine, or came too soon"
    if not all(continues_absence(earlier, later) for earlier, later in pairwise(proof.looks)):
        return "Azure gave no answer for too long"
    if proof.second.read.asked_at < proof.looks[0].read.answered_at + inquiry.policy.unwitnessed_wait:
        return "the absence has not lasted long enough"
    return None


def continues_absence(earlier: Gone, later: Gone) -> bool:
    return 0 <= later.read.asked_at - earlier.read.answered_at <= LONGEST_GAP_IN_AN_ABSENCE


def _is_first_look(look: Gone, inquiry: Inquiry) -> bool:
    """A list gives the answer `Gone` only for a machine that it lacks, so here a list with the status 200 will do."""
    read, machine_id = look.read, inquiry.machine_id
    if read.is_about(machine_id.scope.list_id):
        missed_it = read.status == 200 or _is_not_found(read)
    else:
        missed_it = read.is_about(machine_id.resource_id) and _is_not_found(read)
    return missed_it and read.asked_at >= inquiry.since


def _is_second_look(look: Gone, first: Gone, inquiry: Inquiry) -> bool:
    """Never a list: only a 404 for the exact ID, or for the whole scale set."""
    read, machine_id, scope = look.read, inquiry.machine_id, inquiry.machine_id.scope
    is_exact = read.is_about(machine_id.resource_id) or (bool(scope.scale_set) and read.is_about(scope.resource_id))
    is_late_enough = read.asked_at >= first.read.answered_at + inquiry.policy.confirm_after
    return is_exact and _is_not_found(read) and is_late_enough


def _is_not_found(read: Read) -> bool:
    return read.status == 404 and read.code.lower() in GONE_CODES


def _shows_its_machine(witness: Witness) -> bool:
    return witness.read.status == 200 and witness.read.is_about(witness.machine_id.resource_id)
