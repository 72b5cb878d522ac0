"""Serves /healthz, /readyz and /metrics."""

import socket
import socketserver
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from nodelife.core.errors import ConfigError

Probe = Callable[[], str | None]  # Says what is wrong.


class ProbeServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, address: tuple[str, int], registry: CollectorRegistry, health: Probe, readiness: Probe) -> None:
        self.registry, self.checks = registry, {"/healthz": health, "/readyz": readiness}
        host, port = address
        dual_stack = not host and socket.has_dualstack_ipv6()  # A pod's address may be of either family.
        self.address_family = socket.AF_INET6 if ":" in host or dual_stack else socket.AF_INET
        self.allow_reuse_port = port != 0  # During a rollout, two sidecars share the host's network.
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise ConfigError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None

    @property
    def address(self) -> str:
        host, port = str(self.server_address[0]), self.server_address[1]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()


class _Handler(BaseHTTPRequestHandler):
    server: ProbeServer
    timeout = 10

    def handle(self) -> None:
        try:
            super().handle()
        except (OSError, ValueError):
            self.close_connection = True  # The client hung up, or sent no URL.

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path == "/metrics":
            self._reply(200, generate_latest(self.server.registry), CONTENT_TYPE_LATEST)
        elif check := self.server.checks.get(path):
            complaint = check()
            self._reply(503 if complaint else 200, f"{complaint or 'ok'}\n".encode())
        else:
            self._reply(404, b"Try /healthz, /readyz or /metrics.\n")

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def _reply(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
