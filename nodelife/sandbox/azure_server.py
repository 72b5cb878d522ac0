"""Serves the simulated Azure over TLS on loopback."""

import threading
import time

from nodelife.sandbox.arm import Arm
from nodelife.sandbox.certificates import TlsFiles
from nodelife.sandbox.cloud import Cloud
from nodelife.sandbox.exchange import Request, Response
from nodelife.sandbox.login import Login
from nodelife.sandbox.server import Server


class AzureServer(Server):
    def __init__(self, tls: TlsFiles, latency: float) -> None:
        super().__init__(lambda request: self.respond(request), tls.server_context())
        self._lock, self.latency = threading.Lock(), latency
        self.cloud, self.login = Cloud(), Login(self.url)
        self.arm = Arm(self.cloud, self.url, time.monotonic)

    def respond(self, request: Request) -> Response:
        if not request.path.startswith("/subscriptions/"):
            return self.login.answer(request)
        time.sleep(self.latency)
        with self._lock:
            return self.login.refusal(request) or self.arm.answer(request)
