"""`nodelife withdraw`, and the kubectl commands that uninstall the Kustomize folders."""

import subprocess

from nodelife.core.model.node import OUT_OF_SERVICE
from nodelife.history.store import RECORDS
from nodelife.sandbox.processes import NODELIFE
from tests.support.helm import documented, shell
from tests.support.manifests import MANIFESTS, build, install, install_operator_kinds, path_of, render
from tests.support.marks import are_released, marks_on, stopped_machines
from tests.support.sandbox import LEASES, PATIENCE, eventually

RBAC = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "own"}}


def withdraw(sandbox, *words):
    """It takes no azure.json."""
    command = [*NODELIFE, "withdraw", f"--kubeconfig={sandbox.kubeconfig}", *words]
    return subprocess.run(
        command, env=sandbox.environment, capture_output=True, text=True, timeout=PATIENCE, check=False
    )


def bound(role, subject):
    return RBAC | {
        "kind": "ClusterRoleBinding",
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [subject],
    }


def test_withdraw_refuses_while_a_controller_leads_and_then_takes_back_only_what_is_ours(sandbox):
    stopped = stopped_machines(sandbox)
    theirs = [{"key": OUT_OF_SERVICE.key, "effect": "NoExecute"}]
    (other,) = sandbox.live(sandbox.cloud.plain_vms("vm", 1), edit=lambda node: node["spec"].update(taints=theirs))
    controller = sandbox.run()
    eventually(lambda: are_released(sandbox, stopped), "the release")

    refused = withdraw(sandbox)
    assert (refused.returncode, "still runs" in refused.stderr) == (1, True)
    controller.process.terminate()
    controller.process.wait(PATIENCE)
    assert "Would take back nodelife's marks from 2 Nodes" in withdraw(sandbox, "--dry-run").stdout
    assert are_released(sandbox, stopped) and sandbox.api.get(f"{LEASES}/nodelife")

    done = withdraw(sandbox)

    assert (done.returncode, done.stdout.count("the cordon")) == (0, 1)
    assert [marks_on(sandbox, vm) for vm in (*stopped, other)] == [{"team"}, {"cordon"}, {OUT_OF_SERVICE.key}]
    assert not sandbox.api.get(f"{LEASES}/nodelife")


def test_withdraw_names_each_node_that_it_may_not_change(sandbox):
    marked = {"nodelife.io/wrong-id": "true"}
    vms = sandbox.live(sandbox.cloud.plain_vms("vm", 2), edit=lambda node: node["metadata"].update(annotations=marked))
    rules = [{"apiGroups": ["", "coordination.k8s.io"], "resources": ["nodes", "leases"], "verbs": ["get", "list"]}]
    install(sandbox, [RBAC | {"kind": "ClusterRole", "rules": rules}, bound("own", {"kind": "User", "name": "guest"})])
    sandbox.kubeconfig = sandbox.plane.kubeconfig("guest")

    run = withdraw(sandbox)

    assert (run.returncode, run.stdout) == (3, "Took back nodelife's marks from 0 Nodes. 2 failed.\n")
    assert all(f"{vm.hostname}: The API server" in run.stderr for vm in vms)


def test_the_documented_uninstall_leaves_only_the_records_and_other_peoples_marks(sandbox, tmp_path):
    stopped = stopped_machines(sandbox)
    install_operator_kinds(sandbox)
    objects = render("deployment", tmp_path, history=True)
    objects += build(MANIFESTS / "monitoring") + build(MANIFESTS / "agent")
    install(sandbox, objects)
    eventually(lambda: sandbox.api.get(RECORDS), "the CRD")
    sandbox.reconcile("--history")
    assert are_released(sandbox, stopped)

    shell(sandbox, "".join(documented("kustomize.md", "Uninstall")))  # The token's Secret is not there.

    assert [marks_on(sandbox, vm) for vm in stopped] == [{"team"}, {"cordon"}]
    assert [item["kind"] for item in objects if sandbox.api.get(path_of(item))] == ["CustomResourceDefinition"]
    assert len(sandbox.api.get(RECORDS)["items"]) == 2
