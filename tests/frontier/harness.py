"""Crawls simulated sites through a real frontier."""

from browsercrawl.frontier.frontier import Frontier
from browsercrawl.frontier.models import Finished, HostUsage, Lease, Wait
from browsercrawl.model import Link, Outcome, PageResult
from browsercrawl.policy.novelty import PageContent
from browsercrawl.policy.scope import Scope
from browsercrawl.settings.model import Settings
from browsercrawl.util.urls import normalize_url


class FakeClock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def read_time(self):
        self.now += 0.0001
        return self.now

    def get_julian_day(self, _now):
        return self.read_time() / 86400 + 2440587.5


def make_result(lease, outcome=Outcome.COMPLETE, status=200, **fields):
    return PageResult(lease.candidate.url, "2027-01-15T08:00:00Z", outcome, status, **fields)


class FrontierHarness(Frontier):
    def __init__(self, database_url, clock, seeds, values):
        worker = values.pop("worker", "")
        seeds = [seed if isinstance(seed, dict) else {"url": seed} for seed in seeds]
        self.settings = Settings.model_validate({"seeds": seeds, "delay": 0, **values})
        self.clock = clock
        self.finished = None
        super().__init__(database_url, self.settings, worker)
        self.recover_queue()
        self.add_seeds(self.settings.seeds)

    def start_next(self):
        """Acquire and start the next lease, advancing the clock through any wait. None when finished."""
        while isinstance(result := self.acquire_lease(), Wait):
            self.clock.now += result.seconds
        if isinstance(result, Finished):
            self.finished = result
            return None
        self.mark_started(result)
        return result

    def finish_page(self, lease, *references, text="", **usage):
        links = [Link(normalize_url(reference, lease.candidate.url)) for reference in references]
        return self.finish_lease(
            lease, make_result(lease), links, HostUsage(**usage), PageContent(text) if text else None
        )

    def crawl_site(self, site):
        """Returns the URLs visited. `site` gives a URL's links as a list, or its redirect as a string."""
        get_response = site if callable(site) else lambda url: site.get(url, [])
        visited = []
        while lease := self.start_next():
            while isinstance(lease, Lease):
                visited.append(lease.candidate.url)
                response = get_response(lease.candidate.url)
                if isinstance(response, list):
                    self.finish_page(lease, *response)
                    break
                target = normalize_url(response, lease.candidate.url)
                source, lease = lease, self.follow_redirect(lease, target)
                self.finish_lease(source, make_result(source, status=302, redirect=target))
        return visited

    def get_history(self, url):
        return self.get_url_history(url, Scope(self.settings))
