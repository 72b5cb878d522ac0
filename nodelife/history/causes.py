"""Why a machine probably went, as far as its Node shows it."""

from collections.abc import Collection

from nodelife.history.record import Snapshot

SPOT, WHOLE_SCALE_SET = "Spot", "ScaleSetGone"
_BY_TAINT = {
    "ToBeDeletedByClusterAutoscaler": "Autoscaler",
    "karpenter.sh/disrupted": "Karpenter",
    "karpenter.sh/disruption": "Karpenter",
}
_SPOT_LABELS = ("kubernetes.azure.com/scalesetpriority", "kubernetes.azure.com/priority", "karpenter.sh/capacity-type")
_EVENTS = ("PreemptScheduled", "TerminateScheduled", "RedeployScheduled", "RebootScheduled", "VMEventScheduled")
_SENTENCES = {
    "Autoscaler": "The cluster autoscaler had marked the Node for deletion.",
    "Karpenter": "Karpenter had marked the Node for disruption.",
    SPOT: "It was a Spot machine, which Azure may take back at any time.",
    WHOLE_SCALE_SET: "Its whole scale set was deleted.",
} | {event: f"The Node had the condition {event}: Azure had announced an event for its machine." for event in _EVENTS}


def likely_cause(node: Snapshot, events: Collection[str] = (), *, lost: bool, whole_scale_set: bool) -> str:
    """Empty where nothing shows one. Being a Spot machine explains only a Node whose machine was `lost`."""
    if remover := next((_BY_TAINT[taint.key] for taint in node.taints if taint.key in _BY_TAINT), None):
        return remover
    if whole_scale_set:
        return WHOLE_SCALE_SET
    if event := next((event for event in _EVENTS if event in events), None):
        return event
    is_spot = any(node.labels.get(label, "").lower() == "spot" for label in _SPOT_LABELS)
    return SPOT if is_spot and lost else ""


def describe_cause(cause: str) -> str:
    return _SENTENCES.get(cause, cause)
