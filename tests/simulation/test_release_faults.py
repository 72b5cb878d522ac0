"""Releases that meet webhooks, a busy API server and other nodelife processes, on the virtual clock."""

import random
from dataclasses import replace

import pytest

from nodelife.core.model.knock import Heard
from nodelife.core.model.node import CORDONED_ANNOTATION, OUT_OF_SERVICE, TAINTS_ANNOTATION
from nodelife.core.model.policy import Policy
from nodelife.kube.errors import KubeError
from nodelife.sandbox import faults
from tests.simulation.api import Api
from tests.simulation.setups import logged, started


def release_as_another_process(world, vm):
    annotations = {TAINTS_ANNOTATION: OUT_OF_SERVICE.key, CORDONED_ANNOTATION: "true"}
    world.cluster.change(vm.hostname, cordoned=True, taints=(OUT_OF_SERVICE,), annotations=annotations)


def test_pods_whose_deletion_hangs_hold_up_neither_another_node_nor_their_neighbours(world, pool, monkeypatch):
    def delete_pod(api, pod, sound=Api.delete_pod):
        if pod.name.startswith("hung"):
            world.timeline.sleep(10)
            raise KubeError("No reply.")
        sound(api, pod)

    monkeypatch.setattr(Api, "delete_pod", delete_pod)
    for number in range(100):
        world.add_pod(pool[0], f"hung-{number}", disk=True)
    for vm in pool[:2]:
        world.add_pod(vm, f"web{vm.name}")
        world.delete(vm)
        world.cluster.renew(vm.hostname)
    died = world.timeline.now
    world.run_for(40)

    assert world.workloads.gone_at["web1"] - died < 22
    assert world.workloads.gone_at["web0"] - died < 33


def test_a_webhook_that_protects_one_node_stops_no_other_release(world, pool):
    world.refuse(lambda verb, node: node.name == pool[0].hostname)
    world.add_pod(pool[0], "db-0", disk=True)
    world.add_pod(pool[1], "web")
    world.delete(pool[0])
    world.run_for(60)
    world.delete(pool[1])
    world.run_for(22)

    assert world.steps(pool[1])[:2] == ["cordon", "delete pod"]


def test_nodes_that_a_webhook_protects_from_deletion_do_not_keep_the_next_one_waiting():
    world, pool = started(machines=42)
    world.refuse(lambda verb, node: verb == "delete" and node.name != pool[39].hostname)
    for vm in pool[:40]:
        world.delete(vm)
    world.run_for(65)

    assert world.steps(pool[39]) == ["cordon", "out of service", "delete"]


@pytest.mark.parametrize(("hangs", "seconds"), [(False, 19), (True, 30)])
def test_a_webhook_that_died_with_the_machines_holds_up_neither_their_pods_nor_their_nodes(hangs, seconds):
    world, pool = started(machines=42)
    world.break_webhook(3600, hangs=hangs)
    for vm in pool[:40]:
        world.add_pod(vm, f"db-{vm.name}", disk=True)
        world.cluster.renew(vm.hostname)
        world.delete(vm)
    world.run_for(seconds)
    assert len(world.workloads.gone_at) == 40

    world.run_for(60)
    assert len(world.cluster.nodes) == 2
    assert logged(world, "could not evict")


@pytest.mark.parametrize(("call", "tolerates"), [("empty_volumes_in_use", False), ("delete_pod", True)])
def test_a_write_that_fails_once_is_soon_made_again(world, pool, call, tolerates):
    world.cluster.has_neighbour = True
    world.add_pod(pool[0], "db", disk=True, tolerates=tolerates)
    world.api_fault(500, {call}, hits=1)
    world.delete(pool[0])
    world.run_until(lambda: world.api_calls[call] == 1)
    world.run_for(3)

    assert ("delete pod" if tolerates else "empty volumes") in world.steps(pool[0])


def test_lease_reads_that_are_turned_away_now_and_then_void_no_proof(monkeypatch):
    world, pool = started(machines=20)
    luck = random.Random(1)
    monkeypatch.setattr(
        Api, "_fault_for", lambda api, name: 429 if name == "heartbeats" and luck.random() < 0.1 else None
    )
    for vm in pool[:16]:
        world.delete(vm)
    world.run_for(60)

    assert len(world.cluster.nodes) == 4


def test_a_list_of_pods_that_outlasts_the_proof_is_not_thrown_away(world, pool):
    world.cluster.seconds_to_list_pods = 130
    world.add_pod(pool[0], "web")
    world.delete(pool[0])
    world.run_for(30)
    assert world.steps(pool[0]) == ["cordon"]

    world.run_for(135)
    assert "delete pod" in world.steps(pool[0])


def test_a_new_leader_does_not_report_a_disk_that_it_did_not_release():
    world, pool = started(Policy(delete=False))
    world.add_pod(pool[0], "agent", disk=True, tolerates=True)
    world.delete(pool[0])
    world.run_for(120)
    world.stop_leader()
    world.run_for(60)

    assert logged(world, "released") == []


def test_anothers_release_is_not_taken_back_on_an_old_sighting(world, pool):
    world.stall(pool[:1])
    world.run_for(400)
    world.delete(pool[0])
    release_as_another_process(world, pool[0])
    world.run_for(60)

    assert world.steps(pool[0]) == ["delete"]


@pytest.mark.parametrize("leases_come_first", [False, True])
def test_a_last_renewal_that_is_found_after_anothers_release_is_no_return(world, pool, leases_come_first):
    controller, name = world.leader.controller, pool[0].hostname
    world.watches_go_dead()
    world.cluster.renew(name)
    world.delete(pool[0])
    release_as_another_process(world, pool[0])
    relists = [
        lambda: controller.nodes_listed(world.cluster.nodes),
        lambda: controller.leases.listed(world.cluster.stamps, world.timeline.now),
    ]
    for relist in reversed(relists) if leases_come_first else relists:
        relist()
    world.run_for(150)

    assert world.steps(pool[0]) == ["delete"]


@pytest.mark.parametrize("state", ["drained", "released"])
def test_a_dry_run_of_a_stopped_node_that_is_cordoned_already_says_only_what_is_left_to_do(state):
    world, pool = started(dry_run=state == "drained")
    world.add_pod(pool[0], "db-0", disk=True)
    world.cluster.put(replace(world.cluster.nodes[pool[0].hostname], cordoned=state == "drained"))
    world.set_power(pool[0], "deallocated")
    world.run_for(100)
    if state == "released":
        world.dry_run = True
        world.kill_leader()
        world.run_for(100)

    assert [line["event"] for line in world.leader.log] == (["would evict"] if state == "drained" else ["keep"])


def test_a_pod_whose_status_cannot_be_written_is_deleted_all_the_same(world, pool):
    world.add_pod(pool[0], "job", finalizer=True)
    world.api_fault(500, {"fail_pod"})
    world.delete(pool[0])
    world.run_for(60)

    assert (world.steps(pool[0]).count("delete pod"), world.steps(pool[0])[-1]) == (1, "delete")


@pytest.mark.parametrize("fault", [403, "hang"])
def test_a_list_of_attachments_that_fails_holds_up_no_pod(world, pool, fault):
    world.api_fault(fault, {"attachments"})
    for vm in pool[:2]:
        world.add_pod(vm, f"db-{vm.name}", disk=True)
        world.delete(vm)
    world.cluster.remove(pool[0].hostname)
    world.run_for(19)

    assert len(world.workloads.gone_at) == 2


def test_a_machine_is_still_checked_while_its_marks_cannot_be_taken_back(world, pool):
    world.set_power(pool[0], "deallocated")
    world.run_for(60)
    world.break_webhook(3600)
    world.stall(pool[:1])
    world.set_power(pool[0], "running")
    world.run_for(60)
    world.delete(pool[0])
    world.run_for(120)

    assert world.steps(pool[0])[-1] == "delete"


def test_retries_that_hang_do_not_keep_the_node_or_its_disk(world, pool):
    world.add_pod(pool[0], "db", disk=True)
    world.api_fault("hang", {"edit", "empty_volumes_in_use"})
    world.delete(pool[0])
    world.run_for(75)

    assert world.steps(pool[0]) == ["delete pod", "delete", "detach"]


def test_a_stopped_machine_that_comes_back_half_released_is_not_taken_for_a_wrong_id(world, pool):
    world.set_power(pool[0], "deallocated")
    world.run_until(lambda: "cordon" in world.steps(pool[0]))
    world.kill_leader()
    world.outage(pool[0].id.lower(), faults.server_error, seconds=60)
    world.set_power(pool[0], "running")
    world.run_for(50)
    world.delete(pool[0])
    world.run_for(200)

    assert "mark" not in world.steps(pool[0])
    assert world.steps(pool[0])[-1] == "delete"


@pytest.mark.parametrize(("heard", "detached"), [(Heard.NOTHING, 2), (Heard.KUBELET, 1)])
def test_each_attachment_of_a_deleted_node_needs_a_permit_of_its_own(heard, detached):
    world, pool = started(latency=0.3)
    for name in ("db-0", "db-1"):
        world.add_pod(pool[0], name, disk=True)
    world.delete(pool[0])
    world.cluster.remove(pool[0].hostname)
    world.run_until(lambda: "detach" in world.steps(pool[0]))
    (state,) = world.leader.controller.view.deleted
    knocks = tuple(replace(knock, heard=heard) for knock in state.facts.silence.knocks)
    state.facts = replace(state.facts, silence=replace(state.facts.silence, knocks=knocks))
    world.run_for(1)

    assert world.steps(pool[0]).count("detach") == detached
