"""The ledger's file: one SQLite table that only grows, and any summaries of it."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from adaptrial.base.errors import InputError, LedgerError, other_format
from adaptrial.base.files import drafted, sqlite_uri
from adaptrial.base.restricted_draw import MOST_FACTORS
from adaptrial.conduct.storage import failures
from adaptrial.conduct.storage.entries import Row
from adaptrial.conduct.storage.formats import ADDITIONS, FORMAT, READABLE, Additions
from adaptrial.conduct.storage.summaries import Summary

APPLICATION = 0x41645472
PATIENCE = 120.0  # seconds to wait for another process

# The indexes are on the entries' own text, so nothing that is stored lies outside the chain.
PARTICIPANT, STRATUM = "json_extract(body, '$.person.id')", "json_extract(body, '$.block.stratum')"
SETS_STATE = "json_type(body, '$.regime') IS NOT NULL"
IS_VERSION = f"{SETS_STATE} AND json_extract(body, '$.regime.protocol') = number"
# One for each factor of minimization. Each is made when an entry first has that many.
MARGINS = [f"json_extract(body, '$.margins[{factor}].level')" for factor in range(MOST_FACTORS)]
MARGIN_INDEXES = [
    f"CREATE INDEX margin_{factor} ON entries ({level}) WHERE {level} IS NOT NULL"
    for factor, level in enumerate(MARGINS)
]
# Made with the first report of an adverse event, a deviation or a screening count.
REPORT = "json_extract(body, '$.report')"
REPORT_INDEX = f"CREATE INDEX reports ON entries ({REPORT}) WHERE {REPORT} IS NOT NULL"
SCHEMA = (
    "CREATE TABLE entries (number INTEGER PRIMARY KEY, body TEXT NOT NULL, hash TEXT NOT "
    "NULL, mac TEXT NOT NULL)",
    f"CREATE INDEX people ON entries ({PARTICIPANT}) WHERE {PARTICIPANT} IS NOT NULL",
    f"CREATE INDEX strata ON entries ({STRATUM}) WHERE {STRATUM} IS NOT NULL",
    f"CREATE INDEX regimes ON entries (number) WHERE {SETS_STATE}",
    "CREATE TRIGGER no_update BEFORE UPDATE ON entries BEGIN SELECT RAISE(ABORT, "
    "'append only'); END",
    "CREATE TRIGGER no_delete BEFORE DELETE ON entries BEGIN SELECT RAISE(ABORT, "
    "'append only'); END",
)
# Made with the first summary, which calls for this format.
SUMMARIES_FORMAT = 4
SUMMARIES = (
    "CREATE TABLE summaries (name TEXT NOT NULL, number INTEGER NOT NULL, head TEXT NOT NULL, "
    "version TEXT NOT NULL, body TEXT NOT NULL, mac TEXT NOT NULL)",
    "CREATE UNIQUE INDEX summary_names ON summaries (name)",
)


def _has_any(additions: Additions) -> str:
    """As a condition on an entry."""
    kinds = ", ".join(f"'{kind}'" for kind in additions.kinds)
    fields = (f"json_type(body, '$.{field}') IS NOT NULL" for field in additions.fields)
    return " OR ".join([f"json_extract(body, '$.kind') IN ({kinds})", *fields])


class Store:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self.connection = path, connection
        self.is_writing = False

    def latest(self, condition: str = "1", *values: Any) -> Row | None:
        query = f"SELECT * FROM entries WHERE {condition} ORDER BY number DESC LIMIT 1"
        row = self.connection.execute(query, values).fetchone()
        return row and Row(*row)

    def rows(self, condition: str = "1", *values: Any) -> Iterator[Row]:
        query = f"SELECT * FROM entries WHERE {condition} ORDER BY number"
        return (Row(*row) for row in self.connection.execute(query, values))

    def append(self, row: Row) -> None:
        self.connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", row)

    def summaries(self, condition: str = "1", *values: Any) -> Iterator[Summary]:
        if self._has_summaries():
            rows = self.connection.execute(f"SELECT * FROM summaries WHERE {condition}", values)
            yield from (Summary(*row) for row in rows)

    def keep(self, summary: Summary) -> None:
        """In the place of any of that name."""
        if not self._has_summaries():
            for statement in SUMMARIES:
                self.connection.execute(statement)
            self._raise_format(SUMMARIES_FORMAT)
        self.connection.execute("REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?)", summary)

    def _has_summaries(self) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = 'summaries'"
        return self.connection.execute(query).fetchone() is not None

    def index_margins(self, factors: int) -> None:
        for statement in MARGIN_INDEXES[:factors]:
            self.connection.execute(statement.replace("INDEX", "INDEX IF NOT EXISTS"))

    def index_reports(self) -> None:
        self.connection.execute(REPORT_INDEX.replace("INDEX", "INDEX IF NOT EXISTS"))

    def fault(self) -> str | None:
        """In the file's own structure, such as an index that would hide an entry."""
        stored = {sql for (sql,) in self.connection.execute("SELECT sql FROM sqlite_master")}
        if not set(SCHEMA[:1]) <= stored <= {*SCHEMA, *MARGIN_INDEXES, REPORT_INDEX, *SUMMARIES}:
            return "its tables, indexes or triggers are not those of a ledger"
        (result,) = self.connection.execute("PRAGMA integrity_check(1)").fetchone()
        return None if result == "ok" else result

    def stamp(self) -> str:
        """It changes whenever the file is written, replaced or copied."""
        found = self.path.stat()
        parts = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def pragma(self, name: str) -> Any:
        return self.connection.execute(f"PRAGMA {name}").fetchone()[0]

    def upgrade(self, after: int = 0) -> None:
        """To the format that the entries after that number need.

        An older version then declines the file, and does not take it for an altered one.
        """
        needed = max(self.pragma("user_version"), FORMAT)
        for later, additions in ADDITIONS.items():
            if later > needed and self.latest(f"number > ? AND ({_has_any(additions)})", after):
                needed = later
        self._raise_format(needed)

    def _raise_format(self, needed: int) -> None:
        if self.pragma("user_version") < needed:
            self.connection.execute(f"PRAGMA user_version = {needed}")

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[None]:
        """All of it is durable when this ends, or none of it happened.

        Either kind has its lock from the start. A writer keeps it until the file is closed.
        """
        self.connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        self.is_writing = writes
        with self.connection:
            self.pragma("locking_mode = EXCLUSIVE" if writes else "schema_version")
            yield

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """A part of a transaction, which a refusal undoes."""
        self.connection.execute("SAVEPOINT command")
        try:
            yield
        except InputError:
            self.connection.execute("ROLLBACK TO command")
            raise


def inode(path: Path) -> int | None:
    """The system's number for a file, which a copy does not share."""
    return path.stat().st_ino or None


@contextmanager
def opened(path: Path, *, is_damaged: bool = False) -> Iterator[Store]:
    """`is_damaged` asks for whatever can be read, even from a file that was cut short."""
    failures.check_present(path)
    if failures.has_foreign_journal(path):
        raise failures.ForeignJournal(path)
    with _connected(path, path) as store:
        if is_damaged:  # SQLite then overlooks a size that contradicts the header
            store.connection.execute("PRAGMA writable_schema = ON")
        _set_up(store)
        _check_format(store)
        yield store


@contextmanager
def _connected(path: Path, name: Path) -> Iterator[Store]:
    address = f"{sqlite_uri(path.resolve())}?mode=rw"
    try:
        with closing(
            sqlite3.connect(address, timeout=PATIENCE, isolation_level=None, uri=True)
        ) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            yield Store(path, connection)
    except sqlite3.Error as error:
        raise failures.explained(name, error, PATIENCE) from None


def _set_up(store: Store) -> None:
    # The rollback journal leaves everything in the one file between commands.
    store.connection.execute("PRAGMA synchronous = EXTRA")
    store.connection.execute("PRAGMA fullfsync = ON")


def _check_format(store: Store) -> None:
    if store.pragma("application_id") != APPLICATION:
        raise LedgerError(f"{store.path}: is a database, but not a ledger. Check the path.")
    if (version := store.pragma("user_version")) not in READABLE:
        raise LedgerError(f"{store.path}: has format {other_format(version, READABLE[-1])}")


def fill(draft: Path, name: Path, rows: Iterable[Row]) -> None:
    """Make an empty file the ledger of these entries. Errors speak of it by its `name` to be."""
    with _connected(draft, name) as store:
        _set_up(store)
        store.connection.execute("PRAGMA journal_mode = MEMORY")  # a draft that fails is removed
        with store.transaction(writes=True):
            store.connection.execute(f"PRAGMA application_id = {APPLICATION}")
            for statement in SCHEMA:
                store.connection.execute(statement)
            for row in rows:
                store.append(row)
            store.upgrade()


def check_unused(path: Path) -> None:
    for file in (path, failures.journal_of(path)):
        if os.path.lexists(file):
            raise LedgerError(
                f"{file}: exists already, and is never replaced. Choose another name."
            )


def create(path: Path, rows: Iterable[Row]) -> None:
    check_unused(path)
    with drafted(path, overwrite=False, private=True) as draft:
        fill(draft, path, rows)
