"""Where each Azure cloud answers and signs in."""

import json
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import requests

from nodelife.azure.config.document import read_document
from nodelife.azure.config.settings import AzureConfig, lookup, read_file
from nodelife.azure.http.bounded import TIMEOUTS
from nodelife.azure.http.wire import NoReply
from nodelife.core.errors import ConfigError
from nodelife.core.text import describe_failure, excerpt

_API_VERSION = "2024-11-01"
_STACK = "AzureStackCloud"


@dataclass(frozen=True, slots=True)
class Cloud:
    name: str
    endpoint: str
    audience: str
    login: str

    @property
    def token_scope(self) -> str:
        """An audience that ends in a slash is another audience than one that does not."""
        return f"{self.audience}/.default"


def _built_in(name: str, management_host: str, login_host: str) -> Cloud:
    return Cloud(name, f"https://{management_host}", f"https://{management_host}", f"https://{login_host}")


_PUBLIC = _built_in("AzurePublicCloud", "management.azure.com", "login.microsoftonline.com")
_CHINA = _built_in("AzureChinaCloud", "management.chinacloudapi.cn", "login.chinacloudapi.cn")
_US_GOVERNMENT = _built_in("AzureUSGovernmentCloud", "management.usgovcloudapi.net", "login.microsoftonline.us")
_BUILT_IN = {
    "AzurePublicCloud": _PUBLIC,
    "AzureCloud": _PUBLIC,
    "AzureChinaCloud": _CHINA,
    "AzureUSGovernment": _US_GOVERNMENT,
    "AzureUSGovernmentCloud": _US_GOVERNMENT,
}
_BY_NAME = {name.lower(): cloud for name, cloud in _BUILT_IN.items()}


def _is_stack(config: AzureConfig) -> bool:
    return config.cloud.lower() == _STACK.lower()


def is_known_cloud(config: AzureConfig) -> bool:
    return not config.cloud or _is_stack(config) or config.cloud.lower() in _BY_NAME


def is_public_cloud(config: AzureConfig) -> bool:
    if not config.cloud:
        return bool(config.endpoint) or not config.environment_file
    return _BY_NAME.get(config.cloud.lower()) is _PUBLIC


def api_version(config: AzureConfig, *, scale_set: bool) -> str:
    on_stack = "2019-07-01" if scale_set else "2017-12-01"
    return on_stack if _is_stack(config) and not config.disable_stack else _API_VERSION


def local_cloud(config: AzureConfig) -> Cloud | None:
    """The cloud, or None where only `resourceManagerEndpoint` can tell."""
    if config.environment_file and (_is_stack(config) or not (config.cloud or config.endpoint)):
        return _from_environment_file(config.environment_file)
    if config.endpoint:
        https_url(config.endpoint, f"resourceManagerEndpoint in {config.source}")
        return None
    if _is_stack(config):
        raise ConfigError(f"{_STACK} in {config.source} needs AZURE_ENVIRONMENT_FILEPATH or resourceManagerEndpoint.")
    if not is_known_cloud(config):
        raise _unknown_cloud(config, [])
    cloud = _BY_NAME.get(config.cloud.lower(), _PUBLIC)
    if config.authority_host:
        host = config.authority_host
        return replace(cloud, login=https_url(host if "://" in host else f"https://{host}", "AZURE_AUTHORITY_HOST"))
    return cloud


def discover_cloud(config: AzureConfig, session: requests.Session) -> Cloud:
    endpoint = config.endpoint.rstrip("/")
    url = f"{endpoint}/metadata/endpoints?api-version=2019-05-01"
    try:
        response = session.get(url, timeout=TIMEOUTS, allow_redirects=False)
    except OSError as error:
        raise NoReply(f"Cannot reach {endpoint}: {describe_failure(error)}", sign_in=True) from None
    if response.status_code != 200:
        message = f"{url} answered {response.status_code}"
        raise NoReply(message, sign_in=True, retry_after=response.headers.get("Retry-After"))
    try:
        entries = json.loads(response.content)
        entries = [entries | {"name": config.cloud}] if isinstance(entries, dict) else entries  # Azure Stack's form.
        entry = next((entry for entry in entries if _is_named(entry["name"], config.cloud)), None)
        if entry is None:
            raise _unknown_cloud(config, [entry["name"] for entry in entries])
        return Cloud(
            excerpt(entry["name"]) or _STACK,
            https_url(entry.get("resourceManager") or endpoint, f"resourceManager from {url}"),
            str(entry["authentication"]["audiences"][0]),
            https_url(entry["authentication"]["loginEndpoint"], f"loginEndpoint from {url}"),
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise NoReply(f"{url} did not describe a cloud", sign_in=True) from None


def https_url(url: str, what: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme == "https" and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or any(char in url for char in "?#\\ "):
        raise ConfigError(f"{what} must be a plain https:// address.")
    return url.rstrip("/")


def _is_named(offered: str, wanted: str) -> bool:
    offered, wanted = offered.lower(), wanted.lower()
    return wanted in ("", offered) or (wanted in _BY_NAME and _BY_NAME.get(offered) is _BY_NAME[wanted])


def _unknown_cloud(config: AzureConfig, offered: list[str]) -> ConfigError:
    known = ", ".join([*_BUILT_IN, _STACK])
    endpoint_offers = f"; {config.endpoint} offers {excerpt(', '.join(offered))}" if offered else ""
    name = excerpt(config.cloud, 60)
    return ConfigError(f"The cloud {name} in {config.source} is unknown here. Known: {known}{endpoint_offers}.")


def _from_environment_file(path: str) -> Cloud:
    pairs = read_document(read_file(path, "the Azure environment file"), path)

    def required(key: str) -> str:
        if value := lookup(pairs, key, path):
            return str(value)
        raise ConfigError(f"The Azure environment file {path} lacks {key}.")

    return Cloud(
        _STACK,
        https_url(required("resourceManagerEndpoint"), f"resourceManagerEndpoint in {path}"),
        required("tokenAudience"),
        https_url(required("activeDirectoryEndpoint"), f"activeDirectoryEndpoint in {path}"),
    )
