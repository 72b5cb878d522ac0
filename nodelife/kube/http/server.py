"""The connections to one API server, and the credentials that go with each request."""

import contextlib
import time
from collections.abc import Generator

import msgspec
import urllib3

from nodelife.core.errors import ConfigError
from nodelife.core.text import describe_failure, excerpt
from nodelife.core.version import VERSION
from nodelife.kube.config.credentials import CredentialCache
from nodelife.kube.config.kubeconfig import Choice
from nodelife.kube.config.plugin import Plugin
from nodelife.kube.config.user import authorization_of, impersonation_of
from nodelife.kube.errors import Cut, KubeError, TooLarge
from nodelife.kube.http.pool import open_pool
from nodelife.kube.shapes import Status

SIZE_LIMIT = 16 << 20  # For a reply, and for a line of a watch. The API server stores no object above 3 MiB.
_PIECE = 1 << 16
_LONGEST_RETRY_AFTER = 60
_PATCH = "application/strategic-merge-patch+json"  # It costs the API server a fifth less than a merge patch.
_TRANSPORT_ERRORS = (urllib3.exceptions.HTTPError, OSError, ValueError)

Response = urllib3.BaseHTTPResponse


class ApiServer:
    """Thread-safe. Each method raises KubeError."""

    def __init__(self, choice: Choice) -> None:
        self._choice, self.host, user = choice, choice.cluster.server, choice.user
        self._pool, self._certificate = open_pool(choice, choice.certificate), choice.certificate
        self._own_authorization = authorization_of(user)
        has_own_credentials = self._own_authorization() or choice.certificate
        self._plugin = CredentialCache(Plugin(user.exec, choice).run) if user.exec and not has_own_credentials else None
        self._common_headers = urllib3.HTTPHeaderDict(
            [("Accept", "application/json"), ("User-Agent", f"nodelife/{VERSION}"), *impersonation_of(user)]
        )
        # A proxy that is no tunnel needs the whole URL.
        relayed = self._pool.proxy and self.host.startswith("http:")
        self._prefix = self.host if relayed else urllib3.util.parse_url(self.host).path or ""

    def open(self, method: str, target: str, body: object, timeout: float) -> Response:
        """Returns a successful reply, whose body must be read within the same `timeout`."""
        deadline, headers = time.monotonic() + timeout, self._headers(timeout)
        if body is not None:
            headers["Content-Type"] = _PATCH if method == "PATCH" else "application/json"
        payload = None if body is None else msgspec.json.encode(body)
        try:
            try:
                response = self._send(method, target, payload, headers, deadline)
            except urllib3.exceptions.ProtocolError as error:
                if method != "GET" or not isinstance(error.args[-1], ConnectionError):
                    raise
                # A load balancer may close an idle connection just as we use it again.
                response = self._send(method, target, payload, headers, deadline)
        except _TRANSPORT_ERRORS as error:
            raise KubeError(self._unreachable(error)) from None
        if response.status == 401 and self._plugin:
            self._plugin.refused()
        if response.status >= 300:
            raise self._refusal(response)
        return response

    def read(self, response: Response) -> bytearray:
        body = bytearray()
        with contextlib.closing(self.pieces(response)) as pieces:
            for piece in pieces:
                body += piece
                if len(body) > SIZE_LIMIT:
                    raise self.too_large()
        return body

    def pieces(self, response: Response) -> Generator[bytes, None, None]:
        """The body as it arrives. A connection that was not read to the end is closed."""
        try:
            while piece := response.read1(_PIECE, decode_content=False):
                yield piece
        except _TRANSPORT_ERRORS as error:
            raise Cut(self._unreachable(error)) from None
        finally:
            response.close()
            response.release_conn()

    def too_large(self) -> TooLarge:
        return TooLarge(f"The API server at {self.host} gave an answer above the limit of {SIZE_LIMIT >> 20} MiB.")

    def _send(
        self, method: str, target: str, payload: bytes | None, headers: urllib3.HTTPHeaderDict, deadline: float
    ) -> Response:
        return self._pool.urlopen(
            method,
            self._prefix + target,
            payload,
            headers,
            timeout=urllib3.Timeout(total=max(deadline - time.monotonic(), 0.001)),
            preload_content=False,
            decode_content=False,
            redirect=False,
            assert_same_host=False,
        )

    def _headers(self, patience: float) -> urllib3.HTTPHeaderDict:
        headers = self._common_headers.copy()
        if authorization := self._authorization(patience).strip():
            if not (authorization.isascii() and authorization.isprintable()):
                raise KubeError(f"The token for {self.host} holds characters that no token has.")
            headers["Authorization"] = authorization
        return headers

    def _authorization(self, patience: float) -> str:
        if not self._plugin:
            return self._own_authorization()
        credential = self._plugin.get(patience)
        if credential.certificate != self._certificate:
            try:
                self._pool = open_pool(self._choice, credential.certificate)
            except ConfigError as error:
                raise KubeError(str(error)) from None
            self._certificate = credential.certificate
        return credential.token and f"Bearer {credential.token}"

    def _refusal(self, response: Response) -> KubeError:
        try:
            reason = _explain(self.read(response))
        except KubeError:
            reason = "its reason could not be read"
        asked = response.headers.get("Retry-After", "")
        wait = min(float(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else float(response.status == 429)
        return KubeError(f"The API server at {self.host} answered {response.status}: {reason}.", response.status, wait)

    def _unreachable(self, error: Exception) -> str:
        return f"Cannot reach the API server at {self.host}: {describe_failure(error)}."


def _explain(body: bytearray) -> str:
    try:
        text = msgspec.json.decode(body, type=Status).message
    except (ValueError, RecursionError):
        text = body[:_PIECE].decode(errors="replace")
    return excerpt(text, 400).rstrip(".")
