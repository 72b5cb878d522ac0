"""How a Node and its evidence are told in log lines."""

from collections.abc import Sequence
from typing import Any

from nodelife.controller.state import NodeState
from nodelife.core.model.decision import Decision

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
