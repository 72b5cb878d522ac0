"""The chart on a real API server, outside kube-system, and run with its own token."""

import pytest

from nodelife.core.model.node import INSTANCE_ANNOTATION, LEAVING, OUT_OF_SERVICE, PAUSED_ANNOTATION
from nodelife.history.store import RECORDS
from nodelife.sandbox.workloads import PODS, is_evicted, run_pod
from tests.support.helm import template
from tests.support.manifests import (
    await_policy,
    install,
    install_operator_kinds,
    make_namespace,
    of_kind,
    pod_refusal,
    start_as_shipped,
    token_of,
)
from tests.support.sandbox import eventually

RELEASE, NAMESPACE, NAME = "guard", "restricted", "guard-nodelife"


def start(sandbox, witness, **values):
    """With a ServiceAccount of the user's own."""
    own = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own", "namespace": NAMESPACE}}
    account = {"create": False, "name": "own"}
    objects = template(RELEASE, make_namespace(sandbox, NAMESPACE), serviceAccount=account, **values)
    install(sandbox, [own, *objects])
    eventually(lambda: sandbox.api.get(RECORDS), "the CRD")
    await_policy(sandbox.plane.api_as(token_of(sandbox, "own", NAMESPACE)), witness.hostname)
    assert pod_refusal(sandbox, objects, NAMESPACE) == ""
    return start_as_shipped(sandbox, objects, "own", NAMESPACE)


def records(sandbox):
    return [(item["spec"]["outcome"], item["spec"]["dryRun"]) for item in sandbox.api.get(RECORDS)["items"]]


def log(sandbox):
    return (sandbox.folder / "log").read_text()


@pytest.mark.parametrize(("role", "kind"), [("replace", "Deployment"), ("beside", "CronJob")])
def test_once_live_it_releases_and_deletes_a_dead_node_under_the_policy(sandbox, role, kind):
    ghost = sandbox.pool_with_ghost()
    run_pod(sandbox.api, "database", ghost.hostname, with_disk=True)

    process = start(sandbox, sandbox.witnesses[0], role=role, kind=kind, dryRun=False)
    sandbox.await_deletion(ghost)

    eventually(lambda: records(sandbox) == [("deleted", False)], "the record")
    assert sandbox.api.get(f"{PODS}/database") is None
    assert "trouble" not in log(sandbox) and "forbidden" not in log(sandbox)
    if kind == "CronJob":
        assert process.wait(60) == 0
    else:
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{NAME}"
        process.terminate()
        process.wait(60)
        assert sandbox.api.send("DELETE", lease)


def test_the_role_only_finds_machines_by_uuid_and_releases_a_stopped_one(sandbox):
    vms = sandbox.cloud.plain_vms("vm", 2)
    stopped, witness = sandbox.live(vms, edit=lambda node: node["spec"].update(providerID="k3s://name"))
    start(sandbox, witness, role="only", dryRun=False)
    eventually(
        lambda: all(INSTANCE_ANNOTATION in sandbox.api.node(vm.hostname)["metadata"]["annotations"] for vm in vms)
    )

    stopped.power = "deallocated"
    sandbox.kubelets.stall([stopped])

    eventually(lambda: OUT_OF_SERVICE.key in sandbox.api.taints(stopped.hostname), "the release")
    assert sandbox.api.node(stopped.hostname)["spec"]["unschedulable"]


def test_the_agents_notice_drains_a_node_once_the_pause_on_the_releases_namespace_is_lifted(sandbox):
    doomed, _ = sandbox.live(sandbox.cloud.scale_set("pool", 2))
    namespace = f"/api/v1/namespaces/{make_namespace(sandbox, NAMESPACE)}"
    sandbox.callback(sandbox.api.patch, namespace, {"metadata": {"annotations": None}})
    sandbox.api.patch(namespace, {"metadata": {"annotations": {PAUSED_ANNOTATION: "true"}}})
    agent = {"enabled": True, "hostNetwork": False, "metadataUrl": sandbox.metadata.url(doomed)}
    agent["nodeSelector"] = {"kubernetes.io/hostname": doomed.hostname}
    install(sandbox, template(RELEASE, NAMESPACE, role="replace", dryRun=False, replicas=1, agent=agent))
    secret = {"metadata": {"name": "nodelife-azure"}, "stringData": {"azure.json": sandbox.cloud_config.read_text()}}
    sandbox.api.post(f"{namespace}/secrets", secret)
    run_pod(sandbox.api, "web", doomed.hostname)
    sandbox.run_workloads()

    event = sandbox.metadata.announce("Terminate", [doomed], 600)

    eventually(lambda: "AdvanceNotice" in sandbox.event_reasons(doomed), "the report of the notice")
    assert not is_evicted(sandbox.api, "web")
    sandbox.api.patch(namespace, {"metadata": {"annotations": None}})
    eventually(lambda: (doomed, event.id) in sandbox.metadata.approvals, "the agent's approval")
    assert sandbox.api.get(f"{PODS}/web") is None and LEAVING.key in sandbox.api.taints(doomed.hostname)


def test_every_optional_object_is_valid_and_none_is_in_kube_system(sandbox):
    on = {"enabled": True}
    monitoring = on | {"labels": {"release": "theirs"}, "dashboard": on, "disabledAlerts": ["NodelifeMassRelease"]}
    networking = on | {"metricsFrom": [{"podSelector": {}}], "extraEgress": [{"ports": [{"port": 3128}]}]}
    values = {"role": "beside", "dryRun": False, "monitoring": monitoring, "networkPolicy": networking}
    values |= {
        "agent": on | {"hostNetwork": False, "metadataUrl": sandbox.metadata.url(*sandbox.cloud.plain_vms("vm", 1))}
    }
    objects = template(RELEASE, make_namespace(sandbox, NAMESPACE), **values)
    objects += template(RELEASE, NAMESPACE, hooks=True, **values)
    install_operator_kinds(sandbox)

    install(sandbox, objects)

    assert {item["metadata"].get("namespace") for item in objects} == {None, NAMESPACE, "default", "kube-node-lease"}
    assert [pod_refusal(sandbox, [item], NAMESPACE) for item in of_kind(objects, "DaemonSet", "Job")] == ["", ""]
    rules = sandbox.api.get("/apis/monitoring.coreos.com/v1/prometheusrules?labelSelector=release=theirs")["items"]
    assert "NodelifeNoLeader" in str(rules) and "NodelifeMassRelease" not in str(rules)
