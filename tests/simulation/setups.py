"""What the directed tests share."""

from tests.simulation.world import World


def metric(replica, name, **labels):
    return replica.journal.metrics.registry.get_sample_value(f"nodelife_{name}", labels)


def cluster_with_ghosts(policy, ghosts=1, **options):
    world = World(policy, **options)
    vms = world.join(world.cloud.scale_set("pool", ghosts + 2))
    for vm in vms[:ghosts]:
        world.delete(vm)
    world.run_for(60)
    return world, vms[:ghosts]


def operations(world):
    return [request.operation for request in world.requests]


def started(policy=None, machines=4, **options):
    world = World(policy, **options)
    pool = world.join(world.cloud.scale_set("pool", machines))
    world.start()
    world.run_for(15)
    return world, pool


def logged(world, event):
    return [line for replica in world.all_replicas for line in replica.log if line["event"] == event]
