"""Logs in through a site's form, in a separate context that may submit forms and navigate."""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from time import monotonic
from typing import cast

import re2
from playwright.async_api import Error, Frame, Locator, Page, Response, StorageState

from browsercrawl.browser.bundler import bundle_module
from browsercrawl.browser.launch import get_proxy_options
from browsercrawl.browser.pool import BrowserPool
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.model import FetchError
from browsercrawl.policy.page_evaluation import describe_failure
from browsercrawl.request_log import Initiator, RequestLog
from browsercrawl.settings.login_state import LoginState
from browsercrawl.settings.sections import FormLogin
from browsercrawl.util import urls

_TRUE_VALUES = ("1", "on", "true", "yes")
_BUTTON_TYPES = ("submit", "image", "button")
_INVISIBLE_TYPES = ("hidden", "checkbox", "radio")

_NETWORK_IDLE_SECONDS = 0.3  # without a new request
_SUCCESS_CHECK_TIMEOUT = 4  # for the expected fields or `success` conditions to appear after network idle
_ERROR_WORDS = re.compile(
    r"\b(invalid|incorrect|the correct|wrong|failed|denied|locked|too many|try again)\b", re.IGNORECASE
)
_MAX_ERROR_PAGE_LENGTH = 300  # characters


@dataclass
class FormField:
    name: str
    input_type: str  # the element's `type`
    locator: Locator

    @property
    def is_text_input(self) -> bool:
        return self.input_type not in (*_BUTTON_TYPES, *_INVISIBLE_TYPES)


def to_playwright_selector(css_or_xpath: str) -> str:
    return f"xpath={css_or_xpath}" if css_or_xpath.startswith(("/", "(", "./")) else css_or_xpath


async def find_visible_fields(page: Page, login: FormLogin) -> list[FormField]:
    """The fields of `login` that can be filled in now. A form may show them over several steps."""
    for frame in _list_same_site_frames(page):
        scope = (
            frame.locator(to_playwright_selector(login.form))
            if login.form
            else await _find_login_form(frame, login)
        )
        fields = [field for name in login.fields if (field := await _find_field(scope, name))]
        if any(field.is_text_input for field in fields):
            return fields
    return []


def _list_same_site_frames(page: Page) -> list[Frame]:
    """A cross-site frame must never receive the password, even if its field names match."""

    def get_frame_site(frame: Frame) -> str | None:
        url = urls.normalize_url(frame.url)
        return url and urls.get_registered_domain(urls.split_url(url).host)

    return [frame for frame in page.frames if get_frame_site(frame) == get_frame_site(page.main_frame)]


async def _find_login_form(frame: Frame, login: FormLogin) -> Locator:
    """The first visible form with all the fields. A newsletter form may have an `email` field too."""
    forms = frame.locator("form").filter(visible=True)
    for name in login.fields:
        narrowed = forms.filter(has=frame.locator(_make_field_selector(name)))
        forms = narrowed if await narrowed.count() else forms
    field_count = await forms.locator(", ".join(map(_make_field_selector, login.fields))).count()
    return forms.first if field_count else frame.locator(":root")


def _make_field_selector(name: str) -> str:
    quoted = json.dumps(name, ensure_ascii=False)
    return f":is(input, select, textarea, button):is([name={quoted}], [id={quoted}])"


async def _find_field(scope: Locator, name: str) -> FormField | None:
    matches = scope.locator(_make_field_selector(name))
    for locator, is_visible in ((matches.filter(visible=True), True), (matches, False)):
        input_types: list[str] = await locator.evaluate_all(
            "elements => elements.map(element => element.type)"
        )
        if input_types and (is_visible or input_types[0] in _INVISIBLE_TYPES):
            return FormField(name, input_types[0], locator)
    return None


async def list_field_names(page: Page) -> list[str]:
    inputs = page.locator("input:not([type=hidden]), select")
    names: list[str] = await inputs.evaluate_all("elements => elements.map(input => input.name || input.id)")
    return list(filter(None, dict.fromkeys(names)))


async def fill_field(field: FormField, value: str) -> None:
    first = field.locator.first
    if field.input_type == "hidden":
        await first.evaluate("(element, value) => { element.value = value }", value)
    elif field.input_type == "checkbox":
        should_be_checked = value.lower() in _TRUE_VALUES or value == await first.get_attribute("value")
        if should_be_checked != await first.is_checked():
            await first.dispatch_event("click")
    elif field.input_type == "radio":
        await field.locator.evaluate_all(
            "(radios, value) => radios.find(radio => radio.value === value)?.click()", value
        )
    elif field.input_type.startswith("select"):
        await first.select_option(value)
    elif field.is_text_input:
        await first.fill(value)


async def submit_form(fields: list[FormField]) -> None:
    """Clicks are dispatched directly to the element, because a consent banner may cover it."""
    last = [field for field in fields if field.is_text_input][-1].locator.first
    if button := next((field for field in fields if field.input_type in _BUTTON_TYPES), None):
        await button.locator.first.dispatch_event("click")
    elif not await last.evaluate(f"{bundle_module('submit_form.js')}.submitForm"):
        await last.press("Enter")


class LoginError(BrowsercrawlError):
    """The message states only the cause, and may contain a secret."""


@dataclass
class LoginResult:
    state: LoginState
    form_urls: list[str]  # where the form's steps were shown
    url: str
    markup: str  # of the page that the login led to


async def log_in_with_form(
    browser: BrowserPool, proxy_url: str, request_log: RequestLog, login: FormLogin, state: LoginState
) -> LoginResult:
    """Start from `state`, and return it with what the login added. `request_log` belongs to `proxy_url`."""
    settings, process = browser.settings.for_url(request_log.url), await browser.get_process()
    request_log.tab_state.initiator = Initiator.LOGIN
    process.context_count += 1
    try:
        async with (
            asyncio.timeout(settings.page.timeout),
            await process.browser.new_context(
                proxy=get_proxy_options(proxy_url),
                storage_state=cast(StorageState, state),
                accept_downloads=False,
                user_agent=browser.get_user_agent(settings),
                locale=settings.page.locale,
                timezone_id=settings.page.timezone,
            ) as context,
        ):
            page = await context.new_page()
            form_urls = await _LoginAttempt(page, request_log, login, settings.page.answer_timeout).run()
            url, markup = page.url, await page.content()
            return LoginResult(dict(await context.storage_state(indexed_db=True)), form_urls, url, markup)
    except TimeoutError:
        raise LoginError(f"it took more than {settings.page.timeout:g} s (page.timeout)") from None
    except Error as error:
        raise LoginError(_describe_network_error(request_log) or error.message.partition("\n")[0]) from None
    finally:
        process.context_count -= 1


class _LoginAttempt:
    def __init__(self, page: Page, request_log: RequestLog, login: FormLogin, idle_timeout: float) -> None:
        self._page, self._request_log, self._login, self._idle_timeout = (
            page,
            request_log,
            login,
            idle_timeout,
        )
        self._unfilled_names = set(login.fields)
        self._status = 0
        page.on("response", self._on_response)

    def _on_response(self, response: Response) -> None:
        if response.request.is_navigation_request() and response.frame is self._page.main_frame:
            self._status = response.status

    async def run(self) -> list[str]:
        may_post = self._login.post is not None
        with suppress(*[Error] if may_post else []):  # a form's action may reject GET
            await self._page.goto(self._login.url, wait_until="domcontentloaded", timeout=0)
        form_urls: list[str] = []
        if may_post:
            await self._wait_for_network_idle()
            if not await find_visible_fields(self._page, self._login):
                await self._post_fields()
                form_urls.append(self._login.url)
        while fields := await self._wait_for_next_fields(has_submitted=bool(form_urls)):
            form_urls.append(self._page.url)
            for field in fields:
                await fill_field(field, self._login.fields[field.name].get_secret_value())
                self._unfilled_names.discard(field.name)
            await submit_form(fields)
        return form_urls

    async def _post_fields(self) -> None:
        """Submit a generated form, so that the browser follows the redirects and keeps the cookies."""
        values = {name: value.get_secret_value() for name, value in self._login.fields.items()}
        inputs = "".join(
            f'<input type="hidden" name="{escape(name)}" value="{escape(value)}">'
            for name, value in ((self._login.post or {}) | values).items()
        )
        if not self._page.url.startswith("http"):  # Chromium's error page
            await self._page.goto("about:blank")
        action = escape(self._login.url)
        await self._page.set_content(
            f'<form method="post" action="{action}" accept-charset="utf-8">{inputs}<button></button></form>'
        )
        await self._page.locator("button").dispatch_event("click")
        self._unfilled_names.clear()

    async def _wait_for_next_fields(self, *, has_submitted: bool) -> list[FormField]:
        """The fields to fill in next, or none once the login has worked. No field is submitted twice."""
        await self._wait_for_network_idle()
        deadline = monotonic() + _SUCCESS_CHECK_TIMEOUT
        while True:
            is_last_attempt = monotonic() > deadline
            with suppress(*[] if is_last_attempt else [Error]):  # the page may be navigating
                fields = await find_visible_fields(self._page, self._login)
                if any(field.is_text_input and field.name in self._unfilled_names for field in fields):
                    return fields
                is_conclusive = self._login.success or not self._unfilled_names
                cause = await self._get_failure_reason(fields, has_submitted)
                if cause is None and is_conclusive:
                    return []
                if is_last_attempt:
                    raise LoginError(await self._format_failure(cause, has_submitted))
            await self._wait_for_network_idle()

    async def _wait_for_network_idle(self) -> None:
        request_log, deadline = self._request_log, monotonic() + self._idle_timeout
        while monotonic() < deadline:
            count = len(request_log.exchanges)
            await asyncio.sleep(_NETWORK_IDLE_SECONDS)
            if count == len(request_log.exchanges) and all(
                exchange.status for exchange in request_log.pending
            ):
                return

    async def _get_failure_reason(self, fields: list[FormField], has_submitted: bool) -> str | None:
        """Why the current page does not indicate a successful login. None if it does."""
        page, check = self._page, self._login.success
        if not page.url.startswith("http"):
            return "the site did not respond"
        if check is None:
            text = await self._get_page_text()
            if fields and has_submitted:
                return "the form is still there"
            is_rejected = self._status >= 400 or (
                len(text) < _MAX_ERROR_PAGE_LENGTH and _ERROR_WORDS.search(text)
            )
            return "the site rejected the login" if is_rejected else None
        if check.url and not re2.search(check.url, page.url):
            return f"the URL does not match `{check.url}` (success.url)"
        if check.selector and not await page.locator(to_playwright_selector(check.selector)).count():
            return f"the page has no `{check.selector}` (success.selector)"
        if check.text and not await page.get_by_text(check.text).count():
            return f"the page does not contain `{check.text}` (success.text)"
        return None

    async def _get_page_text(self) -> str:
        return await self._page.locator(":root").inner_text()

    async def _format_failure(self, cause: str | None, has_submitted: bool) -> str:
        page, form = self._page, self._login.form
        if cause is None or not has_submitted:
            missing = ", ".join(f"`{name}`" for name in self._login.fields if name in self._unfilled_names)
            present = ", ".join(f"`{name}`" for name in (await list_field_names(page))[:20])
            form_description = f" in `{form}`" if form else ""
            cause = f"no field {missing} is shown{form_description}; the page has {present or 'none'}"
        details = [cause, _describe_network_error(self._request_log)]
        if page.url.startswith("http"):
            error_line = next(
                filter(_ERROR_WORDS.search, (await self._get_page_text()).splitlines()), ""
            ).strip()
            details += [
                f"it ended at {page.url} (HTTP {self._status})",
                error_line and f"the page says `{error_line}`",
            ]
        return "; ".join(filter(None, details))


def _describe_network_error(request_log: RequestLog) -> str | None:
    ignored_errors = (None, FetchError.CANCELLED, FetchError.ABANDONED)
    failed = [exchange for exchange in request_log.exchanges if exchange.error not in ignored_errors]
    if same_site_exchange := next(
        (
            exchange
            for exchange in failed
            if _get_registered_domain(exchange.url) == _get_registered_domain(request_log.url)
        ),
        None,
    ):
        return f"{same_site_exchange.url}: {describe_failure(same_site_exchange)}"
    return (
        f"another site, which may not matter, failed at {failed[0].url}: {describe_failure(failed[0])}"
        if failed
        else None
    )


def _get_registered_domain(url: str) -> str:
    return urls.get_registered_domain(urls.split_url(url).host)
