"""Ghosts still go, in a time that follows from the servers' own, when those are slow, throttled or partly broken."""

import math
from dataclasses import replace

import pytest

from nodelife.core.model.policy import Policy
from nodelife.sandbox import faults
from nodelife.sandbox.exchange import Response
from tests.simulation.api import WRITES
from tests.simulation.oracle.verdict import judge
from tests.simulation.setups import started
from tests.simulation.steps import closed_lists
from tests.simulation.world import World


def fall_silent(world, vms):
    """As if their kubelets had stopped a while ago, so that no time goes on waiting for Ready."""
    world.stall(vms)
    world.run_for(60)


def seconds_until_gone(world, ghosts, limit=600):
    began, names = world.timeline.now, {vm.hostname for vm in ghosts}
    while names & world.cluster.nodes.keys():
        if world.timeline.now - began > limit:
            return math.inf
        world.run_for(1)
    verdict = judge(world)
    assert (verdict.breaches, verdict.harms) == ([], {})
    return world.timeline.now - began


def pool_with_ghosts(world, ghosts, name="pool", alive=4):
    doomed = world.join(world.cloud.scale_set(name, ghosts + alive))[:ghosts]
    world.cloud.delete(*doomed)
    return doomed


def die_at_once(world, vms):
    """The machines are deleted, and Kubernetes has already given up on their Nodes."""
    world.cloud.delete(*vms)
    for vm in vms:
        world.cluster.change(vm.hostname, ready="Unknown")


@pytest.mark.parametrize(("latency", "allowed"), [(2, 150), (10, 750)])
def test_eighty_scale_sets_each_lose_their_ghost_however_slow_azure_is(world, latency, allowed):
    ghosts = [vm for number in range(80) for vm in pool_with_ghosts(world, 1, f"p{number}x", alive=2)]
    world.run_for(60)
    world.slow_down(world.azure, latency)
    world.start()

    assert seconds_until_gone(world, ghosts, allowed) <= allowed


def test_routine_checks_of_five_hundred_silent_vms_do_not_hold_up_twenty_proofs(world):
    vms = world.join(world.cloud.plain_vms("vm", 1500))
    fall_silent(world, vms[::3])
    world.start()
    world.run_for(10)
    die_at_once(world, vms[1:60:3])

    assert seconds_until_gone(world, vms[1:60:3], 50) <= 50
    assert len(world.cluster.nodes) == 1480


def test_exact_reads_go_on_while_a_scale_sets_lists_are_closed(world):
    ghosts = pool_with_ghosts(world, 4)
    world.run_for(60)
    world.outage(ghosts[0].owner.id, closed_lists)
    world.start()

    assert seconds_until_gone(world, ghosts) <= 30
    assert [request.status for request in world.requests].count(429) == 1


def test_a_brief_refusal_for_the_group_does_not_make_exact_reads_wait_for_closed_lists(world):
    ghosts = pool_with_ghosts(world, 1)
    others = world.join(world.cloud.scale_set("other", 2))
    fall_silent(world, others[:1])
    world.outage(ghosts[0].owner.id, lambda request: (no := closed_lists(request)) and replace(no, delay=1))
    world.outage(others[0].owner.id, faults.no_role, hits=1)
    world.start()

    assert seconds_until_gone(world, ghosts) <= 40


@pytest.mark.parametrize("in_the_same_scale_set", [False, True])
def test_a_machine_that_always_answers_500_holds_up_only_its_own_node(world, in_the_same_scale_set):
    pool, (lone,) = world.join(world.cloud.scale_set("pool", 5)), world.join(world.cloud.plain_vms("lone", 1))
    broken = pool[4] if in_the_same_scale_set else lone
    world.break_machine(broken)
    fall_silent(world, [broken])
    world.start()
    world.run_for(900)
    die_at_once(world, pool[:1])

    assert seconds_until_gone(world, pool[:1]) <= 30
    assert world.reason(broken) == "AzureUnknown"


def test_two_controllers_that_share_azures_buckets_both_finish():
    world = World(Policy(delete=False))
    ghosts = [vm for number in range(6) for vm in pool_with_ghosts(world, 100, f"p{number}x")]
    world.run_for(60)
    other = world.start()
    other.elector.term = lambda: 1  # A one-shot run holds no election.
    other.lease.cut_until = math.inf
    world.start()
    world.run_for(150)

    for replica in world.replicas:
        assert {replica.controller.view.states[vm.hostname].decision.reason for vm in ghosts} == {"NoDelete"}
    assert [request.status for request in world.requests].count(429) < 50


def test_watches_that_are_cut_every_twenty_seconds_restart_no_silence(world, pool):
    world.cut_watches(every=20, seconds=600)
    die_at_once(world, pool[:1])

    assert seconds_until_gone(world, pool[:1]) <= 30


@pytest.mark.parametrize(("latency", "ghosts", "allowed"), [(2, 16, 75), (3, 1, 90), (6, 3, 200)])
def test_the_only_replica_goes_on_leading_and_acting_when_every_api_call_is_slow(latency, ghosts, allowed):
    world, vms = started(machines=ghosts + 5)
    world.slow_down(world.cluster, latency)
    die_at_once(world, vms[:ghosts])

    assert seconds_until_gone(world, vms[:ghosts]) <= allowed


@pytest.mark.parametrize(
    "strike",
    [
        lambda world, ghost: world.outage(ghost.owner.id, faults.hang, hits=1),
        lambda world, ghost: world.outage(ghost.id, faults.hang, hits=1),
        *(
            lambda world, ghost, call=call: world.api_fault("hang", {call}, hits=1)
            for call in ("edit", "delete", "pods")
        ),
        *(lambda world, ghost, call=call: world.api_fault("lost reply", {call}, hits=1) for call in ("edit", "delete")),
    ],
    ids=["list", "exact read", "edit", "delete", "pods", "reply to edit", "reply to delete"],
)
def test_one_call_that_never_ends_costs_little_more_than_its_deadline(world, strike):
    (ghost,) = pool_with_ghosts(world, 1)
    world.run_for(60)
    strike(world, ghost)
    world.start()

    assert seconds_until_gone(world, [ghost]) <= 50


def test_a_witness_that_is_answered_202_gives_way_to_another(world):
    (ghost,) = pool_with_ghosts(world, 1, alive=3)
    world.run_for(60)
    for witness in world.machines[1:3]:
        world.outage(witness.id, faults.always(Response(202)))
    world.start()

    assert seconds_until_gone(world, [ghost]) <= 40
    assert 202 in [request.status for request in world.requests]


def test_a_spoiled_entry_of_the_ledger_is_set_aside_and_the_others_still_count():
    world = World(Policy(max_deletions=2))
    vms = world.join(world.cloud.scale_set("pool", 6))
    world.start()
    world.delete(vms[0])
    world.run_for(100)
    world.spoil_ledger()
    world.kill_leader()
    world.cloud.delete(*vms[1:4])
    world.run_for(300)

    assert len(world.cluster.nodes) == 4
    assert any("spoiled" in str(line) for line in world.leader.log)


def test_with_no_right_to_write_two_hundred_ghosts_share_one_backoff_and_go_once_it_is_granted(world):
    ghosts = pool_with_ghosts(world, 200)
    world.run_for(60)
    world.take_rights(seconds=60)
    world.start()
    world.run_for(60)
    assert sum(world.api_calls[call] for call in WRITES - {"record"}) < 80

    assert seconds_until_gone(world, ghosts) <= 120
