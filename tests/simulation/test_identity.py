"""Whose machine an ID names: verification, wrong IDs and new machines, on the virtual clock."""

import uuid
from dataclasses import replace

import pytest

from nodelife.core.evidence import latest_read
from nodelife.core.model.answers import Exists
from nodelife.core.model.machine import Machine
from nodelife.core.model.node import SHUTDOWN
from nodelife.core.model.policy import Policy
from nodelife.sandbox import faults
from nodelife.sandbox.cloud import HOME, Group
from tests.simulation.network import KUBELET
from tests.simulation.world import World


def reasons(world, vm):
    return {line["reason"] for line in world.leader.log if line.get("node") == vm.hostname and "reason" in line}


def test_five_hundred_ids_are_verified_at_the_start_in_one_list_a_scope(world):
    for number in range(5):
        world.join(world.cloud.scale_set(f"pool{number}x", 100))
    world.start()
    world.run_for(5)
    assert [request.operation for request in world.requests] == ["list-instances"] * 5

    world.run_for(1300)
    assert len(world.requests) == 5


def test_a_node_that_the_caches_do_not_know_forces_a_refresh_once_it_is_old_enough(world, pool):
    for number in range(10, 30):
        world.create(replace(pool[0], name=str(number), hostname=f"pool0000{number}"), lag=200)
        world.run_for(2)
    world.run_for(255)
    assert world.requests == []

    world.run_for(600)
    assert [request.operation for request in world.requests] == ["list-instances"]


def test_a_whole_pool_of_wrong_ids_is_found_in_seconds_and_asked_about_ever_more_rarely(world):
    (master,) = world.join(world.cloud.plain_vms("master", 1))
    agents = world.cloud.scale_set("agent", 8)
    for vm in agents:
        world.join([vm], provider_id=replace(master, name=vm.hostname).provider_id)
    world.start()
    world.run_for(17)
    assert {world.reason(vm) for vm in agents} == {"WrongID"}

    world.run_for(3600)
    assert world.writes == []
    assert len(world.requests) < 8 * 16


def test_an_outage_at_the_start_makes_no_id_wrong_and_no_noise(world):
    pool = world.join(world.cloud.scale_set("pool", 50))
    world.outage(HOME.id, faults.denial, 600)
    world.start()
    world.run_for(900)
    assert (world.leader.log, world.cluster.events) == ([], [])
    assert len(world.requests) < 10

    world.delete(pool[0])
    world.run_for(90)
    assert world.verbs(pool[0]) == ["release", "delete"]


def test_an_id_that_was_taken_for_wrong_is_trusted_again_when_azure_shows_it(world, pool):
    (vm,) = world.join(world.cloud.scale_set("lone", 1))
    world.outage(vm.owner.id, faults.denial, 30)
    world.run_for(25)
    assert world.reason(vm) == "WrongID"

    world.run_for(60)
    assert (world.reason(vm), world.writes) == ("Heartbeating", [])


@pytest.mark.parametrize("uuid_comes_late", [False, True])
def test_a_machine_that_is_made_again_after_its_eviction_has_no_wrong_id(world, pool, uuid_comes_late):
    world.delete(pool[0])
    world.run_for(25)
    if uuid_comes_late:
        world.cluster.renew(pool[0].hostname)
        world.run_for(1)
    world.create(pool[0], lag=100)
    world.run_for(600)

    assert world.verbs(pool[0]) == ["release", "untaint"]
    assert "WrongID" not in reasons(world, pool[0])


@pytest.mark.parametrize("leader_changes", [False, True])
def test_a_restarted_machine_that_had_anothers_shutdown_taint_has_no_wrong_id(leader_changes):
    world = World()
    (vm,) = world.join(world.cloud.scale_set("pool", 1))
    world.set_power(vm, "deallocated")
    world.run_for(60)
    world.cluster.change(vm.hostname, taints=(SHUTDOWN,))
    world.start()
    world.run_for(30)
    if leader_changes:
        world.kill_leader()
        world.run_for(30)
    world.outage(HOME.id, faults.denial, 100)
    world.set_power(vm, "running")
    world.run_for(90)

    assert world.verbs(vm) == ["release", "untaint"]
    assert "WrongID" not in reasons(world, vm)


def test_verifying_two_hundred_scale_sets_does_not_spin_on_the_limiter(world, monkeypatch):
    for number in range(200):
        world.join(world.cloud.scale_set(f"pool{number}x", 2))
    cache, attempts = world.start().cache, []
    monkeypatch.setattr(cache, "refresh", lambda *asked, sound=cache.refresh: attempts.append(asked) or sound(*asked))
    world.run_for(15)

    assert len(world.requests) == 200
    assert len(attempts) < 800


def test_a_machine_that_dies_while_it_is_verified_behind_a_dead_watch_has_no_wrong_id(world):
    pool = world.join(world.cloud.scale_set("pool", 3))
    world.outage(HOME.id, faults.server_error, 3)
    world.start()
    world.run_for(2)
    world.watches_go_dead()
    world.cluster.renew(pool[0].hostname)
    world.delete(pool[0])
    world.run_for(120)

    assert world.verbs(pool[0]) == ["release", "delete"]


def test_a_successor_that_takes_over_under_our_marks_and_dies_unseen_is_no_wrong_id(world, pool):
    world.delete(pool[0])
    world.run_for(25)
    world.take_rights(15)  # So our marks outlast the take-over.
    successor = world.create(pool[0])
    world.run_for(5)
    world.kill_leader()
    world.run_for(8)
    world.delete(successor)
    world.run_for(500)

    assert pool[0].hostname not in world.cluster.nodes


def test_where_no_system_uuid_is_a_vm_id_no_id_is_taken_for_wrong(world):
    pool = world.join(world.cloud.scale_set("pool", 3))
    for vm in pool:
        world.cloud.add(replace(vm, vm_id=str(uuid.uuid4())))
    world.exists = lambda vm: True
    world.start()
    world.run_for(600)

    assert ({world.reason(vm) for vm in pool}, len(world.requests)) == ({"Heartbeating"}, 1)


def test_a_machine_that_is_found_for_another_node_with_its_id_is_no_longer_taken_for_gone(world, pool):
    (twin,) = world.join(world.cloud.scale_set("twin", 1), provider_id=pool[0].provider_id)
    world.outage(pool[0].id, faults.denial, 25)
    world.outage(HOME.id, faults.empty_lists, 25)
    world.stall(pool[:1])
    world.run_until(lambda: "cordon" in world.steps(pool[0]))
    view, found = world.leader.controller.view, world.cloud.vms[pool[0].id.lower()]
    read = replace(latest_read(view.states[pool[0].hostname].facts.evidence), asked_at=world.timeline.now, status=200)

    view.observe(view.states[twin.hostname], Exists(Machine(view.states[twin.hostname].machine_id, found.vm_id), read))

    assert not view.states[pool[0].hostname].facts.seems_gone


@pytest.mark.parametrize("is_known", [True, False])
def test_a_silent_node_with_a_wrong_id_does_not_take_the_nearest_witness_away(is_known):
    world = World(Policy(verify_ids=is_known))
    witness, victim = world.join(world.cloud.scale_set("near", 2))
    world.join(world.cloud.scale_set("far", 1))
    twins = world.join(world.cloud.scale_set("twin", 1), provider_id=witness.provider_id)
    world.start()
    world.run_for(30)
    world.outage(victim.owner.id, faults.denial, 160)
    world.stall(twins, how=KUBELET)
    world.stall([victim], 60)
    world.run_for(60)
    assert world.steps(victim) == []


@pytest.mark.parametrize(("has_other_pool", "seconds"), [(True, 60), (False, 700)])
def test_a_ghost_whose_only_near_witness_has_its_id_goes_by_the_next_circle(world, has_other_pool, seconds):
    ghost, twin = world.cloud.scale_set("near", 1) + world.cloud.scale_set("twin", 1, Group("Elsewhere"))
    world.join([ghost, *world.cloud.scale_set("far", has_other_pool)])
    world.join([twin], provider_id=ghost.provider_id)
    world.start()
    world.delete(ghost)
    world.run_for(seconds)
    assert world.verbs(ghost) == ["release", "delete"]
