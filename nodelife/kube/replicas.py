"""What the cluster shows of a controller: its pods, its Lease with the policy that it publishes, and its marks."""

from collections.abc import Sequence

import msgspec

from nodelife.kube.client import KubeClient
from nodelife.kube.programs import CommandLine, Program, programs_labelled
from nodelife.kube.shapes import Lease, Shape

POLICY_ANNOTATION = "nodelife.io/policy"
LEFT_MARKS = "Only a live controller takes its cordons and taints back. Without one, `nodelife withdraw` removes them."
_SELECTORS = ("app.kubernetes.io/name=nodelife", "nodelife.io/metrics=true")  # The second finds the sidecar.
_EVERY_LEASE = "/apis/coordination.k8s.io/v1/leases"


class _Published(Shape):
    flags: tuple[str, ...]
    node: str = ""


def find_replicas(client: KubeClient) -> list[Program]:
    """The pods with the labels of the shipped manifests that have `nodelife run`. Raises KubeError."""
    found = {
        program.pod: program
        for selector in _SELECTORS
        for program in programs_labelled(client, selector)
        if "nodelife" in program.names and "run" in program.words
    }
    return [found[pod] for pod in sorted(found)]


def find_leases(client: KubeClient, name: str) -> list[Lease]:
    """The Leases of that name in any namespace. Raises KubeError."""
    return client.list(_EVERY_LEASE, Lease, fieldSelector=f"metadata.name={name}")


def publication(flags: Sequence[str], node: str) -> dict[str, str]:
    """The annotations by which a leader tells its flags, and the Node that it runs on."""
    return {POLICY_ANNOTATION: msgspec.json.encode(_Published(tuple(flags), node)).decode()}


def published_on(lease: Lease) -> CommandLine | None:
    """None unless the Lease has a policy of the right shape. Its values have yet to be checked."""
    try:
        published = msgspec.json.decode(lease.metadata.annotations.get(POLICY_ANNOTATION, ""), type=_Published)
    except (ValueError, RecursionError):
        return None
    return CommandLine(published.flags, {}, published.node)
