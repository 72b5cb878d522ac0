"""How a Node and its evidence are told, in log lines and to the listeners."""

from typing import Any

from nodelife.controller.state import NodeState
from nodelife.controller.telemetry.listener import Finding
from nodelife.core.model.decision import Decision, Now


def about(state: NodeState, decision: Decision) -> dict[str, Any]:
    return {"node": state.node.name, "reason": decision.reason, "message": decision.message}


def evidence(state: NodeState) -> dict[str, Any]:
    return {"evidence": [f"{entry.purpose}: {entry.read}" for entry in state.trail]}


def to_restore(state: NodeState) -> dict[str, Any]:
    """Events last an hour, so the line for a deletion holds what it takes to judge it or to make the Node again."""
    node = state.node
    return {
        "uid": node.uid,
        "provider_id": node.binding or node.provider_id,
        **evidence(state),
        "labels": dict(node.labels),
        "taints": [str(taint) for taint in node.taints],
    }


def finding(state: NodeState, decision: Decision | None, now: Now) -> Finding:
    facts = state.facts
    return Finding(
        facts.node,
        facts.eligibility.machine_id,
        facts.instance,
        decision.reason if decision else None,
        decision.message if decision else "",
        now.cluster - (now.steady - facts.silent_at) if facts.is_silent else None,
        state.trail,
    )
