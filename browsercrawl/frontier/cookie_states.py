"""Serialized cookie states, each stored once under its content hash. The empty state has the empty key."""

import zlib
from hashlib import blake2b

from sqlalchemy import Connection, bindparam, select

from browsercrawl.frontier.schema import cookie_states

_SELECT = select(cookie_states.c.packed).where(cookie_states.c.key == bindparam("key"))
_INSERT = cookie_states.insert()


def store_cookie_state(connection: Connection, cookie_state: str) -> str:
    """Return the state's key. The caller must hold the write lock."""
    if not cookie_state:
        return ""
    encoded = cookie_state.encode()
    key = blake2b(encoded, digest_size=10).hexdigest()
    if connection.scalar(_SELECT, {"key": key}) is None:
        connection.execute(_INSERT, {"key": key, "packed": zlib.compress(encoded, 1)})
    return key


def load_cookie_state(connection: Connection, key: str) -> str:
    """Return the empty state if `prune` has deleted `key`."""
    packed = connection.scalar(_SELECT, {"key": key}) if key else None
    return zlib.decompress(packed).decode() if packed else ""
