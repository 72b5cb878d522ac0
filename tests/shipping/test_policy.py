"""What the rights and the admission policy let nodelife's identity do on a real API server, and what they refuse."""

import pytest

from nodelife.core.model.node import CORDONED_ANNOTATION, LEAVING, OUT_OF_SERVICE, SHUTDOWN
from nodelife.kube.client import KubeClient
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.config import KubeSource
from nodelife.kube.permissions import CLOUD_CONTROLLER_LEASE, Need, permissions
from nodelife.kube.writer import ClusterWriter
from nodelife.sandbox.workloads import PODS, run_pod
from tests.support.manifests import MANIFESTS, await_policy, build, install, refusal, rights_in, token_of

THEIRS = {"key": "team", "effect": "NoSchedule"}
OURS = [{"key": taint.key, "effect": taint.effect} for taint in (OUT_OF_SERVICE, SHUTDOWN, LEAVING)]
CLAIM = {"metadata": {"annotations": {CORDONED_ANNOTATION: "true"}}}
DISCLAIM = {"metadata": {"annotations": {CORDONED_ANNOTATION: None}}}
CORDON, UNCORDON = {"spec": {"unschedulable": True}}, {"spec": {"unschedulable": None}}
METADATA_EDITS = [
    {"metadata": {"labels": {"a": "b"}}},
    {"metadata": {"annotations": {"nodelife.io/ignore": "true"}}},
    {"metadata": {"finalizers": ["a.invalid/b"]}},
]


class Limited:
    """A Ready Node with someone else's taint, and nodelife's identity under the base."""

    def __init__(self, sandbox):
        pool = sandbox.cloud.scale_set("pool", 1)
        (vm,) = sandbox.live(pool, edit=lambda node: node["spec"].update(taints=[THEIRS]))
        install(sandbox, build(MANIFESTS / "base"))
        token = token_of(sandbox, "nodelife")
        self.name, self.node, self.api = vm.hostname, f"/api/v1/nodes/{vm.hostname}", sandbox.plane.api_as(token)
        client = KubeClient(KubeSource(str(sandbox.plane.kubeconfig("nodelife", token))))
        self.reader, self.writer = ClusterReader(client), ClusterWriter(client)
        await_policy(self.api, self.name)

    def not_refused(self, path, patches):
        return [patch for patch in patches if "nodelife may" not in refusal(self.api.patch, path, patch)]


@pytest.fixture
def limited(sandbox, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return Limited(sandbox)


def test_the_base_grants_exactly_the_verbs_in_use():
    used = [p for p in permissions("kube-system", "nodelife") if p.need is not Need.RECORDING]
    for_doctor = ("get", "coordination.k8s.io", "leases", "kube-system", CLOUD_CONTROLLER_LEASE)

    assert rights_in(build(MANIFESTS / "base")) == {
        for_doctor,
        *((p.verb, p.group, p.resource, p.namespace, p.name) for p in used),
    }


def test_on_a_node_only_our_own_taints_and_annotations_may_change(limited):
    forbidden = [
        {"spec": {"taints": OURS}},
        {"spec": {"taints": [THEIRS, {"key": "other", "effect": "NoExecute"}]}},
        {"spec": {"taints": [THEIRS | {"value": "changed"}]}},
        {"spec": {"taints": [THEIRS, {"key": LEAVING.key, "effect": "NoExecute"}]}},
        {"spec": {"podCIDR": "10.0.0.0/24"}},
        {"metadata": {"labels": None}},
        {"metadata": {"annotations": None}},
        *METADATA_EDITS,
    ]
    marks = {
        f"nodelife.io/{key}": "x" for key in ("taints", "instance", "instance-uuid", "wrong-id", "marked-for", "notice")
    }

    assert limited.not_refused(limited.node, forbidden) == []
    limited.api.patch(limited.node, {"metadata": {"annotations": marks}, "spec": {"taints": [THEIRS, *OURS]}})
    limited.api.patch(limited.node, {"metadata": {"annotations": dict.fromkeys(marks)}, "spec": {"taints": [THEIRS]}})
    assert "may not delete a Ready Node" in refusal(limited.api.send, "DELETE", limited.node)


def test_our_cordon_comes_and_goes_with_its_annotation_and_kubernetes_keeps_its_own_taint(sandbox, limited):
    from_kubernetes = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    assert limited.not_refused(limited.node, [CORDON, CLAIM]) == []

    limited.api.patch(limited.node, CLAIM | {"spec": {"unschedulable": True, "taints": [THEIRS, OURS[0]]}})
    sandbox.api.patch(limited.node, {"spec": {"taints": [THEIRS, OURS[0], from_kubernetes]}})
    assert limited.not_refused(limited.node, [{"spec": {"taints": [THEIRS]}}]) == []
    lifted = limited.api.patch(
        limited.node, DISCLAIM | {"spec": {"unschedulable": None, "taints": [THEIRS, from_kubernetes]}}
    )

    assert "unschedulable" not in lifted["spec"]


def test_a_cordon_of_someone_elses_can_be_neither_lifted_nor_claimed(sandbox, limited):
    sandbox.api.patch(limited.node, CORDON)

    assert limited.not_refused(limited.node, [UNCORDON, CLAIM, CLAIM | CORDON, CLAIM | UNCORDON]) == []
    assert limited.api.patch(limited.node, {"spec": {"taints": [THEIRS, *OURS]}})["spec"]["unschedulable"]


def test_in_a_nodes_status_only_the_volumes_in_use_may_be_emptied(sandbox, limited):
    status = f"{limited.node}/status"
    sandbox.api.patch(status, {"status": {"volumesInUse": ["one", "two"]}})
    forbidden = [
        {"status": {"volumesInUse": ["one"]}},
        {"status": {"volumesInUse": ["one", "two", "three"]}},
        {"status": {"volumesInUse": None, "conditions": [{"type": "Ready", "status": "Unknown"}]}},
        {"status": {"conditions": None}},
        {"status": {"volumesAttached": [{"name": "one", "devicePath": ""}]}},
        {"status": {"nodeInfo": {"systemUUID": "another"}}},
        {"metadata": {"annotations": {"nodelife.io/taints": "x"}}},
        CLAIM,
        *METADATA_EDITS,
    ]

    assert limited.not_refused(status, forbidden) == []
    assert limited.writer.empty_volumes_in_use(limited.reader.node(limited.name)).volumes_in_use == ()


def test_in_a_pods_status_only_the_phase_failed_and_one_condition_may_be_set(sandbox, limited):
    run_pod(sandbox.api, "job", limited.name)
    status, ready = f"{PODS}/job/status", {"type": "Ready", "status": "True"}
    sandbox.api.patch(status, {"status": {"conditions": [ready, {"type": "PodScheduled", "status": "True"}]}})
    conditions = sandbox.api.get(status)["status"]["conditions"]
    forbidden = [
        {"status": {"phase": "Succeeded"}},
        {"status": {"phase": "Failed", "message": "text"}},
        {"status": {"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]}},
        {"status": {"conditions": [*conditions, {"type": "DisruptionTarget", "status": "False"}]}},
        {"status": {"conditions": [*conditions, {"type": "Other", "status": "True"}]}},
        {"status": {"podIP": "10.0.0.1"}},
        {"metadata": {"annotations": {"nodelife.io/taints": "x"}}},
        *METADATA_EDITS,
    ]
    assert limited.not_refused(status, forbidden) == []
    assert refusal(limited.api.patch, f"{PODS}/job", METADATA_EDITS[0]).startswith("403")
    (pod,) = limited.reader.pods({limited.name})

    limited.writer.fail_pod(pod)

    assert sandbox.api.get(status)["status"]["phase"] == "Failed"
    limited.writer.delete_pod(pod)
    assert sandbox.api.get(status) is None
