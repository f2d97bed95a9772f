"""The data that a bundle contains: exactly those that were analyzed."""

import hashlib
import json
import tempfile
from pathlib import Path

import pandas as pd

from adaptrial.analysis.summaries.provenance import Provenance
from adaptrial.base.display import as_json
from adaptrial.base.errors import InputError
from adaptrial.base.files import read_bytes
from adaptrial.base.recipe import Recipe
from adaptrial.conduct.export.exported_trial import ExportedTrial
from adaptrial.conduct.reader import Reader, copy_until
from adaptrial.data.export import to_csv
from adaptrial.data.parsing.table import LARGEST_FILE
from adaptrial.data.reading import read_participants

POOLED = "pooled.json"


def encoded(content: object) -> bytes:
    return json.dumps(as_json(content), indent=1, allow_nan=False, default=str).encode()


def data_files(recipe: Recipe, provenance: Provenance) -> dict[str, bytes]:
    """By name: each file that was read, a ledger as it stood, or each DataFrame as CSV."""
    sources = recipe.sources
    with tempfile.TemporaryDirectory() as folder:
        files = {
            name: _as_file(each, Path(folder, name), provenance) for name, each in sources.items()
        }
        if any(isinstance(each, pd.DataFrame) for each in sources.values()):
            _check_reads_back(recipe, list(files.values()))
        contents = {name: _content(file, sources[name]) for name, file in files.items()}
    for name, source in sources.items():
        analyzed = provenance.file_hashes.get(name, provenance.file_hash)
        if isinstance(source, Path) and hashlib.sha256(contents[name]).hexdigest() != analyzed:
            raise InputError(f"{source}: has changed since it was analyzed. Analyze it again.")
    return contents


def _as_file(
    source: Path | Reader | ExportedTrial | pd.DataFrame, copy: Path, provenance: Provenance
) -> Path:
    if isinstance(source, Path):
        return source
    if isinstance(source, Reader):
        assert provenance.head is not None
        copy_until(source, provenance.head, copy)
    elif isinstance(source, ExportedTrial):
        copy.write_bytes(source.file.content)
    else:
        copy.write_bytes(to_csv(source).encode())
    return copy


def _content(file: Path, source: object) -> bytes:
    return read_bytes(file, LARGEST_FILE) if file is source else file.read_bytes()


def _check_reads_back(recipe: Recipe, files: list[Path]) -> None:
    if len({read_participants(recipe.protocol, each).hash for each in (files, recipe.data)}) > 1:
        problem = "the DataFrame does not read back the same from CSV."
        raise InputError(f"bundle: {problem} Save it as a file, and analyze that.")
