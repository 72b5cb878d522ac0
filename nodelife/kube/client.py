"""Requests to the API server: a timeout on every call, no hidden retries, and one kind of error."""

import time
from collections.abc import Callable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3
from kubernetes.client.rest import RESTClientObject

from nodelife.core.errors import NodelifeError
from nodelife.core.rotation import Rotating
from nodelife.core.text import describe_failure, excerpt
from nodelife.core.version import VERSION
from nodelife.kube.config import KubeSource
from nodelife.kube.shapes import Page, Status

_Shape = TypeVar("_Shape")
TIMEOUT = 5.0
LIST_TIMEOUT = 20.0
_CONNECTIONS = 64  # Opened only on demand. With fewer than there are callers, each extra call would open its own.
_PATCH = "application/strategic-merge-patch+json"  # It costs the API server a fifth less than a merge patch.
_TRANSPORT_ERRORS = (urllib3.exceptions.HTTPError, OSError, ValueError)


class KubeError(NodelifeError):
    """Status 0 means that no reply came."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class _Endpoint:
    def __init__(self, configuration: Any) -> None:
        configuration.retries = False
        configuration.keep_alive = True
        configuration.connection_pool_maxsize = _CONNECTIONS
        self.host: str = configuration.host
        self._configuration = configuration
        self._pool: urllib3.PoolManager = RESTClientObject(configuration).pool_manager

    def open(self, method: str, target: str, body: object, timeout: float) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": "application/json", "User-Agent": f"nodelife/{VERSION}"}
        if body is not None:
            headers["Content-Type"] = _PATCH if method == "PATCH" else "application/json"
        try:
            for setting in self._configuration.auth_settings().values():  # This also refreshes the token.
                headers["Authorization"] = (setting["value"] or "").strip()
        except Exception:  # Token files and exec plugins fail in many ways, and their errors may quote a token.
            raise KubeError(f"Cannot refresh the credentials for {self.host}.") from None
        if not headers.get("Authorization", "").isprintable():
            raise KubeError(f"The token for {self.host} holds control characters.")
        try:
            response = self._pool.request(
                method,
                self.host + target,
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(timeout, TIMEOUT), read=timeout),
                preload_content=False,
                redirect=False,
            )
            if response.status < 300:
                return response
            refusal = response.data
        except _TRANSPORT_ERRORS as error:
            raise self.unreachable(error) from None
        retry_after = response.headers.get("Retry-After", "")
        message = f"The API server at {self.host} answered {response.status}: {_explain(refusal)}."
        raise KubeError(message, response.status, min(float(retry_after), 60) if retry_after.isdigit() else 0)

    def unreachable(self, error: Exception) -> KubeError:
        return KubeError(f"Cannot reach the API server at {self.host}: {describe_failure(error)}.")

    def verify(self) -> None:
        self.open("GET", "/api", None, TIMEOUT).drain_conn()


def _explain(body: bytes) -> str:
    try:
        text = msgspec.json.decode(body, type=Status).message
    except ValueError:
        text = body.decode(errors="replace")
    return excerpt(text, 400).rstrip(".")


class KubeClient:
    """Thread-safe."""

    def __init__(self, source: KubeSource) -> None:
        self._endpoint = Rotating(source.contents, lambda contents: _Endpoint(source.load()), _Endpoint.verify)
        self._cluster_minus_steady = time.time() - time.monotonic()

    @property
    def host(self) -> str:
        return self._endpoint.current.host

    def reload(self) -> bool:
        return self._endpoint.reload()

    def cluster_time(self) -> float:
        """The API server's clock, carried forward on our monotonic one: ours may be wrong, or jump."""
        return time.monotonic() + self._cluster_minus_steady

    def call(
        self, method: str, target: str, shape: type[_Shape], body: object = None, timeout: float = TIMEOUT
    ) -> _Shape:
        endpoint = self._endpoint.current
        response = endpoint.open(method, target, body, timeout)
        self._set_clock(response.headers.get("Date"))
        try:
            return msgspec.json.decode(response.data, type=shape)
        except msgspec.DecodeError as error:
            raise KubeError(f"The API server at {endpoint.host} gave an answer of the wrong shape: {error}.") from None
        except _TRANSPORT_ERRORS as error:
            raise endpoint.unreachable(error) from None

    def find(self, target: str, shape: type[_Shape]) -> _Shape | None:
        try:
            return self.call("GET", target, shape)
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    def pages(self, path: str, shape: type[_Shape], query: Mapping[str, str], size: int) -> Iterator[Page[_Shape]]:
        cursor = {"limit": str(size)}
        while True:
            page_shape = Page[shape]  # type: ignore[valid-type]
            page = self.call("GET", f"{path}?{urlencode({**query, **cursor})}", page_shape, timeout=LIST_TIMEOUT)
            yield page
            if not page.metadata.cursor:
                return
            cursor["continue"] = page.metadata.cursor

    def list(self, path: str, shape: type[_Shape], **query: str) -> list[_Shape]:
        return [item for page in self.pages(path, shape, query, 1000) for item in page.items]

    def stream(self, target: str, timeout: float, opened: Callable[[Callable[[], None]], None]) -> Iterator[bytes]:
        """Yields the body in pieces as they arrive. `opened` gets a function that ends the stream from any thread."""
        endpoint = self._endpoint.current
        response = endpoint.open("GET", target, None, timeout)
        opened(response.shutdown)
        try:
            yield from response.stream(None, decode_content=False)
        except _TRANSPORT_ERRORS as error:
            raise endpoint.unreachable(error) from None
        finally:
            response.close()
            response.release_conn()

    def _set_clock(self, date: str | None) -> None:
        try:
            # The header is rounded down, so Nodes look younger and locks last longer, never the other way.
            offset = parsedate_to_datetime(date or "").timestamp() - time.monotonic()
        except ValueError:
            return
        if not 0 <= self._cluster_minus_steady - offset < 2:
            self._cluster_minus_steady = offset
