"""Reading and writing files, with errors that a user can act on."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from adaptrial.base.errors import InputError
from adaptrial.base.prose import listing

# How a ledger and a key begin.
LEDGER_MARK, KEY_MARK = b"SQLite format 3\0", b"adaptrial key"


def _begins_with(path: Path, *marks: bytes) -> bool:
    try:
        with path.open("rb") if path.is_file() else io.BytesIO() as file:
            return file.read(16).startswith(marks)
    except OSError:
        return False


def is_ledger(path: Path) -> bool:
    return _begins_with(path, LEDGER_MARK)


def refuse_to_replace(path: Path) -> None:
    if _begins_with(path, LEDGER_MARK, KEY_MARK):
        raise InputError(
            f"{path}: is a ledger or its key, which nothing replaces. Choose another name."
        )


def read_bytes(path: Path, most: int) -> bytes:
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
