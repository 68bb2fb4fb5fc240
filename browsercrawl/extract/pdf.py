"""Extracts the link annotations of a PDF, within limits on size, memory and time."""

import asyncio
import json
import re
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import Path

from browsercrawl.extract.references import resolve_unique_urls
from browsercrawl.model import Link, Rendering
from browsercrawl.util.formatting import BUILT_IN_LIMIT

MAX_PDF_BYTES = 100 << 20
MAX_PDF_SECONDS = 20  # of CPU time
_MAX_MEMORY_BYTES = 1 << 30
_MAX_OUTPUT_CHARACTERS = 8 << 20
_SCRIPT_PATH = Path(__file__).with_name("pdf_process.py")
_MAY_HAVE_LINKS = re.compile(rb"/(?:URI|GoToR|ObjStm)")  # an object stream may hold compressed annotations
_SIZE_LIMIT_NOTE = (
    f"a PDF of more than {MAX_PDF_BYTES >> 20} MiB is not searched for links ({BUILT_IN_LIMIT})"
)
_FAILURE_NOTE = "not all links of the PDF were read: it is damaged, needs a password, or is too complex"


async def read_pdf(source: bytes, url: str) -> Rendering:
    """Returns the links that could be read, with a note if some may be missing."""
    if len(source) > MAX_PDF_BYTES:
        return Rendering(notes=[_SIZE_LIMIT_NOTE])
    if not await asyncio.to_thread(_MAY_HAVE_LINKS.search, source):
        return Rendering()
    limits = map(str, (MAX_PDF_SECONDS, _MAX_MEMORY_BYTES, _MAX_OUTPUT_CHARACTERS))
    # -P keeps this directory's html.py out of the import path. In its own session, it ignores Ctrl-C.
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",
        _SCRIPT_PATH,
        *limits,
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        start_new_session=True,
    )
    try:
        output, _ = await process.communicate(source)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    references = map(json.loads, output.split(b"\n")[:-1])
    targets = await asyncio.to_thread(resolve_unique_urls, references, url)
    return Rendering(links=list(map(Link, targets)), notes=[_FAILURE_NOTE] if process.returncode else [])
