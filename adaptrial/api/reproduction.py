"""`reproduce`: a bundle's results, computed again."""

import hashlib
import html
import json
import math
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import adaptrial as at
from adaptrial.analysis.departures import UNLOGGED
from adaptrial.analysis.progress import Pooled, Progress
from adaptrial.analysis.provenance import Provenance
from adaptrial.base.display import Printed, Result, Table, as_json, versions
from adaptrial.base.errors import InputError
from adaptrial.base.files import is_ledger
from adaptrial.base.prose import counted, listing
from adaptrial.base.recipe import Recipe
from adaptrial.conduct.reader import Reader
from adaptrial.data.export import to_csv
from adaptrial.protocol import Protocol
from adaptrial.reporting import Report, bundle

FUNCTIONS = (
    "simulate",
    "interim",
    "analyze",
    "check_approximation",
    "calibrate",
    "size",
    "compare",
    "stress",
    "exact",
)
RELATIVE, ABSOLUTE = 1e-6, 1e-12  # machines round differently
MOST_SHOWN = 40


class Difference(NamedTuple):
    where: str
    bundled: Any
    now: Any


def protocol_of(path: str | PathLike[str]) -> Protocol:
    members = bundle.unpack(Path(path))[1]
    return Protocol.from_toml(members.get(bundle.PROTOCOL, b"").decode(errors="replace"))


def reproduce(
    path: str | PathLike[str], *, model: Callable[..., Any] | None = None
) -> "Reproduction":
    """Check a bundle's files against its manifest, and compute its results and report again.

    `model` is the protocol's own PyMC function, if it has one: a bundle never brings code.
    """
    manifest, members = bundle.unpack(Path(path))
    try:
        altered = list(_altered(manifest["files"], members))
        if any(
            each.where in (bundle.PROTOCOL, bundle.RESULTS, manifest["data"]) and each.now is None
            for each in altered
        ):
            return Reproduction(0, tuple(altered), ("anything else, as a file is missing",))
        stored = json.loads(members[bundle.RESULTS])
        with tempfile.TemporaryDirectory() as folder:
            result = _computed(manifest, members, stored, Path(folder), model)
            report = Report.of(
                result,
                date=manifest["date"],
                effect=manifest["effect"],
                studies=[_called(each, members, model) for each in manifest["studies"]],
            )
        return _compared(report, manifest, members, stored, altered)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"its manifest or results are damaged ({type(error).__name__}: {error})."
        raise InputError(f"{path}: {problem} Ask for the bundle again.") from None


def _altered(hashes: Mapping[str, str], members: Mapping[str, bytes]) -> Iterator[Difference]:
    for name in dict.fromkeys([*hashes, *members]):
        now = hashlib.sha256(members[name]).hexdigest() if name in members else None
        if now != hashes.get(name):
            yield Difference(name, hashes.get(name), now)


def _computed(
    manifest: Any, members: Mapping[str, bytes], stored: Any, folder: Path, model: Any
) -> Result:
    data = []
    if manifest["function"] == "progress":
        protocol = Protocol.from_toml(members[bundle.PROTOCOL].decode())
        return _pooled(protocol, manifest, members, stored["result"])
    if manifest["data"]:
        file = folder / Path(manifest["data"]).name
        file.write_bytes(members[manifest["data"]])
        data.append(Reader(file, folder / "no key" / "here", model) if is_ledger(file) else file)
    result = _called(manifest, members, model, *data)
    return _without_file(result) if manifest["from_frame"] else result


def _called(call: Any, members: Mapping[str, bytes], model: Any, *data: Any) -> Result:
    """Only the functions and options that a recipe can have."""
    if call["function"] not in FUNCTIONS or call["options"].keys() & {"save", "executor"}:
        raise ValueError("no such call")
    protocols = [Protocol.from_toml(members[name].decode()) for name in call["protocols"]]
    protocols = [each.with_model(model) if model else each for each in protocols]
    given = protocols if call["function"] == "compare" else protocols[0]
    return getattr(at, call["function"])(given, *data, **call["options"])


def _without_file(result: Any) -> Result:
    return replace(result, provenance=replace(result.provenance, file_hash=None))


def _pooled(
    protocol: Protocol, manifest: Any, members: Mapping[str, bytes], stored: Any
) -> Progress:
    """The data are not in an open bundle, so their hashes are taken as given."""
    hashes = stored["data"]["hash"], stored["data"]["file_sha256"], stored["head"]
    return Progress(
        Pooled.from_dict(json.loads(members[bundle.POOLED])),
        Provenance(protocol, *hashes, versions()),
        Recipe("progress", protocol, manifest["options"], Path(manifest["data_name"])),
    )


def _compared(
    report: Report,
    manifest: Any,
    members: Mapping[str, bytes],
    stored: Any,
    found: list[Difference],
) -> "Reproduction":
    then, now = (dict(_leaves(each)) for each in (stored, bundle.numbers(report)))
    for where in dict.fromkeys([*then, *now]):
        if not _agree(then.get(where), now.get(where)):
            found.append(Difference(where, then.get(where), now.get(where)))
    skipped = []
    if isinstance(report.result, Progress):
        skipped.append("the data's hashes, as an open bundle holds only pooled columns")
    system = bundle.system()
    if changed := [name for name in system if system[name] != manifest["system"].get(name)]:
        skipped.append(
            "the figures, and the PDF, Word and CSV files, as this system has another "
            f"{listing(changed)}"
        )
    pages = members.get("report.html", b""), report.render(".html")
    lines = zip_longest(*(_text(page) for page in pages))
    found += [Difference("report.html", *pair) for pair in lines if pair[0] != pair[1]][:1]
    if not (changed or found):
        files = {name: report.render(Path(name).suffix) for name in bundle.REPORTS}
        files |= {f"tables/{name}.csv": to_csv(t).encode() for name, t in report.tables.items()}
        hashes = {name: manifest["files"].get(name) for name in files}
        found += _altered(hashes, files)
    count = sum(
        isinstance(value, int | float) and not isinstance(value, bool) for value in then.values()
    )
    return Reproduction(count, tuple(found), tuple(skipped))


def _text(page: bytes) -> list[str]:
    """A report's lines as they are read, up to the software's versions."""
    body = page.decode(errors="replace").partition("<main>")[2].rpartition(">Software<")[0]
    lines = html.unescape(re.sub(r"<[^>]*>", " ", body)).splitlines()
    return [" ".join(line.split()) for line in lines if line.strip()]


def _leaves(content: Any, where: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(content, dict):
        for name, value in content.items():
            if (where, name) != ("result", "versions"):
                yield from _leaves(value, f"{where}.{name}".lstrip("."))
    elif isinstance(content, list):
        for index, value in enumerate(each for each in content if each != UNLOGGED):
            yield from _leaves(value, f"{where}[{_name_of(value) or index}]")
    else:
        yield where, content


def _name_of(row: Any) -> str:
    """An estimate's row goes by what it estimates."""
    keys = ("method", "arm", "versus", "scale")
    is_estimate = isinstance(row, dict) and set(keys) <= set(row) and "scenario" not in row
    return ", ".join(str(row[key]) for key in keys if row[key]) if is_estimate else ""


def _agree(then: Any, now: Any) -> bool:
    if isinstance(then, float) and isinstance(now, int | float):
        return math.isclose(then, now, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
    return bool(then == now)


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    """What `reproduce` gives: a bundle's numbers beside those computed again."""

    numbers: int  # that were compared
    _differences: tuple[Difference, ...]
    skipped: tuple[str, ...]

    kind = "Reproduction"

    @property
    def ok(self) -> bool:
        return not self._differences

    def __bool__(self) -> bool:
        return self.ok

    @property
    def differences(self) -> pd.DataFrame:
        """Each file, number or sentence that is not as the bundle has it."""
        return pd.DataFrame(self._differences, columns=list(Difference._fields))

    def to_dict(self) -> dict[str, Any]:
        differences = [each._asdict() for each in self._differences]
        fields = {"numbers": self.numbers, "differences": differences, "skipped": self.skipped}
        return as_json({"ok": self.ok, **fields})

    def blocks(self) -> list[Printed]:
        skipped = [f"Not checked: {what}." for what in self.skipped]
        if self.ok:
            agreed = f"all {counted(self.numbers, 'number')} agree, and so does the report's text"
            return [f"Reproduced: every file is as the manifest has it, {agreed}.", *skipped]
        rows = [[each.where, *map(_shown, each[1:])] for each in self._differences[:MOST_SHOWN]]
        more = ["The JSON lists them all."] * (len(self._differences) > MOST_SHOWN)
        return [
            f"FAILED: {counted(len(self._differences), 'difference')}.",
            Table(["Where", "In the bundle", "Now"], rows, labels=3),
            *more,
            *skipped,
        ]


def _shown(value: Any) -> str:
    text = (
        "nothing" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
    )
    return text if len(text) <= 70 else f"{text[:67]}..."
