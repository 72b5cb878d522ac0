"""Replicas, failing writes, outages of the API server and memory, on the virtual clock."""

import gc
from dataclasses import replace

import pytest

from nodelife.controller.act import judge
from nodelife.controller.state import NodeState
from nodelife.core.model.node import OUT_OF_SERVICE
from nodelife.core.model.policy import Policy
from nodelife.sandbox import faults
from nodelife.sandbox.cloud import HOME
from tests.simulation.setups import cluster_with_ghosts, metric


def test_a_dry_run_says_once_what_it_would_do_and_writes_nothing():
    world, (ghost,) = cluster_with_ghosts(Policy(), dry_run=True)
    replica = world.start()
    world.run_for(3600)

    assert [(line["event"], line["node"]) for line in replica.log] == [("would delete", ghost.hostname)]
    assert (world.writes, world.cluster.events, len(world.requests)) == ([], [], 4)


@pytest.mark.parametrize("killed_after", [1, 4, 6.2, 6.6, 7.5, 8.4])
def test_the_next_leader_finishes_the_job_whenever_the_first_is_killed(killed_after):
    world, (ghost,) = cluster_with_ghosts(Policy())
    world.start()
    world.start()
    world.run_for(killed_after)
    world.kill_leader()
    world.run_for(30)

    assert world.verbs(ghost) == ["release", "delete"]


def test_a_leader_that_cannot_renew_stops_writing_and_drops_its_evidence(world, pool):
    old = world.leader
    world.delete(pool[0])
    world.run_until(lambda: world.requests)
    world.run_for(6)
    world.cut_off_leader(1000)
    world.run_for(12)
    state = old.controller.view.states[pool[0].hostname]
    assert (state.facts.instance, state.decision, metric(old, "leader")) == ("unchecked", None, 0)

    world.run_for(60)
    assert (world.verbs(pool[0]), all(write.by_leader for write in world.writes)) == (["release", "delete"], True)


def test_an_outage_of_the_api_server_makes_no_node_silent(world, pool):
    world.outage(HOME.id, faults.denial)
    world.api_outage(600)
    world.run_for(700)

    assert (world.requests, world.writes) == ([], [])


def test_a_dead_watch_makes_no_node_silent_and_is_replaced(world, pool):
    world.watches_go_dead()
    world.run_for(17)
    world.delete(pool[0])
    world.run_for(22)

    assert world.verbs(pool[0]) == ["release"]
    assert len(world.requests) == 4


def test_a_renewal_that_a_dead_watch_missed_still_stops_the_write(world):
    (vm,) = world.join(world.cloud.plain_vms("vm", 1))
    world.policy = Policy(unwitnessed_wait=0, verify_ids=False)
    world.outage(HOME.id, faults.denial)
    world.stall([vm])
    world.start()
    world.run_until(lambda: world.requests)
    world.watches_go_dead()
    world.cluster.renew(vm.hostname)
    world.run_for(12)

    assert [request.operation for request in world.requests][:2] == ["list-vms", "get-vm"]
    assert world.verbs(vm) == ["mark"]


def test_a_failing_write_backs_off_is_reported_once_and_succeeds_later():
    world, (ghost,) = cluster_with_ghosts(Policy())
    attempts = world.refuse(lambda verb, node: verb == "delete")
    world.start()
    world.run_for(600)
    assert (world.reason(ghost), len(attempts) < 20) == ("WriteFailed", True)
    assert [event.reason for event in world.cluster.events] == ["EvictingNode", "DeletingNodeFailed", "TaintingNode"]

    world.refuse(lambda verb, node: False)
    world.run_for(70)
    assert world.verbs(ghost) == ["release", "delete"]


def test_nothing_is_kept_of_nodes_that_have_come_and_gone(world, pool):
    for number in range(20):
        vms = world.join(world.cloud.scale_set(f"spot{number}x", 20))
        world.run_for(20)
        world.cloud.delete(vms[0].owner if number % 2 else None, *vms)
        world.run_for(100)
    world.run_for(2000)
    gc.collect()

    assert len(world.cluster.nodes) == len(pool)
    assert not [
        state for state in gc.get_objects() if isinstance(state, NodeState) and state.node.name.startswith("spot")
    ]
    assert set(world.leader.controller.leases.latest) == {vm.hostname for vm in pool}


def test_a_standby_keeps_no_hold_that_the_leader_has_lifted(world, pool):
    world.start()
    world.delete(pool[0])
    world.run_for(25)
    reborn = world.create(pool[0])
    world.run_for(600)
    world.delete(reborn)
    world.kill_leader()
    world.run_for(90)

    assert world.verbs(pool[0]) == ["release", "untaint", "release", "delete"]


def test_an_operator_can_lift_a_wrong_id_hold_by_removing_its_annotation(world, pool):
    def annotate(annotations):
        world.cluster.put(replace(world.cluster.nodes[pool[0].hostname], annotations=annotations))
        world.run_for(90)

    world.delete(pool[0])
    annotate({"nodelife.io/wrong-id": "true"})
    assert (world.writes, world.reason(pool[0])) == ([], "WrongID")

    annotate({})
    assert world.verbs(pool[0]) == ["release", "delete"]


def test_a_taint_that_is_always_undone_is_added_ever_more_slowly():
    world, (ghost,) = cluster_with_ghosts(Policy(delete=False))

    def strip(kind, name, node):
        if kind == "node" and node and OUT_OF_SERVICE in node.taints:
            world.timeline.after(0.1, lambda: world.cluster.put(replace(node, taints=())))

    world.cluster.watchers.append(strip)
    world.start()
    world.run_for(600)

    assert 5 < len(world.writes) < 20
    assert world.reason(ghost) == "WriteFailed"


def test_a_returned_kubelet_is_untainted_without_waiting_for_a_hung_azure_read(world, pool):
    world.set_power(pool[0], "deallocated")
    world.run_for(25)
    world.outage(HOME.id, faults.hang)
    asked = len(world.requests)
    world.run_until(lambda: len(world.requests) > asked)
    world.cluster.renew(pool[0].hostname)
    world.run_for(2.5)

    assert world.verbs(pool[0]) == ["release", "untaint"]


@pytest.mark.parametrize("where", ["decide", "get_machine"])
def test_a_fault_in_our_own_code_holds_one_node_and_no_other(world, pool, where, monkeypatch):
    replica = world.leader
    owner = {"decide": judge, "get_machine": replica.compute}[where]
    sound, broken = getattr(owner, where), (pool[0].hostname, f"name='{pool[0].name}'")

    def faulty(*arguments, **options):
        if any(mark in repr(argument) for argument in arguments[:2] for mark in broken):
            raise ZeroDivisionError("a secret")
        return sound(*arguments, **options)

    monkeypatch.setattr(owner, where, faulty)
    world.delete(pool[0])
    world.delete(pool[1])
    world.run_for(200)

    assert (world.verbs(pool[0]), world.verbs(pool[1])) == ([], ["release", "delete"])
    assert "ZeroDivisionError" in replica.controller.view.states[pool[0].hostname].decision.message
    assert "a secret" not in repr(replica.log) and len(replica.log) < 10


def test_a_few_nodes_that_can_never_be_written_to_do_not_starve_the_next(world, pool):
    world.refuse(lambda verb, node: node.name.startswith("locked"))
    for vm in world.join(world.cloud.scale_set("locked", 10)):
        world.delete(vm)
    world.run_for(900)
    world.delete(pool[0])
    world.run_for(27)

    assert world.verbs(pool[0]) == ["release"]
