"""Malformed responses that Chromium still reads as a 200 with the body `body`."""

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
PLAIN = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody"

MALFORMED_RESPONSES = {
    "early-hints": b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n" + PLAIN,
    "trailers": CHUNKED + b"4\r\nbody\r\n0\r\nServer-Timing: db;dur=1\r\n\r\n",
    "lf-chunks": CHUNKED + b"2 \nbo\n2;x=y\ndy\n0\n\n",
    "http-1.0": b"HTTP/1.0 200 OK\r\n\r\nbody",
    "http-1.0-not-chunked": b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nbody",
    "bare-lf": b"HTTP/1.1 200 OK\nContent-Length: 4\n\nbody",
    "no-reason": b"HTTP/1.1 200\r\nContent-Length: 4\r\n\r\nbody",
    "lower-case": b"http/1.1  200  ok\r\ncontent-length:4\r\n\r\nbody",
    "blank-line-first": b"\r\n" + PLAIN,
    "odd-lines": b"HTTP/1.1 200 OK\r\nno colon\r\n: no name\r\nA b: c\r\nFolded: a\r\n\tb\r\n\r\nbody",
    "padded-length": b"HTTP/1.1 200 OK\r\nContent-Length : 004 \r\n\r\nbody",
    "length-twice": b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\nContent-Length: 4\r\n\r\nbody",
    "length-no-number": b"HTTP/1.1 200 OK\r\nContent-Length: four\r\n\r\nbody",
    "unknown-coding": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: binary\r\nContent-Length: 4\r\n\r\nbody",
    "excess": PLAIN + b"\r\nand more",
}
