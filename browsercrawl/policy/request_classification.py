"""Classifies a request as a read or a write from its content alone, for `WritePolicy`."""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from ruamel.yaml import YAML

from browsercrawl.policy.action_urls import parse_url
from browsercrawl.util import urls

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "QUERY"})

_MAX_INSPECTED_BYTES = 1 << 20
_GRAPHQL_TOKEN = re.compile(r'"""(?:\\"""|.)*?(?:"""|\Z)|"(?:\\.|[^"\\])*"?|#[^\n\r]*|[{}()]|\w+', re.DOTALL)
_MULTIPART_FIELD = re.compile(r'; name="([^"\r\n]*)"\r\n\r\n([^\r\n]*)')
_GRAPHQL_READS = {"query", "subscription", "fragment"}


class OutgoingRequest(NamedTuple):
    method: str
    url: str
    body: bytes = b""
    is_navigation: bool = False
    method_override: str = ""  # the X-HTTP-Method-Override header


def is_known_read(request: OutgoingRequest) -> bool:
    """Whether a POST is a GraphQL query, or matches one of the known reads."""
    if request.method != "POST" or len(request.body) > _MAX_INSPECTED_BYTES:
        return False
    text = request.body.decode(errors="replace")
    path = urls.split_url(request.url).path
    return _is_graphql_read(_parse_body(text)) or any(
        re.search(rule["path"], path) and re.search(rule.get("body", ""), text)
        for rule in _load_known_reads()["requests"]
    )


def has_action_name(request: OutgoingRequest) -> bool:
    """Whether the URL, a parameter or a method override says that the request changes something."""
    patterns, parts = _load_known_reads(), urls.split_url(request.url)
    if request.method in SAFE_METHODS and parse_url(request.url).is_static_file:
        return False
    if re.search(patterns["actions"], unquote(parts.path + parts.query)):
        return True
    parameters = _get_parameters(request)
    override = request.method_override or str(parameters.get("_method", ""))
    if override and override.upper() not in {*SAFE_METHODS, "POST"}:
        return True
    return any(
        re.search(patterns["actions"], f"?{name}={parameters[name]}")
        for name in ("action", "do", "op", "cmd", "task")
        if name in parameters
    )


def is_graphql_mutation(request: OutgoingRequest) -> bool:
    query = _get_parameters(request).get("query")
    return isinstance(query, str) and re.match(r"\s*mutation\b[^{]*\{", query) is not None


def is_listing_request(request: OutgoingRequest) -> bool:
    """Whether a request has a paging parameter, or goes to an endpoint named for reading."""
    patterns = _load_known_reads()
    return bool(re.search(patterns["listing_paths"], urls.split_url(request.url).path)) or any(
        re.fullmatch(patterns["paging_parameters"], name) for name in _get_parameters(request)
    )


def is_read_message(message: bytes) -> bool:
    """Whether a WebSocket message is a GraphQL query or subscription, or a keep-alive."""
    if len(message) > _MAX_INSPECTED_BYTES:
        return False
    text = message.decode(errors="replace")
    match _parse_body(text):
        case {"type": "subscribe" | "start", "payload": operation}:
            return _is_graphql_read(operation)
    return any(re.fullmatch(pattern, text) for pattern in _load_known_reads()["messages"])


def _get_parameters(request: OutgoingRequest) -> dict[str, object]:
    """The query's parameters, and the top-level fields of a JSON, URL-encoded or multipart body."""
    text = request.body[:_MAX_INSPECTED_BYTES].decode(errors="replace")
    fields = dict(_MULTIPART_FIELD.findall(text)) if text.startswith("--") else _parse_body(text)
    query = dict(parse_qsl(urls.split_url(request.url).query.removeprefix("?")))
    return {**query, **(fields if isinstance(fields, dict) else {})}


@cache
def _load_known_reads() -> Any:
    return YAML(typ="safe").load(files(__package__).joinpath("known_reads.yaml").read_text())


def _parse_body(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return dict(parse_qsl(text))


def _is_graphql_read(request: object) -> bool:
    batch = request if isinstance(request, list) else [request]
    return bool(batch) and all(map(_is_read_operation, batch))


def _is_read_operation(operation: object) -> bool:
    match operation:
        case {"query": str(document)} if document:
            return _has_only_queries(document)
        case {"operationName": str(name), "extensions": {"persistedQuery": _}}:
            # The query text is stored on the server, so only its name can be checked.
            return re.search(_load_known_reads()["persisted_queries"], name) is not None
    return False


def _has_only_queries(document: str) -> bool:
    """Whether this is a GraphQL document, and none of its definitions is a mutation."""
    depth, definitions, between_definitions = 0, 0, True
    for token in _GRAPHQL_TOKEN.findall(document):
        if token[0] in '"#':
            continue
        if between_definitions and token != "{" and token not in _GRAPHQL_READS:
            return False
        depth += (token in "{(") - (token in "})")
        between_definitions = depth == 0 and token == "}"
        definitions += between_definitions
    return definitions > 0 and between_definitions
