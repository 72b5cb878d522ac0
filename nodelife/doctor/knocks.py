"""Says for each pool whether knocks work, and what it costs where they do not."""

from collections.abc import Container, Iterator, Sequence

from nodelife.core.model.node import Node
from nodelife.core.model.policy import Policy
from nodelife.core.text import excerpt
from nodelife.doctor.checks import Check, Grade
from nodelife.kube.pools import COST_OF_BLINDNESS, FROM_OUTSIDE, KnockState, try_knocks

_MEND_PATH = (
    "Let nodelife's pods reach the kubelets' port, usually TCP 10250. "
    "Look for a NetworkPolicy, a network security group or a service mesh's proxy in the way."
)
_MEND_ADDRESS = "Give the Nodes an InternalIP: the cloud provider sets it, or the kubelet's --node-ip."
_SAID = {
    KnockState.WORK: "work",
    KnockState.BLIND: "are blind",
    KnockState.UNTRIED: "were not tried",
    KnockState.OFF: "are off",
}


def check_knocks(nodes: Sequence[Node], heartbeating: Container[str], policy: Policy) -> Iterator[Check]:
    """Only in a pod, which has NODE_NAME, does a knock that fails say anything of the controller's."""
    cost = f" {COST_OF_BLINDNESS}"  # Told once.
    for pool, reach in sorted(try_knocks(nodes, heartbeating, policy).items()):
        message = f"Pool {excerpt(pool, 80)}: knocks {_SAID[reach.knocks]}, as {reach.why}."
        is_excused = reach.depends_on_place and not policy.own_node
        message += f" {FROM_OUTSIDE}" * is_excused
        if reach.knocks in (KnockState.BLIND, KnockState.OFF):
            message, cost = message + cost, ""
        if reach.knocks is KnockState.BLIND and not is_excused:
            yield Check("knocks", Grade.WARN, message, _MEND_PATH if reach.depends_on_place else _MEND_ADDRESS)
        else:
            yield Check("knocks", Grade.OK, message)
