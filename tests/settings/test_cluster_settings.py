import pytest

from browsercrawl.crawl import config
from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import get_secret_values, load_settings


def test_s3_url_in_out_sets_bucket_unless_a_directory_overrides_it():
    environ = {"BROWSERCRAWL_OUT": "S3://archive//news/2027/"}
    settings = load_settings(environ=environ)
    assert (settings.bucket, settings.out) == ("s3://archive/news/2027", None)
    assert load_settings(environ=environ, values={"out": "here"}).bucket is None


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("out", "s3://", "s3://BUCKET/PREFIX"),
        ("out", "s3://archive/../other", "s3://BUCKET/PREFIX"),
        ("database", "mysql://me:hunter2@host/db", "not a PostgreSQL URL"),
        ("database", "postgresql://me:hunter2@x@host/db", "percent-encoded"),
        ("webhook", "example.test/hunter2", "https://"),
    ],
)
def test_invalid_url_error_omits_the_secret(name, value, message):
    with pytest.raises(UsageError, match=message) as raised:
        load_settings(values={name: value})
    assert "hunter2" not in str(raised.value)


def test_database_password_is_not_redacted_in_pages():
    assert (
        get_secret_values(load_settings(values={"database": "postgres://postgres:postgres@db/crawls"})) == []
    )


@pytest.mark.parametrize(
    ("cores", "values", "processes"),
    [
        (2, {}, 1),
        (7, {}, 1),
        (32, {}, 8),
        (2, {"render": "never"}, 1),
        (32, {"render": "never"}, 31),
        (32, {"workers": 20}, 2),
        (32, {"credentials": [{"host": "a.test", "username": "me", "password": "hunter2"}]}, 1),
        (2, {"processes": 4, "workers": 3}, 3),
    ],
)
def test_process_count_depends_on_cpu_count(monkeypatch, cores, values, processes):
    monkeypatch.setattr(config, "get_max_process_count", lambda: cores)
    assert config.get_max_processes(load_settings(values=values)) == processes
