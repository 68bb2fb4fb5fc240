"""robots.txt rules (RFC 9309), and `nofollow` in meta tags and X-Robots-Tag headers.

Protego builds the groups and matches the rules. Its input is normalized first, because it deviates from the
RFC. tests/policy/test_robots.py lists each deviation, and fails once Protego has fixed one.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from protego import Protego

from browsercrawl.model import Verdict
from browsercrawl.util import urls

MAX_ROBOTS_BYTES = 1024 * 1024

_DIRECTIVE_LINE = re.compile(
    r"\s*(?:(?P<agent>user[- ]?agent)|(?P<allow>allow)|(?P<disallow>diss?all?ow)|(?P<delay>crawl[- ]delay)"
    r"|(?P<sitemap>site-?map))\s*[:\s]",
    re.IGNORECASE | re.ASCII,
)
_PRODUCT_TOKEN = re.compile(r"\*(?!\S)|[\w.-]*")
_NUMBER = re.compile(r"\d+(\.\d*)?|\.\d+")
_ESCAPED_DELIMITER = re.compile(r"(%2F|%3F)", re.IGNORECASE)
_ENCODED_END, _ENCODED_WILDCARD = "_zz", "***"
_MAX_QUOTED_LENGTH = 200
_DIRECTIVES_WITH_VALUES = {"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"}


class _Directive(NamedTuple):
    name: str  # a group name in _DIRECTIVE_LINE
    value: str


class RobotsRules:
    """The rules of one origin's robots.txt for the user agents in `tokens`.

    A `status` of None means that the request failed without a response.
    """

    def __init__(self, status: int | None, body: bytes, tokens: list[str]) -> None:
        self.unreachable = status is None or status >= 500 or status == 429
        directives = list(_parse_directives(body)) if status is not None and 200 <= status < 300 else []
        self.sitemaps = [value for name, value in directives if name == "sitemap" and value]
        named_agents = {value for name, value in directives if name == "agent"}
        self._agents = named_agents.intersection(map(str.lower, tokens)) or {"*"}
        self.crawl_delay = max(_iter_crawl_delays(directives, self._agents), default=None)
        self._original_patterns: dict[str, str] = {}
        self._parser = Protego.parse("\n".join(self._iter_parser_lines(directives)))

    def _iter_parser_lines(self, directives: list[_Directive]) -> Iterator[str]:
        """Omits other directives, since Protego would end a list of User-agent lines at them."""
        for name, value in directives:
            if name == "agent":  # Protego compares names by prefix. It skips a group that has no name.
                yield "User-agent: *" if value in self._agents else "User-agent:"
            elif name in ("allow", "disallow"):
                for encoded in _encode_pattern(value):
                    self._original_patterns.setdefault(encoded, value)
                    yield f"{name}: {encoded}"

    def check_url(self, url: str) -> Verdict:
        parts = urls.split_url(url)
        if parts.path == "/robots.txt":
            return Verdict(True, "robots.txt itself may always be fetched")
        if self.unreachable:
            return Verdict(False, "robots.txt could not be read, which forbids everything")
        target = f"/{_encode_octets(parts.path)}{_encode_octets(parts.query, in_query=True)}{_ENCODED_END}"
        if self._parser.can_fetch(target, "*"):
            return Verdict(True, "robots.txt allows it")
        pattern, agents = self._get_deciding_pattern(target), ", ".join(sorted(self._agents))
        return Verdict(False, f'robots.txt says "Disallow: {pattern}" to User-agent: {agents}')

    def _get_deciding_pattern(self, target: str) -> str:
        """Protego has no public API for this. It keeps its rules in order of precedence."""
        rules = self._parser._user_agents["*"]._rules
        encoded = next(rule.value._pattern for rule in rules if rule.value.match(target))
        pattern = self._original_patterns[encoded][:_MAX_QUOTED_LENGTH]
        return pattern.encode(errors="surrogateescape").decode(errors="replace")


def _parse_directives(body: bytes) -> Iterator[_Directive]:
    if len(body) >= MAX_ROBOTS_BYTES:  # drop the last line: a truncated pattern would match other URLs
        body = body[: max(body.rfind(end, 0, MAX_ROBOTS_BYTES) for end in (b"\n", b"\r")) + 1]
    for line in re.findall(r"(?m)(?:^|\r)([^\r\n#]+)", body.decode("utf-8-sig", "surrogateescape")):
        if (match := _DIRECTIVE_LINE.match(line)) and (name := match.lastgroup):
            value = line[match.end() :].strip()
            yield _Directive(name, _PRODUCT_TOKEN.findall(value.lower())[0] if name == "agent" else value)


def _iter_crawl_delays(directives: list[_Directive], agents: set[str]) -> Iterator[float]:
    """A Crawl-delay applies to the last run of User-agent lines. Protego would keep only the last value."""
    is_addressed = False
    group_directives = (directive for directive in directives if directive.name != "sitemap")
    for name, run in groupby(group_directives, key=lambda directive: directive.name):
        values = [directive.value for directive in run]
        if name == "agent":
            is_addressed = not agents.isdisjoint(values)
        elif name == "delay" and is_addressed:
            yield from (float(match[0]) for match in map(_NUMBER.match, values) if match)


def _encode_octets(text: str, *, in_query: bool = False) -> str:
    """Encode each octet as three characters that Protego does not rewrite.

    Otherwise it would equate "?" with "%3F", add rules for index.html and "$", and rank the patterns by
    their escaped length.
    """
    pieces = _ESCAPED_DELIMITER.split(text.replace("/", "%2F") if in_query else text)  # equal in a query
    return "".join(
        f"-{piece[1:].lower()}"
        if index % 2
        else "".join(f"_{octet:02x}" for octet in unquote_to_bytes(piece.encode(errors="surrogateescape")))
        for index, piece in enumerate(pieces)
    )


def _encode_pattern(pattern: str) -> list[str]:
    """Returns two encodings if the text after the last wildcard can match in the path or in the query."""

    def encode_parts(path: str, query: str) -> str:
        encoded_path = _ENCODED_WILDCARD.join(map(_encode_octets, path.split("*")))
        encoded_query = _ENCODED_WILDCARD.join(
            _encode_octets(part, in_query=True) for part in query.split("*")
        )
        return f"/{encoded_path}{encoded_query}{_ENCODED_END if pattern.endswith('$') else ''}"

    if not pattern:
        return [""]
    path, question_mark, query = pattern.removesuffix("$").partition("?")
    prefix, wildcard, suffix = path.rpartition("*")
    if wildcard and "/" in suffix and not question_mark:
        return [encode_parts(path, ""), encode_parts(prefix + wildcard, suffix)]
    return [encode_parts(path, question_mark + query)]


def has_nofollow(meta: list[tuple[str, str]], x_robots_tags: list[str], tokens: list[str]) -> bool:
    """Whether a `nofollow` directive addresses all robots, or one of `tokens`.

    `meta` holds each meta tag's name and content, `x_robots_tags` the value of each header line.
    """
    own_agents = {"robots", *(token.lower() for token in tokens)}
    directives = [(name.strip().lower(), item) for name, content in meta for item in content.split(",")]
    for value in x_robots_tags:
        agent = "robots"
        for item in value.split(","):
            name, colon, rest = item.strip().lower().partition(":")
            if colon and " " not in name.strip() and name not in _DIRECTIVES_WITH_VALUES:
                agent, item = name.strip(), rest
            directives.append((agent, item))
    return any(agent in own_agents and _is_nofollow_directive(item.lower()) for agent, item in directives)


def _is_nofollow_directive(directive: str) -> bool:
    return directive.strip() == "none" or "nofollow" in re.split(r"[\s;]+", directive)
