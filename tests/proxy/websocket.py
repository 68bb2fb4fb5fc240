"""Both ends of a WebSocket, for short text messages."""

import socket
from base64 import b64encode
from hashlib import sha1
from urllib.parse import urlsplit


def echo_messages(handler, first=b""):
    key = handler.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    accept = b64encode(sha1(key.encode()).digest()).decode()
    handler.send_headers(
        101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept}
    )
    handler.send_raw(first)
    while (header_bytes := handler.rfile.read(6)) and header_bytes[0] == 0x81:
        masked = handler.rfile.read(header_bytes[1] & 0x7F)
        handler.wfile.write(
            bytes(
                [
                    0x81,
                    len(masked),
                    *(byte ^ header_bytes[2 + index % 4] for index, byte in enumerate(masked)),
                ]
            )
        )


def open_websocket(harness, url):
    """The tab's end, through a tunnel as Chromium does it, or None if the handshake fails."""
    target = urlsplit(url)
    with socket.create_connection(("127.0.0.1", urlsplit(harness.listener.url).port), 20) as connection:
        tab = connection.makefile("rwb")
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
    upgrade += "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a2V5\r\n"
    for request, fields in [(f"CONNECT {target.netloc}", ""), (f"GET {target.path}", upgrade)]:
        tab.write(f"{request} HTTP/1.1\r\nHost: {target.netloc}\r\n{fields}\r\n".encode())
        tab.flush()
        header_bytes = b"".join(iter(lambda: tab.readline().strip(), b""))
    return tab if header_bytes.startswith(b"HTTP/1.1 101") else tab.close()


def send_message(tab, text):
    tab.write(bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text)
    tab.flush()


def receive_message(tab):
    return tab.read(tab.read(2)[1])
