"""Checks what the API server lets this identity do: its rights, and whether a policy refuses our edit of a Node."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from nodelife.core.eligibility import eligibility_of
from nodelife.core.model.node import OUT_OF_SERVICE, SHUTDOWN, Node, retaint
from nodelife.core.model.node import cordon as cordon_of
from nodelife.core.model.policy import Policy
from nodelife.doctor.checks import Check, Verdict
from nodelife.history.store import RECORDS
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.permissions import Need, Permission, is_allowed
from nodelife.kube.shapes import Shape
from nodelife.kube.writer import ClusterWriter

_OPTIONAL = (Need.EXPLAINING,)
_LOST_BY_NEED = {
    Need.READING: "nodelife cannot watch the cluster",
    Need.ACTING: "nodelife cannot taint or delete Nodes",
    Need.RELEASING: "nodelife cannot release a dead Node's pods and disks",
    Need.ELECTING: "`nodelife run` never leads, and so never acts",
    Need.DRAINING: "nodelife cannot drain a Node on Azure's advance notice",
    Need.RECORDING: "--history cannot keep its records",
    Need.EXPLAINING: "`nodelife explain` cannot show them",
}
_LOST_BY_RESOURCE = {(Need.ACTING, "events"): "no Event tells what was done"}
_WAYS_OUT = {
    Need.ACTING: " For a read-only set-up, pass --dry-run.",
    Need.ELECTING: " For a read-only set-up, pass --dry-run.",
    Need.RELEASING: " To stop at the taint on purpose, pass --no-release.",
}
_REFUSED = (400, 403, 422)
_EDIT_ATTEMPTS = 3


def missing_rights(kube: KubeClient, wanted: Collection[Permission]) -> set[Permission]:
    return {permission for permission in wanted if not is_allowed(kube, permission)}


def check_rights(wanted: Sequence[Permission], missing: Collection[Permission], policy: Policy) -> Iterator[Check]:
    for need, subject in dict.fromkeys((permission.need, permission.subject) for permission in wanted):
        alike = [permission for permission in wanted if (permission.need, permission.subject) == (need, subject)]
        verbs = ", ".join(permission.verb for permission in alike if permission in missing)
        if not verbs:
            yield Check("permission", Verdict.OK, f"May {', '.join(p.verb for p in alike)} {subject}.")
        elif need is Need.EXPLAINING and not policy.release:
            yield Check("permission", Verdict.OK, f"With --no-release, only `nodelife explain` would list {subject}.")
        else:
            lost = _LOST_BY_RESOURCE.get((need, alike[0].resource)) or _LOST_BY_NEED[need]
            mend = f"Grant {verbs} on {subject}, as this version's chart and manifests do.{_WAYS_OUT.get(need, '')}"
            verdict = Verdict.WARN if need in _OPTIONAL else Verdict.FAIL
            yield Check("permission", verdict, f"May not {verbs} {subject}, so {lost}.", mend)


def check_records(kube: KubeClient) -> Iterator[Check]:
    try:
        kube.call("GET", RECORDS.rpartition("/")[0], Shape)  # Every identity may ask which resources exist.
    except KubeError as error:
        if error.status == 404:
            mend = "Apply manifests/history/crd.yaml, or set history.installCRD=true in the chart."
            yield Check("history", Verdict.FAIL, "The NodeRecord CRD is not installed, so no record is kept.", mend)
        else:
            yield Check("history", Verdict.WARN, f"Cannot tell whether the NodeRecord CRD is installed. {error}")
    else:
        yield Check("history", Verdict.OK, "The NodeRecord CRD is installed.")


def check_edit(kube: KubeClient, nodes: Sequence[Node], policy: Policy) -> Iterator[Check]:
    """Has the API server judge our edit of one Node as a dry run, which changes nothing."""
    plain = (n for n in nodes if not (n.cordoned or n.deleting or OUT_OF_SERVICE in n.taints or n.our_taints))
    node = min(plain, key=lambda n: (bool(eligibility_of(n, policy).skip), n.is_control_plane), default=None)
    if node is None:
        return
    tried, what = f"tried on {node.name} as a dry run", "taints and cordon" if policy.release else "taints"
    try:
        refusal = _refusal_of_edit(kube, node, cordon=policy.release)
        of_taints = _refusal_of_edit(kube, node, cordon=False) if refusal and policy.release else refusal
    except KubeError as error:
        yield Check("admission", Verdict.WARN, f"Cannot tell whether a policy refuses our {what} ({tried}). {error}")
        return
    exempt = "exempt nodelife's identity from that policy (on AKS, see Deployment Safeguards)"
    if of_taints:
        message = f"A policy refuses our taints ({tried}), so nodelife cannot evict a Node. {of_taints}"
        yield Check("admission", Verdict.FAIL, message, f"Before going live, {exempt}.")
    elif refusal:
        message = f"A policy refuses our cordon ({tried}), so new pods may be put on a dead Node. {refusal}"
        mend = f"If it is nodelife's own policy, install this version's. Else {exempt}, or pass --no-release."
        yield Check("admission", Verdict.WARN, message, mend)
    else:
        yield Check("admission", Verdict.OK, f"No policy refuses this identity our {what} ({tried}).")


def _refusal_of_edit(kube: KubeClient, node: Node, *, cordon: bool) -> KubeError | None:
    """Raises KubeError where the answer is no verdict on the edit."""
    for attempts_left in reversed(range(_EDIT_ATTEMPTS)):
        edit = retaint(node, add=(OUT_OF_SERVICE, SHUTDOWN))
        if cordon:
            edit = replace(edit, annotations={**edit.annotations, **cordon_of(node).annotations}, cordon=True)
        try:
            ClusterWriter(kube).try_edit(node, edit)
            break
        except KubeError as error:
            if error.status in _REFUSED and "does not support dry run" not in str(error):
                return error
            if error.status != 409 or not attempts_left:
                raise
        node = ClusterReader(kube).node(node.name) or node  # Its kubelet wrote since we read it.
    return None
