"""A graph of hypotheses."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

from adaptrial.reporting.figures.style import BLUE, GRAY, TINT, WIDTH, label, styled

BOX, HEIGHT, STEP = 3.3, 0.42, 0.6  # inches: a box's width and height, and from one to the next


@styled
def graph(nodes: Sequence[tuple[str, str]], edges: Mapping[tuple[int, int], str]) -> Figure:
    """A column of boxes with two lines each. Arrows go down on the right, and up on the left."""
    height = STEP * len(nodes)
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-WIDTH / 2, WIDTH / 2), ylim=(height, 0))
    axes.set_axis_off()
    for place, lines in enumerate(nodes):
        middle = STEP * (place + 0.5)
        corner = -BOX / 2, middle - HEIGHT / 2
        axes.add_patch(Rectangle(corner, BOX, HEIGHT, fc=TINT, ec=GRAY, linewidth=0.6))
        text = "\n".join(label(line, 48, 1) for line in lines)
        axes.text(0, middle, text, ha="center", va="center")
    spans = sorted({abs(end - start) for start, end in edges})
    for (start, end), text in edges.items():
        reach = min(0.4, 1.4 / len(spans)) * (spans.index(abs(end - start)) + 1)
        _arrow(axes, start, end, reach, text)
    return figure


def _arrow(axes: Axes, start: int, end: int, reach: float, text: str) -> None:
    side = 1 if end > start else -1
    first, last = STEP * (start + 0.5) + 0.09 * side, STEP * (end + 0.5) - 0.09 * side
    edge, far = side * BOX / 2, side * (BOX / 2 + reach / 0.75)  # a curve gets 3/4 of the way
    points = [(edge, first), (far, first), (far, last), (edge, last)]
    curve = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3])
    axes.add_patch(
        FancyArrowPatch(path=curve, arrowstyle="-|>", mutation_scale=9, color=BLUE, linewidth=0.9)
    )
    box = {"facecolor": "white", "linewidth": 0, "pad": 1}
    axes.text(edge + side * reach, (first + last) / 2, text, ha="center", va="center", bbox=box)
