"""The ledger's file: one SQLite table that only grows."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from adaptrial.base.errors import LedgerError, other_format
from adaptrial.base.files import create_private, is_ledger, sqlite_uri
from adaptrial.conduct.entries import Entry

FORMAT, APPLICATION = 1, 0x41645472
PATIENCE = 120.0  # seconds to wait for another process

# The indexes are on the entries' own text, so nothing that is stored lies outside the chain.
PERSON, STRATUM = "json_extract(body, '$.person.id')", "json_extract(body, '$.block.stratum')"
IS_REGIME = "json_type(body, '$.regime') IS NOT NULL"
IS_VERSION = f"{IS_REGIME} AND json_extract(body, '$.regime.protocol') = number"
SCHEMA = (
    "CREATE TABLE entries (number INTEGER PRIMARY KEY, body TEXT NOT NULL, hash TEXT NOT "
    "NULL, mac TEXT NOT NULL)",
    f"CREATE INDEX people ON entries ({PERSON}) WHERE {PERSON} IS NOT NULL",
    f"CREATE INDEX strata ON entries ({STRATUM}) WHERE {STRATUM} IS NOT NULL",
    f"CREATE INDEX regimes ON entries (number) WHERE {IS_REGIME}",
    "CREATE TRIGGER no_update BEFORE UPDATE ON entries BEGIN SELECT RAISE(ABORT, "
    "'append only'); END",
    "CREATE TRIGGER no_delete BEFORE DELETE ON entries BEGIN SELECT RAISE(ABORT, "
    "'append only'); END",
)


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def latest(self, condition: str = "1", *values: Any) -> Entry | None:
        query = f"SELECT * FROM entries WHERE {condition} ORDER BY number DESC LIMIT 1"
        row = self.connection.execute(query, values).fetchone()
        return row and Entry(*row)

    def entries(self, condition: str = "1") -> Iterator[Entry]:
        rows = self.connection.execute(f"SELECT * FROM entries WHERE {condition} ORDER BY number")
        return (Entry(*row) for row in rows)

    def append(self, entry: Entry) -> None:
        row = entry.number, entry.text, entry.hash, entry.mac
        self.connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", row)

    def fault(self) -> str | None:
        """In the file's own structure, such as an index that would hide an entry."""
        stored = {sql for (sql,) in self.connection.execute("SELECT sql FROM sqlite_master")}
        if not set(SCHEMA[:1]) <= stored <= set(SCHEMA):
            return "its tables, indexes or triggers are not those of a ledger"
        (verdict,) = self.connection.execute("PRAGMA integrity_check(1)").fetchone()
        return None if verdict == "ok" else verdict

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[None]:
        """All of it is durable when this ends, or none of it happened."""
        self.connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        with self.connection:
            yield


@contextmanager
def opened(path: Path, *, is_new: bool = False) -> Iterator[Store]:
    if not (is_new or is_ledger(path)):
        problem = "is not a ledger" if path.exists() else "there is no such ledger"
        raise LedgerError(
            f"{path}: {problem}. Check the path, or begin one with: adaptrial trial start"
        )
    address = f"{sqlite_uri(path.resolve())}?mode=rw"
    try:
        with closing(
            sqlite3.connect(address, timeout=PATIENCE, isolation_level=None, uri=True)
        ) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            # The rollback journal leaves everything in the one file between commands.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA fullfsync = ON")
            if not is_new:
                _check_format(path, connection)
            yield Store(connection)
    except sqlite3.Error as error:
        raise Unusable(path, str(error)) from None


class Unusable(LedgerError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(
            f"{path}: cannot be used ({reason}). Nothing was acknowledged. Mend the cause and give "
            "the command again, or run: adaptrial trial verify"
        )
        self.reason = reason


def _check_format(path: Path, connection: sqlite3.Connection) -> None:
    application, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    )
    if application != APPLICATION:
        raise LedgerError(f"{path}: is a database, but not a ledger. Check the path.")
    if version != FORMAT:
        raise LedgerError(f"{path}: has format {other_format(version, FORMAT)}")


def create(path: Path, *entries: Entry) -> None:
    create_private(path, b"")
    with opened(path, is_new=True) as store, store.transaction(writes=True):
        for statement in (
            f"PRAGMA application_id = {APPLICATION}",
            f"PRAGMA user_version = {FORMAT}",
            *SCHEMA,
        ):
            store.connection.execute(statement)
        for entry in entries:
            store.append(entry)
