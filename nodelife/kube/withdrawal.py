"""Takes back what nodelife has put on Nodes, and its Lease, once it is uninstalled."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from tenacity import retry, retry_if_exception, stop_after_attempt

from nodelife.core.errors import NodelifeError
from nodelife.core.model import node as marks
from nodelife.core.model.node import Edit, Node, Taint
from nodelife.core.text import excerpt
from nodelife.kube import paths
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.cluster import NODES, ClusterReader
from nodelife.kube.leader import RETRY_PERIOD
from nodelife.kube.leases import LeaseStore
from nodelife.kube.shapes import Shape
from nodelife.kube.writer import ClusterWriter

ANNOTATIONS = (
    marks.TAINTS_ANNOTATION,
    marks.CORDONED_ANNOTATION,
    marks.INSTANCE_ANNOTATION,
    marks.INSTANCE_UUID_ANNOTATION,
    marks.WRONG_ID_ANNOTATION,
    marks.MARKED_FOR_ANNOTATION,
    marks.NOTICE_ANNOTATION,
)


@dataclass(frozen=True, slots=True)
class Withdrawn:
    node: Node  # As it was.
    failure: KubeError | None = None


def withdraw(client: KubeClient, lease: tuple[str, str], *, dry_run: bool) -> Iterator[Withdrawn]:
    """Yields each Node that had a mark of ours. Raises NodelifeError, as it does while a controller still leads."""
    if not dry_run:
        _refuse_while_led(LeaseStore(client, *lease))
    for node in filter(_is_marked, NODES.read(client)[0].values()):
        try:
            if not dry_run:
                _unmark(client, node.name)
            yield Withdrawn(node)
        except KubeError as error:
            yield Withdrawn(node, error)
    if not dry_run and LeaseStore(client, *lease).read():
        client.call("DELETE", paths.member(paths.leases(lease[0]), lease[1]), Shape)


def has_our_cordon(node: Node) -> bool:
    return node.cordoned and marks.CORDONED_ANNOTATION in node.annotations


def our_taints(node: Node) -> tuple[Taint, ...]:
    """The drain's taint is ours by its key, and needs no record."""
    return (*node.our_taints, marks.LEAVING) if marks.LEAVING in node.taints else node.our_taints


def _is_marked(node: Node) -> bool:
    return marks.LEAVING in node.taints or any(key in node.annotations for key in ANNOTATIONS)


def _refuse_while_led(store: LeaseStore) -> None:
    """A leader that has lost its rights cannot give its Lease up, so only a renewal shows that one still runs."""
    if (before := store.read()) and before.spec.holder_identity:
        time.sleep(2.5 * RETRY_PERIOD)
        if (after := store.read()) and after.spec.holder_identity and after.spec != before.spec:
            holder = excerpt(after.spec.holder_identity, 80)
            raise NodelifeError(f"The controller {holder} still runs, and would put everything back. Stop it first.")


def _is_outdated(error: BaseException) -> bool:
    return isinstance(error, KubeError) and error.status in (404, 409)


@retry(retry=retry_if_exception(_is_outdated), stop=stop_after_attempt(5), reraise=True)
def _unmark(client: KubeClient, name: str) -> None:
    if (node := ClusterReader(client).node(name)) and _is_marked(node):
        others = tuple(taint for taint in node.taints if taint not in our_taints(node))
        cordon = False if has_our_cordon(node) else None
        ClusterWriter(client).edit(node, Edit(others, dict.fromkeys(ANNOTATIONS), cordon))
