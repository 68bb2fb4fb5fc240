"""A script that reads a PDF from standard input, and prints the target of each link annotation as JSON.

It runs in a child process, since a thread that parses a malicious file could not be stopped.
The arguments are the limits: CPU seconds, bytes of memory and characters of output.
"""

import io
import json
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from pypdf import PdfReader


def _get_entry(dictionary: Any, *keys: str) -> Any:
    """Follow `keys` through nested dictionaries. None if one is missing."""
    for key in keys:
        if not (isinstance(dictionary, dict) and key in dictionary):
            return None
        dictionary = dictionary[key]
    return dictionary


def _decode_string(value: object) -> str:
    """URIs should be ASCII, but are often UTF-8, which pypdf decodes as PDFDocEncoding."""
    with suppress(UnicodeError):
        if isinstance(raw := getattr(value, "original_bytes", None), bytes):
            return raw.decode()
    return str(value) if isinstance(value, str) else ""


def _iter_references(reader: PdfReader) -> Iterator[str]:
    base = _decode_string(_get_entry(reader.root_object, "/URI", "/Base"))
    for page in reader.pages:
        annotations = _get_entry(page, "/Annots")
        for annotation in annotations if isinstance(annotations, list) else ():
            with suppress(Exception):  # one damaged annotation must not hide the others
                action = _get_entry(annotation.get_object(), "/A")
                target = _get_entry(action, "/URI")
                if _get_entry(action, "/S") == "/GoToR":  # a link to another PDF
                    target = _get_entry(action, "/F", "/F") or _get_entry(action, "/F")
                if reference := _decode_string(target).strip("\0 "):
                    yield f"http://{reference}" if reference.startswith("www.") else urljoin(base, reference)


def main() -> None:
    cpu_seconds, memory_bytes, remaining_characters = map(int, sys.argv[1:])
    limits = {resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_AS: memory_bytes, resource.RLIMIT_CORE: 0}
    for name, limit in limits.items():
        with suppress(ValueError, OSError):  # macOS rejects RLIMIT_AS
            resource.setrlimit(name, (limit, limit))
    for reference in _iter_references(PdfReader(io.BytesIO(sys.stdin.buffer.read()))):
        line = json.dumps(reference) + "\n"
        if (remaining_characters := remaining_characters - len(line)) < 0:
            sys.exit(1)
        sys.stdout.write(line)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
