"""Parses XML without entity expansion, DTD loading or network access."""

import re
from pathlib import Path
from typing import Any

from lxml import etree

from browsercrawl.errors import UsageError
from browsercrawl.settings.files import read_file

MAX_XML_BYTES = 20_000_000

Element = Any


def read_xml(path: Path) -> Element:
    data = read_file(path, "Heritrix job")
    if len(data) > MAX_XML_BYTES:
        raise UsageError(
            f"{path} is over {MAX_XML_BYTES // 10**6} MB. Move its seeds to a file of their own."
        )
    if path.suffix == ".groovy":
        raise UsageError(f"{path} is a Groovy job, which is a program. Only XML jobs can be imported.")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        # What the parser quotes could be part of a password.
        reason = re.sub(r" '[^']*'|, line \d+, column \d+|\n.*", "", error.msg)
        raise UsageError(
            f"{path}, line {error.lineno}: this is not well-formed XML: {reason}. "
            "Close each tag, and write & as &amp; and < as &lt;."
        ) from None
    dtd = root.getroottree().docinfo.internalDTD
    if (dtd is not None and dtd.entities()) or next(root.iter(etree.Entity), None) is not None:
        raise UsageError(f"{path} uses XML entities, which are not expanded. Write their text in place.")
    return root


def get_local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]
