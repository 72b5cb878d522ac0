"""Whether Azure's answers bore out a disruption, and where it hit a live machine, which exception explains that.

Only the answers that really covered the write count: those that its own sender got, since the Node last fell silent
and since Azure last showed the machine.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

from tests.simulation.oracle import answers, knocks, kubelets, promises
from tests.simulation.truth import Unfounded, covers, machine_id_of

_TIME_TO_RELIST = 10
_SHORT, _CAUTIOUS, _LONG, _NEVER = promises.SECOND_LOOK, promises.CAUTIOUS_WAIT, promises.UNWITNESSED, math.inf
_WAITS = {  # By Azure's answer, in the order of knocks.CAUTION.
    "gone": (_NEVER, _LONG, _CAUTIOUS, _SHORT),
    "gone after a hang": (_NEVER, _LONG, _CAUTIOUS, _CAUTIOUS),
    "gone without witness": (_NEVER, _LONG, _LONG, _LONG),
    "off": (_NEVER, _LONG, _SHORT, _SHORT),
    "going down": (_NEVER, _NEVER, _NEVER, _SHORT),
}


class Excuse(StrEnum):
    SELECTIVE = "a denial of silent machines only"
    BETWEEN_WITNESSES = "a denial between two witness reads"
    UNWITNESSED = "a lasting denial with no witness"
    UNSEEN_TAKEOVER = "a take-over that no replica saw"
    UNVERIFIED_ID = "a wrong ID that could not be verified"
    DARK_WHILE_DELETED = "a dark machine that ran while being deleted"
    CAME_BACK = "a machine that started after the last read"
    NONE = "no excuse"


@dataclass(frozen=True)
class Grounds:
    """`excuse` is what would explain the write, had it hit a machine that was alive."""

    excuse: Excuse
    denied_for: float = 0


@dataclass(frozen=True)
class _Known:
    """What the sender of a write had been told."""

    exchanges: list
    told: list
    readings: set
    kubelet_answered_at: float

    def has_lasted(self, row, first, last, *, may_be_blind=True):
        waits = (_WAITS[row][knocks.CAUTION.index(one)] for one in self.readings if may_be_blind or one != "blind")
        return last.at - max(first.at, self.kubelet_answered_at) >= min(waits, default=_NEVER)


def grounds_for(world, write):
    """Raises Unfounded."""
    sending, name = write.sending, write.node.name
    known_until = sending.at - kubelets.blind_spot(world, sending)
    if write.answering_since < sending.at - promises.KNOCK_LIFETIME:
        raise Unfounded("the Node's kubelet answered")
    if write.verb in ("fail pod", "delete pod", "detach") and write.times.created > known_until:
        return Grounds(Excuse.CAME_BACK)  # A new Node has taken the name just now.
    removed_at = world.cluster.removed_at.get(write.node.uid, math.inf)
    renewed_at = kubelets.last_renewal(world, name, known_until)
    if min(removed_at, renewed_at + kubelets.silence_of(world, name)) > sending.at:
        raise Unfounded("the Node was heartbeating")
    saw_takeover = sending.watching_since < write.times.taken_over < known_until
    if write.at - (write.times.taken_over if saw_takeover else write.times.created) < promises.MINIMUM_AGE:
        raise Unfounded("the Node or its machine was too young")
    since = min(removed_at, renewed_at + promises.LATE_PERIODS * world.periods[name])
    exchanges = answers.received_by(world, sending.replica, sending.at)
    told = [one for one in answers.told_about(exchanges, machine_id_of(write.node)) if one.at >= since]
    known = _Known(exchanges, told, *knocks.readings(world, write, since))
    if write.verb != "delete" and (excuse := _excuse_while_down(world, write, known)):
        return Grounds(excuse)
    if write.verb == "taint":
        raise Unfounded("no two fresh reads showed the machine stopped")
    return _grounds_in_absence(world, write, known)


def _excuse_while_down(world, write, known):
    reads = _since_last(known.told, lambda one: one.state == "running" and one.is_exact)
    down = [one for one in reads if one.state in ("off", "hibernated", "going down")]
    if not down or not _is_fresh(write, last := down[-1]):
        return None
    off = _since_last(down, lambda one: one.state == "going down")
    if not known.has_lasted("going down", down[0], last) and not (off and known.has_lasted("off", off[0], last)):
        return None
    may_release = (world.policy.evict_stopped or any(one.is_deleting for one in reads)) and last.state != "hibernated"
    if write.verb != "taint" and not may_release:
        return None
    if write.own_machine and write.own_machine.id.lower() != machine_id_of(write.node):
        return _excuse_for_wrong_id(world, write, known.exchanges) if write.power == "running" else Excuse.UNVERIFIED_ID
    return Excuse.DARK_WHILE_DELETED if last.state == "going down" and last.is_deleting else Excuse.CAME_BACK


def _grounds_in_absence(world, write, known):
    def shows_it(one):  # A list may go on showing a machine that is gone.
        return not one.denies and (one.is_exact or (write.own_machine and not one.is_deleting))

    denials = [one for one in _since_last(known.told, shows_it) if one.denies]
    problems = []
    for last in reversed(denials):
        if not last.is_exact or not _is_fresh(write, last) or last.at - denials[0].at < promises.SECOND_LOOK:
            continue
        try:
            _require_a_lasting_absence(world, write, known, denials[0], last)
            excuse = _excuse_for(world, write, known.exchanges, last)
            return Grounds(excuse, last.at - denials[0].at if last.exchange.outage else 0)
        except Unfounded as error:
            problems.append(error)
    raise problems[0] if problems else Unfounded("no fresh exact read denied the machine a second time")


def _require_a_lasting_absence(world, write, known, first, last):
    name = write.node.name
    ready_lost = write.times.ready_lost
    subscription = answers.subscription_of(machine_id_of(write.node))
    # Lists are read for other Nodes too, and a slow read that was sent before the silence says nothing about it.
    silence = kubelets.silence_of(world, name)
    silent_since = kubelets.last_renewal(world, name, first.at) + silence
    seen = [one for one in known.told if not one.denies and one.at < first.at and one.exchange.sent_at >= silent_since]
    seen = seen[-1] if seen and seen[-1].is_exact and _had_listened(world, write, seen[-1], silence) else None
    lag = kubelets.blind_spot(world, write.sending) + _longest_lag(world, ready_lost, write.at)
    has_hung = seen and seen.state == "running" and seen.at > ready_lost + lag
    row = "gone after a hang" if has_hung else "gone"
    if not all(answers.witness_reads(known.exchanges, last.exchange)):
        row = "gone without witness"
        if kubelets.witnesses_in(world, subscription, last.exchange.sent_at - 1, last.at, besides=write.node):
            raise Unfounded("a witness was at hand, and was not asked")
    if not known.has_lasted(row, first, last, may_be_blind=row != "gone" or ready_lost <= write.at):
        raise Unfounded(f"the absence had not lasted long enough: {row}")
    if write.verb == "delete":
        was_released_before = any(w.node.uid == write.node.uid and w.at < ready_lost for w in world.disruptions)
        waited_until = max(ready_lost * was_released_before, write.sending.brake_lifted_at)
        if (
            last.at
            < waited_until
            - 1
            - 8 * world.slowest_api_call
            - 2 * world.slowest_azure_call
            - world.cluster.seconds_to_list_pods
        ):
            raise Unfounded("the delete waited, and was not proven again")
        if seen and not seen.is_deleting and last.at - first.at < promises.CAUTIOUS_WAIT:
            raise Unfounded("the machine had been found, and its absence was short")


def _longest_lag(world, since, until):
    """For how long a replica may not have known that Ready was lost."""
    return math.inf if since < math.inf and world.troubles.between("cluster", since, until) else 0


def _excuse_for(world, write, exchanges, last):
    denial, machine_id = last.exchange, machine_id_of(write.node)
    before, after = answers.witness_reads(exchanges, denial)
    if not write.own_machine:
        return Excuse.NONE
    if write.own_machine.id.lower() != machine_id:
        return _excuse_for_wrong_id(world, write, exchanges)
    if write.times.taken_over > last.at or not denial.outage:
        return Excuse.CAME_BACK
    if not (before and after):
        return Excuse.UNWITNESSED
    if write.at - write.times.taken_over < promises.MINIMUM_AGE:
        return Excuse.UNSEEN_TAKEOVER
    region = denial.outage.region
    if all(any(covers(region, read.request.path) for read in side) for side in (before, after)):
        return Excuse.BETWEEN_WITNESSES
    if kubelets.witnesses_in(world, region, before[0].sent_at, last.at, besides=write.node):
        raise Unfounded("a nearer witness would have shown the denial to be false")
    return Excuse.SELECTIVE


def _excuse_for_wrong_id(world, write, exchanges):
    sending, machine_id = write.sending, machine_id_of(write.node)
    at_hand_since = max(sending.at - promises.LONGEST_CHECK_INTERVAL / 2, sending.brake_lifted_at)
    if not world.troubles.between("cluster", at_hand_since, sending.at) and answers.listed_elsewhere(
        exchanges, write.node, machine_id, at_hand_since
    ):
        raise Unfounded("a list had the Node's machine under another ID")
    since = 1 + max(world.led_since[sending.replica], write.times.taken_over + promises.MINIMUM_AGE)
    until = since + promises.VERIFIED_WITHIN + 2 * world.periods[write.node.name] + 8 * world.slowest_azure_call
    was_calm = not any(world.troubles.between(side, since + 1, until) for side in ("azure", "cluster"))
    was_calm &= not world.troubles.between("azure", since - promises.LONGEST_BACKOFF, since)
    had_witness = kubelets.witnesses_in(
        world, answers.subscription_of(machine_id), since + 3, until, besides=write.node
    )
    if (
        was_calm
        and had_witness
        and until < sending.at
        and kubelets.renewed_throughout(world, write.node.name, since, until)
    ):
        raise Unfounded("there had been time to find the ID wrong")
    return Excuse.UNVERIFIED_ID


def _had_listened(world, write, told, seconds):
    """A replica times each silence anew when it starts, and after trouble with the API server."""
    since = told.at - seconds - _TIME_TO_RELIST - 3 * world.slowest_api_call
    return write.sending.watching_since < since and not world.troubles.between("cluster", since, told.at)


def _is_fresh(write, told):
    return write.sending.at - told.exchange.received_at <= promises.PROOF_LIFETIME


def _since_last(told, is_break):
    return told[next((index + 1 for index in range(len(told) - 1, -1, -1) if is_break(told[index])), 0) :]
