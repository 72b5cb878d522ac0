"""The rules about silence, looks and witnesses, on the virtual clock."""

from dataclasses import replace

import pytest

from nodelife.core.model.policy import Policy
from nodelife.sandbox import faults
from nodelife.sandbox.cloud import HOME, Group
from tests.simulation.setups import operations, started


def test_a_dead_machine_is_released_at_once_and_deleted_once_not_ready_on_seven_reads(world, pool):
    world.delete(pool[0])
    world.run_for(90)

    assert [(write.verb, write.node.is_ready) for write in world.writes] == [
        ("cordon", True),
        ("out of service", True),
        ("delete", False),
    ]
    assert operations(world) == ["list-instances"] + ["get-instance"] * 6


def test_witnesses_that_fall_silent_give_way_to_the_next_circle_at_once(world, pool):
    first, second = world.join(world.cloud.scale_set("small", 2))
    world.stall([first])
    world.run_for(15)
    world.cloud.delete(first.owner)
    world.run_for(60)

    reasons = [line["reason"] for line in world.leader.log if line.get("node") == first.hostname]
    assert "NoWitness" in reasons and "Contradicted" not in reasons
    evicted = next(write.at for write in world.writes if write.node.name == first.hostname)
    assert evicted - world.heartbeats[second.hostname][-1] < 19


def test_a_witness_from_another_subscription_proves_nothing_so_the_absence_must_last(world, pool):
    (far,) = world.join(world.cloud.plain_vms("far", 1, Group("Far", "far-subscription")))
    world.delete(far)
    world.run_for(600)
    assert (world.writes, world.reason(far)) == ([], "Unwitnessed")

    world.run_for(40)
    assert world.verbs(far) == ["release", "delete"]


def test_an_unwitnessed_absence_starts_over_when_the_machine_shows_again(world):
    (lone,) = world.join(world.cloud.plain_vms("lone", 1))
    world.start()
    world.stall([lone])
    world.outage(HOME.id, faults.denial, 500)
    world.run_for(590)
    world.outage(HOME.id, faults.denial, 500)
    world.run_for(2000)

    assert world.writes == []


@pytest.mark.parametrize("label", ["kubernetes.azure.com/managed=false", "nodelife.io/ignore=true"])
def test_an_unmanaged_or_ignored_node_is_no_witness(world, label):
    ghost, other = world.join(world.cloud.scale_set("pool", 2))
    world.cluster.put(replace(world.cluster.nodes[other.hostname], labels=dict([label.split("=")])))
    world.start()
    world.delete(ghost)
    world.run_for(100)

    assert world.reason(ghost) == "Unwitnessed"


def test_a_reused_scale_set_name_does_not_condemn_its_new_instances(world, pool):
    (old,) = world.join(world.cloud.scale_set("batch", 1))
    world.run_for(10)
    world.requests.clear()
    world.cloud.delete(old.owner)
    world.run_until(lambda: world.requests)
    world.cloud.scale_set("batch", 1)
    world.run_for(120)

    assert "get-scale-set" in operations(world)
    assert (world.writes, world.reason(old)) == ([], "MachineExists")


def test_a_deleted_machine_that_stays_listed_is_found_out_at_the_third_check(world, pool):
    world.delete(pool[0], stays_listed=3600)
    world.run_for(90)

    assert operations(world)[:3] == ["list-instances", "list-instances", "get-instance"]
    assert world.verbs(pool[0]) == ["release", "delete"]


def test_a_node_that_renews_after_proof_is_untainted_and_held_until_its_machine_is_found(world, pool):
    world.outage(HOME.id, faults.empty_lists, 1000)
    world.outage(pool[0].id, faults.denial, 1000)
    world.stall(pool[:1], 25)
    world.run_for(60)
    assert (world.verbs(pool[0]), world.reason(pool[0])) == (["release", "untaint", "mark"], "WrongID")

    world.kill_leader()
    world.stall(pool[:1], 400)
    world.run_for(900)
    assert (world.verbs(pool[0]), world.reason(pool[0])) == (["release", "untaint", "mark"], "WrongID")

    world.run_for(700)
    assert (world.reason(pool[0]), world.cluster.nodes[pool[0].hostname].annotations) == ("Heartbeating", {})


def test_a_taint_that_is_stripped_from_a_ready_node_comes_back_only_once_ready_is_lost():
    world, pool = started(Policy(delete=False))
    world.delete(pool[0])
    world.run_for(25)
    world.cluster.put(replace(world.cluster.nodes[pool[0].hostname], taints=()))
    world.run_for(90)

    assert [(write.verb, write.node.is_ready) for write in world.writes] == [
        ("cordon", True),
        ("out of service", True),
        ("out of service", False),
    ]


def test_a_newer_list_that_shows_the_machine_reopens_the_proof(world, pool):
    world.outage(HOME.id, faults.empty_lists, 22)
    world.outage(pool[0].id, faults.denial, 22)
    world.stall(pool[:1])
    world.run_for(22)
    assert world.verbs(pool[0]) == ["release"]

    world.stall(pool[1:2])
    world.run_for(200)
    assert world.verbs(pool[0]) == ["release", "untaint"]


def test_time_in_which_azure_gave_no_answer_is_no_part_of_an_unwitnessed_absence(world):
    (lone,) = world.join(world.cloud.plain_vms("lone", 1))
    world.start()
    world.stall([lone])
    world.outage(HOME.id, faults.denial, 40)
    world.outage(HOME.id, faults.server_error, 640)
    world.outage(HOME.id, faults.denial, 1100)
    world.run_for(2000)

    assert world.writes == []


def test_a_node_that_waits_without_a_witness_goes_as_soon_as_one_appears(world):
    (lone,) = world.join(world.cloud.plain_vms("lone", 1))
    world.delete(lone)
    world.start()
    world.run_for(100)
    assert world.reason(lone) == "Unwitnessed"

    world.join(world.cloud.scale_set("pool", 1))
    world.run_for(2)
    assert world.verbs(lone) == ["release", "delete"]


def test_a_machine_that_dies_just_after_its_scale_set_was_listed_does_not_wait_for_the_next_list(world, pool):
    began = world.timeline.now
    for vm in pool[:2]:
        world.delete(vm)
        world.cluster.renew(vm.hostname)
        world.run_for(2)
    world.run_for(21)

    assert [round(write.at - began) for write in world.writes if write.verb == "cordon"] == [17, 19]


def test_a_machine_that_one_list_omitted_is_found_though_no_witness_answers():
    world, (vm, witness) = started(machines=2)
    world.break_machine(witness)
    world.outage(HOME.id, faults.empty_lists)
    world.stall([vm])
    world.run_for(30)

    assert world.reason(vm) == "MachineExists"


def test_a_machine_that_one_list_omitted_is_found_though_its_witness_is_denied_for_good():
    world, (vm, witness) = started(machines=2)
    world.outage(witness.id, faults.denial, 3600)
    world.outage(HOME.id, faults.empty_lists)
    world.stall([vm])
    world.run_for(60)
    assert world.reason(vm) == "Contradicted"

    world.run_for(90)
    assert world.reason(vm) == "Unresponsive"
