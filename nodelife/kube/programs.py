"""What the containers of some pods run, as far as their specs tell. Each read raises KubeError."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import field

from nodelife.core.text import parse_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.shapes import Meta, Shape

_PAGE_SIZE = 250
_TRUE = ("true", "1", "yes", "on", "t", "y")


@dataclass(frozen=True, slots=True)
class CommandLine:
    words: tuple[str, ...]  # A shell's script is split at spaces, and loses its quotes.
    variables: Mapping[str, str | None]  # None where the value comes from elsewhere.
    node: str  # Where it runs.

    def setting(self, flag: str, *, is_switch: bool = False) -> str | None:
        """The value of one of nodelife's flags. The last one wins, and any wins over the variable."""
        value = self.variables.get(f"NODELIFE_{flag.removeprefix('--').replace('-', '_').upper()}") or None
        for word, following in zip(self.words, (*self.words[1:], ""), strict=False):
            if word == flag:
                value = "true" if is_switch else following
            elif word.startswith(f"{flag}="):
                value = word.partition("=")[2]
        return value

    def is_on(self, switch: str) -> bool:
        return (self.setting(switch, is_switch=True) or "").strip().lower() in _TRUE


@dataclass(frozen=True, slots=True)
class Program(CommandLine):
    pod: str  # As namespace/name.
    phase: str
    created: float
    names: frozenset[str]  # Of its container, its image and its command.
    is_running: bool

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
    node_name: str = ""
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _ContainerStatus(Shape):
    name: str = ""
    state: dict[str, object] = field(default_factory=dict)


class _Status(Shape):
    phase: str = ""
    container_statuses: tuple[_ContainerStatus, ...] = ()


class _Pod(Shape):
    metadata: Meta
    spec: _Spec
    status: _Status


def programs_in(client: KubeClient, namespace: str) -> list[Program]:
    return _programs(client, paths.within(namespace, "pods"), {})


def programs_labelled(client: KubeClient, selector: str) -> list[Program]:
    return _programs(client, paths.PODS, {"labelSelector": selector, "resourceVersion": "0"})


def _programs(client: KubeClient, path: str, query: Mapping[str, str]) -> list[Program]:
    """Leaves out the pods that are being deleted."""
    return [
        _program_from(pod, container)
        for page in client.pages(path, _Pod, query, _PAGE_SIZE)
        for pod in page.items
        if not pod.metadata.deletion_timestamp
        for container in pod.spec.containers + pod.spec.init_containers
    ]


def _program_from(pod: _Pod, container: _Container) -> Program:
    words = container.command + container.args
    if any(word.endswith("sh") or word == "-c" for word in words[:2]):
        words = tuple(" ".join(words).replace('"', "").replace("'", "").split())
    image = container.image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return Program(
        words,
        {variable.name: variable.value for variable in container.env},
        pod.spec.node_name,
        f"{pod.metadata.namespace}/{pod.metadata.name}",
        pod.status.phase,
        parse_timestamp(pod.metadata.creation_timestamp) or 0,
        frozenset((container.name, image, *(word.rpartition("/")[2] for word in container.command[:1]))),
        any(status.name == container.name and "running" in status.state for status in pod.status.container_statuses),
    )
