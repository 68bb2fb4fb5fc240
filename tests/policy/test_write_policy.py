import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.policy.request_classification import OutgoingRequest
from browsercrawl.policy.write_policy import WritePolicy
from browsercrawl.request_log import Initiator

ORIGIN = "https://site.test"
ALL = set(Initiator) - {Initiator.USER}  # a person may send anything
UNRESTRICTED = {Initiator.LOAD, Initiator.LOGIN}
WRITERS = UNRESTRICTED | {Initiator.CONSENT}
PAGING = {Initiator.PAGINATION, Initiator.SCROLL}
LISTING = WRITERS | PAGING | {Initiator.TIMER}


def make_request(method, target, body="", **fields):
    return OutgoingRequest(method, ORIGIN + target, body.encode(), **fields)


def get_allowed_initiators(request, logged_in):
    return {
        initiator for initiator in ALL if WritePolicy(logged_in).check_request(initiator, request).allowed
    }


@pytest.mark.parametrize(
    ("sent", "anonymous", "logged_in"),
    [
        (make_request("GET", "/items?page=2"), ALL, ALL),
        (make_request("GET", "/icons/like/16.png"), ALL, ALL),
        (make_request("POST", "/graphql", '{"query":"{ posts }"}'), ALL, ALL),
        (make_request("POST", "/api", "id=7"), WRITERS | {Initiator.PAGINATION}, WRITERS),
        (make_request("POST", "/api", '{"offset":20}'), LISTING, WRITERS),
        (make_request("POST", "/api/getArticles"), LISTING, WRITERS),
        (make_request("POST", "/api/listen"), WRITERS | {Initiator.PAGINATION}, WRITERS),
        (make_request("PUT", "/api", "page=2"), WRITERS, WRITERS),
        (make_request("DELETE", "/api"), UNRESTRICTED, UNRESTRICTED),
        (make_request("POST", "/cart/add", "page=2"), UNRESTRICTED, UNRESTRICTED),
        (make_request("POST", "/api", "action=delete&page=2"), UNRESTRICTED, UNRESTRICTED),
        (make_request("POST", "/api", "_method=DELETE"), UNRESTRICTED, UNRESTRICTED),
        (make_request("POST", "/_search", method_override="PUT"), UNRESTRICTED, UNRESTRICTED),
        (make_request("POST", "/graphql", '{"query":"mutation { setConsent }"}'), WRITERS, WRITERS),
        (make_request("GET", "/posts/7?_method=delete"), UNRESTRICTED, UNRESTRICTED),
        (make_request("GET", "/posts/7/%64elete"), UNRESTRICTED, UNRESTRICTED),
        (make_request("GET", "/admin?id=7&_wpnonce=1a2b"), ALL, WRITERS | PAGING),
        (make_request("GET", "/frame", is_navigation=True), ALL, ALL),
    ],
)
def test_allowed_initiators(sent, anonymous, logged_in):
    assert get_allowed_initiators(sent, logged_in=False) == anonymous
    assert get_allowed_initiators(sent, logged_in=True) == logged_in


@pytest.mark.parametrize("logged_in", [False, True])
def test_post_form_is_submitted_only_for_consent_and_login(logged_in):
    form = make_request("POST", "/load-more", "page=2", is_navigation=True)
    assert get_allowed_initiators(form, logged_in) == {Initiator.CONSENT, Initiator.LOGIN}


def test_allow_writes_exempts_requests_and_messages():
    policy = WritePolicy(logged_in=True, allow_writes=["/api$"])
    assert policy.check_request(Initiator.TIMER, make_request("DELETE", "/api")).allowed
    assert policy.check_message(Initiator.CLICK, "wss://site.test/api", b"save").allowed


@pytest.mark.parametrize("initiator", sorted(ALL - WRITERS))
def test_logged_in_crawl_sends_only_keep_alive_messages(initiator):
    messages = [b"save", b"ping", b'{"type":6}\x1e', b'[null,"3","phoenix","heartbeat",{}]']
    verdicts = [WritePolicy(logged_in=True).check_message(initiator, ORIGIN, message) for message in messages]
    assert [verdict.allowed for verdict in verdicts] == [False, True, True, True]
    assert initiator in verdicts[0].reason


@given(
    st.sampled_from(["GET", "POST", "PUT", "DELETE"]),
    st.sampled_from(["/", "/api/list", "/vote?id=1", "/a?csrf=1"]),
    st.binary() | st.sampled_from([b"page=2", b'{"action":[]}', b'{"query":7}', b"--x", b"[1]"]),
)
def test_login_never_widens_the_policy(method, target, body):
    sent = OutgoingRequest(method, ORIGIN + target, body)
    assert get_allowed_initiators(sent, logged_in=True) <= get_allowed_initiators(sent, logged_in=False)
