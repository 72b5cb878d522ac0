"""What `doctor` finds out about providerIDs, and about Azure's answers for what is missing."""

import uuid

import pytest

from nodelife.sandbox.cloud import Group
from nodelife.sandbox.exchange import failure


def findings(report, name):
    return [(check["status"], check["message"]) for check in report["checks"] if check["name"] == name]


def test_heartbeating_nodes_with_wrong_ids_are_named(sandbox):
    sandbox.pool_with_ghost()
    sound, typo, misplaced, host, young, elsewhere = sandbox.cloud.plain_vms("vm", 6)
    (far,) = sandbox.cloud.scale_set("far", 1, Group("Far"))
    sandbox.live([sound])
    sandbox.live([typo, far], edit=lambda node: node["spec"].update(providerID=node["spec"]["providerID"][:-1] + "7"))
    sandbox.cloud.delete(typo, far)
    as_gen1_shows_it = str(uuid.UUID(bytes=uuid.UUID(host.vm_id).bytes_le))
    sandbox.live([misplaced], edit=lambda node: node["status"]["nodeInfo"].update(systemUUID=as_gen1_shows_it))
    sandbox.cloud.delete(*sandbox.live([young], age=10))
    sandbox.live([elsewhere], edit=lambda node: node["status"]["nodeInfo"].update(systemUUID=str(uuid.uuid4())))
    runs_on = f"vm-2 (runs on {host.id})"

    assert findings(sandbox.report("doctor"), "providerID") == [
        ("warn", "The providerID of 2 heartbeating Nodes names no machine: far000000, vm-1."),
        ("warn", f"The systemUUID of 1 heartbeating Node is that of a machine with another ID: {runs_on}."),
        ("warn", "The providerID of 1 heartbeating Node names a machine with another vmId: vm-5."),
    ]


def test_one_list_a_scope_shows_sound_ids_and_everything_missing_reads_as_gone(sandbox):
    sandbox.live(sandbox.cloud.scale_set("pool", 2) + sandbox.cloud.plain_vms("vm", 1))

    report = sandbox.report("doctor")

    assert findings(report, "providerID") == [("ok", "Azure shows the machines of 3 heartbeating Nodes.")]
    assert [status for status, _ in findings(report, "absence")] == ["ok"] * 4
    assert sum(request.is_list for request in sandbox.arm.requests) == 2


def test_a_set_up_in_which_azure_denies_every_machine_fails(sandbox):
    sandbox.cloud.delete(*sandbox.live(sandbox.cloud.scale_set("pool", 2)))

    ((status, message),) = findings(sandbox.report("doctor", expect=1), "group sandbox-rg")
    assert status == "fail" and "is denied with 404 NotFound" in message


@pytest.mark.parametrize(
    ("answer", "status"), [(failure(404, "InstanceUnheardOf"), "fail"), (failure(503, "Busy"), "warn")]
)
def test_a_missing_instance_that_does_not_read_as_gone_is_reported(sandbox, answer, status):
    sandbox.live(sandbox.cloud.scale_set("pool", 1))
    sandbox.arm.fault = lambda request: answer if request.path.endswith("/pool/virtualmachines/999999999") else None

    found = findings(sandbox.report("doctor", expect=int(status == "fail")), "absence")

    assert [verdict for verdict, _ in found] == ["ok", status, "ok"]
    assert answer.body["error"]["code"] in found[1][1]
