"""What a report was made from, and how to make it again."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from adaptrial.base.display import Result, version_of, versions
from adaptrial.base.recipe import Recipe
from adaptrial.reporting.cells import of
from adaptrial.reporting.document import Document

RENDERERS = ("matplotlib", "jinja2", "typst", "python-docx")


def software() -> dict[str, str]:
    return {**versions(), **{name: version_of(name) for name in RENDERERS}}


def write(document: Document, result: Result, effect: float | None) -> None:
    document.section("provenance", "Provenance")
    frame = pd.DataFrame(_items(result.to_dict()), columns=["item", "value"])
    columns = {"Item": of("item"), "Value": of("value")}
    caption = "What this report was made from. Hashes are SHA-256."
    document.table("provenance", caption, frame, columns, labels=2)
    recipe: Recipe | None = getattr(result, "recipe", None)
    if recipe is None:
        return
    data = f" and the data as {recipe.data_name}" if recipe.data_name else ""
    document.text(
        f"With the protocol saved as protocol.toml{data}, this command makes the report again, as "
        "PDF. The ending .html or .docx gives the other formats."
    )
    more = [] if effect is None else ["--effect", str(effect)]
    document.code(recipe.command(*more, "--date", str(document.date), "--report", "report.pdf"))


def _items(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    data, sampling = result.get("data") or {}, result.get("sampling") or {}
    items = {
        "Protocol fingerprint": result.get("fingerprint"),
        "Data, as understood": data.get("hash"),
        "Data file": data.get("file_sha256"),
        "Ledger head": result.get("head"),
        "Seed of the simulations": result.get("seed"),
        "Seed of NUTS": sampling.get("seed"),
        "Software": ", ".join(f"{name} {version}" for name, version in software().items()),
    }
    return ((item, str(value)) for item, value in items.items() if value is not None)
