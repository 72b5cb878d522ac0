"""The audit of deleted Nodes, without records."""

import uuid

import pytest

from nodelife.core.model.answers import Exists, Listing, Priority
from nodelife.core.model.ids import parse_provider_id
from nodelife.sandbox import faults
from tests.history.bench import Replica

QUARTER = 900
LIVE = "live_machines_without_node"


@pytest.fixture
def replica(world):
    return Replica(world)


def reported(replica):
    return [line["node"] for line in replica.warnings() if line["event"] == "live machine without a Node"]


@pytest.mark.parametrize("kind", ["scale_set", "plain_vms"])
@pytest.mark.parametrize("number", [1, 5])
def test_a_machine_is_read_within_15_s_and_reported_once_if_it_runs_15_minutes_later(world, replica, kind, number):
    vms = getattr(world.cloud, kind)("pool", number)
    world.delete_nodes(vms)

    world.run_for(14)
    assert len(world.arm.requests) == 1
    world.run_for(QUARTER - 15)
    assert (len(world.arm.requests), reported(replica)) == (1, [])
    world.run_for(45)
    assert reported(replica) == [vm.hostname for vm in vms]
    world.run_for(2 * QUARTER)
    assert len(reported(replica)) == number
    assert [replica.metric(name) for name in ("nodes_deleted_by_others_total", "wrong_deletions_total", LIVE)] == [
        number
    ] * 3


@pytest.mark.parametrize("kind", ["scale_set", "plain_vms"])
def test_scale_ins_upgrades_stops_and_reused_ids_are_no_findings(world, replica, kind):
    vms = removed, deleting, stopped, reused, rejoined, registering, live = getattr(world.cloud, kind)("pool", 7)
    world.delete_nodes(vms)
    world.run_for(60)

    world.cloud.delete(removed)
    deleting.provisioning, stopped.power, reused.vm_id = "Deleting", "deallocated", str(uuid.uuid4())
    world.join(rejoined, "second", system_uuid="")
    world.join(registering, "second", provider_id="")
    world.run_for(QUARTER)

    assert reported(replica) == [live.hostname]


def test_a_slow_reimage_gets_more_time_but_not_for_ever(world, replica):
    vms = finishes, stuck = world.cloud.scale_set("pool", 2, provisioning="Updating")
    world.delete_nodes(vms)
    world.run_for(QUARTER + 120)
    world.join(finishes, "second")
    world.run_for(QUARTER + 300)

    assert reported(replica) == [stuck.hostname]


def test_a_second_deletion_of_the_same_machines_node_starts_the_wait_anew(world, replica):
    vms = world.cloud.scale_set("pool", 1)
    world.delete_nodes(vms)
    world.run_for(600)
    world.delete_nodes(vms, uid="second")

    world.run_for(QUARTER - 10)
    assert reported(replica) == []
    world.run_for(60)
    assert len(reported(replica)) == 1


def test_a_deletion_on_a_false_404_is_caught_whoever_made_it(world, replica):
    theirs, ours = world.cloud.scale_set("pool", 2)
    world.arm.fault = faults.denial
    world.delete_nodes([theirs])
    replica.tell("deleted", world.join(ours), instance="gone")
    world.run_for(3)  # The watch lags behind our own deletion.
    world.states.clear()
    world.run_for(60)

    world.arm.fault = None
    world.run_for(QUARTER)

    assert sorted(reported(replica)) == [theirs.hostname, ours.hostname]


def test_an_empty_list_clears_nothing_and_a_stale_one_accuses_nobody(world, replica):
    live, gone = world.cloud.scale_set("live", 3), world.cloud.scale_set("gone", 3)
    world.delete_nodes(live + gone)

    def misleading(request):
        if "/live/" in request.path:
            return faults.empty_lists(request)
        return None if request.is_list else faults.denial(request)

    world.arm.fault = misleading
    world.run_for(QUARTER + 60)

    assert reported(replica) == [vm.hostname for vm in live]


def test_the_gauge_falls_when_the_node_is_back_or_the_machine_goes(world, replica):
    vms = restored, removed = world.cloud.scale_set("pool", 2)
    world.delete_nodes(vms)
    world.run_for(QUARTER + 60)
    assert replica.metric(LIVE) == 2

    world.join(restored, "second")
    world.run_for(2)
    assert replica.metric(LIVE) == 1
    world.cloud.delete(removed)
    world.run_for(340)
    assert replica.metric(LIVE) == 0
    reads = len(world.arm.requests)
    world.run_for(QUARTER)
    assert len(world.arm.requests) == reads


def test_a_thousand_nodes_scaled_in_cost_tens_of_reads(world, replica):
    vms = world.cloud.scale_set("pool", 1000)
    for start in range(0, 1000, 50):
        world.delete_nodes(vms[start : start + 50])
        world.run_for(1)
    world.run_for(60)
    world.cloud.delete(*vms)
    world.run_for(QUARTER + 60, step=5)

    assert 10 <= len(world.arm.requests) < 50
    assert replica.warnings() == []


def test_a_thousand_wrong_deletions_leave_room_for_proofs(world, replica):
    *vms, other = world.cloud.plain_vms("vm", 1001)
    world.delete_nodes(vms)
    world.run_for(QUARTER + 20, step=10)
    world.run_for(15)

    assert 0 < len(reported(replica)) < 1000
    for _ in range(20):
        assert isinstance(replica.compute.get_machine(parse_provider_id(other.id), Priority.PROOF), Exists)
    world.run_for(120)
    assert len(reported(replica)) == 1000


def test_an_unknown_answer_is_retried_with_backoff_and_judges_nothing(world, replica):
    world.arm.fault = faults.server_error
    world.delete_nodes(world.cloud.scale_set("pool", 1))
    world.run_for(2 * QUARTER)
    assert 5 < len(world.arm.requests) < 16
    assert [line["event"] for line in replica.warnings()] == ["trouble with the audit of scale set pool"]

    world.arm.fault = None
    world.run_for(400)
    assert len(reported(replica)) == 1


def test_nothing_is_judged_while_the_nodes_cannot_be_seen(world, replica):
    world.delete_nodes(vms := world.cloud.scale_set("pool", 1))
    world.run_for(60)
    replica.view.synced = False
    world.run_for(2 * QUARTER)
    world.join(vms[0], "second")
    replica.view.synced = True
    world.run_for(60)

    assert reported(replica) == []


def test_azure_is_not_asked_about_skipped_nodes_or_a_dry_runs_deletions(world):
    replica, (ignored, unmanaged, rehearsed) = Replica(world, dry_run=True), world.cloud.scale_set("pool", 3)
    world.delete_nodes([ignored], annotations={"nodelife.io/ignore": "true"})
    world.delete_nodes([unmanaged], labels={"kubernetes.azure.com/managed": "false"})
    replica.tell("deleted", world.join(rehearsed))
    world.states.clear()
    world.run_for(2 * QUARTER)

    assert world.arm.requests == []


def test_the_first_read_lets_silent_nodes_go_first_and_still_comes_within_15_s(world, replica):
    replica.controller.has_urgent_work = True
    world.delete_nodes(world.cloud.scale_set("pool", 3))

    world.run_for(11)
    assert world.arm.requests == []
    world.run_for(3)
    assert len(world.arm.requests) == 1


def test_a_few_machines_are_read_by_id_when_their_scale_sets_lists_are_used_up(world, replica):
    vms = world.cloud.scale_set("pool", 10)
    while isinstance(replica.compute.list_machines(parse_provider_id(vms[0].id).scope), Listing):
        world.arm.requests.clear()
    world.delete_nodes(vms)
    world.run_for(14)

    assert [request.operation for request in world.arm.requests] == ["get-instance"] * 10
