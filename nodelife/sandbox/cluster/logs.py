"""What a kubelet serves on its port: the logs that the API server fetches for `kubectl logs`."""

import re
import socket
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

_ROUTE = re.compile(r"/containerLogs/([a-z0-9-]+)/([a-z0-9.-]+)/([a-z0-9-]+)")


def log_path(folder: Path, namespace: str, pod: str, container: str) -> Path:
    return folder / f"{namespace}_{pod}_{container}.log"


class LogHandler(BaseHTTPRequestHandler):
    """Making one serves the connection, until it ends."""

    def __init__(self, connection: socket.socket, folder: Path, stopped: threading.Event) -> None:
        self._folder, self._stopped = folder, stopped
        super().__init__(connection, connection.getpeername(), None)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        route, query = _ROUTE.fullmatch(url.path), dict(parse_qsl(url.query))
        self.send_response(200 if route else 501)
        self.end_headers()
        if not route:
            self.wfile.write(b"the sandbox's pods offer only logs. Run the nodelife command in your own shell instead.")
            return
        if not (path := log_path(self._folder, *route.groups())).exists():
            return
        with path.open("rb") as log:
            lines = log.readlines()
            self.wfile.writelines(lines[max(0, len(lines) - int(query.get("tailLines", len(lines)))) :])
            while query.get("follow") == "true" and not self._stopped.wait(0.2):
                self.wfile.write(log.read())

    do_POST = do_GET

    def log_message(self, format: str, *arguments: object) -> None:
        pass
