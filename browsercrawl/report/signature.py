"""What a valid WACZ signature proves. The dataclass field names are keys of reports/verify.json."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class CertificateTrust:
    name: str  # only a claim unless `trusted`
    sha256: str
    trusted: bool
    root: str | None = None
    root_sha256: str | None = None
    reason: str = ""  # why it is not trusted

    def format_lines(self, role: str) -> Iterator[str]:
        yield f"{role} certificate: SHA-256 {self.sha256}"
        if self.trusted:
            yield f"{role} root: trusted, SHA-256 {self.root_sha256} ({self.root})"
        else:
            yield f"{role} root: NOT trusted ({self.reason})"


@dataclass(frozen=True)
class SignatureDetails:
    """An anonymous signature has only `key_sha256`."""

    key_sha256: str
    signer: CertificateTrust | None = None
    timestamp_authority: CertificateTrust | None = None
    time: str | None = None  # only a claim unless `timestamp_authority` is trusted

    @property
    def is_trusted(self) -> bool:
        return all(party and party.trusted for party in (self.signer, self.timestamp_authority))

    def format_summary(self) -> str:
        """Omits the names of untrusted certificates, which anyone can choose."""
        signer, authority = self.signer, self.timestamp_authority
        summary = signer.name if signer and signer.trusted else f"the key with SHA-256 {self.key_sha256}"
        if authority and authority.trusted:
            return f"{summary}, timestamped {self.time} by {authority.name}"
        return f"{summary}, with an UNTRUSTED timestamp" if authority else summary

    def format_lines(self) -> Iterator[str]:
        signer, authority = self.signer, self.timestamp_authority
        yield "Proven: the package is unchanged since this key signed it."
        if not (signer and authority):
            yield "Not proven: who owns the key, and when it signed. The signature is anonymous."
            return
        if signer.trusted:
            yield f"Proven: a trusted root certifies the key for {signer.name}."
        else:
            yield f"Not proven: that the key belongs to {signer.name!r}, as its certificate claims."
        if authority.trusted:
            yield f"Proven: the signature existed at {self.time}."
        else:
            yield f"Not proven: the time {self.time}, or that the certificate was valid when the key signed."
        yield f"Key: SHA-256 {self.key_sha256}"
        yield from signer.format_lines("Signer")
        yield from authority.format_lines("Timestamp authority")
