"""The settings in azure.json, and the environment variables that beat them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nodelife.azure.config.document import LARGEST_DOCUMENT, Pairs, read_document
from nodelife.core.errors import ConfigError
from nodelife.core.model.ids import Scope, is_safe_name

DEFAULT_PATH = "/etc/kubernetes/azure.json"
_DEFAULT_TTL = 600.0


@dataclass(frozen=True, slots=True)
class AzureConfig:
    source: str = "the environment"
    cloud: str = ""
    endpoint: str = ""
    environment_file: str = ""
    authority_host: str = ""
    disable_stack: bool = False
    identity_system: str = ""
    subscription: str = ""
    group: str = ""
    tenant: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    certificate_path: str = ""
    certificate_password: str = field(default="", repr=False)
    use_workload_identity: bool = False
    token_file: str = ""
    use_managed_identity: bool = False
    managed_identity_id: str = ""
    data_plane_identity: str = ""
    use_cli: bool = False
    scale_set_ttl: float = _DEFAULT_TTL
    vm_ttl: float = 0
    availability_set_ttl: float = 0
    cache_jitter: float | None = None
    new_node_grace: float = 0
    force_delete: bool = False
    edge_zone: str = ""

    @property
    def group_ttl(self) -> float:
        """One cache serves availability set, Flex and standalone VMs, so the shorter TTL wins."""
        return min((ttl for ttl in (self.vm_ttl, self.availability_set_ttl) if ttl), default=_DEFAULT_TTL)

    def home_scope(self, needed_by: str) -> Scope:
        if not (is_safe_name(self.subscription) and is_safe_name(self.group)):
            raise ConfigError(f"{needed_by} needs a valid subscriptionId and resourceGroup in {self.source}.")
        return Scope(self.subscription, self.group, None)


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


@dataclass(frozen=True, slots=True)
class Setting:
    """The first variable that is set wins, then the first key."""

    name: str
    convert: Callable[[str], object]
    keys: tuple[str, ...]
    variables: tuple[str, ...] = ()


SETTINGS = (
    Setting("cloud", str, ("cloud",), ("ARM_CLOUD",)),
    Setting("endpoint", str, ("resourceManagerEndpoint",)),
    Setting("environment_file", str, (), ("AZURE_ENVIRONMENT_FILEPATH",)),
    Setting("authority_host", str, (), ("AZURE_AUTHORITY_HOST",)),
    Setting("disable_stack", _switch, ("disableAzureStackCloud",)),
    Setting("identity_system", str.lower, ("identitySystem",)),
    Setting("subscription", str, ("subscriptionId",), ("ARM_SUBSCRIPTION_ID",)),
    Setting("group", str, ("resourceGroup",), ("ARM_RESOURCE_GROUP",)),
    Setting("tenant", str, ("tenantId",), ("AZURE_TENANT_ID", "ARM_TENANT_ID")),
    Setting("client_id", _unless_placeholder, ("aadClientId",), ("AZURE_CLIENT_ID", "ARM_CLIENT_ID")),
    Setting("client_secret", _unless_placeholder, ("aadClientSecret",), ("AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET")),
    Setting("certificate_path", str, ("aadClientCertPath",), ("ARM_CLIENT_CERT_PATH",)),
    Setting("certificate_password", str, ("aadClientCertPassword",), ("ARM_CLIENT_CERT_PASSWORD",)),
    Setting(
        "use_workload_identity", _switch, ("useFederatedWorkloadIdentityExtension", "useWorkloadIdentityExtension")
    ),
    Setting("token_file", str, ("aadFederatedTokenFile",), ("AZURE_FEDERATED_TOKEN_FILE",)),
    Setting("use_managed_identity", _switch, ("useManagedIdentityExtension",), ("ARM_USE_MANAGED_IDENTITY_EXTENSION",)),
    Setting(
        "managed_identity_id", _unless_placeholder, ("userAssignedIdentityID",), ("ARM_USER_ASSIGNED_IDENTITY_ID",)
    ),
    Setting("data_plane_identity", str, ("aadMSIDataPlaneIdentityPath",)),
    Setting("scale_set_ttl", _seconds_or_unset, ("vmssVirtualMachinesCacheTTLInSeconds", "vmssVmsCacheTTL")),
    Setting("vm_ttl", _seconds_or_unset, ("nonVmssUniformNodesCacheTTLInSeconds",)),
    Setting("availability_set_ttl", _seconds_or_unset, ("availabilitySetsCacheTTLInSeconds",)),
    Setting("cache_jitter", _seconds, ("vmssVmsCacheJitter",)),
    Setting("new_node_grace", _seconds_or_unset, ("nodeInstanceNotFoundGracePeriodInSeconds",)),
    Setting("force_delete", _switch, ("enableForceDelete",)),
    Setting("edge_zone", str, ("extendedLocationName",)),
)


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
    for setting in SETTINGS:
        candidates = [_convert(setting, environ.get(name, ""), f"The variable {name}") for name in setting.variables]
        candidates += [lookup(pairs, key, setting, source) for pairs, source in documents for key in setting.keys]
        if chosen := [value for value in candidates if value is not None]:
            values[setting.name] = chosen[0]
    if environ.get("AZURE_FEDERATED_TOKEN_FILE", "").strip():
        values["use_workload_identity"] = True
    return AzureConfig(source=" over ".join(source for _, source in layers), use_cli=use_cli, **values)


def _pairs_of(raw: bytes | None, source: str) -> Pairs:
    pairs = [] if raw is None else read_document(raw, source)
    if ("kind", "Secret") in pairs:
        raise ConfigError(f"{source} is a Secret's manifest, whose data is still base64: use --cloud-config-secret.")
    return pairs


def lookup(pairs: Pairs, key: str, setting: Setting, source: str) -> object:
    texts = [text for name, text in pairs if name.strip().lower() == key.lower()]
    values = {_convert(setting, text, f"The key {key} in {source}") for text in texts} - {None}
    if len(values) > 1:
        raise ConfigError(f"{source} sets the key {key} more than once, with different values.")
    return values.pop() if values else None


def _convert(setting: Setting, text: str | None, where: str) -> object:
    if text is None:
        raise ConfigError(f"{where} must be a single value, not a list or a mapping.")
    try:
        return setting.convert(text.strip()) if text.strip() else None
    except ValueError as expected:
        raise ConfigError(f"{where} must be {expected}.") from None
