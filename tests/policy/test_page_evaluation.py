from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.model import Exchange, FetchError, Link, Outcome, Rendering
from browsercrawl.policy.bot_detection import is_bot_challenge
from browsercrawl.policy.page_evaluation import RetryScope, evaluate_page

TEXT_RENDERING = Rendering(text="An article")


def make_exchange(url="https://a.test/", status=200, error=None, request_headers=(), **headers):
    response_headers = [(name.replace("_", "-"), value) for name, value in headers.items()]
    return Exchange(url, "GET", datetime.now(UTC), [*request_headers], status, response_headers, error=error)


@pytest.mark.parametrize(
    ("document", "outcome", "retry"),
    [
        (make_exchange(status=404), Outcome.COMPLETE, RetryScope.NO),
        (make_exchange(status=403), Outcome.COMPLETE, RetryScope.NO),
        (make_exchange(status=429), Outcome.BLOCKED, RetryScope.HOST),
        (make_exchange(status=500), Outcome.FAILED, RetryScope.PAGE),
        (make_exchange(status=503), Outcome.FAILED, RetryScope.HOST),
        (make_exchange(status=403, cf_mitigated="challenge"), Outcome.BLOCKED, RetryScope.NO),
        (make_exchange(status=None, error=FetchError.DNS), Outcome.FAILED, RetryScope.HOST),
        (make_exchange(status=None, error=FetchError.CERTIFICATE), Outcome.FAILED, RetryScope.NO),
        (make_exchange(error=FetchError.LOST), Outcome.PARTIAL, RetryScope.PAGE),
        (make_exchange(error=FetchError.TOO_LARGE), Outcome.PARTIAL, RetryScope.NO),
        (
            make_exchange(error=FetchError.ABANDONED, content_type="audio/mpeg", icy_br="128"),
            Outcome.COMPLETE,
            RetryScope.NO,
        ),
        (make_exchange(error=FetchError.ABANDONED, content_type="video/mp4"), Outcome.PARTIAL, RetryScope.NO),
    ],
)
def test_document_response_outcome(document, outcome, retry):
    evaluation = evaluate_page(document, None, [])
    assert (evaluation.outcome, evaluation.retry) == (outcome, retry)


@pytest.mark.parametrize(
    ("resource", "is_lost"),
    [
        (make_exchange("https://b.test/x", None, FetchError.DNS), False),
        (make_exchange("https://b.test/x", None, FetchError.CONNECT), False),
        (make_exchange("https://a.test/x", None, FetchError.CONNECT), True),
        (make_exchange("https://a.test/x", 404), False),
        (make_exchange("https://a.test/x", 429), True),
        (make_exchange("https://a.test/x", None, FetchError.ABANDONED), False),
        (
            make_exchange(
                "https://a.test/x", None, FetchError.ABANDONED, request_headers=[("Sec-Fetch-Dest", "script")]
            ),
            True,
        ),
        (make_exchange("https://a.test/x", 200, FetchError.ABANDONED, content_length="9"), True),
        (
            make_exchange("https://a.test/x", 200, FetchError.ABANDONED, content_type="text/event-stream"),
            False,
        ),
    ],
)
def test_missing_resource_is_a_loss_or_a_note(resource, is_lost):
    evaluation = evaluate_page(make_exchange(), TEXT_RENDERING, [resource])
    assert evaluation.outcome is (Outcome.PARTIAL if is_lost else Outcome.COMPLETE)
    assert resource.url in (evaluation.reason if is_lost else evaluation.notes[0])


@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.sampled_from([None, 200, 206, 503]), st.sampled_from(FetchError))
    )
)
def test_complete_copy_supersedes_earlier_failure(attempts):
    failed = [make_exchange(f"https://a.test/{number}", status, error) for number, status, error in attempts]
    complete = [make_exchange(exchange.url) for exchange in failed]
    assert evaluate_page(make_exchange(), TEXT_RENDERING, failed + complete).outcome is Outcome.COMPLETE


@pytest.mark.parametrize(
    ("rendering", "expected"),
    [
        (Rendering(title="Just a moment..."), True),
        (Rendering(text="Bitte bestätigen Sie, dass Sie ein Mensch sind"), True),
        (Rendering(dom="<div class=h-captcha></div>"), True),
        (Rendering(title="Just a moment with the author"), False),
        (Rendering(text="Sites ask you to verify you are human. " * 60), False),
        (Rendering(dom="<textarea></textarea><div class=g-recaptcha></div>"), False),
        (
            Rendering(text="Verify you are human", links=[Link(f"https://a.test/{n}") for n in range(30)]),
            False,
        ),
    ],
)
def test_bot_challenge_detection(rendering, expected):
    assert is_bot_challenge(make_exchange(), rendering) is expected
