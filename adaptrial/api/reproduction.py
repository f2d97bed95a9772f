"""`reproduce`: a bundle's results, computed again."""

import hashlib
import html
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

import adaptrial as at
from adaptrial.analysis.progress import Pooled, Progress
from adaptrial.analysis.summaries.provenance import Provenance
from adaptrial.api.differences import Difference, compare_values, tables_agree
from adaptrial.base.display import Result, as_json, versions
from adaptrial.base.document import Printed, Table
from adaptrial.base.errors import DataError, InputError
from adaptrial.base.files import is_ledger
from adaptrial.base.prose import counted, listing
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import FrozenMap
from adaptrial.conduct.reader import Reader
from adaptrial.data.export import to_csv
from adaptrial.protocol import Protocol
from adaptrial.reporting import Report, bundle
from adaptrial.reporting.bundled_data import POOLED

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
MOST_SHOWN = 40


def protocol_of(path: str | PathLike[str]) -> Protocol:
    members = bundle.unpack(Path(path))[1]
    return Protocol.from_toml(members.get(bundle.PROTOCOL, b"").decode(errors="replace"))


def reproduce(
    path: str | PathLike[str], *, model: Callable[..., Any] | None = None
) -> "Reproduction":
    """Check a bundle's files against its manifest, and compute its results and its report again.

    Numbers agree if they differ by less than a millionth of themselves. For a bundle of another
    version of adaptrial, the wording is not compared.

    Parameters
    ----------
    path : str or path
        The zip file that `Report.bundle` wrote.
    model : callable, optional
        The protocol's own PyMC model or allocation rule, if it has one. A bundle never brings code.

    Returns
    -------
    Reproduction

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> data = pd.DataFrame({"arm": ["A", "B", "C"], "outcome": [1, 0, 1]})
    >>> at.progress(at.ready_protocol("starter"), data).report().bundle("open.zip")
    >>> at.reproduce("open.zip").ok
    True
    """
    manifest, members = bundle.unpack(Path(path))
    try:
        altered = list(_altered(manifest["files"], members))
        needed = (bundle.PROTOCOL, bundle.RESULTS, *bundle.listed(manifest, "data"))
        if any(each.where in needed and each.now is None for each in altered):
            return Reproduction(0, tuple(altered), ("anything else, as a file is missing",))
        stored = json.loads(members[bundle.RESULTS])
        with tempfile.TemporaryDirectory() as folder:
            try:
                result = _computed(manifest, members, stored, Path(folder), model)
            except DataError as error:
                if not (made_by := _other_version(manifest)):
                    raise
                reason = str(error).replace(str(Path(folder) / "_")[:-1], "")
                refused = Difference(", ".join(bundle.listed(manifest, "data")), "read", "refused")
                why = f"any number, as this version refuses the data: {reason.rstrip('.')}"
                return Reproduction(0, (*altered, refused), (why,), made_by)
            report = Report.of(
                result,
                date=manifest["date"],
                effect=manifest["effect"],
                studies=[
                    _called(_as_made(each, manifest), members, model)
                    for each in manifest["studies"]
                ],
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
    data: list[Any] = []
    if manifest["function"] == "progress":
        protocol = Protocol.from_toml(members[bundle.PROTOCOL].decode())
        return _pooled(protocol, manifest, members, stored["result"])
    for name in bundle.listed(manifest, "data"):
        file = folder / Path(name).name
        file.write_bytes(members[name])
        data.append(Reader(file, folder / "no key" / "here", model) if is_ledger(file) else file)
    if len(data) > 1:
        data = [data]
    # 0.1.0 took text that was not Unicode for Windows-1252, and had no field to say so.
    encoding = "cp1252" if _other_version(manifest) == "0.1.0" else None
    result = _called(_as_made(manifest, manifest), members, model, *data, encoding=encoding)
    frames = bundle.listed(manifest, "from_frame")
    return _without_files(result, frames) if frames else result


def _as_made(call: Any, manifest: Any) -> Any:
    """Before 0.4.0 a calibration allowed for no drift, and had no option to say so."""
    made_by, options = _other_version(manifest), call["options"]
    calibrates = call["function"] in ("calibrate", "size", "compare") and "alpha" in options
    if calibrates and made_by and _release(made_by) < [0, 4]:
        return {**call, "options": {"drift": 0, **options}}
    return call


def _called(
    call: Any, members: Mapping[str, bytes], model: Any, *data: Any, encoding: str | None = None
) -> Result:
    """Only the functions and options that a recipe can have."""
    if call["function"] not in FUNCTIONS or call["options"].keys() & {"save", "executor"}:
        raise ValueError("no such call")
    protocols = [Protocol.from_toml(members[name].decode()) for name in call["protocols"]]
    protocols = [each.with_model(model) if model else each for each in protocols]
    if encoding and data and isinstance(data[0], Path) and not protocols[0].data.encoding:
        protocols[0] = protocols[0].replace(data=protocols[0].data.replace(encoding=encoding))
    given = protocols if call["function"] == "compare" else protocols[0]
    return getattr(at, call["function"])(given, *data, **call["options"])


def _without_files(result: Any, frames: list[str]) -> Result:
    """Those that were written for the bundle, in place of DataFrames."""
    each = result.provenance.file_hashes.items()
    hashes = FrozenMap({name: None if name in frames else own for name, own in each})
    provenance = replace(result.provenance, file_hash=None, file_hashes=hashes)
    return replace(result, provenance=provenance)


def _pooled(
    protocol: Protocol, manifest: Any, members: Mapping[str, bytes], stored: Any
) -> Progress:
    """The data are not in an open bundle, so their hashes are taken as given."""
    hashes = stored["data"]["hash"], stored["data"]["file_sha256"], stored["head"]
    return Progress(
        Pooled.from_dict(json.loads(members[POOLED])),
        Provenance(protocol, *hashes, versions(), FrozenMap(stored["data"].get("files", {}))),
        Recipe(
            "progress",
            protocol,
            manifest["options"],
            tuple(map(Path, bundle.listed(manifest, "data_name"))),
        ),
    )


def _compared(
    report: Report,
    manifest: Any,
    members: Mapping[str, bytes],
    stored: Any,
    found: list[Difference],
) -> "Reproduction":
    made_by = _other_version(manifest)
    computed = bundle.numbers(report)
    compared = compare_values(stored, computed, across_versions=made_by is not None)
    found, skipped = [*found, *compared.differences], []
    if manifest["function"] == "progress":
        skipped.append("the data's hashes, as an open bundle holds only pooled columns")
    if made_by:
        skipped.append("the report's wording and its files, which change from version to version")
        if compared.unmatched:
            skipped.append(
                f"{counted(len(compared.unmatched), 'number')} in rows or columns of the report's "
                f"tables that this version lays out otherwise, such as {compared.unmatched[0]}"
            )
        return Reproduction(compared.numbers, tuple(found), tuple(skipped), made_by)
    pages = members.get("report.html", b""), report.render(".html")
    lines = zip_longest(*(_text(page) for page in pages))
    found += [Difference("report.html", *pair) for pair in lines if pair[0] != pair[1]][:1]
    reason = _why_bytes_differ(report, manifest)
    if not (reason or found) and stored["tables"] != computed["tables"]:
        reason = "some numbers differ in their last digits"
    if reason:
        skipped.append(f"the figures, and the PDF and Word files, as {reason}")
    if not found:
        names = () if reason else bundle.REPORTS
        files = {name: report.render(Path(name).suffix) for name in names}
        for name, table in report.tables.items():
            path, text = f"tables/{name}.csv", to_csv(table)
            if not tables_agree(members.get(path, b"").decode(errors="replace"), text):
                files[path] = text.encode()
        found += _altered({name: manifest["files"].get(name) for name in files}, files)
    return Reproduction(compared.numbers, tuple(found), tuple(skipped))


def _other_version(manifest: Any) -> str | None:
    """That of the adaptrial which made the bundle, unless it is this one."""
    version = str(manifest["system"]["adaptrial"])
    return None if version == at.__version__ else version


def _why_bytes_differ(report: Report, manifest: Any) -> str | None:
    from adaptrial.reporting.fonts import foreign_characters, text_of

    system = bundle.system()
    if changed := [name for name in system if system[name] != manifest["system"].get(name)]:
        return f"this system has another {listing(changed)}"
    if foreign_characters(text_of(report.document)):
        return "the report has characters that each machine draws with its own fonts"
    return None


def _text(page: bytes) -> list[str]:
    """A report's lines as they are read, up to the software's versions."""
    body = page.decode(errors="replace").partition("<main>")[2].rpartition(">Software<")[0]
    lines = html.unescape(re.sub(r"<[^>]*>", " ", body)).splitlines()
    return [" ".join(line.split()) for line in lines if line.strip()]


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    """A bundle's results beside those computed again. `reproduce` returns it.

    Attributes
    ----------
    numbers : int
        How many numbers were compared.
    skipped : tuple of str
        What could not be checked, and why.
    made_by : str or None
        The version of adaptrial that made the bundle, if it is not this one.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("bundled.db", at.ready_protocol("starter"))
    >>> assignment = trial.randomize("P001")
    >>> at.progress(trial.protocol, trial).report().bundle("status.zip")
    >>> at.reproduce("status.zip").differences.empty
    True
    """

    numbers: int
    _differences: tuple[Difference, ...]
    skipped: tuple[str, ...]
    made_by: str | None = None

    kind = "Reproduction"

    @property
    def ok(self) -> bool:
        """Whether all that was compared agrees.

        Returns
        -------
        bool
        """
        return not self._differences

    def __bool__(self) -> bool:
        return self.ok

    @property
    def differences(self) -> pd.DataFrame:
        """Each file, number or sentence that is not as the bundle has it.

        Returns
        -------
        pandas.DataFrame
            With `where` it is, and its value as `bundled` and `now`.
        """
        return pd.DataFrame(self._differences, columns=list(Difference._fields))

    def to_dict(self) -> dict[str, Any]:
        differences = [each._asdict() for each in self._differences]
        fields = {"numbers": self.numbers, "differences": differences, "skipped": self.skipped}
        return as_json({"ok": self.ok, **fields, "made_by": self.made_by})

    def elements(self) -> list[Printed]:
        skipped = [f"Not checked: {what}." for what in self.skipped]
        if self.ok:
            agreed = f"all {counted(self.numbers, 'number')} agree"
            if self.made_by:
                agreed += f" between adaptrial {self.made_by}, which made it, and {at.__version__}"
            else:
                agreed += ", and so does the report's text"
            return [f"Reproduced: every file is as the manifest has it, {agreed}.", *skipped]
        rows = [[each.where, *map(_shown, each[1:])] for each in self._differences[:MOST_SHOWN]]
        more = ["The JSON lists them all."] if len(self._differences) > MOST_SHOWN else []
        return [
            f"FAILED: {counted(len(self._differences), 'difference')}.",
            *self._about_versions(),
            Table(["Where", "In the bundle", "Now"], rows, labels=3),
            *more,
            *skipped,
        ]

    def _about_versions(self) -> Iterator[str]:
        if self.made_by:
            older = min(self.made_by, at.__version__, key=_release)
            yield (
                f"The bundle was made by adaptrial {self.made_by}, and this is {at.__version__}. "
                f"The entries after {older} in CHANGELOG.md say which results were corrected, and "
                f"why. To get the bundle's own numbers, use adaptrial {self.made_by}."
            )


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def _shown(value: Any) -> str:
    text = (
        "nothing" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
    )
    return text if len(text) <= 70 else f"{text[:67]}..."
