"""Reads one key of a Secret."""

from dataclasses import dataclass

from nodelife.core.errors import ConfigError
from nodelife.core.text import excerpt
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.errors import KubeError
from nodelife.kube.shapes import Shape

_USUAL_KEYS = ("cloud-config", "control-plane-azure.json", "azure.json")


class _Secret(Shape):
    data: dict[str, bytes] | None = None


@dataclass(frozen=True, slots=True)
class SecretKey:
    namespace: str
    name: str
    key: str | None = None

    def __str__(self) -> str:
        return f"the Secret {self.namespace}/{self.name}"


def read_secret(client: KubeClient, wanted: SecretKey) -> bytes:
    try:
        secret = client.find(paths.member(paths.within(wanted.namespace, "secrets"), wanted.name), _Secret)
    except KubeError as error:
        raise ConfigError(f"Cannot read {wanted}. {error}") from None
    if secret is None:
        raise ConfigError(f"Cannot read {wanted}: it does not exist.")
    data, candidates = secret.data or {}, (wanted.key,) if wanted.key else _USUAL_KEYS
    if key := next((key for key in candidates if key in data), None):
        return data[key]
    present = excerpt(", ".join(data)) or "none"
    raise ConfigError(f"Cannot read {wanted}: it has no key {' or '.join(candidates)}. Its keys: {present}.")
