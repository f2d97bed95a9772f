"""Forest plots: estimates with their intervals, a row for each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import blended_transform_factory

from adaptrial.reporting.figures.style import (
    COLORS,
    GRAY,
    MARKERS,
    canvas,
    height_of,
    label,
    styled,
)

REACH = 2.0  # an interval is drawn to this many typical widths beyond the estimates


@styled
def forest(
    frame: pd.DataFrame,
    axis: str,
    null: float | None = None,
    is_ratio: bool = False,
    margin: float | None = None,
) -> Figure:
    """`frame` has `label`, `estimate`, `lower` and `upper`, and may have a `text` for each row, a
    `group` that heads some, and a `series` for those that share one."""
    frame = _completed(frame)
    figure = canvas(_height(frame) + 0.6 + (0.25 if frame["series"].nunique() > 1 else 0))
    _plot(figure, figure.subplots(), frame, axis, null, is_ratio, margin)
    return figure


class Forest(NamedTuple):
    title: str
    frame: pd.DataFrame  # as for `forest`, with no groups or series
    axis: str
    is_ratio: bool


@styled
def forests(panels: Sequence[Forest]) -> Figure:
    """One above another, each with an axis of its own."""
    frames, titles = (
        [_completed(each.frame) for each in panels],
        [label(each.title, 48, 2) for each in panels],
    )
    heights = list(map(_height, frames))
    figure = canvas(sum(heights) + sum(0.72 + height_of(title) for title in titles))
    figure.set_layout_engine("constrained", h_pad=0.1)
    every = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, panel, frame, title in zip(every, panels, frames, titles, strict=True):
        _plot(figure, axes, frame, panel.axis, float(panel.is_ratio), panel.is_ratio, None)
        axes.set_title(title, weight="bold", pad=3)
    return figure


def _completed(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: frame.get(name, "") for name in ("text", "group", "series")})


def _height(frame: pd.DataFrame) -> float:
    return _rows(frame)[2]


def _plot(
    figure: Figure,
    axes: Axes,
    frame: pd.DataFrame,
    axis: str,
    null: float | None,
    is_ratio: bool,
    margin: float | None,
) -> None:
    series = list(dict.fromkeys(frame["series"]))
    places, headings, height = _rows(frame)
    low, high = _set_scale(axes, frame, [x for x in (null, margin) if x is not None], is_ratio)
    for x, dashes in ((null, ":"), (margin, "--")):
        if x is not None:
            axes.axvline(x, color=GRAY, linewidth=0.7, linestyle=dashes)
    for row in frame.itertuples():
        which = series.index(row.series)
        y = places[row.group, row.label] + 0.09 * (which - (len(series) - 1) / 2)
        _draw(axes, row, y, low, high, which)
    axes.set(ylim=(height, 0), xlabel=label(axis, 56, 2))
    axes.set_yticks(list(places.values()), [label(name, 38, 4) for _, name in places])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    across = blended_transform_factory(figure.transFigure, axes.transData)
    for y, text in headings:
        box = {"facecolor": "white", "linewidth": 0, "pad": 1}
        style = {"weight": "bold", "va": "center", "bbox": box, "in_layout": False}
        axes.text(0.01, y, text, transform=across, **style)  # type: ignore[arg-type]
    if len(series) > 1:
        keys = [Line2D([], [], color=COLORS[i], marker=MARKERS[i]) for i in range(len(series))]
        figure.legend(keys, series, loc="outside upper right", ncols=len(series))
    elif frame["text"].any():
        right = axes.secondary_yaxis("right")
        right.set_ticks(list(places.values()), frame["text"].tolist())
        right.tick_params(length=0, pad=7)
        right.spines["right"].set_visible(False)


def _rows(
    frame: pd.DataFrame,
) -> tuple[dict[tuple[str, str], float], list[tuple[float, str]], float]:
    """In inches from the top: each row's middle, each heading's, and the end."""
    places, headings, y, current = {}, [], 0.05, ""
    gap = 0.09 * frame["series"].nunique()
    for group, name in dict.fromkeys(zip(frame["group"], frame["label"], strict=True)):
        if group != current:
            current, text = group, label(group, 88, 2)
            headings.append((y + 0.06 + height_of(text) / 2, text))
            y += height_of(text) + 0.1
        step = max(height_of(label(name, 38, 4)) + 0.1, gap + 0.08)
        places[group, name], y = y + step / 2, y + step
    return places, headings, y + 0.05


def _set_scale(
    axes: Axes, frame: pd.DataFrame, lines: list[float], is_ratio: bool
) -> tuple[float, float]:
    """A very wide interval must not squeeze all the others, so it ends in an arrow."""
    values = frame[["lower", "estimate", "upper"]].to_numpy(float).T
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.log(values) if is_ratio else values
        widths = values[2] - values[0]
    anchors = np.log(lines) if is_ratio else np.array(lines)
    middles, ends = (np.r_[x[np.isfinite(x)], anchors] for x in (values[1], values))
    reach = REACH * np.median(widths[np.isfinite(widths)]) if np.isfinite(widths).any() else 1.0
    middles, ends = (x if x.size else np.zeros(1) for x in (middles, ends))
    low, high = max(ends.min(), middles.min() - reach), min(ends.max(), middles.max() + reach)
    margin = 0.05 * (high - low) or 0.5
    low, high = low - margin, high + margin
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4))
    if is_ratio:
        axes.set_xscale("log")
        ticks = np.exp(np.linspace(low + margin, high - margin, 4).clip(-600, 600))
        steps = (1, 2, 5) if high - low < 3 else (1, 3) if high - low < 5.5 else (1,)
        is_narrow = high - low < 1.6
        even = ticker.MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(*ticks[[0, -1]])
        axes.xaxis.set_major_locator(
            ticker.FixedLocator(even)
            if is_narrow
            else ticker.LogLocator(subs=steps, numticks=5 if high - low < 9 else 9)
        )
        axes.xaxis.set(major_formatter="{x:g}", minor_locator=ticker.NullLocator())
        low, high = np.exp(np.clip([low, high], -600, 600))
    axes.set_xlim(low, high)
    axes.tick_params(axis="y", pad=7)
    return low, high


def _draw(axes: Axes, row: Any, y: float, low: float, high: float, series: int) -> None:
    style: dict[str, Any] = {"color": COLORS[series], "markersize": 4, "clip_on": False}
    ends = np.clip([row.lower, row.upper], low, high)
    axes.plot(ends, [y, y], linewidth=1.2, **style)
    for x, marker, is_drawn in (
        (row.estimate, MARKERS[series], low <= row.estimate <= high),
        (low, "<", row.lower < low),
        (high, ">", row.upper > high),
    ):
        if is_drawn:
            axes.plot(x, y, marker, **style)
