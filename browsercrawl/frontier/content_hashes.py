"""The hashes of the content that the crawl has seen recently, shared by workers and kept across a resume."""

import struct
from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select

from browsercrawl.frontier.schema import content_hashes

_MAX_GENERATION_SIZE = 250_000
_MAX_ROWS = 20_000
_TRIM_INTERVAL_ROWS = 1000

_SELECT_NEW_ROWS = (
    select(content_hashes).where(content_hashes.c.id > bindparam("last_id")).order_by(content_hashes.c.id)
)
_INSERT_ROW = content_hashes.insert()


class ContentHashes:
    """An in-memory set, replicated through an append-only table. Every call requires the write lock.

    Old hashes are evicted. Their content then counts as new, which can only delay a cut.
    """

    def __init__(self) -> None:
        self._current: set[int] = set()
        self._previous: set[int] = set()
        self._last_id = 0

    def __contains__(self, content_hash: int) -> bool:
        return content_hash in self._current or content_hash in self._previous

    def load_new_rows(self, connection: Connection) -> None:
        for row in connection.execute(_SELECT_NEW_ROWS, {"last_id": self._last_id}):
            self._add_to_memory(struct.unpack(f"<{len(row.packed) // 4}I", row.packed))
            self._last_id = row.id

    def store_hashes(self, connection: Connection, hashes: set[int]) -> None:
        """Must follow `load_new_rows` in the same transaction."""
        if new_hashes := hashes - self._current:
            self._last_id += 1
            packed = struct.pack(f"<{len(new_hashes)}I", *new_hashes)
            connection.execute(_INSERT_ROW, {"id": self._last_id, "packed": packed})
            self._add_to_memory(new_hashes)
            if self._last_id % _TRIM_INTERVAL_ROWS == 0:
                is_old = content_hashes.c.id <= self._last_id - _MAX_ROWS
                connection.execute(content_hashes.delete().where(is_old))

    def _add_to_memory(self, hashes: Iterable[int]) -> None:
        if len(self._current) > _MAX_GENERATION_SIZE:
            self._previous, self._current = self._current, set()
        self._current.update(hashes)
