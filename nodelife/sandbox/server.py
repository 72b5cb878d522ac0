"""An HTTP server on loopback that sends whatever its `respond` returns, however slow or broken."""

import contextlib
import json
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from typing import Any

from nodelife.sandbox.exchange import Request, Response


class Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 256

    def __init__(self, respond: Callable[[Request], Response], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.responder, self._tls, self.stopped = respond, tls, threading.Event()
        self.port: int = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), name=self.url, daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            contextlib.suppress(OSError),  # The client has left.
            self._tls.wrap_socket(request, server_side=True) if self._tls else request as connection,
        ):
            super().finish_request(connection, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        response = self.server.responder(Request.to(self.command, self.path, headers, body))
        if self.server.stopped.wait(response.delay) or not response.status:
            self.close_connection = True
            return
        message = _as_bytes(response)
        prompt = message[: response.drips_from] if response.drip else message
        self.wfile.write(prompt)
        for byte in message[len(prompt) :]:
            if self.server.stopped.wait(response.drip):
                self.close_connection = True
                return
            self.wfile.write(bytes([byte]))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def _as_bytes(response: Response) -> bytes:
    body = response.body
    content = body if isinstance(body, str | bytes) else "" if body is None else json.dumps(body)
    content = content.encode() if isinstance(content, str) else content
    headers = {
        "Date": formatdate(usegmt=True),
        "Content-Type": "text/html" if isinstance(body, str) else "application/json",
        "Content-Length": str(len(content)),
    }
    lines = [f"{name}: {value}" for name, value in (headers | response.headers).items()]
    return "\r\n".join([f"HTTP/1.1 {response.status} Simulated", *lines, "", ""]).encode() + content
