"""Who deletes Nodes now, as doctor reads it from real pods and Leases."""

import pytest

from nodelife.doctor.deleters import check_deleters, find_deleters

OFF = "--controllers=*,-cloud-node,-cloud-node-lifecycle"


def add_pod(sandbox, name, container, namespace="kube-system", phase="Running", labels=None):
    pods = f"/api/v1/namespaces/{namespace}/pods"
    spec = {"containers": [{"name": "main", **container}]}
    sandbox.api.post(pods, {"metadata": {"name": name, "labels": labels}, "spec": spec})
    sandbox.api.patch(f"{pods}/{name}/status", {"status": {"phase": phase}})


def add_manager(sandbox, *words, name="manager", **options):
    add_pod(sandbox, name, {"image": "a.invalid/azure-cloud-controller-manager:v1", "args": words}, **options)


def add_nodelife(sandbox, *words, variables=(), phase="Running"):
    container = {"image": "a.invalid:5000/nodelife:1", "args": words, "env": variables}
    add_pod(sandbox, "ours", container, "default", phase, {"app.kubernetes.io/name": "nodelife"})


def finding(client):
    return check_deleters(*find_deleters(client, ("kube-system", "nodelife")))


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--controllers=*,-cloud-node"], OFF),
        (["--controllers", "*,-cloud-node"], OFF),
        (["--controllers=*", "--controllers=-cloud-node"], OFF),
        (["-c", "exec manager --controllers='*,-cloud-node' --v=2"], OFF),
        (["--controllers=service,cloud-node-lifecycle-controller"], "--controllers=service,-cloud-node-lifecycle"),
        (["--controllers=cloud-node-lifecycle,*,-cloud-node-lifecycle-x"], "--controllers=*,-cloud-node-lifecycle-x,-"),
        ([], "--controllers=*,-cloud-node-lifecycle"),
    ],
)
def test_the_advice_turns_the_lifecycle_controller_off_and_nothing_else_on(sandbox, client, words, advice):
    add_manager(sandbox, *words)

    check = finding(client)

    assert check.message.startswith("The cloud-controller-manager deletes Nodes now")
    assert check.grade == "warn" and advice in check.mend


@pytest.mark.parametrize(
    ("theirs", "ours", "verdict", "headline"),
    [
        ("--controllers=*,-cloud-node", "run", "warn", "BOTH delete Nodes now"),
        ("--controllers=$(CONTROLLERS)", "run", "warn", "BOTH may be deleting"),
        ("--controllers=*", "run --dry-run", "warn", "The cloud-controller-manager deletes"),
        (OFF, "run --dry-run --dry-run=false", "ok", "Only nodelife"),
        ("--controllers=service,route", "reconcile", "ok", "Only nodelife"),
        (None, "run", "ok", "Only nodelife"),
        (OFF, "run --dry-run=true", "fail", "NEITHER deletes"),
        (OFF, "run --no-delete", "fail", "NEITHER deletes"),
        (OFF, "withdraw", "warn", "NEITHER deletes"),
        (None, "run --dry-run", "warn", "NEITHER deletes"),
    ],
)
def test_doctor_says_who_deletes(sandbox, client, theirs, ours, verdict, headline):
    if theirs:
        add_manager(sandbox, theirs)
    add_nodelife(sandbox, *ours.split())

    check = finding(client)

    assert (check.grade, check.message[: len(headline)]) == (verdict, headline)


def test_a_dry_run_may_come_from_a_variable(sandbox, client):
    add_nodelife(sandbox, "run", variables=[{"name": "NODELIFE_DRY_RUN", "value": "true"}])

    assert "nodelife is in a dry run (default/ours)" in finding(client).message


def test_a_rollout_that_is_stuck_has_turned_nothing_off_and_a_finished_job_still_counts(sandbox, client):
    add_manager(sandbox, OFF, name="new", phase="Pending")
    add_manager(sandbox, "--controllers=*", name="old")
    add_nodelife(sandbox, "reconcile", phase="Succeeded")

    assert finding(client).message.startswith("BOTH delete")


def test_without_the_right_to_list_pods_the_leases_tell_what_they_can(sandbox, proxy, client):
    add_manager(sandbox, OFF)
    sandbox.hold_lease("control-plane-0", "cloud-controller-manager")
    sandbox.hold_lease("nodelife-0", "nodelife")
    proxy.intercept = lambda method, path: 403 if "/pods" in path else None

    check = finding(client)

    assert check.message.startswith("BOTH may be deleting")
    assert "add -cloud-node-lifecycle to the end" in check.mend and "*" not in check.mend
