"""Stands between nodelife and the real API server, to cause what that server will not do on request."""

import contextlib
import http.client
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_EXPIRED = json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old"}}).encode() + b"\n"


class ApiProxy(ThreadingHTTPServer):
    """`intercept(method, path)` may return a status to answer with."""

    def __init__(self, sandbox):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.token = urlsplit(sandbox.plane.url).netloc, sandbox.plane.tokens["controller"]
        self.tls = ssl.create_default_context(cafile=sandbox.tls.certificate)
        self.intercept = lambda method, path: None
        self.requests, self.watches = [], []
        sandbox.kubeconfig = sandbox.plane.kubeconfig("proxied", "unused", f"http://127.0.0.1:{self.server_port}")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        sandbox.callback(self.server_close)
        sandbox.callback(self.shutdown)

    def lists_of(self, resource):
        return sum(f"/{resource}?limit" in path for _, path in self.requests)

    def watch_fate(self, fate):
        """For every watch asked for so far, answered or not: "expire", "go dead", or "drop" after one more event."""
        for watch in self.watches:
            watch.fate = fate


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    fate = None

    def do_GET(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            self._relay()
        self.close_connection = True

    do_POST = do_PATCH = do_DELETE = do_GET

    def _relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append((self.command, self.path))
        if "watch=true" in self.path:
            proxy.watches.append(self)
        if status := proxy.intercept(self.command, self.path):
            self._begin(status)
            self._chunk(json.dumps({"message": "refused by the test"}).encode())
            self._chunk(b"")
            return
        with contextlib.closing(http.client.HTTPSConnection(proxy.upstream, context=proxy.tls)) as upstream:
            headers = {"Authorization": f"Bearer {proxy.token}", "Content-Type": self.headers.get("Content-Type", "")}
            upstream.request(self.command, self.path, body or None, headers)
            response = upstream.getresponse()
            self._begin(response.status)
            while line := response.readline():
                if self.fate == "go dead":
                    self.rfile.read()  # Until the client hangs up.
                    return
                self._chunk(_EXPIRED if self.fate == "expire" else line)
                if self.fate:
                    time.sleep(1)  # A watch that ends at once is an error of its own.
                    break
            self._chunk(b"")

    def _begin(self, status):
        self.send_response(status)
        for name, value in {"Transfer-Encoding": "chunked", "Connection": "close", "Retry-After": "1"}.items():
            self.send_header(name, value)
        self.end_headers()

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *arguments):
        pass
