"""Certificates in Secrets, renewed in time, from an authority that is renewed too."""

import functools
import secrets
import ssl
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.x509.oid import ExtendedKeyUsageOID

from kubewright import pki
from kubewright.client.tls import client_context
from kubewright.k8s.core.v1 import Secret
from kubewright.model.meta import ObjectMeta
from kubewright.model.scalars import now
from kubewright.runtime.base.exceptions import Failed
from kubewright.runtime.context.context import Context

_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Certificate:
    """The `tls.crt`, `tls.key` and `ca.crt` of the Secret with this name."""

    name: str
    certificate: bytes = field(repr=False)
    key: bytes = field(repr=False)
    authorities: bytes = field(repr=False)

    @classmethod
    def in_secret(cls, secret: Secret) -> "Certificate":
        """One that a user supplies. It raises `kw.Failed` unless it is whole and valid."""
        name = secret.metadata.name
        try:
            found = cls(name, *(secret.data[key] for key in ("tls.crt", "tls.key", "ca.crt")))
            chain = x509.load_pem_x509_certificates(found.certificate)
            authorities = x509.load_pem_x509_certificates(found.authorities)
            key = serialization.load_pem_private_key(found.key, None)
        except KeyError as error:
            raise Failed("InvalidCertificate", f"Secret {name} has no {error.args[0]}") from None
        except (ValueError, TypeError):
            raise Failed("InvalidCertificate", f"Secret {name} is not unencrypted PEM") from None
        for problem, is_sound in {
            "goes with another key": key.public_key() == chain[0].public_key(),
            "has expired": chain[0].not_valid_after_utc > now(),
            "is not from its ca.crt": any(_signed(c, by) for c in chain for by in authorities),
        }.items():
            if not is_sound:
                raise Failed("InvalidCertificate", f"the one in Secret {name} {problem}")
        return found

    @property
    def subject(self) -> str:
        """Its distinguished name, such as `CN=node`."""
        return _parsed(self.certificate).subject.rfc4514_string()

    @property
    def hosts(self) -> set[str]:
        return pki.KeyPair(self.certificate, self.key).hosts

    @property
    def serves_both_ends(self) -> bool:
        """Whether both a client and a server may present it."""
        both = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH}
        values = [extension.value for extension in _parsed(self.certificate).extensions]
        return all(both <= set(v) for v in values if isinstance(v, x509.ExtendedKeyUsage))

    @property
    def pkcs8(self) -> bytes:
        """The key in the one form that Java reads."""
        key = serialization.load_pem_private_key(self.key, None)
        return key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    @functools.cached_property
    def client(self) -> ssl.SSLContext:
        """For a connection that presents this certificate and trusts its authorities."""
        return client_context(self.authorities, self.certificate + b"\n" + self.key)

    @functools.cached_property
    def anonymous(self) -> ssl.SSLContext:
        """For one that only trusts them."""
        return client_context(self.authorities, b"")


@dataclass(frozen=True)
class Authority:
    _ctx: Context
    _signer: pki.KeyPair
    _trusted: bytes
    _lifetime: timedelta
    _labels: dict[str, str]

    async def issue(
        self, name: str, subject: str, hosts: Sequence[str] = (), *, client: bool = True
    ) -> Certificate:
        """Keep a certificate in a Secret. It is replaced when a third of its life is left."""
        old = await self._ctx.get(Secret, name)
        data = old.data if old else {}
        pair = pki.KeyPair(data.get("tls.crt", b""), data.get("tls.key", b""))
        try:
            known = Certificate.in_secret(old) if old else None
        except Failed:
            known = None
        if not (
            known
            and known.subject == f"CN={subject}"
            and known.hosts == set(hosts)
            and self._lifetime / 3 < pair.expires - now() <= self._lifetime + pki.BACKDATE
        ):
            pair = pki.issue(self._signer, subject, self._lifetime, hosts=hosts, client=client)
        # Peers may still present what an authority signed whose Secret has been lost.
        trusted = _unexpired([self._trusted, *([known.authorities] if known else ())])
        made = Certificate(name, pair.certificate, pair.key, trusted)
        data = {"tls.crt": made.certificate, "tls.key": made.pkcs8, "ca.crt": trusted}
        metadata = ObjectMeta(name=name, labels=self._labels)
        await self._ctx.apply(Secret(metadata=metadata, type="kubernetes.io/tls", data=data))
        self._ctx.requeue(pair.expires - self._lifetime / 3 - now())
        return Certificate(name, made.certificate, data["tls.key"], trusted)


async def authority(
    ctx: Context,
    name: str,
    *,
    lifetime: timedelta = timedelta(days=365),
    labels: dict[str, str] | None = None,
) -> Authority:
    """The authority in a retained Secret, for certificates that last `lifetime`.

    It lasts ten times as long. Its successor is trusted for one `lifetime` before it signs.
    """
    old = await ctx.get(Secret, name)
    data = old.data if old else {}
    stems = sorted(key.removesuffix(".crt") for key in data if key.endswith(".crt"))
    try:
        pairs = [pki.KeyPair(data[f"{stem}.crt"], data[f"{stem}.key"]) for stem in stems]
        pairs = sorted((p for p in pairs if p.expires > now()), key=_born)
    except (KeyError, ValueError):
        raise Failed("Conflict", f"Secret {name} does not hold our authority") from None
    if not pairs or pairs[-1].expires - now() < 3 * lifetime:
        pairs.append(pki.new_authority(f"{name[:40]} {secrets.token_hex(6)}", 10 * lifetime))
    data = {f"{n}.crt": pair.certificate for n, pair in enumerate(pairs)}
    data |= {f"{n}.key": pair.key for n, pair in enumerate(pairs)}
    metadata = ObjectMeta(name=name, labels=labels or {})
    await ctx.apply(Secret(metadata=metadata, data=data), retain=True)
    known = [pair for pair in pairs if now() - _born(pair) - pki.BACKDATE >= lifetime]
    lasting = [pair for pair in pairs if pair.expires - now() > lifetime]
    signer = next((pair for pair in reversed(known) if pair in lasting), lasting[0])
    trusted = b"".join(pair.certificate for pair in pairs)
    return Authority(ctx, signer, trusted, lifetime, labels or {})


def _parsed(certificate: bytes) -> x509.Certificate:
    return x509.load_pem_x509_certificate(certificate)


def _signed(certificate: x509.Certificate, by: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(by)
    except (ValueError, TypeError, InvalidSignature):
        return certificate == by
    return True


def _born(pair: pki.KeyPair) -> datetime:
    return _parsed(pair.certificate).not_valid_before_utc


def _unexpired(bundles: Iterable[bytes]) -> bytes:
    found = dict.fromkeys(c for b in bundles for c in x509.load_pem_x509_certificates(b))
    return b"".join(c.public_bytes(_PEM) for c in found if c.not_valid_after_utc > now())
