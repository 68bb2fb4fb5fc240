"""Prometheus metrics for a crawl. `prometheus_client` is imported only if `monitor.port` is set."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from browsercrawl.crawl.events import Event, Observer
from browsercrawl.errors import UsageError
from browsercrawl.frontier.models import Counts
from browsercrawl.model import Outcome, PageResult
from browsercrawl.settings.sections import MonitorSettings


class MetricsObserver(Observer):
    """`worker_*` metrics count this command's work. `crawl_*` metrics are equal on all workers."""

    def __init__(self, observer: Observer) -> None:
        from prometheus_client import CollectorRegistry, Counter, Gauge

        self._observer = observer
        self.registry = registry = CollectorRegistry()

        def make_gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(f"browsercrawl_crawl_{name}", description, labels, registry=registry)

        def make_counter(name: str, description: str, label: str) -> Counter:
            return Counter(f"browsercrawl_worker_{name}", description, [label], registry=registry)

        self._worker_pages = make_counter("pages", "Pages that this worker has finished.", "outcome")
        self._events = make_counter("events", "Events that this worker has logged.", "level")
        self._pages = make_gauge("pages", "Finished pages.", "outcome")
        self._gauges = {
            "queued": make_gauge("queued", "URLs that are waiting."),
            "active": make_gauge("in_flight", "URLs that are being fetched."),
            "bytes": make_gauge("bytes", "Bytes downloaded."),
            "seconds": make_gauge("seconds", "Time spent crawling."),
        }
        self._updated = make_gauge(
            "updated_timestamp_seconds", "When the crawl metrics were last read from the database."
        )
        for outcome in Outcome:
            self._worker_pages.labels(outcome)

    def on_page(self, page: PageResult) -> None:
        if not page.redirect:
            self._worker_pages.labels(page.outcome).inc()
        self._observer.on_page(page)

    def on_event(self, event: Event) -> None:
        self._events.labels(event.level).inc()
        self._observer.on_event(event)

    def on_progress(self, counts: Counts) -> None:
        for outcome in Outcome:
            self._pages.labels(outcome).set(getattr(counts, outcome))
        for name, gauge in self._gauges.items():
            gauge.set(getattr(counts, name))
        self._updated.set_to_current_time()
        self._observer.on_progress(counts)


@contextmanager
def serve_metrics(settings: MonitorSettings, observer: Observer) -> Iterator[Observer]:
    """Yield an observer that updates the metrics and forwards to `observer`."""
    if settings.port is None:
        yield observer
        return
    from browsercrawl.crawl.cluster.metrics_server import MetricsServer

    metrics = MetricsObserver(observer)
    try:
        server = MetricsServer(settings, metrics.registry)
    except OSError as error:
        raise UsageError(
            f"Cannot serve metrics on {settings.address} port {settings.port}: {error.strerror}. "
            "Choose another monitor.port or monitor.address."
        ) from None
    with server:
        Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield metrics
        finally:
            server.shutdown()
