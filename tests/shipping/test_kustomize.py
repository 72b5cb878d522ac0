"""The ways of combining the Kustomize folders, and what Kubernetes' own controllers make of the result."""

import time

import pytest

from nodelife.core.text import format_timestamp
from tests.support.helm import shell
from tests.support.manifests import (
    FIXTURES,
    MANIFESTS,
    NEIGHBOUR,
    build,
    container_of,
    install,
    kustomize,
    of_kind,
    own_kustomization,
    path_of,
    pod_of,
    refusal,
    remove_afterwards,
    render,
    token_of,
)
from tests.support.sandbox import eventually

PODS = "/api/v1/namespaces/kube-system/pods"


@pytest.mark.parametrize(
    ("resources", "components", "words"),
    [
        ([NEIGHBOUR], ["live", "sidecar"], "live-must-come-after"),
        ([NEIGHBOUR], ["live"], "live-must-come-after"),
        ([NEIGHBOUR, "sidecar/identity"], ["replace"], "live-must-come-after"),
        ([NEIGHBOUR, "audit"], ["live"], "live-must-come-after"),
        ([NEIGHBOUR], ["history", "sidecar"], "history-must-come-after"),
        (["deployment"], ["replace"], "cloud-controller-manager"),
        ([], ["sidecar", "live"], "cloud-controller-manager"),
    ],
)
def test_a_build_that_would_do_half_of_the_job_fails(tmp_path, resources, components, words):
    run = kustomize(own_kustomization(tmp_path, resources, components))

    assert run.returncode and words in run.stderr.partition("nothing selected by")[2]


@pytest.mark.parametrize("switch", ["live", "replace"])
@pytest.mark.parametrize(("resources", "components"), [([NEIGHBOUR], ["sidecar"]), ([NEIGHBOUR, "deployment"], [])])
def test_one_component_turns_nodelife_on_and_the_lifecycle_controller_off(tmp_path, resources, components, switch):
    objects = build(own_kustomization(tmp_path, resources, [*components, "history", switch]))

    pods = [pod_of([item])["spec"] for item in of_kind(objects, "Deployment")]
    neighbour, ours = (container for pod in pods for container in pod["containers"])
    assert "--controllers=*,-cloud-node,-cloud-node-lifecycle" in neighbour["args"]
    assert "--dry-run=false" in ours["args"] and {"name": "NODELIFE_HISTORY", "value": "true"} in ours["env"]


@pytest.mark.parametrize("form", ["job", "cronjob", "audit"])
def test_the_history_component_reaches_every_other_workload(tmp_path, form):
    assert {"name": "NODELIFE_HISTORY", "value": "true"} in container_of(render(form, tmp_path, history=True))["env"]


def test_applying_audit_over_deployment_takes_the_rights_to_act_away(sandbox):
    node = f"/api/v1/nodes/{sandbox.pool_with_ghost().hostname}?dryRun=All"
    remove_afterwards(sandbox, build(MANIFESTS / "deployment") + build(MANIFESTS / "audit"))
    shell(sandbox, "kubectl apply -k manifests/deployment")
    api = sandbox.plane.api_as(token_of(sandbox, "nodelife"))
    eventually(lambda: refusal(api.send, "DELETE", node) == "", "the right to delete")

    shell(sandbox, "kubectl apply -k manifests/audit")

    eventually(lambda: "cannot delete" in refusal(api.send, "DELETE", node), "the loss of that right")
    assert "cannot create" in refusal(api.post, "/api/v1/namespaces/default/events", {"metadata": {"name": "a"}})


def test_the_neighbour_still_rolls_out_on_its_only_node_once_it_has_the_sidecar(sandbox, tmp_path):
    sandbox.live(sandbox.cloud.scale_set("control", 1))
    sandbox.run_workloads()
    remove_afterwards(sandbox, render("sidecar", tmp_path))
    rollout = "kubectl -n kube-system rollout status deployment/cloud-controller-manager --timeout=90s"
    shell(sandbox, f"kubectl apply -f {FIXTURES / NEIGHBOUR}; kubectl apply -k {tmp_path}; {rollout}")

    render("sidecar", tmp_path, live=True)
    shell(sandbox, f"kubectl apply -k {tmp_path}; {rollout}")

    (pod,) = [pod for pod in sandbox.api.get(PODS)["items"] if "deletionTimestamp" not in pod["metadata"]]
    neighbour, ours = pod["spec"]["containers"]
    assert (neighbour["name"], ours["args"][1]) == ("cloud-controller-manager", "--dry-run=false")


def test_a_cronjob_runs_again_after_its_pod_died_with_its_machine(sandbox, tmp_path):
    doomed, other = sandbox.cloud.scale_set("pool", 2)
    sandbox.live([doomed])
    sandbox.run_workloads(node_grace_seconds=600)
    sandbox.kubelets.stall([doomed])  # The scheduler has not noticed yet.
    objects = render("cronjob", tmp_path, live=True)
    (cronjob,) = of_kind(objects, "CronJob")
    cronjob["spec"]["suspend"] = True
    secret = {"metadata": {"name": "nodelife-azure"}, "stringData": {"azure.json": sandbox.cloud_config.read_text()}}
    sandbox.api.post("/api/v1/namespaces/kube-system/secrets", secret)
    install(sandbox, objects)
    now = time.time()
    sandbox.api.patch(f"{path_of(cronjob)}/status", {"status": {"lastScheduleTime": format_timestamp(now - 900)}})

    def become_due(minutes_ago):
        schedule = f"{time.gmtime(now - 60 * minutes_ago).tm_min} * * * *"
        sandbox.api.patch(path_of(cronjob), {"spec": {"schedule": schedule, "timeZone": "UTC", "suspend": True}})
        sandbox.api.patch(path_of(cronjob), {"spec": {"suspend": False}})  # It then makes up for the run it missed.

    become_due(10)
    eventually(lambda: sandbox.pods.count_on({doomed.hostname}), "the first run")
    sandbox.live([other])
    sandbox.die([doomed])
    sandbox.api.patch(f"/api/v1/nodes/{doomed.hostname}", {"spec": {"unschedulable": True}})

    become_due(5)

    sandbox.await_deletion(doomed)
