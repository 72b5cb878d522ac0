"""The machines and workloads of one run: a few machines that are doomed, and the pods on them."""

import itertools
from collections.abc import Sequence

from benchmarks.bench import WARM_UP, Bench, Figures
from nodelife.sandbox.cloud import Vm
from nodelife.sandbox.cluster.pods import Placement
from nodelife.sandbox.store import Json
from nodelife.sandbox.workloads import PODS, deploy
from nodelife.sandbox.world import wait_until

_SPARES = 3
POOL_SIZE = 3 + _SPARES  # At most.
MACHINES_LOST, PODS_EACH = 40, 30
_numbers = itertools.count()


class Pool:
    """A scale set whose workloads stay within it, so that runs can share a cluster.

    Each workload prefers its first Node, so the scheduler would put it back there if it could.
    """

    def __init__(self, bench: Bench, doomed: int) -> None:
        self._bench, self._name, self._pods = bench, f"pool{next(_numbers)}x", 0
        vms = bench.world.cloud.scale_set(self._name, doomed + _SPARES)
        self.doomed, self._spares = bench.world.kubelets.register(vms[:doomed], edit=self._label), vms[doomed:]
        self.names = {vm.hostname for vm in self.doomed}

    def deploy(self, kind: str, app: str, vm: Vm, replicas: int = 1, **options: object) -> None:
        place = {"prefer": vm.hostname, "nodeSelector": {"pool": self._name}}
        deploy(self._bench.world.api, kind, f"{self._name}-{app}", replicas=replicas, **place, **options)
        self._pods += replicas

    def settle(self) -> None:
        """Adds the spare machines once the pods run, and lets the controller get to know them."""
        bench = self._bench
        bench.until(lambda: sum(bool(pod.running_at) for pod in self.first()) == self._pods, 120, "the pods' start")
        bench.live += bench.world.kubelets.register(self._spares, edit=self._label)
        bench.idle(WARM_UP)

    def first(self, app: str = "") -> list[Placement]:
        """The pods that were put on the doomed machines."""
        return [pod for pod in self._placements(app) if pod.node in self.names]

    def move(self, app: str, since: float) -> Figures:
        """Waits until the workload runs on another machine. It is `started` there a second before it is Running."""

        def replacement() -> Placement | None:
            return next((pod for pod in self._placements(app) if pod.running_at and pod.node not in self.names), None)

        self._bench.until(replacement, self._bench.timeout, f"the move of {app}")
        pod, key = replacement(), app.replace("-", "_")
        return {f"{key}_s": pod.running_at - since, f"{key}_started_s": pod.runnable_at - since}

    def mishaps(self) -> Figures:
        return {"put_back": len(self.first()) - self._pods} | lost_replacements(self._placements(), self.names)

    def _placements(self, app: str = "") -> list[Placement]:
        return [pod for pod in self._bench.world.pods.placements() if pod.app.startswith(f"{self._name}-{app}")]

    def _label(self, node: Json) -> None:
        node["metadata"]["labels"]["pool"] = self._name


def lost_replacements(pods: Sequence[Placement], dead: set[str]) -> Figures:
    """Kubernetes evicts by name, so a late eviction can hit the pod that a StatefulSet made in place of the old one."""
    lost = [pod for pod in pods if pod.node not in dead and pod.deleted_at]
    return {"replacements_deleted": len(lost), "of_those_running": sum(pod.running_at is not None for pod in lost)}


def forty_busy_machines(bench: Bench) -> list[Vm]:
    """Each has 30 pods, and one of those a disk. The controller is running, beside a cloud-controller-manager."""
    world = bench.world
    vms = world.kubelets.register(world.cloud.scale_set("spot", MACHINES_LOST))
    bench.fill()
    # The ReplicaSet's pods are made here, before its controller starts, so that each machine has the same number.
    made = deploy(world.api, "ReplicaSet", "web", replicas=len(vms) * (PODS_EACH - 1))
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": made["metadata"]["uid"]}
    template = made["spec"]["template"]
    metadata = template["metadata"] | {"generateName": "web-", "ownerReferences": [owner | {"controller": True}]}
    for vm in vms * (PODS_EACH - 1):
        world.api.post(PODS, {"metadata": metadata, "spec": template["spec"] | {"nodeName": vm.hostname}})
    for number, vm in enumerate(vms):
        deploy(world.api, "StatefulSet", f"database{number}", prefer=vm.hostname, with_disk=True)
    world.run_workloads()
    world.start_neighbour(lifecycle=False)
    bench.start()
    names, total = {vm.hostname for vm in vms}, MACHINES_LOST * PODS_EACH
    took = wait_until(lambda: sum(pod.node in names for pod in world.pods.running()) == total, 300, "their start", 0.5)
    bench.idle(max(5, WARM_UP - took))
    return vms
