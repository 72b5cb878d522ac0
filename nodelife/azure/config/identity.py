"""Chooses exactly one way to sign in. There is never a fallback to another."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from azure.core.credentials import TokenCredential
from azure.identity import (
    AzureCliCredential,
    CertificateCredential,
    ClientSecretCredential,
    ManagedIdentityCredential,
    WorkloadIdentityCredential,
)

from nodelife.azure.config.settings import AzureConfig, read_file
from nodelife.azure.http.bounded import TIMEOUTS, bounded_session, transport_over
from nodelife.core.errors import ConfigError
from nodelife.core.text import excerpt


@dataclass(frozen=True, slots=True)
class AzureIdentity:
    description: str
    credential_for: Callable[[str], TokenCredential]  # Takes the login endpoint. Each call gives an empty token cache.


def _http_options() -> dict[str, Any]:
    return {"transport": transport_over(bounded_session()), "retry_total": 0}


def certificate_of(config: AzureConfig) -> bytes:
    """The certificate's bytes, where it is the identity in use."""
    beaten = config.use_cli or config.use_workload_identity or config.use_managed_identity or config.client_secret
    return read_file(config.certificate_path, "the certificate") if config.certificate_path and not beaten else b""


def choose_identity(config: AzureConfig, certificate: bytes) -> AzureIdentity:
    if config.use_cli:
        return _azure_cli(config)
    if config.use_workload_identity:
        return _workload_identity(config)
    if config.use_managed_identity:
        return _managed_identity(config.managed_identity_id)
    if config.client_secret:
        options = _application(config, "A client secret")
        return AzureIdentity(
            f"client secret of {config.client_id}",
            lambda login: ClientSecretCredential(client_secret=config.client_secret, **options(login)),
        )
    if config.certificate_path:
        return _certificate(config, certificate)
    if config.data_plane_identity:
        raise ConfigError(
            f"{config.source} signs in with aadMSIDataPlaneIdentityPath, which nodelife does not support."
        )
    raise ConfigError(
        f"{config.source} names no identity: set useFederatedWorkloadIdentityExtension, useManagedIdentityExtension, "
        "aadClientSecret or aadClientCertPath, or pass --azure-cli."
    )


def _azure_cli(config: AzureConfig) -> AzureIdentity:
    """`az` refuses a tenant beside a subscription. The subscription picks the account too, so it comes first."""
    tenant = "" if config.subscription or config.identity_system == "adfs" else config.tenant
    subscription = config.subscription or None
    return AzureIdentity(
        "the Azure CLI's login",
        lambda login: AzureCliCredential(tenant_id=tenant, subscription=subscription, process_timeout=TIMEOUTS[1]),
    )


def _application(config: AzureConfig, method: str) -> Callable[[str], dict[str, Any]]:
    if config.identity_system not in ("", "azure_ad", "adfs"):
        system = excerpt(config.identity_system, 40)
        raise ConfigError(f"identitySystem {system} in {config.source} is not supported: use azure_ad or adfs.")
    tenant = "adfs" if config.identity_system == "adfs" else config.tenant
    if not config.client_id:
        raise ConfigError(f"{method} needs aadClientId in {config.source}, or AZURE_CLIENT_ID.")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", tenant):
        raise ConfigError(f"{method} needs a valid tenantId in {config.source}, or AZURE_TENANT_ID.")
    return lambda login: {
        "tenant_id": tenant,
        "client_id": config.client_id,
        "authority": login.removesuffix("/adfs") if tenant == "adfs" else login,
        "disable_instance_discovery": True,  # It would call Microsoft's public login host, whatever the cloud.
        **_http_options(),
    }


def _workload_identity(config: AzureConfig) -> AzureIdentity:
    if not config.token_file:
        raise ConfigError(
            f"Workload identity needs aadFederatedTokenFile in {config.source}, or AZURE_FEDERATED_TOKEN_FILE."
        )
    read_file(config.token_file, "the federated token")
    options = _application(config, "Workload identity")
    return AzureIdentity(
        f"workload identity of {config.client_id}",
        lambda login: WorkloadIdentityCredential(token_file_path=config.token_file, **options(login)),
    )


def _managed_identity(name: str) -> AzureIdentity:
    if name.lower().lstrip("/").startswith("subscriptions/"):
        selector: dict[str, Any] = {"identity_config": {"resource_id": name}}
    else:
        selector = {"client_id": name or None}
    description = f"managed identity {name}" if name else "system-assigned managed identity"
    return AzureIdentity(description, lambda login: ManagedIdentityCredential(**selector, **_http_options()))


def _certificate(config: AzureConfig, certificate: bytes) -> AzureIdentity:
    options = _application(config, "A certificate")

    def credential_for(login: str) -> TokenCredential:
        password = config.certificate_password or None
        return CertificateCredential(certificate_data=certificate, password=password, **options(login))

    try:
        credential_for("https://login.invalid")  # Building one sends nothing, and reads the key.
    except (ValueError, TypeError):
        raise ConfigError(
            f"The certificate {config.certificate_path} is not a PEM or PFX file with an RSA private key, "
            "or aadClientCertPassword does not fit it."
        ) from None
    return AzureIdentity(f"certificate of {config.client_id}", credential_for)
