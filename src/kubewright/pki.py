"""A small certificate authority, for webhooks, workloads and local clusters."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kubewright.model import scalars

BACKDATE = timedelta(minutes=5)
"""Allows for clocks that disagree."""


@dataclass(frozen=True)
class KeyPair:
    """A certificate and its private key, both PEM."""

    certificate: bytes
    key: bytes = field(repr=False)

    @property
    def pem(self) -> bytes:
        return self.certificate + b"\n" + self.key

    @property
    def expires(self) -> datetime:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc

    @property
    def hosts(self) -> set[str]:
        extensions = x509.load_pem_x509_certificate(self.certificate).extensions
        names = [e.value for e in extensions if isinstance(e.value, x509.SubjectAlternativeName)]
        return {str(name.value) for listed in names for name in listed}


def new_authority(name: str, lifetime: timedelta) -> KeyPair:
    return issue(None, name, lifetime)


def issue(
    authority: KeyPair | None,
    name: str,
    lifetime: timedelta,
    *,
    hosts: Sequence[str] = (),
    groups: Sequence[str] = (),
    client: bool = True,
) -> KeyPair:
    """A certificate for a client, or with `hosts` for a server."""
    key = signer = ec.generate_private_key(ec.SECP256R1())
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    subject = issuer = x509.Name([*attributes, x509.NameAttribute(NameOID.COMMON_NAME, name[:64])])
    is_ca = authority is None
    if authority:
        issuer = x509.load_pem_x509_certificate(authority.certificate).subject
        loaded = serialization.load_pem_private_key(authority.key, None)
        assert isinstance(loaded, ec.EllipticCurvePrivateKey)
        signer = loaded
    now = scalars.now()
    usage = x509.KeyUsage(True, False, False, False, False, is_ca, is_ca, False, False)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATE)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(is_ca, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if not is_ca:
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH] * client
        purposes += [ExtendedKeyUsageOID.SERVER_AUTH] * bool(hosts)
        builder = builder.add_extension(x509.ExtendedKeyUsage(purposes), False)
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), False)
    pem, traditional = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return KeyPair(
        builder.sign(signer, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, traditional, serialization.NoEncryption()),
    )


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
