"""The real helm on a real API server, with the commands that docs/install.md gives."""

import shutil

import pytest
import yaml

from nodelife.history.store import RECORDS
from tests.support.helm import CHART, documented, shell, template
from tests.support.manifests import FIXTURES, NEIGHBOUR, make_namespace, of_kind, path_of, pod_of, remove_afterwards
from tests.support.marks import are_released, marks_on, stopped_machines
from tests.support.records import install_records
from tests.support.sandbox import eventually

LEASE = "/apis/coordination.k8s.io/v1/namespaces/nodelife/leases/nodelife"
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/noderecords.nodelife.io"
MARK = {"nodelife.io/wrong-id": "true"}


def follow(sandbox, heading, more=""):
    (script,) = documented("install.md", heading)
    if sandbox.api.get("/api/v1/namespaces/nodelife"):  # An earlier test's.
        script = script.replace("kubectl create namespace nodelife\n", "")
    return shell(sandbox, f"{script.rstrip()} {more}", sandbox.folder)


def outcomes(sandbox):
    return {item["spec"]["node"]["name"]: item["spec"]["dryRun"] for item in sandbox.api.get(RECORDS)["items"]}


def test_install_go_live_upgrade_and_uninstall(sandbox):
    chart = shutil.copytree(CHART, sandbox.folder / "charts/nodelife")
    objects = template(namespace="nodelife", role="beside")
    hooks = template(namespace="nodelife", role="beside", dryRun=False, hooks=True)
    remove_afterwards(sandbox, objects + hooks)
    ghost, stopped = sandbox.pool_with_ghost(), stopped_machines(sandbox)
    sandbox.run_workloads(node_grace_seconds=600)

    notes = follow(sandbox, "Install the chart", "--set replicas=1")
    eventually(lambda: outcomes(sandbox).get(ghost.hostname), "the dry run's record")
    assert "DRY RUN" in notes and "WARNING" not in notes
    assert documented("install.md", "Go live")[0].removesuffix(" --wait\n") in notes
    assert sandbox.present([ghost]) and [marks_on(sandbox, vm) for vm in stopped] == [{"team"}, {"cordon"}]

    assert "LIVE" in follow(sandbox, "Go live")
    sandbox.await_deletion(ghost)
    assert sandbox.api.get(LEASE)
    eventually(lambda: are_released(sandbox, stopped) and outcomes(sandbox)[ghost.hostname] is False, "the release")

    definition = chart / "files/crd.yaml"
    definition.write_text(
        definition.read_text().replace("singular: noderecord", "singular: noderecord, shortNames: [nr]")
    )
    assert "LIVE" in follow(sandbox, "Upgrade")
    assert sandbox.api.get(CRD)["spec"]["names"]["shortNames"] == ["nr"]

    follow(sandbox, "Uninstall")
    assert [marks_on(sandbox, vm) for vm in stopped] == [{"team"}, {"cordon"}]
    assert [item["kind"] for item in objects + hooks if sandbox.api.get(path_of(item))] == ["CustomResourceDefinition"]
    assert not sandbox.api.get(LEASE)

    notes = shell(
        sandbox, "helm install nodelife charts/nodelife -n nodelife --set role=audit,replicas=0 --dry-run=server"
    )
    assert "kind: CustomResourceDefinition" in notes and ghost.hostname in outcomes(sandbox)


def test_an_uninstall_whose_job_fails_says_how_to_finish_and_blocks_no_new_install(sandbox):
    """No scheduler runs here, so the Job never starts."""
    (vm,) = sandbox.live(
        sandbox.cloud.plain_vms("vm", 1), edit=lambda node: node["metadata"]["annotations"].update(MARK)
    )
    values = {"namespace": make_namespace(sandbox, "failing"), "role": "beside", "dryRun": False}
    hooks = template(hooks=True, **values)
    remove_afterwards(sandbox, template(**values) + hooks)
    install = "helm install nodelife charts/nodelife -n failing --set role=beside,dryRun=false"
    notes = shell(sandbox, install)

    assert "timed out" in shell(sandbox, "! helm uninstall nodelife -n failing --timeout=1s 2>&1")

    advice = sandbox.api.get(path_of(*of_kind(hooks, "Job")))["metadata"]["annotations"]["nodelife.io/if-this-failed"]
    command = advice.partition(", run ")[2]
    assert command in notes and marks_on(sandbox, vm) == set(MARK)
    shell(sandbox, f"{command} && {install} && helm uninstall nodelife -n failing --no-hooks")
    assert marks_on(sandbox, vm) == set()


def notes_of(sandbox, values):
    output = shell(sandbox, f"helm install nodelife charts/nodelife -n kube-system --dry-run=server --set {values}")
    return output.partition("\nNOTES:\n")[2]


@pytest.mark.parametrize(
    ("controllers", "values", "warning"),
    [
        ("*,-cloud-node", "role=replace,dryRun=false", "--controllers=*,-cloud-node,-cloud-node-lifecycle\n"),
        ("route,cloud-node-lifecycle", "role=replace,dryRun=false", "--controllers=route,-cloud-node-lifecycle\n"),
        (None, "role=replace,dryRun=false", "--controllers=*,-cloud-node-lifecycle\n"),
        ("*,-cloud-node-lifecycle", "role=replace", "Nothing removes Nodes"),
        ("*,-cloud-node-lifecycle-controller", "role=replace,dryRun=false", None),
        ("*,-cloud-node", "role=beside,dryRun=false", None),
        ("*,-cloud-node", "role=replace", None),
    ],
)
def test_the_notes_warn_when_both_controllers_are_on_or_neither(sandbox, controllers, values, warning):
    spec = pod_of([yaml.safe_load((FIXTURES / NEIGHBOUR).read_text())])["spec"]
    spec["containers"][0]["args"] = ["--v=2", *[f"--controllers={controllers}"] * bool(controllers)]
    sandbox.api.post("/api/v1/namespaces/kube-system/pods", {"metadata": {"name": "neighbour"}, "spec": spec})

    notes = notes_of(sandbox, f"{values},image.repository=mine/nodelife,azure.hostPath=/azure.json")

    assert warning in notes.partition("WARNING")[2] if warning else "WARNING" not in notes


def test_the_notes_name_what_is_missing_and_a_crd_of_someone_elses_is_no_obstacle(sandbox):
    install_records(sandbox)

    notes = notes_of(sandbox, "role=beside")

    assert "No image is published" in notes and "create secret generic nodelife-azure" in notes
    assert "CRD was there already" in notes
