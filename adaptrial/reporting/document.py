"""A report's document: its elements, numbered and kept by name, with the data of its tables."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING, Any

from adaptrial.base.document import Bullets, Code, Element, Figure, Heading, Paragraph, Table

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 300
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

Cell = Callable[[Any], object]


def plain(text: object) -> str:
    return _UNPRINTABLE.sub(" ", str(text)).strip()


@dataclass
class Document:
    """It numbers sections, tables and figures as they are added, and keeps them by name."""

    title: str
    kind: str
    date: date
    marking: str = ""  # on every page
    summary: str = ""
    missing: Sequence[str] = ()  # the fields of [about] that it would have used
    elements: list[Element] = field(default_factory=list)
    sections: dict[str, Heading] = field(default_factory=dict)
    tables: dict[str, tuple[Table, "pd.DataFrame"]] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)

    def section(self, name: str, title: str) -> None:
        self.sections[name] = Heading(title, label=str(len(self.sections) + 1))
        self.elements.append(self.sections[name])

    def text(self, *paragraphs: str, lead: str = "") -> None:
        for index, text in enumerate(filter(None, paragraphs)):
            self.elements.append(Paragraph(plain(text), "" if index else plain(lead)))

    def bullets(self, items: Iterable[str]) -> None:
        if listed := [plain(item) for item in items]:
            self.elements.append(Bullets(listed))

    def code(self, text: str) -> None:
        self.elements.append(Code(plain(text)))

    def figure(self, name: str, caption: str, draw: Callable[[], Any]) -> None:
        self.figures[name] = Figure(f"Figure {len(self.figures) + 1}", plain(caption), draw)
        self.elements.append(self.figures[name])

    def table(
        self,
        name: str,
        caption: str,
        frame: "pd.DataFrame",
        columns: Mapping[str, Cell | None],
        *,
        labels: int = 1,
        group: Cell | None = None,
        shown: "pd.DataFrame | None" = None,
        note: str = "",
    ) -> None:
        """`columns` turn a row of `frame`, or of the `shown` part of it, into cells.

        One that is None is left out. A change in `group` starts a heading.
        """
        cells = {title: cell for title, cell in columns.items() if cell}
        shown = frame if shown is None else shown
        rows, heading = list[list[str]](), ""
        for row in shown.head(MOST_ROWS).itertuples(index=False):
            if group and heading != (heading := plain(group(row))):
                rows.append([heading])
            rows.append([plain(cell(row)) for cell in cells.values()])
        if (count := min(len(shown), MOST_ROWS)) < len(frame):
            note = f"{note} This shows {count:,} of the {len(frame):,} rows that were computed."
        self._add(name, frame, Table(list(map(plain, cells)), rows, labels, caption, note))

    def printed(
        self, name: str, caption: str, frame: "pd.DataFrame", table: Table, note: str = ""
    ) -> None:
        """A table as a result prints it."""
        rows = [list(map(plain, row)) for row in table.rows[:MOST_ROWS]]
        if len(rows) < len(frame):
            note = f"{note} This shows {len(rows):,} of the {len(frame):,} rows that were computed."
        columns = list(map(plain, table.columns))
        self._add(name, frame, Table(columns, rows, table.labels, caption, note))

    def crosstab(
        self,
        name: str,
        caption: str,
        frame: "pd.DataFrame",
        corner: str,
        row: Cell,
        column: Cell,
        cell: Cell,
        shown: "pd.DataFrame | None" = None,
        note: str = "",
        are_words: bool = False,
        group: Cell | None = None,
    ) -> None:
        """Each row of `frame`, or of the `shown` part of it, is one cell, under any `group`."""
        records = list((frame if shown is None else shown).itertuples())
        titles, body = list(dict.fromkeys(plain(column(r)) for r in records)), list[list[str]]()
        for heading, some in groupby(records, group or (lambda _: "")):
            cells = {(plain(row(r)), plain(column(r))): plain(cell(r)) for r in some}
            if heading:
                body.append([plain(heading)])
            for label in dict.fromkeys(label for label, _ in cells):
                body.append([label, *(cells.get((label, title), "–") for title in titles)])
        labels = 1 + len(titles) if are_words else 1
        table = Table([corner, *titles], body, labels, caption, note, in_panels=True)
        self._add(name, frame, table)

    def turned(
        self,
        name: str,
        caption: str,
        frame: "pd.DataFrame",
        rows: Mapping[str, Cell | None],
        group: Cell,
        column: Cell,
        note: str = "",
    ) -> None:
        """Each row of `frame` is a column under its `group`. A line of dashes is left out."""
        records = list(frame.itertuples())
        titles, body = list(dict.fromkeys(plain(column(r)) for r in records)), []
        for heading, some in groupby(records, group):
            own = {plain(column(record)): record for record in some}
            body.append([plain(heading)])
            for label, cell in rows.items():
                cells = [plain(cell(own[t])) if cell and t in own else "–" for t in titles]
                if set(cells) != {"–"}:
                    body.append([label, *cells])
        self._add(name, frame, Table(["Figure", *titles], body, 1, caption, note))

    def _add(self, name: str, frame: "pd.DataFrame", table: Table) -> None:
        label = f"Table {len(self.tables) + 1}"
        table = replace(table, label=label, caption=plain(table.caption), note=plain(table.note))
        self.tables[name] = table, frame.reset_index(drop=True)
        self.elements.append(table)

    def where(self, place: str) -> str | None:
        """The label of "section x", "table x" or "figure x", if the document has that."""
        kind, name = place.split()
        if kind == "section":
            return f"Section {self.sections[name].label}" if name in self.sections else None
        if kind == "table":
            return self.tables[name][0].label if name in self.tables else None
        return self.figures[name].label if name in self.figures else None
