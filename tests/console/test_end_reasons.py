"""A crawl that ended without its content is not labelled as finished."""

import pytest

from tests.support.mock_server import make_link_page


@pytest.mark.parametrize(
    ("status", "max_pages", "expected_label"),
    [(200, 9, "finished"), (200, 1, "stopped by max_pages"), (403, 9, "1 seed returned HTTP 403")],
)
def test_the_badge_and_the_api_give_the_reason(console, server, status, max_pages, expected_label):
    seed = server.add_response("/", make_link_page("/next"), status=status)
    job_id = console.submit_job("Reason", seed, max_pages=max_pages, sitemaps=False)
    job = console.wait_for_job(job_id)
    assert job["state"] == "finished"
    assert job["limit"] == ("max_pages" if max_pages == 1 else None)
    assert job["seed_errors"] == ({seed: 403} if status == 403 else {})
    job_page = console.client.get(f"/jobs/{job_id}").text
    assert f">{expected_label}</span>" in job_page
    assert f">{expected_label}</span>" in console.client.get("/").text
    assert ("badge finished" in job_page) == (expected_label == "finished")
