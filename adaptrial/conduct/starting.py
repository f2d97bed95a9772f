"""Creating a trial's ledger and its key."""

import secrets
from pathlib import Path

from adaptrial.base.errors import LedgerError
from adaptrial.base.files import drafted, fill
from adaptrial.conduct.commands import dispatch, randomness
from adaptrial.conduct.commands.start import Start
from adaptrial.conduct.storage import store
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.formats import FORMAT
from adaptrial.conduct.storage.keys import DRAWS, Key
from adaptrial.conduct.storage.view import InMemoryView
from adaptrial.conduct.storage.writer import mark_of
from adaptrial.protocol import Protocol


def create_files(
    path: Path, key_path: Path, protocol: Protocol, operator: str, *, committee: bool
) -> None:
    """Both files are whole before either has its name, so a failure leaves nothing in the way."""
    for file in (path, key_path):
        store.check_unused(file)
    if path.resolve() == key_path.resolve():
        raise LedgerError(f"{key_path}: is the ledger's name. Choose another for the key.")
    if not path.parent.is_dir():
        raise LedgerError(f"{path}: there is no such folder. Create it first.")
    draw_stream, key, empty = secrets.token_hex(16), Key.generate(key_path), InMemoryView()
    start = Start(
        protocol=protocol.to_toml(defaults=True),
        draw_stream=draw_stream,
        algorithm=DRAWS,
        format=FORMAT,
        key_is_apart=key_path != Path(f"{path}.key"),
        commitment=key.commitment,
        committee=True if committee else None,
    )
    content = dispatch.content_of(start, empty, randomness.keyed(key, empty))
    with (
        drafted(path, overwrite=False, private=True) as ledger_file,
        drafted(key_path, overwrite=False, private=True) as key_file,
    ):
        first = Entry.sealed(None, key, operator, store.inode(ledger_file), content)
        store.fill(ledger_file, path, [first.row])
        fill(key_file, key.content(mark_of(first)))
