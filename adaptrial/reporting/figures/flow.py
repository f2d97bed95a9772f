"""The CONSORT flow diagram. Sizes are in inches."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from adaptrial.reporting.figures.style import GRAY, TINT, WIDTH, height_of, label, styled

TALLEST = 7.8  # that leaves room on a page for the caption
GAP, TOTAL = 0.07, 0.5  # between two arms; and for the box of all who were randomized
STEM = 0.2  # the line from which the boxes branch


class Column(NamedTuple):
    left: float
    width: float
    letters: int


PLAIN = Column(0.45, 2.55, 38), Column(3.25, 1.6, 23), Column(5.1, 1.35, 19)
DETAILED = Column(0.45, 1.8, 26), Column(2.45, 2.05, 30), Column(4.7, 1.75, 26)
_SCREENED, _EXCLUDED = Column(0.05, 2.95, 44), Column(0.45, 4.05, 60)


def _folded(text: str, column: Column) -> str:
    return "\n".join(label(line, column.letters) for line in text.split("\n"))


def _height(texts: Sequence[str], columns: Sequence[Column]) -> float:
    return max(height_of(_folded(*each)) for each in zip(texts, columns, strict=True)) + 0.1


def _screening_height(screening: Sequence[str]) -> float:
    return TOTAL + _height(screening[1:], [_EXCLUDED]) if screening else 0


def rows_on_page(
    rows: Sequence[Sequence[str]], screening: Sequence[str], columns: Sequence[Column]
) -> int:
    room = TALLEST - TOTAL - _screening_height(screening)
    return max(sum(y <= room for y in accumulate(_height(r, columns) + GAP for r in rows)), 1)


@styled
def flow(
    total: str,
    rows: Sequence[Sequence[str]],
    screening: Sequence[str] = (),
    columns: Sequence[Column] = PLAIN,
) -> Figure:
    """From one box for everyone, a chain of three boxes for each arm.

    `screening` has two boxes that go above: all who were assessed, and those who were excluded.
    """
    heights, top = [_height(row, columns) for row in rows], _screening_height(screening)
    height = top + TOTAL + sum(heights) + GAP * len(rows)
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    if screening:
        _box(axes, screening[0], _SCREENED, 0.05, 0.3)
        _chain(axes, screening[1:], [_EXCLUDED], 0.35, 0.45)
        axes.plot([STEM, STEM], [0.35, top + 0.02], color=GRAY, linewidth=0.8)
        axes.plot(STEM, top + 0.015, "v", color=GRAY, markersize=3.5)
    _box(axes, total, _SCREENED, top + 0.05, 0.3)
    y = top + 0.47
    for row, size in zip(rows, heights, strict=True):
        _chain(axes, row, columns, top + 0.35, y)
        y += size + GAP
    return figure


def _chain(
    axes: Axes, texts: Sequence[str], columns: Sequence[Column], origin: float, top: float
) -> None:
    """Boxes side by side, which branch from the stem below `origin`."""
    size = _height(texts, columns)
    middle, start = top + size / 2, STEM
    axes.plot([start, start], [origin, middle], color=GRAY, linewidth=0.8)
    for text, column in zip(texts, columns, strict=True):
        axes.plot([start, column.left - 0.03], [middle, middle], color=GRAY, linewidth=0.8)
        axes.plot(column.left - 0.035, middle, ">", color=GRAY, markersize=3.5)
        _box(axes, text, column, top, size)
        start = column.left + column.width


def _box(axes: Axes, text: str, column: Column, top: float, height: float) -> None:
    corner = column.left, top
    axes.add_patch(Rectangle(corner, column.width, height, fc=TINT, ec=GRAY, linewidth=0.6))
    axes.text(column.left + 0.07, top + height / 2, _folded(text, column), va="center")
