"""The audit of deleted Nodes, without records."""

import uuid

import pytest

from nodelife.core.model.answers import Exists, Priority
from nodelife.core.model.ids import parse_provider_id
from nodelife.core.model.knock import Heard
from nodelife.core.model.selector import Selector
from nodelife.sandbox import faults
from tests.history.bench import Replica

QUARTER = 900
LIVE = "live_machines_without_node"


@pytest.fixture
def replica(world):
    world.add_witness()
    return Replica(world)


def reported(replica):
    return [line["node"] for line in replica.warnings() if line["event"] == "live machine without a Node"]


def wait(world, seconds):
    world.run_for(seconds, step=1)


@pytest.mark.parametrize("kind", ["scale_set", "plain_vms"])
def test_a_machine_is_read_at_once_and_reported_once_if_it_runs_15_minutes_later(world, replica, kind):
    vms = getattr(world.cloud, kind)("pool", 5)
    world.delete_nodes(vms)

    wait(world, 5)
    assert (reads := len(world.arm.requests)) > 0
    wait(world, QUARTER - 10)
    assert (len(world.arm.requests), reported(replica)) == (reads, [])
    wait(world, 45)
    assert reported(replica) == [vm.hostname for vm in vms]
    wait(world, QUARTER)
    assert len(reported(replica)) == 5
    assert {replica.metric(name) for name in ("nodes_deleted_by_others_total", "wrong_deletions_total", LIVE)} == {5}


@pytest.mark.parametrize("kind", ["scale_set", "plain_vms"])
def test_scale_ins_upgrades_stops_and_reused_ids_are_no_findings(world, replica, kind):
    vms = removed, deleting, stopped, reused, rejoined, registering, live = getattr(world.cloud, kind)("pool", 7)
    world.delete_nodes(vms)
    wait(world, 60)

    world.cloud.delete(removed)
    deleting.provisioning, stopped.power, reused.vm_id = "Deleting", "deallocated", str(uuid.uuid4())
    world.join(rejoined, "second", system_uuid="")
    world.join(registering, "second", provider_id="")
    wait(world, QUARTER)

    assert reported(replica) == [live.hostname]


def test_a_slow_reimage_gets_more_time_but_not_for_ever(world, replica):
    vms = finishes, stuck = world.cloud.scale_set("pool", 2, provisioning="Updating")
    world.delete_nodes(vms)
    wait(world, QUARTER + 120)
    world.join(finishes, "second")
    wait(world, QUARTER + 300)

    assert reported(replica) == [stuck.hostname]


def test_a_second_deletion_of_the_same_machines_node_starts_the_wait_anew(world, replica):
    vms = world.cloud.scale_set("pool", 1)
    world.delete_nodes(vms)
    wait(world, 600)
    world.delete_nodes(vms, uid="second")

    wait(world, QUARTER - 10)
    assert reported(replica) == []
    wait(world, 60)
    assert len(reported(replica)) == 1


@pytest.mark.parametrize("ours", [False, True])
@pytest.mark.parametrize(
    ("heard", "denied", "seconds"),
    [
        (Heard.NOTHING, "pool", 4),  # Shorter than the two looks.
        (Heard.BLIND, "pool", 25),
        (Heard.SOMETHING, "pool", 400),
        (Heard.NOTHING, "", 400),  # The witness is denied too.
        (Heard.KUBELET, "pool", 400),
    ],
)
def test_a_false_404_when_the_audit_is_due_clears_no_deletion(world, replica, ours, heard, denied, seconds):
    (vm,) = world.cloud.scale_set("pool", 1)
    world.answers[vm.hostname] = heard
    replica.delete(world.join(vm)) if ours else world.delete_nodes([vm])
    wait(world, QUARTER - 2)

    world.arm.fault = lambda request: faults.denial(request) if denied in request.path else None
    wait(world, seconds + 2)
    world.arm.fault = None
    wait(world, 320)

    assert reported(replica) == [vm.hostname]


def test_a_kubelet_at_the_old_address_neither_accuses_nor_clears_unless_azure_shows_the_machine(world, replica):
    vms = gone, replaced = world.cloud.scale_set("pool", 2)
    world.delete_nodes(vms)
    world.cloud.delete(gone)
    replaced.vm_id = str(uuid.uuid4())
    world.answers |= {vm.hostname: Heard.KUBELET for vm in vms}  # Another cluster's.
    wait(world, 2 * QUARTER)
    reads = len(world.arm.requests)
    wait(world, QUARTER)

    assert (reported(replica), replica.metric("wrong_deletions_total")) == ([], 0)
    assert {line["node"] for line in replica.log if line["event"] == "audit undecided"} == {vm.hostname for vm in vms}
    assert 0 < len(world.arm.requests) - reads < 30


def test_an_empty_list_clears_nothing_and_a_stale_one_accuses_nobody(world, replica):
    live, gone = world.cloud.scale_set("live", 3), world.cloud.scale_set("gone", 3)
    world.delete_nodes(live + gone)

    def misleading(request):
        if "/live/" in request.path:
            return faults.empty_lists(request)
        return faults.denial(request) if "/gone/" in request.path and not request.is_list else None

    world.arm.fault = misleading
    wait(world, QUARTER + 60)

    assert sorted(reported(replica)) == [vm.hostname for vm in live]


def test_the_gauge_falls_when_the_node_is_back_or_the_machine_goes(world, replica):
    vms = restored, removed = world.cloud.scale_set("pool", 2)
    world.delete_nodes(vms)
    wait(world, QUARTER + 60)
    assert replica.metric(LIVE) == 2

    world.join(restored, "second")
    wait(world, 11)
    assert replica.metric(LIVE) == 1
    world.cloud.delete(removed)
    wait(world, 340)
    assert replica.metric(LIVE) == 0
    reads = len(world.arm.requests)
    wait(world, QUARTER)
    assert (len(world.arm.requests), replica.view.deleted) == (reads, {})


def test_our_own_deletion_was_wrong_if_the_same_machine_registers_again(world, replica):
    vms = same, replaced = world.cloud.scale_set("pool", 2)
    for vm in vms:
        replica.delete(world.join(vm))
    wait(world, 60)
    world.join(same, "second")
    world.join(replaced, "second", system_uuid=str(uuid.uuid4()))
    wait(world, 2)

    assert (replica.metric("wrong_deletions_total"), replica.metric(LIVE)) == (1, 0)


def test_a_terminating_node_is_judged_only_once_it_has_left(world, replica):
    (vm,) = world.cloud.scale_set("pool", 1)
    world.answers[vm.hostname] = Heard.KUBELET
    replica.delete(world.join(vm, finalizers=("example.invalid/hold",)))
    wait(world, 2 * QUARTER)
    world.remove(vm.hostname)
    wait(world, QUARTER - 10)
    assert reported(replica) == []

    wait(world, 30)
    assert reported(replica) == [vm.hostname]


def test_a_thousand_audits_leave_room_for_proofs(world, replica):
    *vms, other = world.cloud.scale_set("pool", 1001)
    world.delete_nodes(vms)
    wait(world, 200)
    assert len(world.arm.requests) < 1000
    world.cloud.delete(*vms[1:])
    wait(world, QUARTER - 200)

    for _ in range(20):
        wait(world, 10)
        assert isinstance(replica.compute.get_machine(parse_provider_id(other.id), Priority.PROOF), Exists)
    assert (reported(replica), replica.view.deleted) == ([vms[0].hostname], {})


def test_an_unknown_answer_is_retried_with_backoff_and_judges_nothing(world, replica):
    world.arm.fault = faults.server_error
    world.delete_nodes(world.cloud.scale_set("pool", 1))
    wait(world, 2 * QUARTER)
    assert (5 < len(world.arm.requests) < 25, reported(replica)) == (True, [])

    world.arm.fault = None
    wait(world, 700)
    assert len(reported(replica)) == 1


def test_a_standby_asks_nothing_and_audits_what_it_saw_once_it_leads(world):
    standby, (vm,) = Replica(world, leads=False), world.cloud.scale_set("pool", 1)
    world.delete_nodes([vm])
    wait(world, 2 * QUARTER)
    assert (world.arm.requests, standby.log) == ([], [])

    standby.leads = True
    wait(world, 30)
    assert reported(standby) == [vm.hostname]


def test_selected_nodes_are_audited_but_not_skipped_ones_or_a_dry_runs_deletions(world):
    replica = Replica(world, dry_run=True, selector=Selector.parse("team=batch"))
    selected, ignored, outside, rehearsed = world.cloud.scale_set("pool", 4)
    world.delete_nodes([selected], labels={"team": "batch"})
    world.delete_nodes([ignored], labels={"team": "batch"}, annotations={"nodelife.io/ignore": "true"})
    world.delete_nodes([outside])
    replica.delete(world.join(rehearsed, labels={"team": "batch"}))
    wait(world, QUARTER + 60)

    assert reported(replica) == [selected.hostname]
