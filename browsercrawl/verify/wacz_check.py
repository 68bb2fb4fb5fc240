"""Checks a WACZ against its manifest, its index and its signature (WACZ auth specification)."""

import gzip
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from browsercrawl.archive.stores import WaczStore
from browsercrawl.report.signature import SignatureDetails
from browsercrawl.verify.digests import digest_matches
from browsercrawl.verify.signature import verify_signed_data
from browsercrawl.wacz.package import DIGEST_FILE
from browsercrawl.wacz.trust import TrustStore
from browsercrawl.warc.records import DamagedArchiveError
from browsercrawl.warc.streams import CHUNK_SIZE

_MANIFEST = "datapackage.json"
_INDEX_SUFFIXES = (".cdx", ".cdxj", ".cdx.gz", ".cdxj.gz")
_MAX_JSON_BYTES = 64 << 20
_READ_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, DamagedArchiveError),
    *(ValueError, LookupError, TypeError, AttributeError),  # JSON with an unexpected structure
)

DamageCallback = Callable[[str], None]


def check_package(path: Path, on_damage: DamageCallback, trust_store: TrustStore) -> SignatureDetails | None:
    """Returns what the signature proves, if the WACZ is undamaged and has a valid one."""
    errors: list[str] = []

    def report_damage(damage: str) -> None:
        errors.append(damage)
        on_damage(f"{path.name}: {damage}")

    try:
        with zipfile.ZipFile(path) as package:
            _check_members(package, report_damage)
            if not errors:
                _check_indexes(package, WaczStore(path), report_damage)
            signature = _check_digest_file(package, report_damage, trust_store)
    except _READ_ERRORS as error:
        report_damage(f"it is not a valid WACZ ({error}).")
        return None
    return None if errors else signature


def _get_resource_hash(resource: dict[str, Any]) -> str:
    """Before WACZ 1.1, the algorithm and the value were separate members."""
    is_split = "hash" not in resource and "hashing" in resource
    return f"{resource['hashing']}:{resource['stats']['hash']}" if is_split else str(resource["hash"])


def _check_members(package: zipfile.ZipFile, report_damage: DamageCallback) -> None:
    resources = json.loads(_read_json_member(package, _MANIFEST))["resources"]
    expected_hashes = {resource["path"]: _get_resource_hash(resource) for resource in resources}
    for name, expected_hash in expected_hashes.items():
        try:
            if not digest_matches(expected_hash, _iter_member_chunks(package, name)):
                report_damage(f"{name} does not match its hash in {_MANIFEST}.")
        except _READ_ERRORS as error:
            report_damage(f"{name} cannot be read ({error}).")
    names = [member.filename for member in package.infolist() if not member.is_dir()]
    for name in sorted({*names} - {*expected_hashes, _MANIFEST, DIGEST_FILE}):
        report_damage(f"{name} is not listed in {_MANIFEST}.")
    if len(names) > len({*names}):
        report_damage("two of its files have the same name.")


def _check_indexes(package: zipfile.ZipFile, store: WaczStore, report_damage: DamageCallback) -> None:
    for name in package.namelist():
        if not (name.startswith("indexes/") and name.endswith(_INDEX_SUFFIXES)):
            continue
        with package.open(name) as member:
            lines = gzip.GzipFile(fileobj=member) if name.endswith(".gz") else member
            for line in iter(lambda: lines.readline(CHUNK_SIZE), b""):  # noqa: B023
                if line.strip() and not line.startswith(b"!"):
                    entry = json.loads(line[line.index(b" {") :])
                    if not _points_to_record(entry, store):
                        report_damage(f"{name} lists {entry['url']}, but there is no such record.")


def _points_to_record(entry: dict[str, str], store: WaczStore) -> bool:
    try:
        record = store.get_source(entry["filename"]).read_record(int(entry["offset"]), int(entry["length"]))
    except KeyError, DamagedArchiveError:
        return False
    return record.url == entry["url"]


def _check_digest_file(
    package: zipfile.ZipFile, report_damage: DamageCallback, trust_store: TrustStore
) -> SignatureDetails | None:
    if DIGEST_FILE not in package.namelist():
        return None
    digest_data = json.loads(_read_json_member(package, DIGEST_FILE))
    if not digest_matches(digest_data["hash"], _iter_member_chunks(package, _MANIFEST)):
        report_damage(f"{_MANIFEST} does not match its hash in {DIGEST_FILE}.")
    if "signedData" not in digest_data:
        return None

    created = json.loads(_read_json_member(package, _MANIFEST)).get("created")
    try:
        return verify_signed_data(digest_data["signedData"], digest_data["hash"], created, trust_store)
    except ValueError as error:
        report_damage(f"its signature is invalid: {error}.")
        return None


def _iter_member_chunks(package: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    with package.open(name) as member:
        yield from iter(lambda: member.read(CHUNK_SIZE), b"")


def _read_json_member(package: zipfile.ZipFile, name: str) -> bytes:
    with package.open(name) as member:
        return member.read(_MAX_JSON_BYTES)
