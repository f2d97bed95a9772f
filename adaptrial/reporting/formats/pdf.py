"""PDF, by Typst. The document reaches the template as JSON, so no text is ever read as code."""

import json
from dataclasses import asdict
from importlib.resources import files
from typing import Any

import typst

from adaptrial.reporting.document import Document, Element, Figure, Table
from adaptrial.reporting.figures.style import as_svg
from adaptrial.reporting.fonts import SHIPPED, require_fonts, text_of


def render(document: Document) -> bytes:
    day, fonts = document.date, require_fonts(text_of(document), "PDF")
    content = {
        **{name: getattr(document, name) for name in ("title", "kind", "marking", "summary")},
        "fonts": [font.family for font in fonts],
        "date": {"year": day.year, "month": day.month, "day": day.day},
        "blocks": [{"type": type(block).__name__, **_fields(block)} for block in document.blocks],
    }
    compiler: Any = typst.compile  # its stub allows no bytes beside paths
    return compiler(
        (files(__package__) / "pdf.typ").read_bytes(),
        font_paths=[SHIPPED, *dict.fromkeys(font.path.parent for font in fonts)],
        ignore_system_fonts=True,
        sys_inputs={"report": json.dumps(content)},
    )


def _fields(block: Element) -> dict[str, Any]:
    if isinstance(block, Figure):
        return {
            "label": block.label,
            "caption": block.caption,
            "svg": as_svg(block.draw()).decode(),
        }
    if isinstance(block, Table):
        grids = [
            {**asdict(grid), "widths": grid.widths, "is_short": grid.is_short}
            for grid in block.grids
        ]
        return {**vars(block), "grids": grids}
    return asdict(block)
