"""Throwaway self-signed certificates."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa


@dataclass(frozen=True, slots=True)
class KeyPair:
    key: rsa.RSAPrivateKey
    certificate: x509.Certificate

    @classmethod
    def generate(cls) -> "KeyPair":
        key, now = rsa.generate_private_key(public_exponent=65537, key_size=2048), datetime.now(UTC)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "nodelife sandbox")])
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        validity = now - timedelta(hours=1), now + timedelta(days=30)
        builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
        return cls(key, builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256()))

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def key_pem(self) -> bytes:
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return self.key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


@dataclass(frozen=True, slots=True)
class TlsFiles:
    certificate: Path
    key: Path

    @classmethod
    def create(cls, folder: Path) -> "TlsFiles":
        pair, files = KeyPair.generate(), cls(folder / "loopback.crt", folder / "loopback.key")
        files.certificate.write_bytes(pair.certificate_pem)
        files.key.write_bytes(pair.key_pem)
        return files
