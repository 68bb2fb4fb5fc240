"""Lenient parsing of the XML and JSON documents that describe tiles."""

import json
from typing import Any

from lxml import etree


def parse_xml(body: bytes) -> etree._Element | None:
    try:
        return etree.fromstring(body, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError:
        return None


def parse_json_object(body: bytes) -> dict[str, Any]:
    try:
        value = json.loads(body)
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}
