"""What the containers of some pods run, as far as their specs tell."""

from collections.abc import Mapping
from dataclasses import dataclass

from nodelife.core.text import parse_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.shapes import Meta, Shape

_PAGE_SIZE = 250


@dataclass(frozen=True, slots=True)
class Program:
    pod: str  # As namespace/name.
    phase: str
    created: float
    names: frozenset[str]  # Of its container, its image and its command.
    words: tuple[str, ...]  # The command line. A shell's script is split at spaces, and loses its quotes.
    variables: Mapping[str, str | None]  # None where the value comes from elsewhere.

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class _Variable(Shape):
    name: str = ""
    value: str | None = None


class _Container(Shape):
    name: str = ""
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()


class _Spec(Shape):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _Status(Shape):
    phase: str = ""


class _Pod(Shape):
    metadata: Meta
    spec: _Spec
    status: _Status


def programs_in(client: KubeClient, namespace: str) -> list[Program]:
    return _programs(client, f"{paths.member(paths.NAMESPACES, namespace)}/pods", {})


def programs_labelled(client: KubeClient, selector: str) -> list[Program]:
    return _programs(client, paths.PODS, {"labelSelector": selector})


def _programs(client: KubeClient, path: str, query: Mapping[str, str]) -> list[Program]:
    """Leaves out the pods that are being deleted. Raises KubeError."""
    return [
        _program_from(pod, container)
        for page in client.pages(path, _Pod, query, _PAGE_SIZE)
        for pod in page.items
        if not pod.metadata.deletion_timestamp
        for container in pod.spec.containers + pod.spec.init_containers
    ]


def _program_from(pod: _Pod, container: _Container) -> Program:
    line = " ".join(container.command + container.args).replace('"', "").replace("'", "")
    image = container.image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return Program(
        f"{pod.metadata.namespace}/{pod.metadata.name}",
        pod.status.phase,
        parse_timestamp(pod.metadata.creation_timestamp) or 0,
        frozenset((container.name, image, *(word.rpartition("/")[2] for word in container.command[:1]))),
        tuple(line.split()),
        {variable.name: variable.value for variable in container.env},
    )
