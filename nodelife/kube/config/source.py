"""Finds the configuration: kubeconfig files, or what a pod is given."""

import os
from dataclasses import dataclass
from pathlib import Path

from nodelife.core.errors import ConfigError
from nodelife.kube.config.kubeconfig import Choice, Cluster, Unusable, User, choose, with_files

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, slots=True)
class KubeSource:
    """`--kubeconfig` wins, then `KUBECONFIG`, then the pod's ServiceAccount, then `~/.kube/config`."""

    path: str | None = None
    context: str | None = None

    @property
    def paths(self) -> list[Path]:
        """Empty for the in-cluster configuration."""
        if self.path:
            return [Path(self.path).expanduser()]
        if listed := [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]:
            # kubectl skips a missing file, and does not expand `~`. We do only where it would find no file at all.
            expanded = [Path(os.path.expanduser(path)) for path in listed]  # noqa: PTH111
            return [*filter(os.path.exists, listed)] or [*filter(os.path.exists, expanded)] or expanded
        in_pod = os.environ.get("KUBERNETES_SERVICE_HOST") and not self.context
        return [] if in_pod else [Path("~/.kube/config").expanduser()]

    def __str__(self) -> str:
        paths = os.pathsep.join(map(str, self.paths))
        return f"the kubeconfig {paths}" if paths else "the in-cluster configuration"

    def read(self) -> Choice:
        """Raises ConfigError."""
        try:
            return choose(self.paths, self.context) if self.paths else _in_cluster()
        except Unusable as cause:
            raise ConfigError(f"Cannot use {self}: {cause}.") from None


def _in_cluster() -> Choice:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority="ca.crt")
    return with_files(cluster, SERVICE_ACCOUNT, User(token_file="token"), SERVICE_ACCOUNT)
