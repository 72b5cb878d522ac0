"""How a Node and its evidence are told, in log lines and to the listeners."""

from collections.abc import Sequence
from typing import Any

from nodelife.controller.state import NodeState
from nodelife.controller.telemetry.listener import Finding
from nodelife.core.model.decision import Decision, Now

_NAMES_LOGGED = 20


def about(state: NodeState, decision: Decision) -> dict[str, Any]:
    return {"node": state.node.name, "reason": decision.reason, "message": decision.message}


def evidence(state: NodeState) -> dict[str, Any]:
    return {"evidence": [f"{entry.purpose}: {entry.read}" for entry in state.reads_and_knocks]}


def to_restore(state: NodeState) -> dict[str, Any]:
    """Events last an hour, so the line for a deletion holds what it takes to judge it or to make the Node again."""
    node = state.stored
    return {
        "uid": node.uid,
        "provider_id": node.binding or node.provider_id,
        **evidence(state),
        "labels": dict(node.labels),
        "taints": [str(taint) for taint in node.taints],
    }


def counts(pods: Sequence[str], disks: Sequence[str]) -> dict[str, Any]:
    names = {"pod_names": list(pods[:_NAMES_LOGGED]), "disk_names": list(disks[:_NAMES_LOGGED])}
    return {"pods": len(pods), "disks": len(disks)} | {key: value for key, value in names.items() if value}


def finding(state: NodeState, decision: Decision | None, now: Now) -> Finding:
    facts = state.facts
    return Finding(
        state.stored,
        facts.eligibility.machine_id,
        facts.instance,
        decision.reason if decision else None,
        decision.message if decision else "",
        now.cluster - (now.steady - facts.silence.began_at) if facts.is_silent else None,
        state.reads_and_knocks,
    )
