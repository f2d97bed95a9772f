"""What a report was made from, and how to make it again."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from adaptrial.base.display import Result, version_of, versions
from adaptrial.base.prose import listing
from adaptrial.base.recipe import Recipe
from adaptrial.reporting.cells import of
from adaptrial.reporting.document import Document
from adaptrial.reporting.options import ReportOptions

RENDERERS = ("matplotlib", "jinja2", "typst", "python-docx")


def software() -> dict[str, str]:
    return {**versions(), **{name: version_of(name) for name in RENDERERS}}


def write(
    document: Document, result: Result, recipe: Recipe | None, options: ReportOptions
) -> None:
    effect, studies = options.effect, options.studies
    document.section("provenance", "Provenance")
    seeds = [(f"Seed of the {s.title.lower()}", str(s.seed)) for s in studies if s.seed is not None]
    *items, last = _items(result.to_dict())
    frame = pd.DataFrame([*items, *seeds, last], columns=["item", "value"])
    columns = {"Item": of("item"), "Value": of("value")}
    caption = "What this report was made from." + (" Hashes are SHA-256." if len(frame) > 1 else "")
    document.table("provenance", caption, frame, columns, labels=2)
    if recipe is None:
        return
    if any(scenario.generator for scenario in recipe.protocol.scenarios.values()):
        document.text(
            "A scenario has a Python function of its own, so no command makes this again."
        )
        return
    if studies:
        document.text(
            "This report joins several studies. Its bundle holds them, and this "
            "computes them again."
        )
        document.code("adaptrial reproduce bundle.zip")
        return
    inputs = "the protocol and its scenarios as they were here, in protocol.toml"
    if recipe.sources:
        data = "ledger at the head above" if "Ledger head" in set(frame["item"]) else "same data"
        inputs = (
            f"the protocol in protocol.toml, and the {data} in {listing(recipe.sources, most=100)}"
        )
    document.text(
        f"With {inputs}, this command makes the report again, as PDF. The ending .html or .docx "
        "gives the other formats."
    )
    more = [] if effect is None else ["--effect", str(effect)]
    document.code(recipe.command(*more, "--date", str(document.date), "--report", "report.pdf"))


def _items(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    data, sampling = result.get("data") or {}, result.get("sampling") or {}
    items = {
        "Protocol fingerprint": result.get("fingerprint"),
        "Data, as understood": data.get("hash"),
        "Data file": data.get("file_sha256"),
        **{f"Data file {name}": own for name, own in data.get("files", {}).items()},
        "Ledger head": result.get("head"),
        "Seed of the simulations": result.get("seed"),
        "Seed of NUTS": sampling.get("seed"),
        "Software": ", ".join(f"{name} {version}" for name, version in software().items()),
    }
    return ((item, str(value)) for item, value in items.items() if value is not None)
