"""Why a machine probably went, as far as its Node shows it."""

from collections.abc import Collection

from nodelife.core.model.node import KARPENTER_TAINTS, NOTICE_CONDITIONS
from nodelife.history.record import Snapshot

SPOT, WHOLE_SCALE_SET = "Spot", "ScaleSetGone"
# By the key of the taint with which each marks a Node.
REMOVERS = {"ToBeDeletedByClusterAutoscaler": "Autoscaler"} | dict.fromkeys(KARPENTER_TAINTS, "Karpenter")
_SPOT_LABELS = ("kubernetes.azure.com/scalesetpriority", "kubernetes.azure.com/priority", "karpenter.sh/capacity-type")
_SENTENCES = {
    "Autoscaler": "The cluster autoscaler had marked the Node for deletion.",
    "Karpenter": "Karpenter had marked the Node for disruption.",
    SPOT: "It was a Spot machine, which Azure may take back at any time.",
    WHOLE_SCALE_SET: "Its whole scale set was deleted.",
}


def likely_cause(node: Snapshot, conditions: Collection[str] = (), *, lost: bool, whole_scale_set: bool = False) -> str:
    """Empty where nothing shows one. Being a Spot machine explains only a Node whose machine was `lost`."""
    if remover := next((REMOVERS[taint.key] for taint in node.taints if taint.key in REMOVERS), None):
        return remover
    if whole_scale_set:
        return WHOLE_SCALE_SET
    if notice := next((condition for condition in NOTICE_CONDITIONS if condition in conditions), None):
        return notice
    is_spot = any(node.labels.get(label, "").lower() == "spot" for label in _SPOT_LABELS)
    return SPOT if is_spot and lost else ""


def describe_cause(cause: str) -> str:
    if "Scheduled" in cause:
        return f"The Node had the condition {cause}: Azure had announced an event for its machine."
    return _SENTENCES.get(cause, cause)
