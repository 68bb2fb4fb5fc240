"""Lets cases write JavaScript and HTML as they are, without the doubled braces of an f-string."""

from string import Template
from textwrap import dedent


def render_template(template, **expressions):
    """Replace each `$name` in `template` with the source text in `expressions[name]`."""
    return Template(dedent(template)).substitute(expressions)
