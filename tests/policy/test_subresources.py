from datetime import UTC, datetime

import pytest

from browsercrawl.model import Exchange, FetchError, Outcome, Rendering
from browsercrawl.policy.page_evaluation import RetryScope, SubresourceReport, evaluate_page

SCRIPT, IMAGE, FRAME = ({"Sec-Fetch-Dest": name} for name in ("script", "image", "iframe"))
FETCH = {"Sec-Fetch-Dest": "empty", "Sec-Fetch-Mode": "cors"}
DOM = """<script async src=//b.test/tag.js></script><script async src=/own.js></script>
<img src=//b.test/dot.png width=1 height=1><iframe src=//b.test/sync style="display: none"></iframe>
<img src="//b.test/photo?w=1"><img srcset="//b.test/wide?w=2 2x"><iframe src=//b.test/player></iframe>"""


def make_exchange(url, status=200, error=None, headers=None, method="GET"):
    return Exchange(url, method, datetime.now(UTC), list((headers or {}).items()), status, error=error)


def evaluate_resources(*resources, text="An article", report=None):
    return evaluate_page(
        make_exchange("https://a.test/"), Rendering(text=text, dom=DOM), list(resources), report
    )


@pytest.mark.parametrize("host", ["a.test", "b.test"])
@pytest.mark.parametrize(
    ("status", "error"),
    [
        (500, None),
        (503, None),
        (429, None),
        (None, FetchError.TIMEOUT),
        (None, FetchError.DNS_TEMPORARY),
        (None, FetchError.CERTIFICATE),
    ],
)
def test_transient_failure_of_a_script_is_a_retryable_loss(host, status, error):
    evaluation = evaluate_resources(make_exchange(f"https://{host}/app.js", status, error, SCRIPT))
    assert (evaluation.outcome, evaluation.is_retryable) == (Outcome.PARTIAL, True)


def test_size_limit_is_not_retryable():
    evaluation = evaluate_resources(make_exchange("https://a.test/app.js", 200, FetchError.TOO_LARGE))
    assert (evaluation.outcome, evaluation.is_retryable) == (Outcome.PARTIAL, False)


@pytest.mark.parametrize(
    ("method", "url", "headers", "is_needed"),
    [
        ("GET", "https://b.test/tag.js", SCRIPT, False),
        ("GET", "https://a.test/own.js", SCRIPT, True),
        ("GET", "https://b.test/dot.png", IMAGE, False),
        ("GET", "https://b.test/hit.gif?page=1", IMAGE, False),
        ("GET", "http://b.test/hit?page=1", {"Accept": "image/avif,*/*"}, False),
        ("GET", "https://b.test/photo?w=1", IMAGE, True),
        ("GET", "https://b.test/wide?w=2", IMAGE, True),
        ("GET", "https://b.test/background.jpg?v=2", IMAGE, True),
        ("GET", "https://b.test/sync", FRAME, False),
        ("GET", "https://b.test/player", FRAME, True),
        ("GET", "https://a.test/favicon.ico", IMAGE, False),
        ("GET", "https://a.test/next", {"Sec-Purpose": "prefetch"}, False),
        ("GET", "https://b.test/items", FETCH, True),
        ("POST", "https://b.test/search", FETCH | {"Content-Type": "application/json"}, True),
        ("POST", "https://b.test/events", FETCH | {"Content-Type": "text/plain"}, False),
        ("POST", "https://a.test/search", FETCH | {"Content-Type": "text/plain"}, True),
        ("POST", "https://a.test/beacon", FETCH | {"Sec-Fetch-Mode": "no-cors"}, False),
        ("POST", "http://a.test/csp", {"Content-Type": "application/csp-report"}, False),
    ],
)
def test_only_a_needed_resource_is_a_loss(method, url, headers, is_needed):
    evaluation = evaluate_resources(make_exchange(url, 503, None, headers, method))
    assert evaluation.outcome is (Outcome.PARTIAL if is_needed else Outcome.COMPLETE)
    assert url in (evaluation.reason if is_needed else evaluation.notes[0])


def test_blank_page_needs_its_async_script_and_is_retried():
    evaluation = evaluate_resources(make_exchange("https://b.test/tag.js", 503, None, SCRIPT), text="")
    assert (evaluation.outcome, evaluation.retry) == (Outcome.PARTIAL, RetryScope.PAGE)


@pytest.mark.parametrize("second_status", [200, 503])
def test_second_attempt_does_not_make_a_beacon_needed(second_status):
    first = make_exchange("https://b.test/hit", 503, None, FETCH | {"Sec-Fetch-Mode": "no-cors"})
    second = make_exchange(first.url, second_status)
    report = SubresourceReport(late_fetches=[(first, second)] if second_status == 200 else [])
    assert evaluate_resources(first, second, report=report).outcome is Outcome.COMPLETE
