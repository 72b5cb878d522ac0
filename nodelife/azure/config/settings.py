"""The settings in azure.json, and the environment variables that beat them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nodelife.azure.config.document import LARGEST_DOCUMENT, Pairs, read_document
from nodelife.core.errors import ConfigError
from nodelife.core.model.ids import Scope, is_safe_name

DEFAULT_PATH = "/etc/kubernetes/azure.json"
_DEFAULT_TTL = 600.0


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return text.lower() in ("true", "yes", "on", "1")


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        raise ValueError("a number of seconds")
    return float(text)


def _seconds_or_unset(text: str) -> float | None:
    return _seconds(text) or None


def _unless_placeholder(text: str) -> str | None:
    return None if text.lower() == "msi" else text


class Setting(NamedTuple):
    """The first variable that is set wins, then the first key."""

    keys: tuple[str, ...]
    variables: tuple[str, ...]
    convert: Callable[[str], object]


def _set_by(*names: str, convert: Callable[[str], object] = str, default: object = "", secret: bool = False) -> Any:
    """A name in capitals is a variable, and any other a key of azure.json."""
    variables = tuple(filter(str.isupper, names))
    keys = tuple(name for name in names if name not in variables)
    return field(default=default, repr=not secret, metadata={"setting": Setting(keys, variables, convert)})


_flag = partial(_set_by, convert=_switch, default=False)
_duration = partial(_set_by, convert=_seconds_or_unset, default=0)
_credential = partial(_set_by, convert=_unless_placeholder)


@dataclass(frozen=True, slots=True)
class AzureConfig:
    source: str = "the environment"
    use_cli: bool = False
    cloud: str = _set_by("cloud", "ARM_CLOUD")
    endpoint: str = _set_by("resourceManagerEndpoint")
    environment_file: str = _set_by("AZURE_ENVIRONMENT_FILEPATH")
    authority_host: str = _set_by("AZURE_AUTHORITY_HOST")
    disable_stack: bool = _flag("disableAzureStackCloud")
    identity_system: str = _set_by("identitySystem", convert=str.lower)
    subscription: str = _set_by("subscriptionId", "ARM_SUBSCRIPTION_ID")
    group: str = _set_by("resourceGroup", "ARM_RESOURCE_GROUP")
    tenant: str = _set_by("tenantId", "AZURE_TENANT_ID", "ARM_TENANT_ID")
    client_id: str = _credential("aadClientId", "AZURE_CLIENT_ID", "ARM_CLIENT_ID")
    client_secret: str = _credential("aadClientSecret", "AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET", secret=True)
    certificate_path: str = _set_by("aadClientCertPath", "ARM_CLIENT_CERT_PATH")
    certificate_password: str = _set_by("aadClientCertPassword", "ARM_CLIENT_CERT_PASSWORD", secret=True)
    use_workload_identity: bool = _flag("useFederatedWorkloadIdentityExtension", "useWorkloadIdentityExtension")
    token_file: str = _set_by("aadFederatedTokenFile", "AZURE_FEDERATED_TOKEN_FILE")
    use_managed_identity: bool = _flag("useManagedIdentityExtension", "ARM_USE_MANAGED_IDENTITY_EXTENSION")
    managed_identity_id: str = _credential("userAssignedIdentityID", "ARM_USER_ASSIGNED_IDENTITY_ID")
    data_plane_identity: str = _set_by("aadMSIDataPlaneIdentityPath")
    scale_set_ttl: float = _duration("vmssVirtualMachinesCacheTTLInSeconds", "vmssVmsCacheTTL", default=_DEFAULT_TTL)
    vm_ttl: float = _duration("nonVmssUniformNodesCacheTTLInSeconds")
    availability_set_ttl: float = _duration("availabilitySetsCacheTTLInSeconds")
    cache_jitter: float | None = _set_by("vmssVmsCacheJitter", convert=_seconds, default=None)
    new_node_grace: float = _duration("nodeInstanceNotFoundGracePeriodInSeconds")
    force_delete: bool = _flag("enableForceDelete")
    edge_zone: str = _set_by("extendedLocationName")

    @property
    def group_ttl(self) -> float:
        """One cache serves availability set, Flex and standalone VMs, so the shorter TTL wins."""
        return min((ttl for ttl in (self.vm_ttl, self.availability_set_ttl) if ttl), default=_DEFAULT_TTL)

    def home_scope(self, needed_by: str) -> Scope:
        if not (is_safe_name(self.subscription) and is_safe_name(self.group)):
            raise ConfigError(f"{needed_by} needs a valid subscriptionId and resourceGroup in {self.source}.")
        return Scope(self.subscription, self.group, None)


_SETTING_OF: dict[str, Setting] = {one.name: one.metadata["setting"] for one in fields(AzureConfig) if one.metadata}
SETTINGS = tuple(_SETTING_OF.values())


def read_file(path: str, what: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(LARGEST_DOCUMENT + 1)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {what} {path}: {getattr(error, 'strerror', None) or error}.") from None


def config_from_file(path: str | None, environ: Mapping[str, str], *, use_cli: bool = False) -> AzureConfig:
    """The default file may be absent where the environment or the Azure CLI gives an identity."""
    path = path or environ.get("AZURE_CREDENTIAL_FILE")
    try:
        raw = read_file(path or DEFAULT_PATH, "the Azure configuration")
    except ConfigError:
        bare = parse_config(None, "the environment", environ, use_cli=use_cli)
        has_identity = bare.use_workload_identity or bare.use_managed_identity or bare.client_id
        if path or not (use_cli or (has_identity and not Path(DEFAULT_PATH).exists())):
            raise
        return bare
    return parse_config(raw, path or DEFAULT_PATH, environ, use_cli=use_cli)


def parse_config(raw: bytes | None, source: str, environ: Mapping[str, str], *, use_cli: bool = False) -> AzureConfig:
    return parse_layers([(raw, source)], environ, use_cli=use_cli)


def parse_layers(
    layers: Sequence[tuple[bytes | None, str]], environ: Mapping[str, str], *, use_cli: bool = False
) -> AzureConfig:
    """Takes documents with the names of their sources. For each setting, the first that sets it wins."""
    documents = [(_pairs_of(raw, source), source) for raw, source in layers]
    values: dict[str, Any] = {}
    for name, (keys, variables, convert) in _SETTING_OF.items():
        candidates = [_convert(convert, environ.get(one, ""), f"The variable {one}") for one in variables]
        candidates += [lookup(pairs, key, source, convert) for pairs, source in documents for key in keys]
        if chosen := [value for value in candidates if value is not None]:
            values[name] = chosen[0]
    if environ.get("AZURE_FEDERATED_TOKEN_FILE", "").strip():
        values["use_workload_identity"] = True
    return AzureConfig(source=" over ".join(source for _, source in layers), use_cli=use_cli, **values)


def _pairs_of(raw: bytes | None, source: str) -> Pairs:
    pairs = [] if raw is None else read_document(raw, source)
    if ("kind", "Secret") in pairs:
        raise ConfigError(f"{source} is a Secret's manifest, whose data is still base64: use --cloud-config-secret.")
    return pairs


def lookup(pairs: Pairs, key: str, source: str, convert: Callable[[str], object] = str) -> object:
    texts = [text for name, text in pairs if name.strip().lower() == key.lower()]
    values = {_convert(convert, text, f"The key {key} in {source}") for text in texts} - {None}
    if len(values) > 1:
        raise ConfigError(f"{source} sets the key {key} more than once, with different values.")
    return values.pop() if values else None


def _convert(convert: Callable[[str], object], text: str | None, where: str) -> object:
    if text is None:
        raise ConfigError(f"{where} must be a single value, not a list or a mapping.")
    try:
        return convert(text.strip()) if text.strip() else None
    except ValueError as expected:
        raise ConfigError(f"{where} must be {expected}.") from None
