"""Whether a deleted Node may be made again, and as what. This neither reads nor writes."""

import ipaddress
from collections.abc import Iterable

from msgspec.structs import replace

from nodelife.azure.commands import az_on_machine
from nodelife.core.model.answers import Exists, Gone
from nodelife.core.model.ids import MachineId, machine_named
from nodelife.core.model.machine import vm_ids_for
from nodelife.core.model.node import (
    IGNORE_MARK,
    INSTANCE_ANNOTATION,
    INSTANCE_UUID_ANNOTATION,
    KARPENTER_POOL_LABEL,
    Node,
)
from nodelife.history.causes import REMOVERS
from nodelife.history.record import Record, Snapshot
from nodelife.history.verdicts import is_running

# The taints and annotations that tell of the old Node's condition or of its removal. Whoever needs one adds it again.
_PASSING_TAINTS = (
    *REMOVERS,
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/uninitialized",
    "node.kubernetes.io/",
    "nodelife.io/",
    "remediator.kubernetes.azure.com/",
)
_PASSING_ANNOTATIONS = ("nodelife.io/", "etcd.k3s.cattle.io/remove", "etcd.rke2.cattle.io/remove")
_LASTING_ANNOTATIONS = (IGNORE_MARK, INSTANCE_ANNOTATION, INSTANCE_UUID_ANNOTATION)
# A kubelet sets this only when it starts, and Kubernetes attaches no disk to a Node without it.
_ATTACHING = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
_RESTART = "Restart its kubelet instead, which registers the Node afresh."
_REBOOT = "Reboot or replace the machine instead."


def restored(node: Snapshot) -> Snapshot:
    annotations = {
        key: value
        for key, value in (_ATTACHING if node.annotations is None else node.annotations).items()
        if key in _LASTING_ANNOTATIONS or not key.startswith(_PASSING_ANNOTATIONS)
    }
    return replace(
        node,
        taints=tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS)),
        annotations=_ATTACHING | annotations if node.annotations_cut else annotations,
    )


def refusal_by_record(record: Record) -> str | None:
    node, machine_id = record.node, record.machine_id
    if machine_id is None:
        return f"it had no Azure ID, so its machine cannot be checked. {_RESTART}"
    if machine_named(node.provider_id) not in (None, machine_id):
        return "its record names two different machines."
    if KARPENTER_POOL_LABEL in node.labels:
        return "it was Karpenter's, which destroys the machine of a deleted Node, and makes another if pods need one."
    if node.labels.get("kubernetes.azure.com/podnetwork-type") == "overlay":
        return f"on Azure CNI Overlay its pod range was not in the Node, and may be another Node's by now. {_REBOOT}"
    if not record.vm_ids:
        return f"its record has neither a vmId nor a systemUUID to tell its machine by. {_RESTART}"
    if node.cut:
        return f"it had more labels or taints than its record keeps. {_RESTART}"
    return None


def refusal_by_machine(record: Record, answer: Exists | Gone) -> str | None:
    if isinstance(answer, Gone):
        return f"Azure says that its machine is gone ({answer.read})."
    machine = answer.machine
    if not record.is_of(machine):
        return f"its ID now belongs to another machine: the vmId {machine.vm_id or '(none)'} is not the recorded one."
    if not is_running(machine):
        return f"its machine is {machine.state}, not running. A kubelet that starts registers its Node by itself."
    if machine.in_transition:
        return f"its machine is {machine.state}, as during a reimage. Try again when that has ended."
    return None


def refusal_by_cluster(record: Record, nodes: Iterable[Node]) -> str | None:
    machine_id, vm_ids = record.machine_id, record.vm_ids
    for node in nodes:
        if machine_named(node.binding or node.provider_id) == machine_id or vm_ids_for(node.system_uuid) & vm_ids:
            return f"its machine is now the Node {node.name}."
        for ours in record.node.pod_cidrs:
            if theirs := next((cidr for cidr in node.pod_cidrs if _overlap(ours, cidr)), None):
                return f"the Node {node.name} now has the pod CIDR {theirs}, so pods would share addresses. {_REBOOT}"
    return None


def cautions(node: Snapshot) -> list[str]:
    """What may go wrong with the restored Node, and cannot be checked from here."""
    found = []
    if node.annotations is None:
        found.append("Its record holds no annotations and no cordon. If it had any of yours, set them again.")
    if not node.pod_cidrs:
        found.append(
            "It had no pod CIDR. If your network hands out pod ranges itself, as Cilium and Calico can, "
            "its range went with the Node, and a restore cannot bring it back. Then reboot the machine too."
        )
    return found


def kubelet_restart(node: Snapshot, machine_id: MachineId) -> str:
    """The command that restarts the kubelet, which k3s and RKE2 run inside a service of their own."""
    shell, script = "RunShellScript", "systemctl restart kubelet"
    for distribution, server in (("k3s", "k3s"), ("rke2", "rke2-server")):
        if f"{distribution}.io/node-args" in (node.annotations or ()) or node.provider_id.startswith(distribution):
            is_server = any(f"node-role.kubernetes.io/{role}" in node.labels for role in ("control-plane", "etcd"))
            script = f"systemctl restart {server if is_server else f'{distribution}-agent'}"
    if node.labels.get("kubernetes.io/os") == "windows":
        shell, script = "RunPowerShellScript", f"Restart-Service -Force {'rke2' if 'rke2' in script else 'kubelet'}"
    return az_on_machine("run-command invoke", machine_id, "instance_id", command_id=shell, scripts=script)


def _overlap(one: str, other: str) -> bool:
    try:
        return ipaddress.ip_network(one, strict=False).overlaps(ipaddress.ip_network(other, strict=False))
    except ValueError:
        return one == other
