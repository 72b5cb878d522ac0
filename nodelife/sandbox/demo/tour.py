"""The demo's story. Each outcome is read back from the cluster."""

from nodelife.core.model.node import SHUTDOWN
from nodelife.sandbox.cluster.mirror import condition
from nodelife.sandbox.demo.cluster import APPS, APPS_WITH_DISKS, DemoCluster
from nodelife.sandbox.demo.mischief import Mischief
from nodelife.sandbox.demo.stage import Narrator, Stage
from nodelife.sandbox.workloads import ATTACHMENTS

_AUDIT_AFTER = "5s"


class Tour:
    """`columns` is the width that the output of a command may take."""

    def __init__(self, cluster: DemoCluster, narrator: Narrator, columns: int) -> None:
        self._cluster, self._world, self._narrator, self._columns = cluster, cluster.world, narrator, columns
        self._stage = Stage(cluster.world, narrator, ["--history", f"--audit-after={_AUDIT_AFTER}"])
        self._mischief = Mischief(cluster.world)
        self._survivors = [*cluster.web, *cluster.standalone]

    def play(self) -> None:
        self._eviction_announced()
        self._vm_deallocated()
        self._scale_set_deleted()
        self._azure_denies_a_live_machine()
        self._wrong_deletion()
        self._stage.stop_controller()
        reads = len(self._world.arm.requests)
        self._narrator.scene(f"Every outcome was as it should be, on {reads} Azure reads in all.")

    def _eviction_announced(self) -> None:
        stage, cluster, name = self._stage, self._cluster, self._cluster.spot[0].hostname
        stage.wait("nodelife is watching", lambda: stage.logged("watching"))
        stage.wait("the workloads start", lambda: all(map(cluster.node_of, APPS)))
        stage.scene(f"1. Azure gives 30s of notice that it will evict `{name}`, a Spot machine with a database")
        self._mischief.do("preempt", name)
        stage.quote("draining", node=name)
        old = self._world.pods.placements("database")[0]
        stage.expect("the database ends cleanly", lambda: old.node == name and old.ended_cleanly)
        self._expect_move("database", [name])
        stage.require("its old machine is still running", self._world.kubelets.is_powered(name))

    def _vm_deallocated(self) -> None:
        stage, name = self._stage, self._cluster.standalone[0].hostname
        stage.scene(f"2. With no notice, the VM `{name}` is deallocated under a queue")
        self._mischief.do("stop", name)
        self._expect_move("queue", [name])
        stage.quote("released", node=name)
        stage.wait("the shutdown taint is added", lambda: SHUTDOWN.key in self._world.api.taints(name))
        stage.require(f"its Node remains, with the shutdown taint; {stage.reads()}", self._all_remain())

    def _scale_set_deleted(self) -> None:
        stage, world, cluster, spot = self._stage, self._world, self._cluster, self._cluster.spot
        stage.scene("3. The scale set `spot` is deleted, with all its machines")
        names = [vm.hostname for vm in spot]
        hit = [app for app in APPS if cluster.node_of(app) in names]
        self._mischief.do("delete", "spot")
        for app in hit:
            self._expect_move(app, names)
        stage.expect("its 40 Nodes are deleted", lambda: not world.present(spot))
        stage.quote("deleted", node=names[1])
        stage.require(f"the 8 other Nodes remain; {stage.reads()}", self._all_remain())

    def _azure_denies_a_live_machine(self) -> None:
        stage, api, name = self._stage, self._world.api, self._cluster.standalone[1].hostname
        stage.scene(f"4. `{name}` is cut off from the API server, and Azure falsely answers 404 for it alone")
        self._narrator.aside(
            "note:",
            "The heartbeat and Azure both say that it is dead. Moving its ledger now would make two writers. "
            "So nodelife also knocks at the kubelet's port.",
        )
        self._mischief.do("deny", name)
        hold = {"node": name, "reason": "KubeletAnswers"}
        stage.expect("the kubelet answers the knock", lambda: stage.logged("hold", **hold))
        stage.quote("hold", **hold)
        untouched = self._cluster.node_of("ledger") == name and not api.node(name)["spec"].get("unschedulable")
        stage.require(f"the ledger is left alone; {stage.reads()}", untouched and self._all_remain())
        self._mischief.do("undo", name)

    def _wrong_deletion(self) -> None:
        stage, api = self._stage, self._world.api
        busy = {pod.node for pod in self._world.pods.running()}
        name = next(vm.hostname for vm in reversed(self._cluster.web) if vm.hostname not in busy)
        stage.scene(f"5. Someone else deletes the Node `{name}`, whose machine is running")
        self._narrator.aside(
            "note:",
            "A scale-in also deletes the Node before its machine, so nodelife waits 15 minutes before it calls a "
            f"deletion wrong. The demo cuts that wait to {_AUDIT_AFTER}, with --audit-after.",
        )
        api.delete(f"/api/v1/nodes/{name}")
        finding = "live machine without a Node"
        stage.expect("nodelife reports a wrong deletion", lambda: stage.logged(finding, node=name))
        stage.quote(finding, node=name)
        stage.command("history", name, columns=self._columns)
        # Exit code 3 says that the Node is not whole yet: as with a real kubelet, it has no CSINode.
        stage.command("restore", name, "--yes", columns=self._columns, status=3)
        stage.expect("the Node is back, and Ready", lambda: condition(api.node(name), "Ready") == "True")

    def _expect_move(self, app: str, old_nodes: list[str]) -> None:
        stage, node_of, has_disk = self._stage, self._cluster.node_of, app in APPS_WITH_DISKS
        stage.wait(f"the {app} runs on another Node", lambda: node_of(app) not in (None, *old_nodes))
        attached = [
            (item["spec"]["nodeName"], item["status"]["attached"])
            for item in self._world.api.get(ATTACHMENTS)["items"]
            if item["spec"]["source"]["persistentVolumeName"] == app
        ]
        outcome = f"the {app} runs on {node_of(app)}{', with its disk' * has_disk}"
        stage.require(outcome, attached == [(node_of(app), True)] * has_disk)

    def _all_remain(self) -> bool:
        return self._world.present(self._survivors) == self._survivors
