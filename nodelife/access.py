"""Opens the connections to the cluster and to Azure that every command needs."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from nodelife.azure.cache import Lifetimes
from nodelife.azure.config.settings import AzureConfig, config_from_file, parse_layers, read_file
from nodelife.azure.http.connection import rotating_connection
from nodelife.azure.http.wire import NoReply
from nodelife.azure.lookup import Lookup
from nodelife.core.errors import NodelifeError
from nodelife.core.model.answers import Read
from nodelife.kube.client import KubeClient
from nodelife.kube.config import KubeSource
from nodelife.kube.secrets import SecretKey, read_secret


@dataclass(frozen=True, slots=True)
class Sources:
    kube: KubeSource
    cloud_config: str | None = None
    secret: SecretKey | None = None
    azure_cli: bool = False
    cache_ttl: float | None = None
    cache_jitter: float | None = None

    def azure_config(self, kube: KubeClient | None) -> AzureConfig:
        if self.secret and kube:
            layers = [(read_secret(kube, self.secret), str(self.secret))]
            if self.cloud_config:
                layers.append((read_file(self.cloud_config, "the Azure configuration"), self.cloud_config))
            return parse_layers(layers, os.environ, use_cli=self.azure_cli)
        return config_from_file(self.cloud_config, os.environ, use_cli=self.azure_cli)


class AzureAccess:
    def __init__(self, sources: Sources, kube: KubeClient | None) -> None:
        """Raises NodelifeError for a source that cannot be used."""
        self.observers: list[Callable[[Read], object]] = []
        self.connection = rotating_connection(lambda: sources.azure_config(kube))
        self.config = config = self.connection.current.config
        self.lifetimes = Lifetimes(
            sources.cache_ttl or config.scale_set_ttl,
            sources.cache_ttl or config.group_ttl,
            config.cache_jitter if sources.cache_jitter is None else sources.cache_jitter,
        )
        lookup = Lookup.over(lambda: self.connection.current, self.lifetimes, self._observe)
        self.compute, self.cache = lookup.compute, lookup.cache

    def require_sign_in(self) -> None:
        """Gets a token now, so that a bad identity shows even where no Node is silent. Raises NodelifeError."""
        try:
            self.connection.current.sign_in()
        except NoReply as error:
            raise NodelifeError(f"{str(error).rstrip('.')}. `nodelife doctor` checks the whole set-up.") from None

    def _observe(self, read: Read) -> None:
        for observer in self.observers:
            observer(read)


@dataclass(frozen=True, slots=True)
class Access:
    kube: KubeClient
    azure: AzureAccess

    @classmethod
    def open(cls, sources: Sources) -> "Access":
        kube = KubeClient(sources.kube)
        return cls(kube, AzureAccess(sources, kube))
