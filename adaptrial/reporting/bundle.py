"""A bundle: a report with all that it was made from, and a manifest of their hashes."""

import hashlib
import io
import json
import platform
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

import pandas as pd

from adaptrial.base.errors import InputError, other_format
from adaptrial.base.files import read_bytes
from adaptrial.base.recipe import Recipe
from adaptrial.data.export import to_csv
from adaptrial.data.parsing.table import LARGEST_FILE
from adaptrial.reporting.archive import zipped
from adaptrial.reporting.bundled_data import encoded
from adaptrial.reporting.kinds import kind_of
from adaptrial.reporting.parts.provenance import software

if TYPE_CHECKING:
    from adaptrial.reporting.report import Report

FORMAT, OF_ONE_FILE = 2, 1  # a bundle has the earliest format that can describe its data
MANIFEST = "manifest.json"
PROTOCOL = "protocol.toml"
RESULTS = "results.json"
REPORTS = ("report.html", "report.pdf", "report.docx")


def system() -> dict[str, str]:
    """All that a report's bytes depend on, apart from its inputs."""
    return {**software(), "platform": f"{sys.platform} {platform.machine()}"}


def numbers(report: "Report") -> dict[str, Any]:
    """The result, and each table of its report."""
    tables = {name: frame.to_dict("records") for name, frame in report.tables.items()}
    del tables["provenance"]
    return json.loads(encoded({"result": report.result.to_dict(), "tables": tables}))


def pack(report: "Report") -> bytes:
    kind = kind_of(report.result)
    if (recipe := kind.recipe) is None:
        raise InputError("bundle: this result cannot be computed again. Write its report alone.")
    data = kind.bundled_data()
    members = {
        **{name: report.render(Path(name).suffix) for name in REPORTS},
        **_protocols(report, recipe),
        **data,
        RESULTS: encoded(numbers(report)),
        **{f"tables/{name}.csv": to_csv(frame).encode() for name, frame in report.tables.items()},
    }
    manifest = {
        "format": FORMAT if len(recipe.sources) > 1 else OF_ONE_FILE,
        "function": recipe.function,
        "options": recipe.options,
        "protocols": list(recipe.protocols),
        "studies": [
            {
                "function": each.function,
                "options": each.options,
                "protocols": [f"studies/{n}/{name}" for name in each.protocols],
            }
            for n, each in enumerate((study.recipe for study in report.options.studies), start=1)
        ],
        **_about_data(recipe, list(data)),
        "date": str(report.options.date),
        "effect": report.options.effect,
        "system": system(),
        "files": {name: hashlib.sha256(content).hexdigest() for name, content in members.items()},
    }
    return zipped({MANIFEST: encoded(manifest), **members})


def _about_data(recipe: Recipe, members: list[str]) -> dict[str, Any]:
    sources = recipe.sources
    frames = [name for name, each in sources.items() if isinstance(each, pd.DataFrame)]
    if len(sources) > 1:
        return {"data": members, "data_name": list(sources), "from_frame": frames}
    name, member = (next(iter(each), None) for each in (sources, members))
    return {"data": member, "data_name": name, "from_frame": bool(frames)}


def listed(manifest: dict[str, Any], field: str) -> list[str]:
    """Its "data", "data_name" or "from_frame", as format 2 has them."""
    if manifest["format"] != OF_ONE_FILE:
        return list(manifest[field])
    return [manifest["data_name" if field == "from_frame" else field]] if manifest[field] else []


def _protocols(report: "Report", recipe: Recipe) -> dict[str, bytes]:
    protocols = recipe.protocols | {PROTOCOL: kind_of(report.result).bundled_protocol(recipe)}
    for number, study in enumerate(report.options.studies, start=1):
        protocols |= {f"studies/{number}/{n}": each for n, each in study.recipe.protocols.items()}
    if any(
        scenario.generator for each in protocols.values() for scenario in each.scenarios.values()
    ):
        raise InputError(
            "bundle: a scenario's generator is code, which no bundle holds. Write the report alone."
        )
    return {name: protocol.to_toml().encode() for name, protocol in protocols.items()}


def unpack(path: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest and the other files. Nothing is written to disk."""
    content = read_bytes(path, LARGEST_FILE)
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 2 * LARGEST_FILE:
                raise InputError(
                    f"{path}: unpacks to over {2 * LARGEST_FILE // 10**9} GB, the limit."
                )
            names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
            # Unpacking it and packing it again often puts everything in a folder.
            root = min((name for name in names if name.endswith(MANIFEST)), key=len)[
                : -len(MANIFEST)
            ]
            members = {n.removeprefix(root): archive.read(n) for n in names if n.startswith(root)}
        manifest = json.loads(members.pop(MANIFEST))
        version = manifest["format"]
    except InputError:
        raise
    except Exception:  # zip, its codecs and JSON each have errors of their own
        raise InputError(f"{path}: is not a bundle. Give the .zip that --bundle wrote.") from None
    if version not in (OF_ONE_FILE, FORMAT):
        raise InputError(f"{path}: has format {other_format(version, FORMAT)}")
    return manifest, members
