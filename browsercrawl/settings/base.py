"""The base class of settings sections, and the field types that they share."""

import re
from typing import Annotated, Any

import re2
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from browsercrawl.settings.quantities import parse_duration, parse_size

READ_ONLY_CONTEXT = "only read"
"""The validation context for a stored job that will not run, so its scripts and plug-ins may be missing."""


class Section(BaseModel):
    """A group of settings. Each field's docstring is its description in the reference and the schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )


class RegexError(ValueError):
    def __init__(self, pattern: str, reason: str) -> None:
        super().__init__(f"`{pattern}` is not a regular expression: {reason}. {_get_regex_hint(pattern)}")
        self.reason = reason


def compile_regex(pattern: str) -> Any:
    """A compiled RE2 pattern. Raises RegexError with RE2's reason."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise RegexError(pattern, error.args[0].decode(errors="replace")) from None


def _get_regex_hint(pattern: str) -> str:
    if pattern.startswith("*"):
        return "Write `.*` for any text"
    if re.search(r"\(\?<?[=!]|\\[1-9]", pattern):
        return "RE2 has no look-around and no back-references: use `exclude` or a `not` rule for the opposite"
    return r"Put `\` before a character such as ( [ ? + to match it literally"


def validate_regex(pattern: str) -> str:
    if not pattern:
        raise ValueError("an empty regular expression would match every URL. Remove it, or write `.*`")
    compile_regex(pattern)
    return pattern


def _validate_single_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", text):
        raise ValueError("it is used in a header, so write it on one line with no control characters")
    return text.strip()


def _validate_ascii(text: str) -> str:
    if not text.isascii():
        raise ValueError("it is used in an HTTP header, so write it in ASCII")
    return text


Seconds = Annotated[float, Field(ge=0), BeforeValidator(parse_duration)]
PositiveSeconds = Annotated[float, Field(gt=0), BeforeValidator(parse_duration)]
Size = Annotated[int, Field(ge=0), BeforeValidator(parse_size)]
PositiveSize = Annotated[int, Field(gt=0), BeforeValidator(parse_size)]
Regex = Annotated[str, AfterValidator(validate_regex)]
SingleLine = Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(_validate_single_line)]
HeaderValue = Annotated[SingleLine, AfterValidator(_validate_ascii)]
