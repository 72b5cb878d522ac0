"""One schedule for each safeguard, in which that safeguard alone saves a live Node. See test_mutants.py."""

from dataclasses import replace

from nodelife.sandbox import faults
from nodelife.sandbox.cloud import HOME


def test_a_machine_that_lists_omit_is_saved_by_the_second_look(world, pool):
    world.outage(HOME.id, faults.empty_lists)
    world.stall(pool[:1])
    world.run_for(300)

    assert world.disruptions == []
    assert world.reason(pool[0]) == "MachineExists"


def test_an_outage_that_ends_mid_proof_is_caught_by_the_witness_before(world, pool):
    def deny_until_the_second_look(request):
        if request.path == pool[0].id.lower():
            world.azure.outages.clear()
        return faults.empty_lists(request) or faults.denial(request)

    world.outage(HOME.id, deny_until_the_second_look)
    world.stall(pool[:1])
    world.run_for(120)

    assert world.disruptions == []
    assert world.reason(pool[0]) == "Contradicted"


def test_an_outage_that_begins_mid_proof_is_caught_by_the_witness_after(world, pool):
    world.outage(HOME.id, faults.empty_lists)
    world.outage(HOME.id, faults.denial, spares=1)
    world.stall(pool[:1])
    world.run_for(120)

    assert world.disruptions == []
    assert [request.status for request in world.requests[:4]] == [200, 200, 404, 404]


def test_a_heartbeat_vetoes_the_evidence_that_was_gathered_before_it(world, pool):
    world.outage(pool[0].id, faults.denial)
    world.cluster.set_paused(True)
    world.stall(pool[:1], 40)
    world.run_for(35)
    assert world.reason(pool[0]) == "Paused"

    world.run_for(20)
    world.cluster.set_paused(False)
    world.run_for(120)

    assert world.disruptions == []


def test_a_new_machine_that_azure_does_not_show_yet_is_saved_by_the_minimum_age(world, pool):
    fresh = world.create(replace(pool[0], name="9", hostname="pool000009"), lag=240)
    world.stall([fresh])
    world.run_for(200)
    assert world.disruptions == []
    assert world.reason(fresh) == "TooYoung"

    world.run_for(200)
    assert world.reason(fresh) == "MachineExists"


def test_a_new_uid_under_the_same_name_inherits_no_proof(world, pool):
    world.cluster.set_paused(True)
    world.delete(pool[0])
    world.run_for(40)
    assert world.reason(pool[0]) == "Paused"

    # The Node is restored from a backup while the watch is being listed again, so only its UID tells.
    world.cloud.add(pool[0])
    view, restored = world.leader.controller.view, replace(world.cluster.nodes[pool[0].hostname], uid="restored")
    world.cluster.nodes[restored.name] = restored = replace(restored, version="1000000")
    view.nodes_listed(world.cluster.nodes)
    world.cluster.set_paused(False)
    world.run_for(60)

    assert world.disruptions == []
