"""The pause, the resource lock and the hourly cap, on the virtual clock."""

from dataclasses import replace

import pytest

from nodelife.core.brakes import Lock
from nodelife.core.model.policy import Policy
from tests.simulation.setups import cluster_with_ghosts, metric


@pytest.mark.parametrize(
    ("reason", "policy", "engage"),
    [
        ("Paused", Policy(), lambda world: world.cluster.set_paused(True)),
        ("ResourceLocked", Policy(), lambda world: world.lock(900)),
        ("DeletionLimit", Policy(max_deletions=0), lambda world: None),
    ],
)
def test_a_brake_holds_evictions_and_shutdown_taints_and_shows_once_everywhere(reason, policy, engage):
    world, (ghost,) = cluster_with_ghosts(policy)
    (stopped,) = world.join(world.cloud.plain_vms("vm", 1, power="deallocated"))
    engage(world)
    replica = world.start()
    world.run_for(800)

    assert world.writes == []
    assert sorted((event.node, event.reason) for event in world.cluster.events) == [
        (ghost.hostname, reason),
        (stopped.hostname, reason),
    ]
    assert [line["reason"] for line in replica.log if line.get("node") == ghost.hostname] == [reason]
    assert metric(replica, "nodes", state="hold", reason=reason) == 2


def test_the_cloud_controller_managers_lock_holds_nothing():
    world, (ghost,) = cluster_with_ghosts(Policy())
    world.lock(900, "cloud-controller-manager")
    world.start()
    world.run_for(15)

    assert world.verbs(ghost) == ["release", "delete"]


@pytest.mark.parametrize("release", [lambda world: world.cluster.set_lock(Lock()), lambda world: world.run_for(20)])
def test_evidence_from_under_the_lock_is_dropped_when_it_is_released_or_expires(release):
    world, (ghost,) = cluster_with_ghosts(Policy())
    world.lock(40)
    world.start()
    world.run_for(30)
    world.cloud.add(replace(ghost))
    release(world)
    world.run_for(60)

    assert (world.writes, world.reason(ghost)) == ([], "Unresponsive")


def test_the_hourly_cap_counts_a_node_once_and_outlives_its_leader():
    world, _ = cluster_with_ghosts(Policy(max_deletions=2), ghosts=5)
    world.start()
    world.run_for(600)
    world.kill_leader()
    world.run_for(2900)
    assert len(world.cluster.nodes) == 5

    world.run_for(200)
    assert len(world.cluster.nodes) == 3


def test_a_returning_kubelet_is_untainted_even_when_paused_and_ignored(world, pool):
    world.set_power(pool[0], "deallocated")
    world.run_for(60)
    world.cluster.set_paused(True)
    world.cluster.put(replace(world.cluster.nodes[pool[0].hostname], labels={"nodelife.io/ignore": "true"}))
    world.set_power(pool[0], "running")
    world.run_for(15)

    assert world.verbs(pool[0]) == ["release", "untaint"]


def test_a_write_that_was_refused_does_not_use_up_the_cap():
    world, (refused, other) = cluster_with_ghosts(Policy(max_deletions=1), ghosts=2)
    world.refuse(lambda verb, node: node.name == refused.hostname)
    world.cluster.put(replace(world.cluster.nodes[other.hostname], created=world.cluster.time() - 280))
    world.start()
    world.run_for(60)

    assert world.verbs(other) == ["release", "delete"]


@pytest.mark.parametrize("writes_before_the_exit", [1, 5])
def test_the_cap_holds_when_the_leader_resigns_in_the_middle_of_its_writes(writes_before_the_exit):
    world, _ = cluster_with_ghosts(Policy(max_deletions=5), ghosts=20)
    world.start()
    world.start()
    while len(world.writes) < writes_before_the_exit:
        world.run_for(0.01)
    world.stop_leader()
    world.run_for(600)

    assert len({write.node.name for write in world.writes}) <= 5


@pytest.mark.parametrize(("read", "reason"), [("paused", "Paused"), ("lock", "ResourceLocked")])
def test_a_brake_that_is_set_while_the_brakes_are_read_is_not_lifted_by_that_read(world, pool, read, reason):
    def set_brake():
        world.cluster.after_call.clear()
        world.pause(900) if read == "paused" else world.lock(900)

    world.cluster.latency = 1
    world.cluster.after_call[read] = set_brake
    world.delete(pool[0])
    world.run_for(120)

    assert (world.writes, world.reason(pool[0])) == ([], reason)
    assert [line["event"] for line in world.leader.log].count("brakes changed") == 1
