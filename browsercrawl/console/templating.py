"""The console's Jinja environment and filters."""

import re
from typing import Any
from urllib.parse import quote

from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from browsercrawl.console.job_status import ACTIVE_STATES
from browsercrawl.util.formatting import format_count, format_duration

_ACRONYMS = re.compile(r"\b(url|pdf|wacz|warc|ca|surt|s3)\b", re.IGNORECASE)


def render_template(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(values).encode(errors="replace"), status)


def _format_inline_code(text: str) -> Markup:
    """Escape `text`, and convert its backtick spans to <code> elements."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def _format_label(name: str) -> str:
    return _ACRONYMS.sub(lambda match: match[0].upper(), re.sub(r"_|\B(?=[A-Z])", " ", name).capitalize())


def _format_schema_type(schema: dict[str, Any]) -> str:
    """Summarize a JSON Schema, such as "list of string"."""
    if choices := schema.get("anyOf"):
        return " or ".join(map(_format_schema_type, choices))
    if "items" in schema:
        return f"list of {_format_schema_type(schema['items'])}"
    schema_name = schema.get("$ref", "").rpartition("/")[2]
    return ", ".join(schema.get("enum", ())) or schema_name or str(schema.get("type", "anything"))


_templates = Environment(
    loader=ChoiceLoader(
        [PackageLoader("browsercrawl.console", directory) for directory in ("templates", "static")]
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.policies["json.dumps_kwargs"] = {}  # in the order given
_templates.globals.update(ACTIVE_STATES=ACTIVE_STATES)
_templates.filters.update(
    inline_code=_format_inline_code,
    label=_format_label,
    type_name=_format_schema_type,
    quote_segment=lambda text: quote(text, safe=""),
    number="{:,.0f}".format,
    format_count=format_count,
    duration=format_duration,
    format_time=lambda time: f"{time.day} {time:%b %Y, %H:%M} UTC",
)
