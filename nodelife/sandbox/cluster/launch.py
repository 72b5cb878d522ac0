"""Turns a container of nodelife's image into a local command.

A process has no file system or network of its own. So its volumes are written to a folder, the paths in its arguments
and variables are pointed there, its ServiceAccount token comes as a kubeconfig, and it listens on a free loopback port.
"""

import base64
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nodelife.sandbox.control_plane import ControlPlane
from nodelife.sandbox.processes import NODELIFE, free_port
from nodelife.sandbox.store import Json

_AZURE_JSON = "/etc/kubernetes/azure.json"
_TOKEN = "var/run/secrets/kubernetes.io/serviceaccount/token"
_IMAGE_ARGUMENTS = ["run", "--dry-run"]
_TOKEN_SECONDS = 30 * 86_400


class CannotStart(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Launch:
    command: list[str]
    environment: dict[str, str]
    readiness_url: str | None


class Launcher:
    """Every simulated machine has `azure_json` as its /etc/kubernetes/azure.json, and no other file.

    `metadata_url` gives the metadata service of a Node's machine.
    """

    def __init__(
        self,
        plane: ControlPlane,
        folder: Path,
        environment: Mapping[str, str],
        azure_json: Path,
        metadata_url: Callable[[str], str],
    ) -> None:
        self._metadata_url = metadata_url
        self._plane, self._folder, self._environment, self._azure_json = plane, folder, environment, azure_json

    def prepare(self, pod: Json, container: Json) -> Launch:
        program, *first = container.get("command", ["nodelife"])
        if PurePosixPath(program).name != "nodelife":
            raise CannotStart(f"the sandbox runs only nodelife, not {program}")
        root, port = self._folder / f"{pod['metadata']['uid']}-{container['name']}", free_port()
        mounted = self._mount(pod, container, root)
        variables = {"AZURE_CREDENTIAL_FILE": _AZURE_JSON} | self._variables(pod, container)
        words = first + container.get("args", [] if "command" in container else _IMAGE_ARGUMENTS)
        words = [re.sub(r"\$\((\w+)\)", lambda found: variables.get(found[1], found[0]), word) for word in words]
        if "agent" in words:  # The last flag wins, so no agent can reach the real service's address.
            words.append(f"--metadata-url={self._metadata_url(pod['spec']['nodeName'])}")
        folders = "|".join(map(re.escape, [_AZURE_JSON, *mounted]))

        def localised(text: str) -> str:
            text = re.sub(rf"(^|=)(?={folders})", lambda found: f"{found[1]}{root}", text)
            return re.sub(r"^(--listen=)?(0\.0\.0\.0|\[::\]|\[?127\.0\.0\.1\]?)?:\d+$", rf"\g<1>127.0.0.1:{port}", text)

        kubeconfig = self._plane.kubeconfig(root.name, self._token(pod, root))
        environment = {name: localised(value) for name, value in variables.items()}
        environment |= {**self._environment, "HOSTNAME": pod["metadata"]["name"], "KUBECONFIG": str(kubeconfig)}
        probe = container.get("readinessProbe", {}).get("httpGet")
        url = f"http://127.0.0.1:{port}{probe['path']}" if probe else None
        return Launch([*NODELIFE, *map(localised, words)], environment, url)

    def _token(self, pod: Json, root: Path) -> str:
        if (root / _TOKEN).exists():
            return (root / _TOKEN).read_text()
        account = pod["spec"].get("serviceAccountName", "default")
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/serviceaccounts/{account}"
        if not self._plane.api.get(path):
            raise CannotStart(f'serviceaccount "{account}" not found')
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
        binding = {"boundObjectRef": owner} if "serviceAccountName" in pod["spec"] else {}
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS, **binding}}
        return str(self._plane.api.post(f"{path}/token", request)["status"]["token"])

    def _mount(self, pod: Json, container: Json, root: Path) -> list[str]:
        """Writes the volumes' files below `root`, and returns the mount paths."""
        volumes, mounts = {v["name"]: v for v in pod["spec"].get("volumes", ())}, container.get("volumeMounts", ())
        for mount in mounts:
            for name, content in self._files(pod, volumes[mount["name"]]).items():
                if mount.get("subPath", name) == name:
                    path = (root / mount["mountPath"].lstrip("/") / ("" if "subPath" in mount else name)).resolve()
                    if not path.is_relative_to(root.resolve()):
                        raise CannotStart(f"the mount path {mount['mountPath']} leads out of the container")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
        return [mount["mountPath"] for mount in mounts]

    def _files(self, pod: Json, volume: Json) -> dict[str, bytes]:
        """By path within the volume. A volume that is itself a file has the path ""."""
        if host := volume.get("hostPath"):
            name = {_AZURE_JSON: "", "/etc/kubernetes": "azure.json"}.get(host["path"].rstrip("/"))
            if name is None and host.get("type") in ("File", "Directory"):
                raise CannotStart(f"the machine has no {host['path']}")
            return {} if name is None else {name: self._azure_json.read_bytes()}
        source = volume.get("secret") or volume.get("configMap")
        if not source:
            return {}
        data = self._data(pod, "secret" if "secret" in volume else "configmap", source)
        items = source.get("items") or [{"key": key, "path": key} for key in data]
        return {item["path"]: data[item["key"]] for item in items if self._has(data, item["key"], source)}

    def _variables(self, pod: Json, container: Json) -> dict[str, str]:
        fields = {f"metadata.{key}": pod["metadata"][key] for key in ("name", "namespace", "uid")}
        fields |= {"spec.nodeName": pod["spec"]["nodeName"], "status.podIP": "127.0.0.1", "status.hostIP": "127.0.0.1"}
        variables: dict[str, str] = {}
        for bundle in container.get("envFrom", ()):
            kind, key = ("secret", "secretRef") if "secretRef" in bundle else ("configmap", "configMapRef")
            data = self._data(pod, kind, bundle[key])
            variables |= {bundle.get("prefix", "") + name: value.decode() for name, value in data.items()}
        for entry in container.get("env", ()):
            source = entry.get("valueFrom", {})
            if reference := source.get("secretKeyRef") or source.get("configMapKeyRef"):
                data = self._data(pod, "secret" if "secretKeyRef" in source else "configmap", reference)
                if self._has(data, reference["key"], reference):
                    variables[entry["name"]] = data[reference["key"]].decode()
            else:
                variables[entry["name"]] = fields.get(
                    source.get("fieldRef", {}).get("fieldPath"), entry.get("value", "")
                )
        return variables

    def _data(self, pod: Json, kind: str, reference: Json) -> dict[str, bytes]:
        name = reference.get("secretName") or reference["name"]
        found = self._plane.api.get(f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind}s/{name}")
        if found is None and not reference.get("optional"):
            raise CannotStart(f'{kind} "{name}" not found')
        data = (found or {}).get("data", {})
        return {key: base64.b64decode(value) if kind == "secret" else value.encode() for key, value in data.items()}

    @staticmethod
    def _has(data: dict[str, bytes], key: str, reference: Json) -> bool:
        if key not in data and not reference.get("optional"):
            raise CannotStart(f'"{reference.get("secretName") or reference["name"]}" has no key "{key}"')
        return key in data
