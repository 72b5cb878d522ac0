"""The decision about a skipped Node, which under --bind-by-uuid may be to store the machine that was found for it."""

from dataclasses import replace

from nodelife.core.facts import Facts, Pulse
from nodelife.core.model.decision import Action, Decision, Do, Phase, Verb
from nodelife.core.model.node import INSTANCE_ANNOTATION, rebind
from nodelife.core.model.reasons import Reason


def skipped(facts: Facts, skip: Decision) -> Decision:
    node, search = facts.node, facts.search
    if search and search.match and facts.pulse is not Pulse.UNHEARD:
        bind = Do(Verb.BIND, rebind(node, search.match.resource_id))
        return Decision(Action.KEEP, Reason.BOUND, f"{search.match} has this systemUUID.", Phase.WORKING, bind)
    if search is None or facts.is_silent:
        may_have_returned = facts.pulse is Pulse.UNHEARD and node.has_our_marks
        return replace(skip, phase=Phase.WORKING) if may_have_returned else skip
    if search.failure:
        return Decision(
            Action.SKIP, Reason.AZURE_UNKNOWN, search.failure, Phase.STUCK, stuck_since=search.failing_since
        )
    if search.attempts == 0 or facts.pulse is Pulse.UNHEARD:
        return replace(skip, phase=Phase.WORKING)
    if INSTANCE_ANNOTATION in node.annotations:
        unbind = Do(Verb.BIND, rebind(node, None))
        return Decision(Action.SKIP, Reason.BINDING_VOID, "The systemUUID has changed.", Phase.WORKING, unbind)
    return replace(skip, message=f"{skip.message} No single machine has its systemUUID.")
