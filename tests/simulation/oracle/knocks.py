"""What one replica's knocks at one Node showed."""

from tests.simulation.network import DARK, KUBELET, Answer
from tests.simulation.oracle import promises
from tests.simulation.truth import Unfounded, machine_id_of

CAUTION = ("kubelet", "something", "blind", "nothing")


def readings(world, write, since):
    """The ways in which the last two knocks may be read, and when a kubelet last answered. Raises Unfounded."""
    name, sending = write.node.name, write.sending
    if not write.node.address:
        return {"blind"}, 0
    knocks = [
        one
        for one in world.network.knocks
        if one.caller == sending.replica and since <= one.at and one.received_at <= sending.at and name in one.answers
    ]
    if len(knocks) < 2 or knocks[-1].at - knocks[-2].at < promises.KNOCKS_APART:
        raise Unfounded("there were no two knocks")
    if sending.at - knocks[-1].at > promises.KNOCK_LIFETIME:
        raise Unfounded("the last knock was too old")
    earlier, later = (_readings_of(world, write.node, one) for one in knocks[-2:])
    # An outage of the API server makes a replica forget the knocks before it.
    answered = [one.at for one in knocks if one.answers[name] == Answer(KUBELET, name)]
    answered_at = answered[-1] if answered and not world.troubles.between("cluster", answered[-1], sending.at) else 0
    return {min(one, other, key=CAUTION.index) for one in earlier for other in later}, answered_at


def _readings_of(world, node, knocked):
    kubelets = [
        name
        for name, (how, named) in knocked.answers.items()
        if how == KUBELET and not _names_another(world, name, named)
    ]
    if node.name in kubelets:
        return {"kubelet"}
    how, witnesses = knocked.answers[node.name].how, kubelets
    pool = machine_id_of(node).rpartition("/")[0]
    pools = {machine_id_of(world.cluster.last_seen[name]).rpartition("/")[0] for name in witnesses}
    plain = "nothing" if how in (DARK, KUBELET) else "something"
    # Blind is no shelter where the knock was surely witnessed, and "nothing" is no short cut where it was not.
    return {"blind"} if not witnesses else {plain} if pool in pools and world.is_plain else {plain, "blind"}


def _names_another(world, name, named):
    return named != name and named in world.cluster.last_seen
