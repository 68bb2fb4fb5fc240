"""The ZIP container of a WACZ: its members, manifest and index, and checks on an existing package."""

import gzip
import hashlib
import json
import shlex
import struct
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO

from browsercrawl import __version__
from browsercrawl.archive.index import sort_unique_lines
from browsercrawl.archive.stores import WACZ_INDEX
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util import urls
from browsercrawl.wacz.superseded import iter_current_lines
from browsercrawl.warc.cdxj import CdxjEntry, strip_www
from browsercrawl.warc.records import WarcSource
from browsercrawl.warc.request_body import make_lookup_url

if TYPE_CHECKING:  # cryptography and httpx are slow to import
    from browsercrawl.wacz.signing import Signer

DIGEST_FILE = "datapackage-digest.json"
_EXTENDED_TIMESTAMP_FIELD_ID = 0x5455
BLOCK_LINES = 3000


class PackageMember:
    """A ZIP member that computes its size and SHA-256 as it is written."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.hash = hashlib.sha256()
        self.size = 0

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self.hash.update(data)
        self.size += len(data)

    def writelines(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            self.write(chunk)


class WaczPackage:
    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self._zip = zip_file
        self._resources: list[dict[str, Any]] = []

    @contextmanager
    def open_member(self, path: str) -> Iterator[PackageMember]:
        with self._zip.open(_make_zip_info(path), "w", force_zip64=True) as file:
            yield (member := PackageMember(file))
        name, digest = path.rpartition("/")[2].lower(), f"sha256:{member.hash.hexdigest()}"
        self._resources.append({"name": name, "path": path, "hash": digest, "bytes": member.size})

    def write_manifest(self, description: dict[str, str], signer: Signer | None) -> dict[str, str]:
        """Returns the `signedData`, which is empty without `signer`."""
        created = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        manifest = _encode_json(
            {
                "profile": "data-package",
                "wacz_version": "1.1.1",
                "software": f"browsercrawl {__version__}",
                "created": created,
                **description,
                "resources": self._resources,
            }
        )
        manifest_hash = f"sha256:{hashlib.sha256(manifest).hexdigest()}"
        digest: dict[str, Any] = {"path": "datapackage.json", "hash": manifest_hash}
        if signed_data := signer.sign(manifest_hash, created) if signer else {}:
            digest["signedData"] = signed_data
        self._zip.writestr(_make_zip_info("datapackage.json"), manifest)
        self._zip.writestr(_make_zip_info(DIGEST_FILE), _encode_json(digest))
        return signed_data


def _make_zip_info(path: str) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(path, time.gmtime()[:6])
    info.compress_type = zipfile.ZIP_STORED if path.endswith(".gz") else zipfile.ZIP_DEFLATED
    info.external_attr = 0o644 << 16
    # ReplayWeb.page ignores a member's ZIP64 field unless its central directory entry has an extra field.
    info.extra = struct.pack("<HHBL", _EXTENDED_TIMESTAMP_FIELD_ID, 5, 1, int(time.time()))
    return info


def _encode_json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode()


def add_index(package: WaczPackage, lines: BinaryIO, temp_directory: Path) -> None:
    """Sort `lines` and add them as an index in gzip blocks, which ReplayWeb.page fetches on demand.

    ReplayWeb.page selects a block by keys that differ slightly from pywb's. If there are several blocks,
    it gets a second index, with a file name that pywb ignores.
    """
    name = WACZ_INDEX
    summary = _add_index_blocks(package, name, sort_unique_lines(iter_current_lines(lines), temp_directory))
    if len(summary) > 1:
        name = "replaywebpage.cdxj.gz"
        summary = _add_index_blocks(
            package,
            name,
            sort_unique_lines(map(_rekey_for_replaywebpage, iter_current_lines(lines)), temp_directory),
        )
    with package.open_member("indexes/index.idx") as member:
        member.write(f"!meta 0 {json.dumps({'format': 'cdxj-gzip-1.0', 'filename': name})}\n".encode())
        member.writelines(summary)


def _add_index_blocks(package: WaczPackage, name: str, lines: Iterator[bytes]) -> list[bytes]:
    """Returns one index.idx line per block, with its first key and its location."""
    summary = []
    with package.open_member(f"indexes/{name}") as member:
        for block_lines in batched(lines, BLOCK_LINES, strict=False):
            block = gzip.compress(b"".join(block_lines), 6, mtime=0)
            digest = f"sha256:{hashlib.sha256(block).hexdigest()}"
            location = json.dumps({"offset": member.size, "length": len(block), "digest": digest})
            summary.append(b"%s %s\n" % (block_lines[0].partition(b" {")[0], location.encode()))
            member.write(block)
    return summary


def _rekey_for_replaywebpage(line: bytes) -> bytes:
    entry = CdxjEntry.parse(line)
    key = make_lookup_url(entry.url, entry.method, entry.replay_body or entry.request_body)
    if url := urls.normalize_url(key.lower()):
        parts = urls.split_url(url)
        port = parts.authority.removeprefix(parts.host)
        query = "?" + "&".join(sorted(parts.query[1:].split("&"))) if parts.query[1:] else ""
        key = f"{urls.reverse_host_labels(strip_www(parts.host))}{port}){parts.path}{query}"
    elif not key.startswith("urn:"):
        return line
    return key.encode() + line[line.index(b" ") :]


def is_wacz_outdated(directory: CrawlDirectory) -> bool:
    """Whether records were added after the export, for example by a resume or a patch."""
    with suppress(OSError, zipfile.BadZipFile, RuntimeError, UnicodeError):  # the WACZ is missing or damaged
        with zipfile.ZipFile(directory.wacz_file) as package:
            sizes = {Path(member.filename).name: member.file_size for member in package.infolist()}
        packaged_at = directory.wacz_file.stat().st_mtime
        for path in directory.list_warc_files():
            size, file_stat = sizes.get(WarcSource.from_path(path).name), path.stat()
            # Both must differ: copying changes modification times, and withholding records changes sizes.
            if size is None or (file_stat.st_mtime > packaged_at and file_stat.st_size != size):
                return True
    return False


def get_outdated_wacz_warnings(directory: CrawlDirectory) -> list[str]:
    if not is_wacz_outdated(directory):
        return []
    command = f"`browsercrawl export {shlex.quote(str(directory.path))}`"
    return [f"{directory.wacz_file} is out of date. Run {command} to update it."]


def is_signed(path: Path) -> bool:
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as package:
        return b'"signedData"' in package.read(DIGEST_FILE)
    return False
