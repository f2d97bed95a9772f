"""Tables written for people, who may open them in a spreadsheet."""

import re

import pandas as pd

# A spreadsheet may skip white space and control characters, and reads the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# These end a cell early in some readers, or have no encoding.
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")


def to_csv(frame: pd.DataFrame) -> str:
    """CSV in which no text can be taken for a formula. Reading it back drops the apostrophe."""
    safe = frame.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text)
    # A cell is quoted for the characters of the line terminator, so that must have both kinds.
    parts = safe.to_csv(index=False, lineterminator="\r\n").split('"')
    parts[::2] = [unquoted.replace("\r\n", "\n") for unquoted in parts[::2]]
    return '"'.join(parts)


def _as_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = _UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], value)
    return f"'{text}" if _FORMULA.match(text) else text
