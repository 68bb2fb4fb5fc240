"""A blocking S3 client for one crawl. Object names are paths relative to the crawl directory.

Import this module lazily, because boto3 is optional.
"""

import os
from base64 import b64encode
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from hashlib import md5
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from browsercrawl.errors import BrowsercrawlError, StorageError, UsageError
from browsercrawl.storage.files import wrap_write_errors
from browsercrawl.util.retry import OutageError, RetryPolicy
from browsercrawl.warc.records import DamagedArchiveError, WarcSource
from browsercrawl.warc.streams import iter_chunks

try:
    import boto3
    from boto3.exceptions import RetriesExceededError
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError
    from s3transfer.exceptions import S3DownloadFailedError
    from urllib3.exceptions import SSLError
except ImportError:
    raise UsageError(
        's3:// needs the extra `s3`. In browsercrawl\'s source directory, run: pip install ".[s3]"'
    ) from None


_MAX_CONCURRENT_TRANSFERS = 8
_NOT_FOUND_CODES = ("NoSuchKey", "404", "InvalidRange")
_TRANSIENT_ERROR_CODES = ("BadDigest", "RequestTimeout", "IncompleteBody", "XAmzContentSHA256Mismatch", "429")
# s3transfer has its own errors for a download that fails repeatedly or whose object is replaced.
# botocore does not wrap urllib3's SSLError while a body is being read.
_CLIENT_ERRORS = (ClientError, BotoCoreError, RetriesExceededError, S3DownloadFailedError, SSLError)
_CONFIGURATION_HINT = (
    "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL and the bucket's name."
)


class S3Object(NamedTuple):
    name: str
    size: int
    modified: float
    etag: str

    def is_downloaded_to(self, path: Path) -> bool:
        """Whether `path` has this object's size and modification time."""
        return path.exists() and (path.stat().st_size, path.stat().st_mtime) == (self.size, self.modified)


class S3Bucket:
    """The credentials, region and endpoint come from the standard AWS configuration."""

    def __init__(self, url: str, retry_policy: RetryPolicy | None = None) -> None:
        self.url, self.retry_policy = url, retry_policy or RetryPolicy()
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = prefix and f"{prefix}/"
        config = Config(
            retries={"mode": "standard", "total_max_attempts": 3},
            connect_timeout=10,
            max_pool_connections=50,
            request_checksum_calculation="when_required",
        )
        try:
            self._client = boto3.Session().client("s3", config=config)
        except (BotoCoreError, ValueError) as error:
            raise UsageError(f"Cannot use {url}: {error}. {_CONFIGURATION_HINT}") from error
        for operation in ("PutObject", "UploadPart"):
            self._client.meta.events.register(f"before-call.s3.{operation}", _add_checksum)

    def list_objects(self, prefix: str = "", max_count: int | None = None) -> list[S3Object]:
        """List the objects under `prefix`, except those whose names are not safe relative paths."""

        def request_listing() -> list[S3Object]:
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix + prefix, PaginationConfig={"MaxItems": max_count}
            )
            return [self._parse_object(item) for page in pages for item in page.get("Contents", [])]

        return [
            item for item in self._call_with_retry(request_listing) or [] if _is_safe_relative_path(item.name)
        ]

    def _parse_object(self, item: dict[str, Any]) -> S3Object:
        name = item["Key"].removeprefix(self._prefix)
        return S3Object(name, item["Size"], item["LastModified"].timestamp(), item["ETag"])

    def read_object(self, name: str, offset: int = 0, size: int | None = None) -> bytes | None:
        """Return None if the object or the byte range does not exist."""
        range_params = {} if size is None else {"Range": f"bytes={offset}-{offset + size - 1}"}
        return self._call_with_retry(
            lambda: self._client.get_object(**self._make_key_params(name), **range_params)["Body"].read()
        )

    def upload_files(self, files: Iterable[tuple[Path, str]]) -> None:
        """Upload (path, object name) pairs. The server verifies each part's checksum."""

        def upload_file(path: Path, name: str) -> None:
            with path.open("rb") as file:
                self._client.upload_fileobj(file, **self._make_key_params(name))

        self._run_concurrently(lambda file: upload_file(*file), files)

    def download_objects(self, objects: Iterable[S3Object], directory: Path) -> None:
        """Download to `directory`, skipping files that are up to date. Each file is created atomically."""

        def download_object(s3_object: S3Object) -> None:
            path = directory / s3_object.name
            if s3_object.is_downloaded_to(path):
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            self._client.download_file(**self._make_key_params(s3_object.name), Filename=str(path))
            os.utime(path, (s3_object.modified, s3_object.modified))

        with wrap_write_errors(directory):
            self._run_concurrently(download_object, objects)

    def delete_object(self, name: str) -> None:
        self._call_with_retry(lambda: self._client.delete_object(**self._make_key_params(name)))

    def abort_multipart_uploads(self, is_own_name: Callable[[str], bool]) -> None:
        """Delete the parts that killed workers uploaded. Listings do not show them, but they are billed."""

        def abort_uploads() -> None:
            paginator = self._client.get_paginator("list_multipart_uploads")
            for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix):
                for upload in page.get("Uploads", []):
                    if is_own_name(name := upload["Key"].removeprefix(self._prefix)):
                        self._client.abort_multipart_upload(
                            **self._make_key_params(name), UploadId=upload["UploadId"]
                        )

        with suppress(StorageError):  # the account may lack these two permissions, which no capture needs
            self._call_with_retry(abort_uploads)

    def _make_key_params(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _run_concurrently[T](self, function: Callable[[T], None], items: Iterable[T]) -> None:
        def call_with_retry(item: T) -> None:
            self._call_with_retry(lambda: function(item), allow_missing=False)

        executor = ThreadPoolExecutor(_MAX_CONCURRENT_TRANSFERS, "bucket")
        try:
            list(executor.map(call_with_retry, items))
        finally:
            executor.shutdown(cancel_futures=True)

    def _call_with_retry[T](self, function: Callable[[], T], *, allow_missing: bool = True) -> T | None:
        def attempt() -> T | None:
            try:
                return function()
            except _CLIENT_ERRORS as error:
                if (
                    allow_missing
                    and isinstance(error, ClientError)
                    and error.response["Error"]["Code"] in _NOT_FOUND_CODES
                ):
                    return None
                raise self._translate_error(error) from error

        return self.retry_policy.call_with_retry(attempt)

    def _translate_error(self, error: Exception) -> BrowsercrawlError:
        message = f"Cannot use {self.url}: {str(error).rstrip('.')}."
        if isinstance(error, ClientError):
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            is_permanent = status < 500 and error.response["Error"].get("Code") not in _TRANSIENT_ERROR_CODES
        else:
            is_permanent = isinstance(error, NoCredentialsError | ParamValidationError)
        return StorageError(f"{message} {_CONFIGURATION_HINT}") if is_permanent else OutageError(message)


def _add_checksum(params: dict[str, Any], **_: object) -> None:
    """Add Content-MD5, which every server verifies. SeaweedFS, for example, ignores newer checksums."""
    body, digest = params["body"], md5(usedforsecurity=False)
    start = body.tell()
    for chunk in iter_chunks(body):
        digest.update(chunk)
    body.seek(start)
    params["headers"]["Content-MD5"] = b64encode(digest.digest()).decode()


def _is_safe_relative_path(name: str) -> bool:
    path = PurePosixPath(name)
    return path.as_posix() == name != "." and not path.is_absolute() and ".." not in path.parts


@dataclass(frozen=True)
class UploadedWarc(WarcSource):
    """A WARC file that is read from `bucket` once the local copy is deleted."""

    bucket: S3Bucket | None = None

    def read(self, offset: int, size: int) -> bytes:
        try:
            return super().read(offset, size)
        except DamagedArchiveError:
            assert self.bucket
            if (data := self.bucket.read_object(f"warc/{self.name}", offset, size)) is None and not offset:
                raise
            return data or b""
