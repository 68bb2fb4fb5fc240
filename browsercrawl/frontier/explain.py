"""Explains what a crawl did with a URL, or what a job would do: the output of `browsercrawl why`."""

from dataclasses import dataclass, field

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.subresources import Subresource, find_requesters
from browsercrawl.frontier.leases import get_reached_crawl_limit
from browsercrawl.frontier.models import UrlHistory
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.frontier.schema import PRUNED_URL, UrlState
from browsercrawl.model import Candidate, FetchError, Hop, Outcome, PageResult, Verdict
from browsercrawl.policy.discovery_path import DEFAULT_SEED_OPTIONS, DiscoveryPath, select_best_decision
from browsercrawl.policy.robots import RobotsRules
from browsercrawl.policy.scope import Scope
from browsercrawl.policy.seed_prefixes import SeedPrefixes
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls
from browsercrawl.util.dates import format_date
from browsercrawl.util.formatting import truncate_list

_MAX_LISTED_PAGES = 10
_BLOCKING_ERRORS = (FetchError.EXCLUDED, FetchError.WOULD_CHANGE, FetchError.PRIVATE_ADDRESS)


@dataclass(frozen=True)
class Account:
    """The explanation for one URL. The class and its fields are named in the console's HTTP API."""

    url: str
    state: str
    reason: str
    details: list[str] = field(default_factory=list)
    hop_path: str = ""
    trail: list[str] = field(default_factory=list)  # the chain of referrers, starting at the seed


def explain_url_for_job(settings: Settings, link: Candidate) -> Account:
    """Predict the decision for `link` from the settings alone."""
    prefixes = SeedPrefixes.from_seeds(settings)
    scope = Scope(settings, prefixes)
    is_seed = any(seed.url == link.url for seed in settings.seeds)
    verdict = scope.check_candidate(Candidate(link.url)) if is_seed else _evaluate_link(scope, prefixes, link)
    if not verdict.allowed:
        return Account(link.url, "refused", verdict.reason)
    details = _describe_exclusions(scope, link.url)
    if settings.for_url(link.url).robots != "ignore":
        details.append("robots.txt was not checked, and may forbid it")
    return Account(link.url, "accepted", verdict.reason, details)


def explain_url_in_crawl(
    frontier: FrontierReader, settings: Settings, link: Candidate, archive: Archive
) -> Account:
    """Report what the crawl did with `link`, or predict the decision if it never discovered the URL."""
    prefixes = frontier.load_scope_prefixes()
    scope = Scope(settings, prefixes)
    history = frontier.get_url_history(link.url, scope)
    is_page = history is not None and (history.result is not None or history.state == UrlState.DONE)
    if not is_page and (explanation := _explain_subresource(frontier, scope, archive, link.url)):
        if history:
            explanation.details.append(f"as a link, it is {history.state}: {history.reason}")
        return explanation
    if history is None:
        verdict = _evaluate_link(scope, prefixes, link)
        verdict = (verdict.allowed and _get_robots_rejection(frontier, settings, link.url)) or verdict
        prediction = f"a link to it would be {'accepted' if verdict.allowed else 'refused'}: {verdict.reason}"
        return Account(link.url, "not met", "no link that the crawl followed leads to it", [prediction])

    details = (
        [] if history.url in (link.url, PRUNED_URL) else [f"it counts as the same page as {history.url}"]
    )
    state = history.state
    if history.result is not None:
        state = history.result.outcome
        details += _describe_result(history.result) + _describe_exclusions(scope, history.url)
    elif state == UrlState.DONE:
        state = "read"
        details.append("it was read for its links, and not stored as a page")
    elif state in (UrlState.QUEUED, UrlState.RETRY_WAIT):
        state = UrlState.QUEUED
        details += _describe_blockers(history, get_reached_crawl_limit(frontier.get_counts(), settings))
    elif state == UrlState.SKIPPED:
        for cut in frontier.list_cut_patterns():
            if cut.reason == history.reason:
                details += [
                    f"{cut.counts_text}, such as {cut.example}",
                    f"to fetch them, resume with {cut.option}",
                ]
    return Account(link.url, state, history.reason, details, history.hop_path, history.referrers)


def _explain_subresource(
    frontier: FrontierReader, scope: Scope, archive: Archive, url: str
) -> Account | None:
    """Report which pages requested `url` and the results. None if the crawl never requested it."""
    resource_url = urls.strip_fragment(url)
    requesters = find_requesters(archive, resource_url)
    captures = archive.history(resource_url)
    details = [f"archived with status {entry.status} at {format_date(entry.date)}" for entry in captures[-1:]]
    if not requesters:
        reason = "it was requested by the crawler itself, or by a page that has no resource list"
        return Account(url, "requested", reason, details) if captures else None

    # List first the pages whose request reached the proxy and succeeded.
    page_urls = sorted(requesters, key=lambda page: (requesters[page].cached, not requesters[page].succeeded))
    lines = [f"{page_url}: {_describe_request(requesters[page_url])}" for page_url in page_urls]
    details += truncate_list(_MAX_LISTED_PAGES, lines)
    page_url = page_urls[0]
    reason = f"it is a subresource of {page_url}"
    if len(page_urls) > 1:
        reason += f", one of {len(page_urls):,} pages that requested it"
    page = frontier.get_url_history(page_url, scope)
    hop_path, referrers = (page.hop_path, page.referrers) if page else ("", [])
    state = _get_request_state(requesters[page_url])
    return Account(url, state, reason, details, hop_path + Hop.EMBED, [*referrers, page_url])


def _get_request_state(request: Subresource) -> str:
    if request.succeeded:
        return Outcome.COMPLETE
    is_blocked = request.has_error(*_BLOCKING_ERRORS)
    return Outcome.BLOCKED if is_blocked else Outcome.FAILED


def _describe_request(request: Subresource) -> str:
    if request.cached:
        return "loaded from the browser's cache"
    status = f"status {request.status}" if request.status else ""
    return ", ".join(filter(None, [request.method, status, request.mime, request.error]))


def _evaluate_link(scope: Scope, prefixes: SeedPrefixes, link: Candidate) -> Verdict:
    """Return the most permissive verdict over all seeds that `link` may descend from."""
    all_seed_options = prefixes.seed_options or [DEFAULT_SEED_OPTIONS]
    return select_best_decision(
        [
            scope.evaluate_path(
                DiscoveryPath(link.url, link.via, link.hop_path, link.hops_outside, seed_options)
            )
            for seed_options in all_seed_options
        ]
    ).verdict


def _get_robots_rejection(frontier: FrontierReader, settings: Settings, url: str) -> Verdict | None:
    stored_robots = frontier.get_robots(urls.split_url(url).origin)
    if stored_robots is None or settings.for_url(url).robots == "ignore":
        return None
    verdict = RobotsRules(stored_robots.status, stored_robots.body, settings.robots_tokens).check_url(url)
    return None if verdict.allowed else verdict


def _describe_exclusions(scope: Scope, url: str) -> list[str]:
    messages = {
        "it is scanned for links, but not stored (links.do_not_store)": not scope.should_store(url),
        "its links are not followed (follow_links, links.do_not_follow)": not scope.should_follow_links(url),
    }
    return [message for message, applies in messages.items() if applies]


def _describe_result(result: PageResult) -> list[str]:
    status_text = f"status {result.status}" if result.status else "no response"
    redirect = f", redirecting to {result.redirect}" if result.redirect else ""
    return [f"{status_text} at {result.ts}{redirect}", *filter(None, [result.reason]), *result.notes]


def _describe_blockers(history: UrlHistory, limit: str | None) -> list[str]:
    blockers = [f"attempts so far: {history.attempts}"] if history.attempts else []
    if limit:
        blockers.append(f"the crawl reached its limit: {limit}")
    if history.host and history.host.limit:
        blockers.append(f"its host reached its limit: {history.host.limit}")
    if history.host and history.host.paused:
        blockers.append(f"its host is paused: {history.host.paused}")
    return blockers
