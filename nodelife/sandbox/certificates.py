"""Throwaway self-signed certificates."""

import functools
import ipaddress
import ssl
import tempfile
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

_Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


@dataclass(frozen=True, slots=True)
class KeyPair:
    key: _Key
    certificate: x509.Certificate

    @classmethod
    def generate(cls) -> "KeyPair":
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        return cls.signed(key, "nodelife sandbox", x509.IPAddress(ipaddress.ip_address("127.0.0.1")))

    @classmethod
    def signed(cls, key: _Key, common_name: str, other_name: x509.GeneralName) -> "KeyPair":
        name, now = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name[:64])]), datetime.now(UTC)
        validity = now - timedelta(hours=1), now + timedelta(days=30)
        builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
        builder = builder.add_extension(x509.SubjectAlternativeName([other_name]), critical=False)
        return cls(key, builder.sign(key, hashes.SHA256()))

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

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context


@functools.lru_cache(maxsize=256)
def kubelet_context(node: str) -> ssl.SSLContext:
    """With a certificate that names the Node as a kubelet's own does. Its kind of key is one that is quick to make."""
    pair = KeyPair.signed(ec.generate_private_key(ec.SECP256R1()), f"{node}@{int(time.time())}", x509.DNSName(node))
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(pair.certificate_pem + pair.key_pem)
        return TlsFiles(Path(file.name), Path(file.name)).server_context()
