import pytest

from browsercrawl.crawl.control import change_job
from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import load_settings, load_stored_settings
from tests.support.archive_builder import create_crawl_directory


@pytest.fixture
def directory(tmp_path):
    values = {"seeds": ["https://me:hunter2@a.test/"], "robots": "ignore", "insecure": True, "delay": 3}
    return create_crawl_directory(tmp_path, load_settings(values=values | {"page": {"width": 500}}))


@pytest.mark.parametrize("assignment", ["robots=obey", "insecure=false", "page.width=1360", "pdf=true"])
def test_immutable_setting_is_rejected_even_if_reset_to_its_default(directory, assignment):
    with pytest.raises(UsageError, match="cannot change while a crawl runs"):
        change_job(directory, load_settings(assignments=[assignment]))


def test_change_preserves_other_settings(directory):
    before = load_stored_settings(directory.job_file)
    directory.job_file.chmod(0o600)
    change_job(directory, load_settings(assignments=["delay=0.25"]))
    assert load_stored_settings(directory.job_file) == before.model_copy(update={"delay": 0.25})
    assert directory.is_private


def test_signing_key_enables_wacz_for_a_stored_job(tmp_path):
    job = create_crawl_directory(tmp_path, load_settings(values={"seeds": ["a.test"]})).job_file
    (key := tmp_path / "key.pem").touch()
    assert load_settings(job=job, assignments=[f"signing.key={key}"]).wacz
    assert not load_settings(job=job, assignments=[f"signing.key={key}", "wacz=false"]).wacz
