"""Each role of the chart on a real API server, outside kube-system, and run with its own token."""

import pytest

from nodelife.core.model.node import INSTANCE_ANNOTATION, OUT_OF_SERVICE
from nodelife.history.store import RECORDS
from nodelife.sandbox.workloads import PODS, run_pod
from tests.support.helm import template
from tests.support.manifests import (
    await_policy,
    container_of,
    install,
    install_operator_kinds,
    make_namespace,
    pod_refusal,
    refusal,
    rights_in,
    start_as_shipped,
    token_of,
)
from tests.support.sandbox import eventually

RELEASE, NAMESPACE, NAME = "guard", "restricted", "guard-nodelife"


def start(sandbox, witness, **values):
    objects = template(RELEASE, make_namespace(sandbox, NAMESPACE), **values)
    install(sandbox, objects)
    eventually(lambda: sandbox.api.get(RECORDS), "the CRD")
    if values["role"] != "audit":
        await_policy(sandbox.plane.api_as(token_of(sandbox, NAME, NAMESPACE)), witness.hostname)
    assert pod_refusal(sandbox, objects, NAMESPACE) == ""
    return start_as_shipped(sandbox, objects, NAME, NAMESPACE)


def records(sandbox):
    return [(item["spec"]["outcome"], item["spec"]["dryRun"]) for item in sandbox.api.get(RECORDS)["items"]]


def log(sandbox):
    return (sandbox.folder / "log").read_text()


@pytest.mark.parametrize("role", ["replace", "beside", "only", "audit"])
def test_every_role_starts_in_dry_run(role):
    assert "--dry-run" in container_of(template(role=role))["args"]


@pytest.mark.parametrize(("role", "kind"), [("replace", "Deployment"), ("beside", "CronJob")])
def test_once_live_it_releases_and_deletes_a_dead_node_under_the_policy(sandbox, role, kind):
    ghost = sandbox.pool_with_ghost()
    run_pod(sandbox.api, "database", ghost.hostname, with_disk=True)

    process = start(sandbox, sandbox.witnesses[0], role=role, kind=kind, dryRun=False)
    sandbox.await_deletion(ghost)

    eventually(lambda: records(sandbox) == [("deleted", False)], "the record")
    assert sandbox.api.get(f"{PODS}/database") is None
    assert "trouble" not in log(sandbox) and "cannot release" not in log(sandbox)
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


def test_the_role_audit_can_write_only_records(sandbox):
    ghost = sandbox.pool_with_ghost()

    start(sandbox, sandbox.witnesses[0], role="audit")

    eventually(lambda: [dry_run for _, dry_run in records(sandbox)] == [True], "the record")
    assert sandbox.writes() == []
    api, node = sandbox.plane.api_as(token_of(sandbox, NAME, NAMESPACE)), f"/api/v1/nodes/{ghost.hostname}"
    assert refusal(api.send, "DELETE", node).startswith("403")
    rights = rights_in(template(role="audit"))
    assert {resource for verb, _, resource, *_ in rights if verb not in ("get", "list", "watch")} == {"noderecords"}


def test_the_hosts_file_and_the_monitoring_objects_are_accepted(sandbox):
    monitoring = {"enabled": True, "labels": {"release": "theirs"}, "dashboard": {"enabled": True}}
    objects = template(role="audit", azure={"hostPath": "/etc/kubernetes/azure.json"}, monitoring=monitoring)
    install_operator_kinds(sandbox)

    install(sandbox, objects)

    assert pod_refusal(sandbox, objects, "kube-system") == ""
    assert container_of(objects)["securityContext"]["runAsUser"] == 0
    rules = sandbox.api.get("/apis/monitoring.coreos.com/v1/prometheusrules?labelSelector=release=theirs")["items"]
    assert "NodelifeNoLeader" in str(rules) and "NodelifeStillInDryRun" not in str(rules)
