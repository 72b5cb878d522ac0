"""The headers by which a kubeconfig's user signs in, other than through a plugin."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import urllib3

from nodelife.core.errors import ConfigError
from nodelife.kube.config.kubeconfig import User
from nodelife.kube.errors import KubeError


def authorization_of(user: User) -> Callable[[], str]:
    """The function gives the header's present value, and raises KubeError."""
    if user.token or user.token_file:
        return _Token(user)
    if user.auth_provider:
        return _from_auth_provider(user.auth_provider)
    basic = urllib3.make_headers(basic_auth=f"{user.username}:{user.password}", basic_auth_encoding="utf-8")
    return lambda: basic["authorization"] if user.username else ""


def impersonation_of(user: User) -> list[tuple[str, str]]:
    headers = [(name, value) for name, value in (("User", user.as_user), ("Uid", user.as_uid)) if value]
    headers += [("Group", group or "") for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Extra-{quote(key, safe='')}", value or "") for value in values]
    if headers and not user.as_user:
        raise ConfigError("The kubeconfig's `as-groups`, `as-uid` and `as-user-extra` need `as`.")
    if not all(value.isprintable() for _, value in headers):
        raise ConfigError("The kubeconfig's user or groups to act `as` hold control characters.")
    # HTTP carries bytes, and the API server reads them as UTF-8.
    return [(f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in headers]


class _Token:
    """The file wins, and is read for each request since it gets rotated. While it is empty, the last token holds."""

    def __init__(self, user: User) -> None:
        self._file, self._token = user.token_file, user.token

    def __call__(self) -> str:
        if self._file:
            with contextlib.suppress(OSError, ValueError), Path(self._file).open() as file:
                self._token = file.read(1 << 20).strip() or self._token
        if not self._token:
            raise KubeError(f"The token file {self._file} is missing, empty or unreadable.")
        return f"Bearer {self._token}"


def _from_auth_provider(provider: dict[str, Any]) -> Callable[[], str]:
    """The library renews an OIDC token. It is imported only here, since it takes 17 MiB."""
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config_from_dict

    sections = {"cluster": {}, "user": {"auth-provider": provider}, "context": {"cluster": "only", "user": "only"}}
    document = {f"{section}s": [{"name": "only", section: entry}] for section, entry in sections.items()}
    configuration = Configuration(host="")

    def authorization() -> str:
        try:
            if not configuration.api_key:
                load_kube_config_from_dict(document, "only", configuration, False)
            return str(configuration.auth_settings()["BearerToken"]["value"])
        except Exception:  # It fails in many ways, and its errors may quote a token.
            raise KubeError(
                "The kubeconfig's `auth-provider` gave no token. On AKS, `kubelogin convert-kubeconfig` replaces it."
            ) from None

    return authorization
