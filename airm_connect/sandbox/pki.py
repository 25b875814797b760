"""The sandbox's certificate authority."""

import datetime
import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_NAME = x509.Name.from_rfc4514_string("CN=airm-connect sandbox")
_SIGNS_CERTIFICATES = x509.KeyUsage(True, False, False, False, False, True, True, False, False)


@dataclass(frozen=True)
class Authority:
    folder: Path

    @property
    def certificate(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def key(self) -> Path:
        return self.folder / "ca.key"

    @classmethod
    def create(cls, folder: Path) -> Self:
        authority, key = cls(folder), ec.generate_private_key(ec.SECP256R1())
        extensions = (x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTIFICATES)
        authority.key.write_bytes(_pem(key))
        authority.certificate.write_bytes(_sign(_NAME, key, key, *extensions))
        return authority

    def issue(self, host: str) -> Path:
        """Return a file with a key and a certificate for `host` and for loopback."""
        path = self.folder / f"{host}.pem"
        if not path.exists():
            key = ec.generate_private_key(ec.SECP256R1())
            signer = serialization.load_pem_private_key(self.key.read_bytes(), None)
            assert isinstance(signer, ec.EllipticCurvePrivateKey)
            names = x509.SubjectAlternativeName([x509.DNSName(host), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
            path.write_bytes(_sign(x509.Name.from_rfc4514_string("CN=sandbox"), key, signer, names) + _pem(key))
        return path


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def _sign(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    *extensions: x509.ExtensionType,
) -> bytes:
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        _NAME, subject, key.public_key(), x509.random_serial_number(), now - day, now + 365 * day
    )
    # Python 3.13 and later refuse a chain without key identifiers.
    for extension in (
        *extensions,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
