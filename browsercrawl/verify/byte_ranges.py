"""The HTTP Range and Content-Range headers."""

import re

_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")


def parse_byte_range(header: str, size: int) -> range | None:
    """Returns an empty range if `header` is unsatisfiable, and None if it is not a single byte range."""
    if not (match := _RANGE.fullmatch(header)):
        return None
    first, last, suffix = match.groups()
    if suffix:
        return range(max(size - int(suffix), 0), size)
    return range(int(first), min(int(last) + 1, size) if last else size)


def format_content_range(byte_range: range, size: int) -> str:
    return f"bytes {byte_range.start}-{byte_range.stop - 1}/{size}" if byte_range else f"bytes */{size}"
