"""`--bind-by-uuid`, for clusters with no Azure cloud provider."""

import time
import uuid

from tests.support.sandbox import eventually

INSTANCE = "nodelife.io/instance"


def as_k3s(system_uuid=None):
    def edit(node):
        node["spec"]["providerID"] = f"k3s://{node['metadata']['name']}"
        node["status"]["nodeInfo"]["systemUUID"] = system_uuid or node["status"]["nodeInfo"]["systemUUID"]

    return edit


def binding(sandbox, vm):
    return sandbox.api.node(vm.hostname)["metadata"]["annotations"].get(INSTANCE)


def test_a_heartbeating_node_is_bound_by_its_uuid_alone_and_then_judged_like_any_other(sandbox):
    gen1, stranger, twin, other_twin, silent = sandbox.cloud.plain_vms("vm", 5)
    (instance,) = sandbox.live(sandbox.cloud.scale_set("pool", 1), edit=as_k3s())
    other_twin.vm_id = twin.vm_id
    sandbox.live([gen1], edit=as_k3s(str(uuid.UUID(bytes_le=uuid.UUID(gen1.vm_id).bytes)).upper()))
    sandbox.live([stranger], edit=as_k3s(str(uuid.uuid4())))
    sandbox.live([twin], edit=as_k3s())
    sandbox.silent([silent], edit=as_k3s())
    sandbox.run("--bind-by-uuid")

    eventually(lambda: binding(sandbox, gen1) and binding(sandbox, instance))
    reads = len(sandbox.arm.requests)
    time.sleep(12)

    assert [binding(sandbox, vm) for vm in (gen1, instance)] == [gen1.id, instance.id]
    assert [binding(sandbox, vm) for vm in (stranger, twin, silent)] == [None] * 3
    assert len(sandbox.arm.requests) == reads
    sandbox.die([gen1, stranger])
    sandbox.await_deletion(gen1)
    assert sandbox.present([stranger]) == [stranger]


def test_a_new_system_uuid_voids_the_binding(sandbox):
    moved, lost, witness = sandbox.live(sandbox.cloud.plain_vms("vm", 3), edit=as_k3s())
    assert sandbox.reconcile()[moved.hostname] == ("skip", "ForeignProviderID")
    assert sandbox.reconcile("--bind-by-uuid")[moved.hostname] == ("keep", "Bound")

    (new_home,) = sandbox.cloud.plain_vms("new", 1)
    for vm, system_uuid in ((moved, new_home.vm_id), (lost, str(uuid.uuid4()))):
        sandbox.api.patch(f"/api/v1/nodes/{vm.hostname}/status", {"status": {"nodeInfo": {"systemUUID": system_uuid}}})
        sandbox.cloud.delete(vm)
    sandbox.die([lost])
    outcomes = sandbox.reconcile("--bind-by-uuid")

    assert (binding(sandbox, moved), binding(sandbox, witness)) == (new_home.id, witness.id)
    assert outcomes[lost.hostname] == ("skip", "ForeignProviderID")


def test_doctor_checks_the_group_that_binding_needs(sandbox):
    sandbox.live(sandbox.cloud.plain_vms("vm", 2), edit=as_k3s())

    assert "2 of 2 unbound Nodes match" in sandbox.nodelife("doctor", "--bind-by-uuid").stdout
    failing = sandbox.nodelife("doctor", "--bind-by-uuid", ARM_SUBSCRIPTION_ID="x", expect=1)
    assert "SubscriptionNotFound" in failing.stdout
