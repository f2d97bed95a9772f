"""Reading and writing files, with errors that a user can act on.

Only SQLite may open a ledger. Closing any other handle on the file drops the POSIX locks of every
thread in the process, and another process may then write over an acknowledged entry (see
sqlite.org/howtocorrupt.html, section 2.2). So each path from a user meets `is_ledger` first.
"""

import codecs
import errno
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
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
            return file.read(16).removeprefix(codecs.BOM_UTF8).startswith(KEY_MARK)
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
        raise InputError(f"{path}: cannot be read ({cause(error)}). {remedy(error)}") from None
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
        advice = "Choose another name, or add --overwrite (in Python, overwrite=True)."
        raise InputError(f"{path}: exists already. {advice}")


def write_text(path: Path, text: str, *, overwrite: bool) -> None:
    write_bytes(path, text.encode(), overwrite=overwrite)


def write_bytes(path: Path, content: bytes, *, overwrite: bool) -> None:
    write_together({path: content}, overwrite=overwrite)


def write_together(contents: Mapping[Path, bytes], *, overwrite: bool) -> None:
    """No file takes its name until all of them are on disk."""
    with ExitStack() as stack:
        for path, content in contents.items():
            refuse_to_replace(path)
            if overwrite and (path.is_char_device() or path.is_fifo()):
                with _explained(path):  # a stream has no earlier contents to protect
                    path.write_bytes(content)
            else:
                fill(stack.enter_context(drafted(path, overwrite=overwrite)), content)


def fill(draft: Path, content: bytes) -> None:
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def drafted(path: Path, *, overwrite: bool, private: bool = False) -> Iterator[Path]:
    """An empty file to fill and sync, which takes the name `path` only if nothing goes wrong.

    A file that it replaces hands on its permissions. Only its owner can read a `private` one,
    whose name is on disk too when this ends.
    """
    with _explained(path):
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".adaptrial-{os.urandom(8).hex()}.part")
        if not overwrite and os.path.lexists(path):
            raise FileExistsError
        # Renaming would get round the file's own permissions, and it may be someone's ledger.
        if target.exists() and not os.access(target, os.R_OK | os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        try:
            draft.touch(0o600 if private else 0o666, exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            if not overwrite:  # of two processes that race for the name, one fails here
                target.touch(0o600, exist_ok=False)
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()
        if private and hasattr(os, "O_DIRECTORY"):
            folder = os.open(target.parent, os.O_RDONLY | os.O_DIRECTORY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise InputError(f"{path}: exists already. Choose another name, or remove it.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({cause(error)}). {remedy(error)}") from None


def cause(error: OSError) -> str:
    return error.strerror or str(error)


def remedy(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Make room on the disk, and try again."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return "Check the permissions of the file and of its folder."
    return "Check the path."
