"""Loads a kubeconfig or the in-cluster configuration. The library's errors can quote tokens, so none is passed on."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config, load_kube_config

from nodelife.core.errors import ConfigError
from nodelife.core.text import excerpt

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_IN_CLUSTER = "the in-cluster configuration"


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
        if listed := [Path(part).expanduser() for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]:
            return [path for path in listed if path.exists()] or listed
        in_pod = os.environ.get("KUBERNETES_SERVICE_HOST") and not self.context
        return [] if in_pod else [Path("~/.kube/config").expanduser()]

    def __str__(self) -> str:
        return f"the kubeconfig {os.pathsep.join(map(str, self.paths))}" if self.paths else _IN_CLUSTER

    def contents(self) -> list[bytes]:
        """The kubeconfig and every file that it names. The library reads them once, so a change needs a new client."""
        contents = []
        for path in self.paths:
            try:
                contents.append(path.read_bytes())
                document = yaml.safe_load(contents[-1])
            except OSError as error:
                raise ConfigError(f"Cannot read the kubeconfig {path}: {error.strerror}.") from None
            except (yaml.YAMLError, RecursionError, ValueError) as error:
                mark = getattr(error, "problem_mark", None)
                where = f" at line {mark.line + 1}" if mark else ""
                raise ConfigError(f"The kubeconfig {path} is not valid YAML{where}.") from None
            if not isinstance(document, dict):
                raise ConfigError(f"The kubeconfig {path} is empty, or is not a mapping of keys to values.")
            contents += [_read_if_there(path.parent / name) for name in _named_files(document)]
        return contents

    def load(self) -> Any:
        configuration = Configuration(host="")
        try:
            if self.paths:
                files = os.pathsep.join(map(str, self.paths))
                load_kube_config(files, self.context, configuration, persist_config=False)
            else:
                load_incluster_config(configuration)
        except Exception as error:  # A kubeconfig of the wrong shape raises anything from KeyError to TypeError.
            raise ConfigError(f"Cannot use {self}: {self._cause(error)}.") from None
        if not re.match(r"https?://[^/\s]", configuration.host or ""):
            raise ConfigError(f"Cannot use {self}: its cluster has no server address.")
        if not (configuration.auth_settings() or configuration.cert_file) and (cause := self._why_anonymous()):
            raise ConfigError(f"Cannot use {self}: {cause}.")
        return configuration

    def _why_anonymous(self) -> str | None:
        """The library goes on without credentials where a user is missing or its plugin fails."""
        documents = [yaml.safe_load(path.read_bytes()) for path in self.paths]
        context = self.context or next((d["current-context"] for d in documents if d.get("current-context")), None)
        name = _entries(documents, "context").get(str(context), {}).get("user")
        user = _entries(documents, "user").get(str(name))
        if name and user is None:
            return f"it has no user named {excerpt(str(name), 80)!r}"
        if user and isinstance(plugin := user.get("exec"), dict):
            command = excerpt(str(plugin.get("command")))
            return f"its credential plugin {command} is missing or gave no token; `kubectl get nodes` shows why"
        return None

    def _cause(self, error: Exception) -> str:
        text = str(error)
        if isinstance(error, OSError):
            return f"{error.filename or 'a temporary file for its certificates'}: {error.strerror}"
        if isinstance(error, ConfigException) and not self.paths:
            return text.rstrip(".").lower()
        if match := re.search(r"Expected object with name (\S*) in .*(context|cluster|user)s list$", text):
            return f"it has no {match[2]} named {excerpt(match[1], 80)!r}"
        if match := re.search(r"Expected key ([\w-]+) in", text):
            return f"it lacks the key {match[1]}"
        if match := re.match(r"File does not exist: (.*)", text):
            return f"the file {excerpt(match[1])} does not exist"
        return "it does not have the shape of a kubeconfig"


def _entries(documents: list[dict[str, Any]], section: str) -> dict[str, dict[str, Any]]:
    """The clusters, users or contexts by name. The first of a name wins."""
    found: dict[str, dict[str, Any]] = {}
    for document in documents:
        entries = document.get(f"{section}s")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and isinstance(body := entry.get(section) or {}, dict):
                found.setdefault(str(entry.get("name")), body)
    return found


def _named_files(document: dict[str, Any]) -> list[str]:
    bodies = [body for section in ("cluster", "user") for body in _entries([document], section).values()]
    return [body[key] for body in bodies for key in _FILE_KEYS if isinstance(body.get(key), str)]


def _read_if_there(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError):
        return b""
