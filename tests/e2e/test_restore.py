"""`nodelife restore`"""

import json
import uuid

import click
import pytest
from click.testing import CliRunner

from nodelife.access import Access, Sources
from nodelife.cli import restore
from nodelife.core.model.node import OUT_OF_SERVICE, Taint
from nodelife.history.restore import Refused, plan_restore
from nodelife.kube.config import KubeSource
from nodelife.sandbox import faults
from tests.support.api_proxy import ApiProxy
from tests.support.records import install_records, record_of

OWN_TAINT = Taint("team", "NoSchedule", "batch")
AS_IT_WAS = {
    "labels": {"team": "batch"},
    "taints": (OWN_TAINT, OUT_OF_SERVICE, Taint("ToBeDeletedByClusterAutoscaler", "NoSchedule", "1")),
    "pod_cidrs": ("10.244.1.0/24", "fd00:1::/64"),
}


@pytest.fixture
def store(sandbox):
    return install_records(sandbox)


@pytest.fixture
def in_process(sandbox, azure, monkeypatch):
    """This process can reach the sandbox's Azure, and no other."""
    for name, value in sandbox.environment.items():
        monkeypatch.setenv(name, value)


def test_restore_shows_its_plan_asks_and_makes_the_node_that_the_kubelet_takes_up(sandbox, store):
    (vm,) = sandbox.live(sandbox.cloud.scale_set("pool", 1))
    sandbox.api.send("DELETE", f"/api/v1/nodes/{vm.hostname}")
    store.create(record_of(vm, ago=9000, node={"labels": {"team": "earlier"}}))
    store.create(record_of(vm, node=AS_IT_WAS))

    assert "team=batch:NoSchedule" in sandbox.nodelife("restore", vm.hostname, "--dry-run", "--yes").stdout
    sandbox.nodelife("restore", vm.hostname, stdin="n\n", expect=1)
    assert sandbox.writes() == []

    assert "heartbeating again" in sandbox.nodelife("restore", f"node/{vm.hostname}", stdin="y\n").stdout
    node = sandbox.api.node(vm.hostname)
    assert node["metadata"]["labels"] == {"team": "batch"}
    assert node["metadata"]["annotations"] == {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
    assert (node["spec"]["providerID"], node["spec"]["podCIDRs"]) == (vm.provider_id, list(AS_IT_WAS["pod_cidrs"]))
    assert sandbox.api.taints(vm.hostname) - {"node.kubernetes.io/not-ready"} == {"team"}  # The API server adds that.


def test_restore_exits_3_when_only_the_old_lease_is_there(sandbox, store, in_process, monkeypatch):
    (vm,) = sandbox.silent(sandbox.cloud.scale_set("pool", 1))
    sandbox.api.send("DELETE", f"/api/v1/nodes/{vm.hostname}")
    store.create(record_of(vm))
    monkeypatch.setattr(restore, "HEARTBEAT_WAIT", 1.0)

    run = CliRunner().invoke(restore.restore, [vm.hostname, "--yes", "-o", "json", *sandbox.connection_flags()])

    assert run.exit_code == 3, run.output
    assert json.loads(run.stdout).items() >= {"created": True, "heartbeat": False}.items()
    assert sandbox.present([vm])


def test_restore_refuses_whatever_would_make_a_false_or_harmful_node(sandbox, store, in_process):
    expected, vms = {}, iter(sandbox.cloud.scale_set("pool", 12))

    def refused(why, **node):
        vm = next(vms)
        store.create(record_of(vm, node=node))
        expected[vm.hostname] = why
        return vm

    sandbox.cloud.delete(refused("its machine is gone"))
    refused("belongs to another machine").vm_id = str(uuid.uuid4())
    refused("is deallocated, not running").power = "deallocated"
    refused("not running").provisioning = "Deleting"
    refused("as during a reimage").provisioning = "Updating"
    refused("neither a vmId nor a systemUUID", system_uuid="")
    refused("more labels or taints", cut=True)
    sandbox.live([refused("a Node of that name exists")])
    sandbox.live([refused("is now the Node twin")], edit=lambda node: node["metadata"].update(name="twin"))
    refused("now has the pod CIDR 10.244.0.0/23", pod_cidrs=("10.244.1.0/24",))
    sandbox.live(
        [next(vms)], edit=lambda node: node["spec"].update(podCIDR="10.244.0.0/23", podCIDRs=["10.244.0.0/23"])
    )
    expected["unheard-of"] = "there is no record of it"
    unreadable = refused("could not be read")
    sandbox.arm.fault = faults.within(unreadable.id, faults.server_error)
    access = Access.open(Sources(KubeSource(str(sandbox.kubeconfig)), str(sandbox.cloud_config)))

    for name, why in expected.items():
        with pytest.raises(Refused, match=why):
            plan_restore(access, name)


def test_restore_checks_again_after_the_answer_and_names_a_missing_right(sandbox, store, in_process, monkeypatch):
    (vm,) = sandbox.cloud.scale_set("pool", 1)
    store.create(record_of(vm))
    ApiProxy(sandbox).intercept = lambda method, path: 403 if method == "POST" else None
    arguments = [vm.hostname, *sandbox.connection_flags()]

    forbidden = CliRunner().invoke(restore.restore, [*arguments, "--yes"])
    monkeypatch.setattr(click, "confirm", lambda *_, **__: sandbox.cloud.delete(vm))
    outdated = CliRunner().invoke(restore.restore, arguments)

    assert (forbidden.exit_code, outdated.exit_code) == (1, 1)
    assert "Use your own kubeconfig" in forbidden.stderr
    assert "its machine is gone" in outdated.stderr
