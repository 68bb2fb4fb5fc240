"""Against a real S3 server, with a relay that can corrupt or reject requests."""

import http.client
import random
import sys

import pytest

from browsercrawl.errors import StorageError, UsageError
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util.retry import OutageError, RetryPolicy
from tests.support.mock_server import MockServer


@pytest.fixture
def open_bucket(s3, monkeypatch):
    from browsercrawl.storage.s3 import S3Bucket

    def create_bucket(url, **environment):
        for name, value in (s3.environment | environment).items():
            monkeypatch.setenv(name, value)
        return S3Bucket(url, RetryPolicy(120))

    return create_bucket


def start_faulty_relay(server: MockServer, endpoint: str, faults: list[str]) -> None:
    """Applies the next item of `faults` to each upload, until the list is empty."""

    def forward_request(handler):
        fault = faults.pop(0) if handler.command == "PUT" and faults else None
        if fault == "busy":
            return handler.reply(b"", status=503)
        origin = http.client.HTTPConnection(endpoint.removeprefix("http://"))
        origin.request(
            handler.command,
            handler.path,
            handler.body[::-1] if fault else handler.body,
            dict(handler.headers),
        )
        response = origin.getresponse()
        headers = {
            name: value for name, value in response.getheaders() if name.lower().startswith(("etag", "x-amz"))
        }
        handler.reply(response.read(), "application/xml", response.status, headers)
        return origin.close()

    server.fallback = forward_request


@pytest.mark.parametrize(("size", "faults"), [(1000, ["garbled", *["busy"] * 3]), (9 << 20, ["garbled"])])
def test_corrupted_upload_is_retried(s3, open_bucket, server, tmp_path, size, faults):
    content, url = random.Random(1).randbytes(size), s3.new_url()
    (tmp_path / "file").write_bytes(content)
    start_faulty_relay(server, s3.environment["AWS_ENDPOINT_URL"], faults)
    open_bucket(url, AWS_ENDPOINT_URL_S3=server.origin).upload_files([(tmp_path / "file", "warc/file")])
    assert not faults
    assert (s3.download(url, tmp_path / "copy") / "warc/file").read_bytes() == content


def test_wrong_key_or_bucket_is_not_retried(s3, open_bucket):
    with pytest.raises(StorageError, match="NoSuchBucket"):
        open_bucket("s3://absent/crawl").list_objects()
    with pytest.raises(StorageError, match="AWS_SECRET_ACCESS_KEY"):
        open_bucket(s3.new_url(), AWS_SECRET_ACCESS_KEY="not-the-one").list_objects()


@pytest.mark.parametrize("is_replaced", [False, True])
def test_truncated_or_replaced_download_raises_outage_error(server, monkeypatch, tmp_path, is_replaced):
    from browsercrawl.storage.s3 import S3Bucket, S3Object

    def respond(handler):
        if handler.command == "GET" and is_replaced:
            return handler.reply(b"<Error><Code>PreconditionFailed</Code></Error>", "application/xml", 412)
        return handler.send_raw(
            b'HTTP/1.1 200 OK\r\nContent-Length: 9\r\nETag: "1"\r\nConnection: close\r\n\r\n'
        )

    server.fallback = respond
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.origin)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "made-up")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with pytest.raises(OutageError, match="s3://bucket/crawl"):
        S3Bucket("s3://bucket/crawl").download_objects([S3Object("job.yaml", 9, 0, '"1"')], tmp_path / "copy")
    assert not list((tmp_path / "copy").iterdir())


def test_missing_boto3_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.delitem(sys.modules, "browsercrawl.storage.s3", raising=False)
    with pytest.raises(UsageError, match=r"\.\[s3\]"):
        __import__("browsercrawl.storage.s3")


def test_multipart_uploads_of_killed_workers_are_aborted(s3, open_bucket, tmp_path):
    from browsercrawl.crawl.cluster.s3_sync import S3Sync

    s3.client.create_bucket(Bucket="multipart")
    other_keys = ["crawl-2/warc/b.warc.gz", "crawl/nested/warc/c.warc.gz"]
    for key in ["crawl/warc/a.warc.gz", *other_keys]:
        s3.client.create_multipart_upload(Bucket="multipart", Key=key)
    S3Sync(open_bucket("s3://multipart/crawl"), CrawlDirectory(tmp_path)).upload_final_files()
    uploads = s3.client.list_multipart_uploads(Bucket="multipart")["Uploads"]
    assert sorted(upload["Key"] for upload in uploads) == other_keys
