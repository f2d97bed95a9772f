"""Reading and writing files, with errors that a user can act on.

Only SQLite may open a ledger. Closing any other handle on the file drops the POSIX locks of every
thread in the process, and another process may then write over an acknowledged entry (see
sqlite.org/howtocorrupt.html, section 2.2). So each path from a user meets `is_ledger` first.
"""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path, PurePath
from urllib.parse import quote

from adaptrial.base.errors import InputError
from adaptrial.base.prose import listing

KEY_MARK = b"adaptrial key"  # how a key's file begins
SQLITE_HEADER = 100  # bytes


def sqlite_uri(path: PurePath) -> str:
    """With no host, which SQLite refuses: a Windows share's server is part of the path."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), '/:')}"


def is_ledger(path: Path) -> bool:
    """Whether it is an SQLite file, even a damaged one. This takes no lock and changes nothing."""
    try:
        if not path.is_file() or path.stat().st_size < SQLITE_HEADER:
            return False
        address = f"{sqlite_uri(path.resolve())}?mode=ro&immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as connection:
            connection.execute("PRAGMA application_id")
    except OSError:
        return False
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)
    return True


def refuse_to_read(path: Path) -> None:
    if is_ledger(path):
        raise InputError(
            f"{path}: is a ledger or another SQLite database, which is not the kind of file that "
            "is needed here. Check the path, and the order of the arguments."
        )


def _is_key(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(KEY_MARK)) == KEY_MARK
    except OSError:
        return False


def refuse_to_replace(path: Path) -> None:
    if is_ledger(path) or _is_key(path):
        raise InputError(
            f"{path}: is a ledger or its key, which nothing replaces. Choose another name."
        )


def read_bytes(path: Path, most: int) -> bytes:
    refuse_to_read(path)
    try:
        with path.open("rb") as file:
            # Room is taken for all that is asked for, so only a pipe is asked for the most.
            wanted = -1 if path.is_file() else most + 1
            content = b"" if path.stat().st_size > most else file.read(wanted)
        if len(content) > most or path.stat().st_size > most:
            raise InputError(f"{path}: is over the limit of {most // 10**6:,} MB. Check the path.")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    return content


def check_output(
    path: Path, suffixes: Sequence[str], inputs: Iterable[Path], overwrite: bool
) -> None:
    """Before any work is done, so that none is lost."""
    refuse_to_replace(path)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: give this output a name that ends in {listing(suffixes, 'or')}.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no such folder. Create it first.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is an input. Choose another name for the output.")
    if path.exists() and not overwrite:
        remedy = "Choose another name, or add --overwrite (in Python, overwrite=True)."
        raise InputError(f"{path}: exists already. {remedy}")


def write_text(path: Path, text: str, *, overwrite: bool) -> None:
    write_bytes(path, text.encode(), overwrite=overwrite)


def write_bytes(path: Path, content: bytes, *, overwrite: bool) -> None:
    refuse_to_replace(path)
    try:
        with path.open("wb" if overwrite else "xb") as file:
            file.write(content)
    except FileExistsError:
        raise InputError(f"{path}: exists already. Choose another name, or remove it.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Check the path.") from None


def create_private(path: Path, content: bytes) -> None:
    """A new file that only its owner can read, and that is on disk when this returns."""
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if hasattr(os, "O_DIRECTORY"):  # the name is durable only once its folder is
            folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
            os.fsync(folder)
            os.close(folder)
    except OSError as error:
        raise InputError(f"{path}: cannot be created ({error.strerror}). Check the path.") from None
