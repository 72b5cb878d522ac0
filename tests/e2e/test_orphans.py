"""`orphans`, and its deletion of instances."""

import json
import signal
import time

import pytest

from nodelife.sandbox import faults
from nodelife.sandbox.cloud import Kind
from nodelife.sandbox.exchange import Response
from nodelife.sandbox.world import NODELIFE
from tests.support.api_proxy import ApiProxy
from tests.support.sandbox import LOCK, eventually

DELETE = ("orphans", "--delete", "--scale-set=pool")


@pytest.fixture
def pool(sandbox):
    """A Node's machine, two orphans, a deallocated one and a new one."""
    vms = sandbox.cloud.scale_set("pool", 5)
    sandbox.live(vms[:1])
    vms[1].bootstrap_error = "exit status 51 \x1b[2J"
    vms[3].power, vms[4].created = "deallocated", time.time() - 600
    return vms


def deletions(sandbox):
    return [request for request in sandbox.arm.requests if request.method != "GET"]


def assert_released(sandbox):
    lock = sandbox.api.get(LOCK)
    assert not lock["spec"].get("holderIdentity")
    assert lock["metadata"]["annotations"] == {"aks-managed-resource-locker-previous-holder": "nodelife"}


def test_orphans_are_old_members_of_our_sets_and_never_a_neighbours(sandbox, pool):
    cloud = sandbox.cloud
    ours = [
        cloud.plain_vms(name, 2, kind=kind) for name, kind in (("av", Kind.AVAILABILITY_SET), ("fx", Kind.FLEXIBLE))
    ]
    sandbox.live([vms[0] for vms in ours])
    neighbours = cloud.scale_set("neighbour", 1)
    cloud.plain_vms("their-av", 1, kind=Kind.AVAILABILITY_SET)
    cloud.plain_vms("jump-host", 1)

    found = {orphan["id"].lower(): orphan for orphan in sandbox.report("orphans")["orphans"]}
    named = sandbox.report("orphans", "--scale-set=Neighbour")["orphans"]
    table = sandbox.nodelife("orphans").stdout

    assert found.keys() == {vm.id.lower() for vm in (*pool[1:4], ours[0][1], ours[1][1])}
    assert [found[vm.id.lower()]["powerState"] for vm in (pool[3], ours[0][1])] == ["deallocated", "running"]
    assert {orphan["id"].lower() for orphan in named} - found.keys() == {neighbours[0].id.lower()}
    assert "Bootstrap: exit status 51 \\x1b[2J" in table and "Standard_D8s_v5" in table
    assert (
        "no scale set or availability set named nope"
        in sandbox.nodelife("orphans", "--scale-set=nope", expect=1).stderr
    )


def test_a_set_that_cannot_be_read_is_named(sandbox, pool):
    sandbox.arm.fault = faults.empty_lists

    assert sandbox.report("orphans", expect=3)["unseen"][0].startswith("scale set pool")


def test_nothing_is_deleted_without_a_yes(sandbox, pool):
    sandbox.nodelife("orphans", "--delete", "--yes", expect=2)
    sandbox.nodelife(*DELETE, stdin="n\n", expect=1)
    sandbox.nodelife(*DELETE, expect=1)

    assert "Would delete 2 instances" in sandbox.nodelife(*DELETE, "--yes", "--dry-run").stdout
    assert (deletions(sandbox), sandbox.writes()) == ([], [])


def test_orphans_are_deleted_in_one_batch_under_the_lock(sandbox, pool):
    holders = []

    def note_the_holder(request):
        if request.operation in ("delete-instances", "get-operation"):
            holders.append(sandbox.api.get(LOCK)["spec"]["holderIdentity"])

    sandbox.arm.fault = note_the_holder
    report = sandbox.report(*DELETE, stdin="y\n")

    assert report["deleted"] == [vm.id for vm in pool[1:3]]
    assert [(json.loads(r.body), "forceDeletion" in r.query) for r in deletions(sandbox)] == [
        ({"instanceIds": ["1", "2"]}, False)
    ]
    assert list(sandbox.cloud.vms.values()) == [pool[0], *pool[3:]]
    assert set(holders) == {"nodelife"}
    assert_released(sandbox)


def test_force_falls_back_where_azure_refuses_it(sandbox, pool):
    pool[0].owner.refuses_force = True

    sandbox.nodelife(*DELETE, "--yes", "--force")

    assert [(r.query.get("forceDeletion"), r.status) for r in deletions(sandbox)] == [("true", 409), (None, 202)]


def test_a_machine_that_joins_after_the_plan_is_spared(sandbox, pool):
    def join_when_the_lock_is_taken(method, path):
        if method == "POST":
            sandbox.live(pool[2:3])

    ApiProxy(sandbox).intercept = join_when_the_lock_is_taken

    assert sandbox.report(*DELETE, "--yes")["deleted"] == [pool[1].id]


def _unmatched_node(sandbox, pool):
    sandbox.live(sandbox.cloud.plain_vms("who", 1), edit=lambda node: node["spec"].pop("providerID"))


def _live_lease_with_a_wrong_clock(sandbox, pool):
    sandbox.kubelets.clock_error[pool[1].hostname] = -7200
    sandbox.live(pool[1:2])
    sandbox.api.send("DELETE", f"/api/v1/nodes/{pool[1].hostname}")


def _incomplete_list(sandbox, pool):
    sandbox.arm.page_size, sandbox.arm.fault = 3, faults.failing_later_pages


@pytest.mark.parametrize(
    ("arrange", "complaint"),
    [
        (lambda sandbox, pool: sandbox.hold_lease("cloud-controller-manager"), "holds the Azure resource lock"),
        (_unmatched_node, "who-0 is not matched to a machine"),
        (_live_lease_with_a_wrong_clock, "pool000001 is live and has no Node"),
        (_incomplete_list, "could not be read"),
    ],
    ids=["lock", "unmatched", "lease", "incomplete"],
)
def test_deletion_is_refused_in_doubt(sandbox, pool, arrange, complaint):
    arrange(sandbox, pool)

    assert complaint in sandbox.nodelife(*DELETE, "--yes", expect=1).stderr
    assert deletions(sandbox) == []


@pytest.mark.parametrize(
    ("operation", "response", "complaint"),
    [
        ("get-operation", Response(200, {"status": "Failed", "error": {"code": "Boom"}}), "ended as failed: Boom"),
        ("delete-instances", Response(202, None, {"Location": "https://127.0.0.1:1/operation"}), "no operation URL"),
    ],
    ids=["failed", "foreign link"],
)
def test_the_lock_is_released_when_the_operation_fails(sandbox, pool, operation, response, complaint):
    sandbox.arm.fault = lambda request: response if request.operation == operation else None

    assert complaint in sandbox.nodelife(*DELETE, "--yes", expect=3).stderr
    assert_released(sandbox)


def test_the_lock_is_released_on_ctrl_c(sandbox, pool):
    sandbox.arm.deletion_seconds = 600
    process = sandbox.start([*NODELIFE, *DELETE, "--yes"], "log")
    eventually(lambda: deletions(sandbox))

    process.send_signal(signal.SIGINT)

    assert process.wait(30) == 130
    assert "may go on deleting the instances 1, 2" in (sandbox.folder / "log").read_text()
    assert_released(sandbox)


def test_the_plan_warns_of_a_set_that_has_no_node_here(sandbox, pool):
    sandbox.cloud.scale_set("neighbour", 2)

    plans = [
        sandbox.nodelife("orphans", "--delete", "--dry-run", f"--scale-set={name}") for name in ("pool", "neighbour")
    ]

    assert ["No machine of scale set" in plan.stdout for plan in plans] == [False, True]


def test_a_machine_whose_node_was_deleted_alive_is_pointed_out(sandbox, pool):
    sandbox.api.send("DELETE", f"/api/v1/nodes/{sandbox.live(pool[2:3])[0].hostname}")

    assert [orphan["leaseIsLive"] for orphan in sandbox.report("orphans")["orphans"]] == [False, True, False]
    assert "restart that kubelet" in sandbox.nodelife("explain", pool[2].hostname, expect=1).stderr
