"""What is asked of Azure, and how it backs off, on the virtual clock."""

from itertools import pairwise

import pytest

from nodelife.sandbox import faults
from nodelife.sandbox.cloud import HOME, Group
from nodelife.sandbox.exchange import Response, failure
from nodelife.sandbox.resources import vm_json
from tests.simulation.setups import operations, started


def test_a_healthy_cluster_costs_no_reads_once_it_is_verified(world, pool):
    world.run_for(7200)

    assert (world.requests, world.writes, world.cluster.events) == ([], [], [])


def test_a_scale_set_that_dies_while_heartbeating_goes_on_a_handful_of_reads(world, pool):
    batch = world.join(world.cloud.scale_set("batch", 300))
    world.run_for(15)
    world.cloud.delete(batch[0].owner)
    world.run_for(600)

    assert set(world.cluster.nodes) == {vm.hostname for vm in pool}
    assert len(world.requests) <= 30


def test_checks_of_a_released_machine_slow_down_to_the_ttl(world, pool):
    world.set_power(pool[0], "deallocated")
    world.run_for(3600)

    times = [request.at for request in world.requests]
    gaps = [round(later - earlier) for earlier, later in pairwise(times)]
    assert gaps[:9] == [5, 10, 20, 40, 80, 160, 320, 600, 600]


def test_lingering_stopped_nodes_share_their_lists_and_get_no_further_writes(world, pool):
    stopped = world.join(world.cloud.scale_set("night", 200))
    for vm in stopped:
        world.set_power(vm, "deallocated")
    world.run_for(2400)
    reads, events = len(world.requests), len(world.cluster.events)
    world.run_for(3600)

    assert [write.verb for write in world.writes].count("out of service") == 200 == len(world.writes) / 2
    assert len(world.cluster.events) == events == 400
    assert len(world.requests) - reads <= 20


def test_few_nodes_of_a_large_scale_set_are_asked_about_exactly():
    world, large = started(machines=500)
    world.requests.clear()
    world.delete(large[7])
    world.run_for(90)

    assert operations(world) == ["get-instance"] * 7
    assert world.verbs(large[7]) == ["release", "delete"]


def test_a_thousand_scaled_in_instances_stay_under_azures_buckets_and_the_first_do_not_wait(world):
    pools = [world.join(world.cloud.scale_set(f"pool{n}x", 120)) for n in range(10)]
    world.start()
    world.run_for(15)
    for vm in (vm for pool in pools for vm in pool[20:]):
        world.delete(vm)
    began = world.timeline.now
    world.run_for(150)

    assert len(world.cluster.nodes) == 200
    assert {request.status for request in world.requests} == {200, 404}
    assert world.writes[0].at - began < 15 < 50 < world.writes[-1].at - began


def test_a_failing_group_backs_off_as_a_whole_and_delays_no_other(world, pool):
    broken = world.join(world.cloud.plain_vms("vm", 50, Group("Broken")))
    world.outage(broken[0].group.id, faults.no_role)
    world.stall(broken)
    world.delete(pool[0])
    world.run_for(25)
    assert world.verbs(pool[0]) == ["release"]

    world.run_for(3600)
    assert len([request for request in world.requests if request.status == 403]) < 30
    assert [event.reason for event in world.cluster.events if event.node == broken[0].hostname] == ["AzureUnknown"]


@pytest.mark.parametrize(("retry_after", "lasts"), [(1200, 10), (17, 600)])
def test_throttling_is_sat_out_to_the_second_and_then_the_work_is_done(world, retry_after, lasts):
    ghost, _ = world.join(world.cloud.scale_set("pool", 2))
    world.delete(ghost)
    world.run_for(60)
    world.outage(HOME.id, faults.throttled(retry_after), lasts)
    world.start()
    world.run_for(retry_after + lasts + 330)

    throttled = [request.at for request in world.requests if request.status == 429]
    assert throttled
    assert not [r for r in world.requests for at in throttled if at < r.at < at + retry_after]
    assert world.verbs(ghost) == ["release", "delete"]


def test_one_machine_whose_read_always_fails_does_not_starve_its_group(world, pool):
    world.outage(pool[0].id, faults.always(failure(500, "InternalError")))
    world.delete(pool[0])
    world.delete(pool[1])
    world.run_for(200)

    assert (world.verbs(pool[0]), world.verbs(pool[1])) == ([], ["release", "delete"])


def test_a_list_with_a_stale_power_state_neither_stops_the_taint_nor_keeps_up_the_reads(world, pool):
    stale = Response(200, {"value": [vm_json(vm, with_view=True) for vm in pool]})
    world.outage(HOME.id, lambda request: stale if request.is_list else None)
    world.set_power(pool[0], "deallocated")
    world.run_for(3600)

    assert world.verbs(pool[0]) == ["release"]
    assert len(world.requests) < 25


def test_a_witness_that_answers_does_not_end_its_groups_backoff(world, pool):
    ghosts = world.join(world.cloud.scale_set("batch", 100))
    world.outage(ghosts[0].owner.id, lambda request: None if request.is_list else faults.server_error(request))
    world.run_for(15)
    for vm in ghosts:
        world.delete(vm)
    world.run_for(3600)

    assert len(world.requests) < 200


def test_where_lists_of_pods_are_slow_a_few_serve_a_pool_that_dies_over_ten_seconds(world, pool):
    spot = world.join(world.cloud.scale_set("spot", 20))
    world.run_for(20)
    world.cluster.seconds_to_list_pods = 2
    for vm in spot:
        world.add_pod(vm, f"app-{vm.name}")
        world.delete(vm)
    world.run_for(75)

    assert len(world.cluster.nodes) == len(pool)
    assert world.api_calls["pods"] <= 7
