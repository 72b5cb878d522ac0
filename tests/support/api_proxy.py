"""Stands between nodelife and the real API server, to cause what that server will not do on request."""

import contextlib
import http.client
import json
import select
import socket
import ssl
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_EXPIRED = json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old"}}).encode() + b"\n"
_DRIP_PAUSE = 0.2


class ApiProxy(ThreadingHTTPServer):
    """`intercept(method, path)` runs before a request is passed on, and may return a status to answer with.

    `spoil(method, path)` runs once the API server has answered, and may return what becomes of that answer: "lose",
    "drip headers", "drip body", "endless", or "end" after the headers.
    """

    request_queue_size = 128

    def __init__(self, sandbox):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.token = urlsplit(sandbox.plane.url).netloc, sandbox.plane.tokens["controller"]
        self.tls = ssl.create_default_context(cafile=sandbox.tls.certificate)
        self.intercept = self.spoil = lambda method, path: None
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
    disable_nagle_algorithm = True
    fate = None

    def do_GET(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            self._relay()
        self.close_connection = True

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append((self.command, self.path))
        if "watch=true" in self.path:
            proxy.watches.append(self)
        if status := proxy.intercept(self.command, self.path):
            self.wfile.write(_head(status) + _chunk(b'{"message": "refused by the test"}') + _chunk(b""))
            return
        with contextlib.closing(http.client.HTTPSConnection(proxy.upstream, context=proxy.tls)) as upstream:
            headers = {"Authorization": f"Bearer {proxy.token}", "Content-Type": self.headers.get("Content-Type", "")}
            upstream.request(self.command, self.path, body or None, headers)
            self._answer(upstream.getresponse(), proxy.spoil(self.command, self.path))

    def _answer(self, response, spoiled):
        if spoiled == "lose":
            return
        self._write(_head(response.status), slowly=spoiled == "drip headers")
        while spoiled == "endless":
            self.wfile.write(_chunk(b" " * 65536))
        while spoiled != "end" and (line := response.readline()):
            if self.fate == "go dead":
                self.rfile.read()  # Until the client hangs up.
                return
            self._write(_chunk(_EXPIRED if self.fate == "expire" else line), slowly=spoiled == "drip body")
            if self.fate:
                break
        self.wfile.write(_chunk(b""))

    def _write(self, data, *, slowly):
        if not slowly:
            self.wfile.write(data)
            return
        for byte in data:
            self.wfile.write(bytes([byte]))
            time.sleep(_DRIP_PAUSE)

    def log_message(self, *arguments):
        pass


def _head(status):
    fields = f"Transfer-Encoding: chunked\r\nConnection: close\r\nRetry-After: 1\r\nPadding: {'x' * 1000}"
    return f"HTTP/1.1 {status} Relayed\r\n{fields}\r\n\r\n".encode()


def _chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class LoadBalancer:
    """Passes TLS through, and closes or resets each connection that has been idle for `idle_timeout` seconds."""

    def __init__(self, sandbox, idle_timeout, *, resets=False):
        self._upstream = ("127.0.0.1", urlsplit(sandbox.plane.url).port)
        self._idle_timeout, self._resets, self.cuts = idle_timeout, resets, 0
        self._listener = sandbox.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        sandbox.kubeconfig = sandbox.plane.kubeconfig("balanced", sandbox.plane.tokens["controller"], server)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=self._listener.accept()[:1], daemon=True).start()

    def _relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._upstream) as server:
            while readable := select.select([client, server], [], [], self._idle_timeout)[0]:
                for source in readable:
                    if not (data := source.recv(65536)):
                        return
                    (client if source is server else server).sendall(data)
            self.cuts += 1
            if self._resets:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
