"""Crawls HTML that a function generates, through the real parser and a real frontier."""

import random
import string
from urllib.parse import parse_qsl, urlsplit

from browsercrawl.extract.html import read_html_text
from browsercrawl.model import Exchange
from browsercrawl.policy.novelty import collect_page_content
from tests.frontier.harness import make_result

ORIGIN = "http://a.test"
_TEMPLATE = "<nav><a href='/'>Home</a></nav><main>{}</main><footer>All rights reserved.</footer>"


def make_links(targets, label="link"):
    return "".join(f'<a href="{target}">{label}</a> ' for target in targets)


def make_prose(seed, word_count=12):
    generator = random.Random(str(seed))
    words = ("".join(generator.choices(string.ascii_lowercase, k=6)) for _ in range(word_count))
    return " ".join(words)


def parse_query(target):
    return dict(parse_qsl(urlsplit(target).query))


def crawl_html(frontiers, get_body, max_pages=1500):
    """Returns the request targets in order. The `frontiers` take turns, as workers do."""
    targets = []
    while len(targets) < max_pages:
        frontier = frontiers[len(targets) % len(frontiers)]
        if not (lease := frontier.start_next()):
            break
        url, result = lease.candidate.url, make_result(lease)
        targets.append(url.removeprefix(ORIGIN))
        rendering = read_html_text(_TEMPLATE.format(get_body(targets[-1])), url)
        content = collect_page_content(result, Exchange(url, "GET", None, status=200), rendering, [])
        frontier.finish_lease(lease, result, rendering.links, content=content)
    return targets
