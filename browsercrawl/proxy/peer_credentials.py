"""Checks which local user connected to a proxy port. Another user could use the login or forge records.

Proxy authentication would disable the tab's cache, so the socket's owner is read from the operating system.
"""

import asyncio
import errno
import os
import socket
import struct
from collections import deque
from contextlib import suppress
from itertools import chain

import psutil

from browsercrawl.errors import BrowsercrawlError
from browsercrawl.storage.files import describe_os_error

Address = tuple[str, int]

_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_ANY = 0xFFFFFFFF  # state, or socket cookie
_HEADER = struct.Struct("=IHHII")
_OWNER = struct.Struct("=64xII")  # the uid and the inode, which end an inet_diag_msg
_OVERFLOW_UID = 65534  # reported for every user that a user namespace does not map

# A browser makes all its connections from one process, so the search nearly always ends at the first.
_recent_clients: deque[psutil.Process] = deque(maxlen=4)


async def is_same_user(listener: Address, client: Address | None) -> bool:
    """Whether the socket at `client` belongs to our user. Raises if the owner cannot be determined."""
    if client is None:
        return False
    with suppress(OSError):
        if (own_uid := _query_owner_uid(listener, ("0.0.0.0", 0))) not in (None, _OVERFLOW_UID):
            return _query_owner_uid(client, listener) == own_uid
    try:
        return await asyncio.to_thread(_is_held_by_own_process, listener, client)
    except (OSError, psutil.Error) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else f"{error}."
        raise BrowsercrawlError(
            f"Cannot determine which user connected to proxy port {listener[1]}, so it was refused: {cause}"
        ) from error


def _query_owner_uid(local: Address, remote: Address) -> int | None:
    """The uid that holds the TCP socket with these addresses, by Linux's sock_diag(7)."""
    if not hasattr(socket, "AF_NETLINK"):
        return None
    addresses = struct.pack(
        "!HH16s16s", local[1], remote[1], socket.inet_aton(local[0]), socket.inet_aton(remote[0])
    )
    query = struct.pack("=BB2xI36s4xII", socket.AF_INET, socket.IPPROTO_TCP, _ANY, addresses, _ANY, _ANY)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, _REQUEST, 0, 0) + query)
        reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    if len(reply) < _HEADER.size + _OWNER.size or _HEADER.unpack_from(reply)[1] != _BY_FAMILY:
        return None
    uid, inode = _OWNER.unpack_from(reply, _HEADER.size)
    return int(uid) if inode else None  # a closed socket is reported as root's


def _is_held_by_own_process(listener: Address, client: Address) -> bool:
    """Search the sockets of our user's processes, which needs neither netlink nor privileges."""
    for process in chain(tuple(_recent_clients), psutil.process_iter()):
        with suppress(psutil.Error):  # the process has exited, or access is denied
            if process.uids().effective == os.geteuid() and any(
                (connection.laddr, connection.raddr) == (client, listener)
                for connection in process.net_connections("tcp4")
            ):
                if process not in tuple(_recent_clients):
                    _recent_clients.appendleft(process)
                return True
    if not any(connection.laddr == listener for connection in psutil.Process().net_connections("tcp4")):
        raise OSError(errno.ENOTSUP, "the system lists no sockets. Allow netlink or /proc/net/tcp")
    return False
