"""The protocol file, and the fingerprint of what it says."""

import hashlib
import json
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from adaptrial.base.errors import ProtocolError
from adaptrial.base.files import read_bytes
from adaptrial.base.spec import keys_of
from adaptrial.protocol.storage.migration import FORMAT, migrated
from adaptrial.protocol.storage.open_choices import check_settled

LARGEST_FILE = 10_000_000


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, LARGEST_FILE).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ProtocolError("", "is not UTF-8 text. Save it as UTF-8.", str(path)) from None


def from_toml(text: str) -> dict[str, Any]:
    """A protocol's fields, in the newest format."""
    try:
        fields = keys_of(tomllib.loads(text), "Protocol")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        remedy = "Text needs straight quotes, decimals need a point, and a key may appear once."
        raise ProtocolError("", f"is not valid TOML: {error}. {remedy}") from None
    check_settled(fields)
    return migrated(fields)


def to_toml(fields: dict[str, Any]) -> str:
    fields = {key: value for key, value in fields.items() if value != {}}
    return tomli_w.dumps({"format": FORMAT, **fields})


def fingerprint(canonical: dict[str, Any]) -> str:
    text = json.dumps(
        canonical, sort_keys=True, separators=(",", ":"), allow_nan=False, default=str
    )
    return hashlib.sha256(text.encode("ascii")).hexdigest()
