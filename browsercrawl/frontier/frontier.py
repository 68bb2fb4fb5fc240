"""The write interface of the frontier: leases, results, retries and worker registration."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from time import monotonic

from sqlalchemy import func, select

from browsercrawl.frontier import (
    host_outages,
    link_preview,
    manual_pages,
    outlinks,
    schema,
    speculative_requests,
)
from browsercrawl.frontier.database import Database, upsert_row
from browsercrawl.frontier.enqueue import Enqueuer
from browsercrawl.frontier.expired_links import requeue_referrers
from browsercrawl.frontier.leases import (
    RETRY_NOW,
    acquire_next_lease,
    close_registration,
    open_registration,
    register_worker,
    requeue_by_outcome,
    requeue_orphaned_urls,
    requeue_url,
    skip_idle_time,
    unregister_workers,
)
from browsercrawl.frontier.models import Finished, HostUsage, Lease, SkipCode, StoredRobots, Wait
from browsercrawl.frontier.outlinks import acquire_redirect_lease
from browsercrawl.frontier.reader import FrontierReader, retry_on_outage
from browsercrawl.frontier.schema import UrlState
from browsercrawl.frontier.serialization import make_exact_key
from browsercrawl.frontier.settings_update import apply_settings
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.frontier.yield_tracker import YieldTracker
from browsercrawl.model import Hop, Link, Outcome, PageResult, Verdict
from browsercrawl.policy.discovery_path import DiscoveryPath
from browsercrawl.policy.novelty import PageContent
from browsercrawl.policy.politeness import get_page_backoff
from browsercrawl.settings.model import Settings
from browsercrawl.settings.scope import Seed
from browsercrawl.util import urls
from browsercrawl.util.retry import RetryPolicy

_NO_USAGE = HostUsage()


class Frontier(FrontierReader):
    """One worker's connection: a context manager, for one thread at a time. Each call is one transaction."""

    def __init__(
        self,
        database_url: str,
        settings: Settings,
        worker_name: str = "",
        *,
        create: bool = True,
        retry_policy: RetryPolicy | None = None,
    ) -> None:
        self._settings, self._worker_name = settings, worker_name
        self._reset_caches()
        cluster = settings.cluster
        self.retry_policy = retry_policy or RetryPolicy(cluster.outage)
        self._database = self.retry_policy.call_with_retry(
            lambda: Database(
                database_url, writable=True, create=create, idle_transaction_timeout=cluster.lease
            )
        )
        self.finished_count = 0
        """The number of leases that this worker has finished."""

    def _reset_caches(self) -> None:
        self._enqueuer = Enqueuer(self._settings)
        self._yield_tracker = YieldTracker(self._enqueuer.scope)

    @contextmanager
    def _begin_transaction(self, *, durable: bool = False, write_lock: bool = True) -> Iterator[Transaction]:
        # After an outage, the other workers get half a lease period to reconnect and renew their leases.
        expire_leases = monotonic() - self._database.last_outage_time > self._settings.cluster.lease / 2
        try:
            with self._database.begin_write(durable=durable) as connection:
                transaction = Transaction(
                    connection, self._settings, write_lock=write_lock, expire_leases=expire_leases
                )
                yield transaction
                transaction.flush()
        except BaseException:
            self._reset_caches()  # they may hold rolled-back rows
            raise

    @retry_on_outage
    def add_seeds(self, seeds: list[Seed]) -> None:
        with self._begin_transaction(durable=True) as transaction:
            self._enqueuer.enqueue_paths(transaction, map(DiscoveryPath.from_seed, seeds))

    @retry_on_outage
    def add_sitemaps(self, sitemap_urls: list[str], via: str, cookie_state: str = "") -> None:
        """Queue sitemaps. Politeness applies to them, but they do not count as pages."""
        links = [Link(url, Hop.PREREQUISITE) for url in sitemap_urls]
        with self._begin_transaction() as transaction:
            outlinks.enqueue_sitemaps(transaction, self._enqueuer, via, links, cookie_state)

    @retry_on_outage
    def acquire_lease(self, preferred_hosts: Collection[str] = ()) -> Lease | Wait | Finished:
        """Lease the next URL. Ready `preferred_hosts` have priority, unless the crawl has a limit."""
        result = self._acquire_next_lease(preferred_hosts, write_lock=False)
        return self._acquire_next_lease(preferred_hosts, write_lock=True) if result is RETRY_NOW else result

    def _acquire_next_lease(
        self, preferred_hosts: Collection[str], *, write_lock: bool
    ) -> Lease | Wait | Finished:
        with self._begin_transaction(write_lock=write_lock) as transaction:
            return acquire_next_lease(
                transaction, self._enqueuer, self._yield_tracker, self._worker_name, preferred_hosts
            )

    @retry_on_outage
    def mark_started(self, lease: Lease) -> None:
        """Record that the request was sent. The host's delay counts from this time."""
        with self._begin_transaction(write_lock=False) as transaction:
            host = transaction.lock_host(lease.host)
            host.last_start = transaction.now
            if host.starting == lease.url_id:
                host.starting = None

    @retry_on_outage
    def filter_accepted_links(self, lease: Lease, links: list[Link]) -> list[Link]:
        with self._begin_transaction() as transaction:
            row = transaction.get_leased_row(lease)
            return link_preview.filter_accepted_links(transaction, self._enqueuer, row, links) if row else []

    @retry_on_outage
    def claim_speculative_request(self, url: str, page_id: int | None) -> bool | Wait:
        with self._begin_transaction() as transaction:
            return speculative_requests.claim_request(transaction, url, page_id)

    @retry_on_outage
    def release_speculative_request(self, url: str, backoff: float) -> None:
        with self._begin_transaction() as transaction:
            speculative_requests.release_request(transaction, url, backoff)

    @retry_on_outage
    def follow_redirect(self, lease: Lease, url: str, cookie_state: str = "") -> Lease | Verdict:
        """Return a lease on the redirect target `url`, or a verdict on following it without a lease."""
        with self._begin_transaction() as transaction:
            if row := transaction.get_leased_row(lease):
                return acquire_redirect_lease(transaction, self._enqueuer, row, url, cookie_state)
            return Verdict(False, "the lease has expired")

    @retry_on_outage
    def add_sitemap_entries(self, lease: Lease, links: Collection[Link]) -> None:
        """Check a batch of a sitemap's entries against the scope, and queue the allowed ones."""
        with self._begin_transaction() as transaction:
            outlinks.enqueue_sitemap_entries(
                transaction, self._enqueuer, lease.candidate.url, links, lease.cookie_state
            )

    @retry_on_outage
    def finish_lease(
        self,
        lease: Lease,
        result: PageResult | None,
        links: Collection[Link] = (),
        usage: HostUsage = _NO_USAGE,
        content: PageContent | None = None,
        cookie_state: str = "",
    ) -> bool:
        """Store `result` and queue `links`, which inherit `cookie_state`. False if the lease was lost.

        If links are dropped, a note is added to `result`. The page's `content` is used for trap detection.
        For a sitemap, only `result.reason` is stored.
        """
        with self._begin_transaction(durable=True) as transaction:
            row = transaction.get_leased_row(lease)
            if row is None:
                return False
            transaction.update_elapsed_time()
            _record_host_usage(transaction, row, result, usage)
            if row.is_sitemap:
                error_message = result.reason.replace("\0", "") if result else None
                transaction.set_url_state(row, UrlState.DONE, reason=error_message or None)
            else:
                transaction.set_url_state(row, UrlState.DONE)
                text, unfinished_count = content.text if content else "", transaction.unfinished_count
                outlinks.enqueue_page_links(
                    transaction, self._enqueuer, row, result, links, text, cookie_state
                )
                if content:
                    is_leaf = transaction.unfinished_count <= unfinished_count
                    self._yield_tracker.record_page(transaction, row, content, links, is_leaf=is_leaf)
                if result is not None:
                    transaction.add_result(row, result)
            self.finished_count += 1
            if self._settings.bucket:
                pending_upload = {"id": row.id, "worker": self._worker_name, "serial": self.finished_count}
                upsert_row(transaction.connection, schema.pending_uploads, **pending_upload)
            return True

    @retry_on_outage
    def mark_uploaded(self, worker_name: str, page_count: int = sys.maxsize) -> None:
        """Record that the WARC records of the worker's first `page_count` pages are in the bucket."""
        table = schema.pending_uploads
        with self._begin_transaction(durable=True) as transaction:
            transaction.connection.execute(
                table.delete().where(table.c.worker == worker_name, table.c.serial <= page_count)
            )

    @retry_on_outage
    def skip_url(self, lease: Lease, reason: str, code: SkipCode | None = None) -> None:
        """Drop a URL without fetching it or delaying its host. `reason` is for users, `code` for logic."""
        with self._begin_transaction() as transaction:
            if row := transaction.get_leased_row(lease):
                reason = reason.replace("\0", "")  # PostgreSQL rejects NUL in text
                transaction.set_url_state(row, UrlState.SKIPPED, reason=reason, skip_code=code)

    @retry_on_outage
    def schedule_retry(self, lease: Lease, *, is_host_error: bool, retry_after: float | None = None) -> bool:
        """Queue the URL again after a backoff. False if no attempt is left: the caller must finish it."""
        with self._begin_transaction() as transaction:
            row = transaction.get_leased_row(lease)
            if row is None:
                return True
            host = transaction.lock_host(row.host)
            settings = transaction.get_host_settings(host)
            if is_host_error or retry_after is not None:
                host.record_failure(settings, transaction.now, retry_after, is_new_page=not row.attempts)
            delay = None
            if host.paused is None and lease.attempt < settings.pace.attempts:
                delay = get_page_backoff(settings.pace, lease.attempt)
            elif host.paused is None and is_host_error:
                delay = host_outages.get_probe_delay(transaction, row)
            if delay is None:
                if is_host_error:
                    host_outages.defer_until_recovery(transaction, row)
                transaction.update_url(row, attempts=lease.attempt)
                return False
            transaction.set_url_state(
                row, UrlState.RETRY_WAIT, attempts=lease.attempt, due=transaction.now + delay
            )
            return True

    @retry_on_outage
    def release_lease(self, lease: Lease) -> None:
        """Return the URL to the queue without counting an attempt."""
        with self._begin_transaction() as transaction:
            if row := transaction.get_leased_row(lease):
                transaction.set_url_state(row, UrlState.QUEUED)

    @retry_on_outage
    def send_heartbeat(self, leases: Collection[Lease] = ()) -> bool:
        """Renew the registration and `leases` for `cluster.lease` seconds. False if workers may not join."""
        with self._begin_transaction() as transaction:
            for row in filter(None, map(transaction.get_leased_row, leases)):
                transaction.update_url(row, due=transaction.lease_expiry)
            return register_worker(transaction, self._worker_name)

    @retry_on_outage
    def unregister_workers(self, name_prefix: str) -> None:
        """Remove workers that have exited, and requeue the URLs that they did not finish or upload."""
        with self._begin_transaction(durable=True) as transaction:
            unregister_workers(transaction, name_prefix)

    @retry_on_outage
    def close_registration(self) -> bool:
        """Reject new workers until `open_registration`. False if a worker is still registered."""
        with self._begin_transaction(durable=True) as transaction:
            return close_registration(transaction)

    @retry_on_outage
    def open_registration(self) -> None:
        """Allow workers to join."""
        with self._begin_transaction() as transaction:
            open_registration(transaction)

    @retry_on_outage
    def update_result(self, result: PageResult) -> None:
        """Replace the result that is stored for this URL."""
        with self._begin_transaction(durable=True) as transaction:
            for row in _get_page_rows(transaction, result.url):
                transaction.remove_result(row)
                transaction.add_result(row, result)

    @retry_on_outage
    def add_manual_result(self, result: PageResult) -> int | None:
        """Store a page that a person browsed. Returns its URL's ID, or None if an earlier result is kept."""
        with self._begin_transaction(durable=True) as transaction:
            return manual_pages.add_manual_result(transaction, self._enqueuer, result)

    @retry_on_outage
    def requeue_urls(self, page_urls: Collection[str]) -> None:
        """Queue the finished pages with these URLs again."""
        with self._begin_transaction(durable=True) as transaction:
            for url in page_urls:
                for row in _get_page_rows(transaction, url):
                    requeue_url(transaction, row)

    @retry_on_outage
    def pause_host(self, host: str, reason: str) -> None:
        """Pause `host` until its pause expires or the next run. The crawl can finish with its URLs queued."""
        with self._begin_transaction() as transaction:
            transaction.lock_host(host).paused = reason

    @retry_on_outage
    def store_robots(self, origin: str, robots: StoredRobots, crawl_delay: float | None) -> None:
        name = urls.split_url(origin).authority
        row = robots._asdict() | {"fetched": robots.fetched.timestamp(), "crawl_delay": crawl_delay}
        max_delay_query = select(func.max(schema.robots.c.crawl_delay)).where(schema.robots.c.host == name)
        with self._begin_transaction() as transaction:
            upsert_row(transaction.connection, schema.robots, origin=origin, host=name, **row)
            transaction.lock_host(name).crawl_delay = transaction.connection.scalar(max_delay_query) or 0.0

    @retry_on_outage
    def recover_queue(self, retry_outcomes: Collection[Outcome] = ()) -> None:
        """Start a run: revoke dead workers' leases, unpause hosts, requeue pages with `retry_outcomes`."""
        with self._begin_transaction(durable=True) as transaction:
            skip_idle_time(transaction)
            requeue_orphaned_urls(transaction)
            if Outcome.FAILED in retry_outcomes:
                requeue_referrers(transaction, self._enqueuer)
            requeue_by_outcome(transaction, retry_outcomes)
            apply_settings(transaction, self._enqueuer)

    @retry_on_outage
    def update_settings(self, settings: Settings) -> int:
        """Apply new settings to the queue. Returns the number of queued URLs that they exclude."""
        self._settings = settings
        self._reset_caches()
        with self._begin_transaction(durable=True) as transaction:
            return apply_settings(transaction, self._enqueuer)


def _get_page_rows(transaction: Transaction, url: str) -> list[UrlRow]:
    query = select(schema.results.c.url_id).where(schema.results.c.key == make_exact_key(url))
    return [transaction.get_url_row(url_id) for url_id in transaction.connection.scalars(query).all()]


def _record_host_usage(
    transaction: Transaction, row: UrlRow, result: PageResult | None, usage: HostUsage
) -> None:
    host = transaction.lock_host(row.host)
    settings = transaction.get_host_settings(host)
    host.add_usage(usage, settings, transaction.now)
    transaction.counts.bytes += usage.bytes
    if result is not None and result.status and result.outcome is Outcome.BLOCKED:
        host.record_failure(settings, transaction.now, None, is_new_page=not row.attempts)
    elif _is_host_responding(result, usage):
        host.failures = 0
        host_outages.requeue_deferred(transaction, row.host)
    if host.starting == row.id:  # `mark_started` was not called, but a request may have been sent
        host.last_start = transaction.now


def _is_host_responding(result: PageResult | None, usage: HostUsage) -> bool:
    if result is None:
        return usage.bytes > 0
    return result.status is not None and result.status < 500 and result.status != 429
