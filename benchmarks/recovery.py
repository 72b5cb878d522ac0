"""How soon the workloads of a dead machine run on another, under Kubernetes' own scheduler and controllers.

Three machines meet the same trouble, just after a heartbeat: under a ReplicaSet, a StatefulSet, and one with a disk.
"""

import time

from benchmarks.bench import Bench, Figures
from benchmarks.pool import PODS_EACH, Pool, forty_busy_machines, lost_replacements
from nodelife.sandbox.ports import Answer
from nodelife.sandbox.workloads import ATTACHMENTS

_WORKLOADS = {"replica-set": "ReplicaSet", "stateful-set": "StatefulSet", "with-disk": "StatefulSet"}
_DELETION_SECONDS, _HUNG_SECONDS = 60, 120


def deleted(bench: Bench) -> Figures:
    pool, died_at = _go_dark(bench)
    bench.world.cloud.delete(*pool.doomed)
    deletion = bench.time(died_at, {"nodes_deleted_s": lambda: not bench.world.present(pool.doomed)})
    return _moves(pool, died_at) | deletion


def deleting(bench: Bench) -> Figures:
    """Azure shows the machines as running and Deleting for a minute."""
    pool, died_at = _go_dark(bench)
    for vm in pool.doomed:
        vm.provisioning = "Deleting"
    bench.idle(_DELETION_SECONDS)
    bench.world.cloud.delete(*pool.doomed)
    return _moves(pool, died_at)


def stopped(bench: Bench) -> Figures:
    pool, died_at = _go_dark(bench)
    bench.live += pool.doomed  # Their Nodes must stay.
    for vm in pool.doomed:
        vm.power = "deallocated"
    return _moves(pool, died_at)


def hung(bench: Bench) -> Figures:
    """They hang for two minutes. Each one's clock starts at its power-off, just after the controller has read it."""
    pool, _ = _go_dark(bench)
    bench.live += pool.doomed
    bench.idle(_HUNG_SECONDS)
    if any(pod.deleted_at for pod in pool.first()):
        raise RuntimeError("a pod was deleted from a machine that was only hung")
    requests, off_at = bench.world.arm.requests, {}
    seen = len(requests)

    def power_off_those_just_read() -> bool:
        paths = {request.path for request in requests[seen:] if request.status}
        for app, vm in zip(_WORKLOADS, pool.doomed, strict=True):
            if app not in off_at and paths & {vm.id.lower(), vm.id.lower().rpartition("/")[0]}:
                vm.power, off_at[app] = "stopped", time.monotonic()
        return len(off_at) == len(_WORKLOADS)

    bench.until(power_off_those_just_read, bench.timeout, "a read of each hung machine")
    return {key: value for app in _WORKLOADS for key, value in pool.move(app, off_at[app]).items()} | pool.mishaps()


def node_deleted_first(bench: Bench) -> Figures:
    """Someone deletes the Nodes two seconds after their machines."""
    pool, died_at = _go_dark(bench)
    bench.world.cloud.delete(*pool.doomed)
    bench.idle(2)
    for name in pool.names:
        bench.world.api.delete(f"/api/v1/nodes/{name}")
    return _moves(pool, died_at)


def forty_machines(bench: Bench) -> Figures:
    """Forty machines of 30 pods die at once."""
    world, dead = bench.world, forty_busy_machines(bench)
    names = {vm.hostname for vm in dead}
    world.destroy(dead)

    def moved(prefix: str) -> int:
        return sum(pod.node not in names and pod.app.startswith(prefix) for pod in world.pods.running())

    milestones = {
        "pods_gone_s": lambda: not world.pods.count_on(names),
        "disks_detached_s": lambda: all(
            a["spec"]["nodeName"] not in names for a in world.api.get(ATTACHMENTS)["items"]
        ),
        "databases_running_s": lambda: moved("database") == len(dead),
        "all_running_s": lambda: moved("") == len(dead) * PODS_EACH,
    }
    return bench.time(time.monotonic(), milestones) | lost_replacements(world.pods.placements(), names)


def _go_dark(bench: Bench) -> tuple[Pool, float]:
    pool = Pool(bench, len(_WORKLOADS))
    for (app, kind), vm in zip(_WORKLOADS.items(), pool.doomed, strict=True):
        pool.deploy(kind, app, vm, with_disk=app == "with-disk")
    pool.settle()
    bench.world.kubelets.stall(pool.doomed, Answer.DARK, last_heartbeat_now=True)
    return pool, time.monotonic()


def _moves(pool: Pool, since: float) -> Figures:
    return {key: value for app in _WORKLOADS for key, value in pool.move(app, since).items()} | pool.mishaps()
