import pytest

from browsercrawl.crawl.directory import lock_job_directory
from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import load_settings, load_stored_settings
from tests.support.archive_builder import create_crawl_directory

FIRST, SECOND = (load_settings(values={"seeds": [host]}) for host in ("a.test", "b.test"))


def test_empty_crawl_is_replaced_by_another_job(tmp_path):
    with lock_job_directory(directory := create_crawl_directory(tmp_path, FIRST), SECOND, is_resumed=False):
        assert load_stored_settings(directory.job_file).seeds == SECOND.seeds


@pytest.mark.parametrize("file_name", ["pages.jsonl", "warc/crawl.warc.gz.open", "places.json"])
def test_crawl_with_content_is_not_replaced(tmp_path, file_name):
    directory = create_crawl_directory(tmp_path, FIRST)
    directory.warc_directory.mkdir(exist_ok=True)
    (directory.path / file_name).write_text("{}\n")
    with (
        pytest.raises(UsageError, match="other settings"),
        lock_job_directory(directory, SECOND, is_resumed=False),
    ):
        pass
    assert load_stored_settings(directory.job_file).seeds == FIRST.seeds
