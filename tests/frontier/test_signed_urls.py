import pytest

from browsercrawl.frontier.models import Lease
from browsercrawl.model import Outcome
from browsercrawl.policy.signed_urls import is_signed_url, strip_signature
from tests.frontier.harness import make_result

SITE = "http://site.test/"


@pytest.mark.parametrize(
    "template",
    [
        "a?X-Amz-Date=2027010{0}T000000Z&X-Amz-Expires=60&X-Amz-Signature=ab{0}",
        "a?Policy=eyJTdGF0ZW1lbnQi{0}x&Signature=ab{0}&Key-Pair-Id=K1",
        "a?sv=2024-11-04&se=2027-01-0{0}T00%3A00%3A00Z&sig=abcdefgh%3D{0}",
        "a?X-Goog-Signature=ab{0}",
        "a?hdnts=exp=180000000{0}~acl=/*~hmac=ab",
        "exp=180000000{0}~hmac=ab{0}/a",
        "a?id=7&expires=180000000{0}",
        "a?token=0f9e8d7c6b5a{0}f&valid_until=180000000{0}000",
    ],
)
def test_signatures_of_one_file_are_equivalent(template):
    old_url, fresh_url = (SITE + template.format(number) for number in (1, 2))
    assert is_signed_url(old_url)
    assert strip_signature(old_url) == strip_signature(fresh_url)


@pytest.mark.parametrize(
    "path", ["a", "a?expires=2027", "a?e=12", "a?sig=ai", "a?q=signature", "a?se=2027-01"]
)
def test_ordinary_urls_are_not_signed(path):
    assert not is_signed_url(SITE + path)


def test_signed_file_follows_its_page_but_signed_pages_do_not_starve_others(open_frontier):
    first, second = "file?expires=1800000001", "next?expires=1800000002"
    site = {SITE: ["a", "b"], SITE + "a": ["c", first], SITE + first: [second]}
    visited = open_frontier(SITE).crawl_site(site)
    assert [url.removeprefix(SITE) for url in visited] == ["", "a", first, "b", "c", second]


@pytest.mark.parametrize("is_redirect", [False, True])
@pytest.mark.parametrize("expiry", [1800000001, 1800000002], ids=["same", "fresh"])
def test_retry_takes_the_link_from_its_referrer(open_frontier, is_redirect, expiry):
    old_url, new_url = (f"{SITE}file?expires={time}" for time in (1800000001, expiry))
    frontier = open_frontier(SITE)
    page = frontier.start_next()
    if is_redirect:
        file = frontier.follow_redirect(page, old_url)
        frontier.finish_lease(page, make_result(page, status=302, redirect=old_url))
    else:
        frontier.finish_page(page, old_url)
        file = frontier.start_next()
    assert isinstance(file, Lease)
    frontier.finish_lease(file, make_result(file, Outcome.FAILED, 403, via=SITE))

    frontier.recover_queue([Outcome.FAILED])
    assert frontier.crawl_site({SITE: new_url if is_redirect else [new_url]}) == [SITE, new_url]
    assert [result.url for result in frontier.iter_results()] == [SITE, new_url]
    assert frontier.get_counts().failed == 0
