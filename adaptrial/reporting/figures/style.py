"""What all figures share. A user's own matplotlib settings change none of them."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from matplotlib import font_manager, style, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from adaptrial.reporting.fonts import fonts_for, require_fonts

WIDTH, LINE = 6.5, 0.135  # inches: of every figure, and of a line of its text
MOST_ARMS = 16  # that fit on a page

# Okabe and Ito's colors, which color-blind readers can tell apart. Series differ in shape too.
BLUE, ORANGE, GREEN, RED, SKY, PURPLE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
)
GRAY, LIGHT, TINT = "#57606A", "#C9D1D9", "#EEF4F8"
COLORS, MARKERS, DASHES = (BLUE, RED, GREEN, "black"), "osD^", ("-", "--", "-.", ":")

_SETTINGS = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GRAY,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "adaptrial",
}
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def styled(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    @wraps(function)
    def call(*values: Any, **named: Any) -> Returned:
        with style.context(["default", _SETTINGS]), warnings.catch_warnings():
            # A browser has its own fonts for an SVG's text, and `as_png` asks for what it lacks.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
            result = function(*values, **named)
            if isinstance(result, Figure):
                _add_fonts(result)
            return result

    return call


def _text_in(figure: Figure) -> str:
    return "".join(text.get_text() for text in figure.findobj(Text))


def _add_fonts(figure: Figure) -> None:
    """For the scripts that the shipped font lacks."""
    fonts = fonts_for(_text_in(figure))[0]
    for font in fonts:
        if font.family not in font_manager.get_font_names():
            font_manager.fontManager.addfont(font.path)
    for text in figure.findobj(Text) if fonts else ():
        text.set_fontfamily(["DejaVu Sans", *(font.family for font in fonts), "sans-serif"])


def canvas(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def panel_grid(
    names: Iterable[str], top: float, height: float, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Titled panels, two to a row. Sizes are in inches."""
    titles = [label(name, 42, 2) for name in names]
    columns = min(len(titles), 2)
    rows = -(-len(titles) // columns)
    figure = canvas(top + rows * (height + max(map(height_of, titles))))
    every = list(figure.subplots(rows, columns, squeeze=False, **options).ravel())
    for axes in every[len(titles) :]:
        axes.remove()
    for axes, title in zip(every, titles, strict=False):
        axes.set_title(title)
    return figure, every[: len(titles)]


def shortened(text: str, most: int) -> str:
    """From the middle, as names tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def label(text: str, width: int = 34, lines: int = 3) -> str:
    """Folded, and safe from being read as mathematics."""
    for most in range(width * lines, 0, -4):
        if len(folded := textwrap.wrap(shortened(text, most), width)) <= lines:
            break
    return "\n".join(folded).replace("$", r"\$")


def height_of(text: str) -> float:
    return LINE * (text.count("\n") + 1)


def counts(axis: Axis, most: int = 6) -> None:
    axis.set_major_locator(ticker.MaxNLocator(most, integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter("{x:,.0f}")


@styled
def as_svg(figure: Figure) -> bytes:
    figure.savefig(output := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return output.getvalue()


@styled
def as_png(figure: Figure) -> bytes:
    require_fonts(_text_in(figure), "Word's figures")
    figure.savefig(output := io.BytesIO(), format="png", dpi=200)
    return output.getvalue()
