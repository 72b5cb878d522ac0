"""What an earlier version stored on Nodes and on the Lease still opens."""

import json
import time

from nodelife.core.model.node import OUT_OF_SERVICE, SHUTDOWN
from nodelife.core.text import format_timestamp
from tests.support.sandbox import LEASES, eventually


def annotated(annotations, *taints, provider_id=None):
    def edit(node):
        node["metadata"]["annotations"].update(annotations)
        node["spec"]["taints"] = [{"key": taint.key, "value": taint.value, "effect": taint.effect} for taint in taints]
        node["spec"]["providerID"] = provider_id or node["spec"]["providerID"]

    return edit


def test_the_annotations_and_the_ledger_of_format_1_open_whole(sandbox):
    returned, evicted, wrong, bound, counted = sandbox.cloud.scale_set("pool", 5)
    both = "node.cloudprovider.kubernetes.io/shutdown,node.kubernetes.io/out-of-service"
    binding = {"nodelife.io/instance": bound.id, "nodelife.io/instance-uuid": bound.vm_id}
    sandbox.live([returned], edit=annotated({"nodelife.io/taints": both}, SHUTDOWN, OUT_OF_SERVICE))
    sandbox.ghosts([evicted], annotated({"nodelife.io/taints": "node.kubernetes.io/out-of-service"}, OUT_OF_SERVICE))
    sandbox.ghosts([wrong], annotated({"nodelife.io/wrong-id": "true"}))
    sandbox.ghosts([bound], annotated(binding, provider_id="k3s://bound"))
    sandbox.ghosts([counted])
    ledger = {sandbox.api.node(vm.hostname)["metadata"]["uid"]: int(time.time()) for vm in (evicted, bound)}
    metadata = {"name": "nodelife", "annotations": {"nodelife.io/disruptions": json.dumps(ledger)}}
    spec = {"holderIdentity": "", "leaseDurationSeconds": 15, "renewTime": format_timestamp(time.time(), micro=True)}
    sandbox.api.post(LEASES, {"metadata": metadata, "spec": spec})

    controller = sandbox.run("--bind-by-uuid", "--max-deletions-per-hour=2")

    sandbox.await_deletion(evicted, bound)
    eventually(lambda: sandbox.api.taints(returned.hostname) == set())
    controller.await_log(node=wrong.hostname, reason="WrongID")
    controller.await_log(node=counted.hostname, reason="DeletionLimit")
    assert (
        json.loads(sandbox.api.get(f"{LEASES}/nodelife")["metadata"]["annotations"]["nodelife.io/disruptions"])
        == ledger
    )
