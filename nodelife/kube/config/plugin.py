"""Runs a kubeconfig's credential plugin, such as kubelogin. The library's runner hides its prompt and waits forever."""

import base64
import contextlib
import json
import os
import signal
import subprocess
import threading
from dataclasses import dataclass, field

from nodelife.core.text import excerpt, format_duration, parse_timestamp
from nodelife.kube.config.kubeconfig import Choice, Exec, Unusable, decode
from nodelife.kube.errors import KubeError
from nodelife.kube.shapes import Shape

TIMEOUT = 30.0
TIMEOUT_AT_A_TERMINAL = 300.0  # Someone may have to sign in with a browser.
_OUTPUT_LIMIT = 1 << 20
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True, slots=True)
class Credential:
    token: str = field(repr=False)
    certificate: bytes = field(repr=False)  # PEM, with its key.
    expires: float | None  # By the wall clock.


class _Status(Shape):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: str | None = None


class _Output(Shape):
    status: _Status


class Plugin:
    def __init__(self, settings: Exec, choice: Choice) -> None:
        self._settings, self._choice = settings, choice

    def run(self) -> Credential:
        """Raises KubeError, which never quotes the output: it may hold a token."""
        try:
            status = decode(self._output(), _Output).status
        except Unusable:
            raise self._failure("printed no ExecCredential") from None
        pair = (status.client_certificate_data, status.client_key_data)
        if not (status.token or all(pair)):
            raise self._failure("gave neither a token nor a certificate with its key")
        certificate = "\n".join(pair).encode() if all(pair) else b""
        return Credential(status.token, certificate, parse_timestamp(status.expiration_timestamp))

    def _output(self) -> bytes:
        attended = os.isatty(0) or os.isatty(2)
        timeout, process, output = TIMEOUT_AT_A_TERMINAL if attended else TIMEOUT, self._start(attended), []

        def collect() -> None:
            assert process.stdout
            with process.stdout:
                printed = process.stdout.read(_OUTPUT_LIMIT)
            process.wait()
            output.append(printed)

        collector = threading.Thread(target=collect, name="credential plugin's output", daemon=True)
        try:
            collector.start()
            collector.join(timeout)
            if not output:
                raise self._failure(f"did not finish within {format_duration(timeout)}")
        finally:
            if not output:
                with contextlib.suppress(OSError):
                    (os.kill if attended else os.killpg)(process.pid, signal.SIGKILL)
        if process.returncode:
            raise self._failure(f"failed with exit code {process.returncode}")
        return output[0]

    def _start(self, attended: bool) -> subprocess.Popen[bytes]:
        """The plugin shares our stderr, where it prompts. Unless it may need the terminal, it gets a process group."""
        settings = self._settings
        interactive = os.isatty(0) and settings.interactive_mode != "Never"
        if settings.interactive_mode == "Always" and not interactive:
            raise self._failure("needs a terminal on stdin")
        cluster = {"cluster": self._cluster_info()} if settings.provide_cluster_info else {}
        spec = {"interactive": interactive, **cluster}
        request = json.dumps({"apiVersion": settings.api_version, "kind": "ExecCredential", "spec": spec}, default=str)
        variables = {variable.name: variable.value for variable in settings.env}
        try:
            return subprocess.Popen(
                [settings.command, *(argument or "" for argument in settings.args)],
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": request},
                start_new_session=not attended,
            )
        except FileNotFoundError:
            hint = f". {excerpt(settings.install_hint).rstrip('.')}" if settings.install_hint else ""
            raise self._failure(f"is missing{hint}") from None
        except (OSError, ValueError) as error:
            raise self._failure(f"cannot be run: {getattr(error, 'strerror', error)}") from None

    def _cluster_info(self) -> dict[str, object]:
        cluster = self._choice.cluster
        extensions = {str(entry.get("name")): entry.get("extension") for entry in cluster.extensions if entry}
        info = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(self._choice.authority).decode(),
            "proxy-url": cluster.proxy_url,
            "config": extensions.get(_CLUSTER_EXTENSION),
        }
        return {key: value for key, value in info.items() if value}

    def _failure(self, what: str) -> KubeError:
        return KubeError(f"The kubeconfig's credential plugin {excerpt(self._settings.command)} {what}.")
