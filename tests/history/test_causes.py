import pytest

from nodelife.core.model.node import Taint
from nodelife.history.causes import likely_cause
from nodelife.history.record import Snapshot

SPOT = {"kubernetes.azure.com/scalesetpriority": "spot"}


@pytest.mark.parametrize(
    ("labels", "taint", "events", "lost", "whole_scale_set", "cause"),
    [
        ({}, "", (), True, False, ""),
        (SPOT, "", (), True, False, "Spot"),
        (SPOT, "", (), False, False, ""),
        (SPOT, "ToBeDeletedByClusterAutoscaler", (), True, False, "Autoscaler"),
        ({}, "DeletionCandidateOfClusterAutoscaler", ("FreezeScheduled",), True, False, ""),
        ({}, "karpenter.sh/disrupted", (), False, False, "Karpenter"),
        (SPOT, "", ("VMEventScheduled", "PreemptionScheduled"), True, False, "PreemptionScheduled"),
        (SPOT, "", (), True, True, "ScaleSetGone"),
    ],
)
def test_a_cause_is_named_only_where_the_node_shows_it(labels, taint, events, lost, whole_scale_set, cause):
    node = Snapshot("node", "uid", labels=labels, taints=(Taint(taint, "NoSchedule"),))

    assert likely_cause(node, events, lost=lost, whole_scale_set=whole_scale_set) == cause
