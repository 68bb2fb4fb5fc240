"""Removes content codings and chunk framing from HTTP bodies.

Output is produced in bounded chunks, so a decompression bomb costs only as much as is read from it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from itertools import chain
from typing import Any, BinaryIO

import brotlicffi
from isal import igzip_lib, isal_zlib

from browsercrawl.errors import BrowsercrawlError
from browsercrawl.warc.streams import CHUNK_SIZE, DECOMPRESS_CHUNK_SIZE, chunks_to_stream, iter_chunks

MAX_CODINGS = 5
_GZIP_MAGIC = b"\x1f\x8b"
_IDENTITY_CODINGS = {"", "identity", "none", "utf-8", "utf8", "binary"}  # all occur in practice

Chunks = Iterator[bytes]
_SIZE_LINE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(?:;[^\r\n]*)?\r\n")
_TRAILERS = re.compile(rb"(?:[^\s:]+:[^\n]*\n)*\s*")
_MAX_SIZE_LINE_BYTES = 4096


class DecodingError(BrowsercrawlError):
    """A body does not match its Content-Encoding, is truncated, or has an unsupported coding."""


def decode_stream(stream: BinaryIO, content_encoding: str) -> BinaryIO:
    """Wrap `stream` to remove its content codings. Reading invalid data raises `DecodingError`."""
    return chunks_to_stream(decode_chunks(iter_chunks(stream, 1 << 16), content_encoding))


def decode_chunks(chunks: Iterable[bytes], content_encoding: str) -> Chunks:
    codings = [
        name
        for part in content_encoding.lower().split(",")
        if (name := part.strip()) not in _IDENTITY_CODINGS
    ]
    if len(codings) > MAX_CODINGS:
        raise DecodingError(f"The body has {len(codings)} content codings; the limit is {MAX_CODINGS}.")
    result = iter(chunks)
    for name in reversed(codings):
        result = _decode_coding(name, filter(None, result))
    return result


def _decode_coding(coding: str, chunks: Chunks) -> Chunks:
    if not (first_chunk := next(chunks, b"")):
        return  # a HEAD or 304 response has a Content-Encoding but no body
    if coding not in _DECODERS:
        raise DecodingError(f"The body has an unknown content coding, {coding!r}.")
    try:
        yield from _DECODERS[coding](first_chunk, chunks)
    except (isal_zlib.error, brotlicffi.error, zstd.ZstdError, EOFError) as error:  # type: ignore[misc]
        raise DecodingError(f"The body is not valid {coding}: {error}.") from error


def _run_decompressor(decompressor: Any, data: bytes, chunks: Chunks) -> Chunks:
    """Run a decompressor with the interface of `zstd.ZstdDecompressor` to the end of its stream."""
    yield decompressor.decompress(data, DECOMPRESS_CHUNK_SIZE)
    while not decompressor.eof:
        data = next(chunks, b"") if decompressor.needs_input else b""
        is_input_exhausted = decompressor.needs_input and not data
        output = decompressor.decompress(data, DECOMPRESS_CHUNK_SIZE)
        if is_input_exhausted and not output and not decompressor.eof:
            raise EOFError("the data is truncated")
        yield output


def _decode_gzip(data: bytes, chunks: Chunks) -> Chunks:
    while True:
        member = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
        yield from _run_decompressor(member, data, chunks)
        data = member.unused_data
        if len(data) < len(_GZIP_MAGIC):
            data += next(chunks, b"")
        if not data.startswith(_GZIP_MAGIC):
            return  # browsers ignore trailing data


def _decode_deflate(data: bytes, chunks: Chunks) -> Chunks:
    data += next(chunks, b"")
    has_zlib_header = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
    flag = igzip_lib.DECOMP_ZLIB if has_zlib_header else igzip_lib.DECOMP_DEFLATE
    return _run_decompressor(igzip_lib.IgzipDecompressor(flag), data, chunks)


def _decode_zstd(data: bytes, chunks: Chunks) -> Chunks:
    while data:
        frame = zstd.ZstdDecompressor()
        yield from _run_decompressor(frame, data, chunks)
        data = frame.unused_data or next(chunks, b"")


def _decode_brotli(first_chunk: bytes, chunks: Chunks) -> Chunks:
    decompressor = brotlicffi.Decompressor()
    for data in chain([first_chunk], chunks):
        yield decompressor.process(data, output_buffer_limit=DECOMPRESS_CHUNK_SIZE)
        while not decompressor.is_finished() and (
            output := decompressor.process(b"", output_buffer_limit=DECOMPRESS_CHUNK_SIZE)
        ):
            yield output
        if decompressor.is_finished():
            return
    raise EOFError("the data is truncated")


_DECODERS: dict[str, Callable[[bytes, Chunks], Chunks]] = {
    "gzip": _decode_gzip,
    "x-gzip": _decode_gzip,
    "deflate": _decode_deflate,
    "br": _decode_brotli,
    "zstd": _decode_zstd,
}


def remove_chunk_framing(body: Iterable[bytes]) -> Iterator[bytes]:
    """Remove the chunk framing that other tools store. warcio's reader would leave trailers in the body.

    Data that is not framed is passed through, because some tools remove the framing but keep the header.
    """
    stream = chunks_to_stream(body)
    while size_match := _SIZE_LINE.fullmatch(unread := stream.readline(_MAX_SIZE_LINE_BYTES)):
        size = int(size_match[1], 16)
        if not size:
            unread += (trailers := stream.read(CHUNK_SIZE))
            if _TRAILERS.fullmatch(trailers):
                return
            break
        while size > CHUNK_SIZE and (chunk := stream.read(CHUNK_SIZE)):
            yield chunk
            unread, size = b"", size - len(chunk)
        data, terminator = stream.read(min(size, CHUNK_SIZE)), stream.read(2)
        if not b"\r\n".startswith(terminator):  # a body can be truncated at any byte
            unread += data + terminator
            break
        yield data
    yield unread
    yield from iter_chunks(stream)
