"""Reads the header line of a record in ARC, the format that preceded WARC, as WARC headers."""

import re

ARC_MAGIC = b"filedesc://"

# URL, IP address, date, media type, five more fields in version 2, and length. Old URLs can contain spaces.
_HEADER_LINE = re.compile(
    rb"(?P<url>[a-zA-Z][\w+.-]*:[^\n]*?) (?P<address>[\w.:-]+) (?P<date>\d{12,17}) (?P<media_type>\S*)"
    rb"(?: [^\n]*)? (?P<length>\d{1,18})\r?\n"
)
_MAX_LINE_BYTES = 1 << 14


def parse_arc_header(data: bytes) -> tuple[bytes, int] | None:
    """The equivalent WARC header block and the offset of the content, or None if `data` is not a record."""
    if not (line := _HEADER_LINE.match(data, 0, _MAX_LINE_BYTES)):
        return None
    url, date = line["url"], line["date"].ljust(14, b"0")
    if url.startswith(ARC_MAGIC):
        record_type = b"warcinfo"
    else:
        record_type = b"response" if url.lower().startswith((b"http:", b"https:")) else b"resource"
    fields = {
        b"WARC-Type": record_type,
        b"WARC-Target-URI": url.replace(b" ", b"%20").replace(b"\r", b"%0D"),
        b"WARC-Date": b"%sT%sZ" % (date[:8], date[8:14]),
        b"WARC-IP-Address": line["address"],
        b"Content-Type": line["media_type"],
        b"Content-Length": line["length"],
    }
    return b"WARC/1.0\r\n" + b"".join(b"%s: %s\r\n" % field for field in fields.items()) + b"\r\n", line.end()
