"""Finds signals in a page and its responses that the login session has expired."""

import re
from dataclasses import dataclass
from http import HTTPStatus

from cachetools import FIFOCache

from browsercrawl.extract.login_indicators import LoginIndicators
from browsercrawl.model import Exchange, Hop, Outcome, Rendering
from browsercrawl.policy.page_evaluation import describe_status
from browsercrawl.policy.redirects import get_redirect_target
from browsercrawl.util import urls

LOGIN_REDIRECT_REASON = "it redirects to the login page"
_LOGIN_PATH = re.compile(
    r"(/(wp-|user_?)?(log|sign)[-_]?(in|on)(\.\w+)?|/sessions?/new|/oauth2?(/v[\d.]+)?/authorize"
    r"|/openid-connect/auth|Special:UserLogin|[?&](action|do)=login)/?($|[?&;#])",
    re.IGNORECASE,
)
_EXPIRED_STATUSES = (HTTPStatus.UNAUTHORIZED, 419, 440)  # Laravel uses 419, and IIS 440
_MAX_LOGIN_PAGE_TEXT_LENGTH = 1000  # characters
_MAX_CACHE_SIZE = 1000


@dataclass(frozen=True)
class LogoutSignal:
    key: str  # equal for signals with the same cause
    reason: str
    outcome: Outcome  # if the login cannot be renewed
    is_certain: bool = False  # that the page was denied; other signals may be the site's normal behavior


def make_denied_signal(reason: str) -> LogoutSignal:
    return LogoutSignal("page", reason, Outcome.BLOCKED, is_certain=True)


class LogoutDetector:
    def __init__(self) -> None:
        self.sites: set[str] = set()
        """The registered domains that the crawl is logged in to."""
        self._login_pages: FIFOCache[str, set[str]] = FIFOCache(_MAX_CACHE_SIZE)  # with their parameters
        self._origins_with_logout_link: FIFOCache[str, bool] = FIFOCache(_MAX_CACHE_SIZE)

    def add_site(self, host: str) -> None:
        self.sites.add(urls.get_registered_domain(host.removeprefix(".")))

    def is_logged_in_site(self, url: str) -> bool:
        return bool(self.sites) and urls.get_registered_domain(urls.split_url(url).host) in self.sites

    def add_login_page(self, url: str) -> None:
        """Query parameters are kept if they may be all that distinguishes `url` from other pages."""
        page, parameters = _split_page_and_parameters(url)
        is_shared_path = urls.split_url(url).path.endswith(("/", ".php", ".cgi", ".aspx"))
        significant = {
            parameter
            for parameter in parameters
            if is_shared_path and not re.search("/|%2F", parameter, re.IGNORECASE)
        }
        self._login_pages[page] = self._login_pages.get(page, significant) & significant or significant

    def add_logged_in_page(self, url: str, indicators: LoginIndicators) -> None:
        if indicators.has_logout_control:
            self._origins_with_logout_link[urls.split_url(url).origin] = True

    def is_login_page(self, url: str) -> bool:
        page, parameters = _split_page_and_parameters(url)
        required = self._login_pages.get(page)
        is_home = required == set() and urls.split_url(url).path == "/"
        is_known = required is not None and required <= parameters and not (is_home and parameters)
        return is_known or bool(_LOGIN_PATH.search(url))

    def is_login_redirect(self, source: str, target: str) -> bool:
        return (
            self.is_logged_in_site(source) and self.is_login_page(target) and not self.is_login_page(source)
        )

    def find_signals(
        self,
        documents: list[Exchange],
        subresources: list[Exchange],
        page: Rendering | None,
        indicators: LoginIndicators,
    ) -> list[LogoutSignal]:
        """Returns the signals, the most reliable first."""
        url, response = documents[0].url, documents[-1]
        if self.is_login_page(url) or not self.is_logged_in_site(response.url):
            return []
        self.add_logged_in_page(response.url, indicators)
        if reason := self._get_denial_reason(response) or (
            page and self._get_replacement_reason(url, page, indicators)
        ):
            return [make_denied_signal(reason)]
        signals = []
        if response.status == HTTPStatus.FORBIDDEN:
            signals.append(LogoutSignal("403", describe_status(HTTPStatus.FORBIDDEN.value), Outcome.BLOCKED))
        prompts_for_login = (
            indicators.has_login_control or indicators.has_password_field
        ) and not indicators.mentions_logout
        if prompts_for_login and urls.split_url(response.url).origin in self._origins_with_logout_link:
            signals.append(
                LogoutSignal(
                    "login link",
                    "the page has a login link, while other pages have a logout link",
                    Outcome.PARTIAL,
                )
            )
        for resource in subresources:
            if self.is_logged_in_site(resource.url) and (reason := self._get_denial_reason(resource)):
                key = re.sub(r"\w*\d\w*", "0", _split_page_and_parameters(resource.url)[0])
                signals.append(LogoutSignal(key, f"{resource.url}: {reason}", Outcome.PARTIAL))
        return signals

    def _get_denial_reason(self, exchange: Exchange) -> str | None:
        if exchange.status in _EXPIRED_STATUSES:
            return describe_status(exchange.status)
        target = get_redirect_target(exchange)
        return LOGIN_REDIRECT_REASON if target and self.is_login_redirect(exchange.url, target) else None

    def _get_replacement_reason(self, url: str, page: Rendering, indicators: LoginIndicators) -> str | None:
        if any(link.hop is Hop.REDIRECT and self.is_login_redirect(url, link.url) for link in page.links):
            return LOGIN_REDIRECT_REASON
        if (
            indicators.has_password_field
            and not indicators.mentions_logout
            and len(page.text) < _MAX_LOGIN_PAGE_TEXT_LENGTH
        ):
            return "a login form is shown in place of the page"
        return None


def _split_page_and_parameters(url: str) -> tuple[str, set[str]]:
    parts = urls.split_url(url)
    page = parts.authority + parts.path.partition(";")[0].rstrip("/") + parts.fragment.partition("?")[0]
    return page, set(filter(None, parts.query[1:].split("&")))
