"""Figures of one trial's course."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptrial.reporting.figures.style import (
    BLUE,
    COLORS,
    DASHES,
    LIGHT,
    MOST_ARMS,
    TINT,
    canvas,
    counts,
    height_of,
    label,
    styled,
)

CURVES = 4  # in a panel


@styled
def arm_strips(
    panels: Mapping[str, pd.DataFrame], axis: str, marks: Sequence[float] = ()
) -> Figure:
    """A row for each `arm`, filled to its `value` from `first` to `last`. Names label the rows, so
    no reader has to tell colors apart."""
    everything = pd.concat(panels.values())
    arms = list(dict.fromkeys(everything["arm"]))[:MOST_ARMS]
    names = [label(arm, 34 if len(panels) == 1 else 26) for arm in arms]
    step = max(max(map(height_of, names)) + 0.05, 0.5 if len(arms) <= 6 else 0.36)
    top = min(math.ceil(10 * np.nan_to_num(everything["value"].max()) - 1e-9) / 10, 1) or 1
    letters = 88 - max(len(line) for name in names for line in name.split("\n"))
    titles = [label(title, letters // len(panels), 5) for title in panels]
    figure = canvas(step * len(arms) + 0.6 + max(map(height_of, titles)))
    every = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for axes, title, frame in zip(every, titles, panels.values(), strict=True):
        _fill_rows(axes, frame, arms, top)
        axes.vlines(marks, 0, len(arms), color="white", linewidth=0.7)
        axes.set_title(title)
        counts(axes.xaxis, min(letters // len(panels) // 6, 7))
    every[0].set_yticks(np.arange(len(arms))[::-1] + 0.42, names)
    every[0].set(xlim=(everything["first"].min(), everything["last"].max()), ylim=(0, len(arms)))
    scale = every[-1].secondary_yaxis("right")
    scale.set_ticks([len(arms) - 1, len(arms) - 0.16], ["0", f"{top:g}"])
    scale.spines["right"].set_bounds(len(arms) - 1, len(arms) - 0.16)
    figure.supxlabel(axis, fontsize=8)
    return figure


def _fill_rows(axes: Axes, frame: pd.DataFrame, arms: Sequence[str], top: float) -> None:
    for floor, arm in enumerate(reversed(arms)):
        own = frame[frame["arm"] == arm]
        axes.axhspan(floor, floor + 0.84, color=TINT, linewidth=0)
        x = own[["first", "last"]].to_numpy(float).ravel()
        y = floor + 0.84 * own["value"].fillna(0).to_numpy().repeat(2) / top
        axes.fill_between(x, floor, y, color=BLUE, linewidth=0)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


@styled
def survival(curves: pd.DataFrame, control: str | None, axis: str, title: str) -> Figure:
    """Few curves share a panel, and the control is in each."""
    arms = [arm for arm in dict.fromkeys(curves["arm"]) if arm != control][: MOST_ARMS - 4]
    shared = [control] if control and control in set(curves["arm"]) else []
    step = CURVES - len(shared)
    panels = [[*shared, *arms[first : first + step]] for first in range(0, len(arms) or 1, step)]
    figure = canvas(0.5 + len(panels) * (2.4 if len(panels) == 1 else 1.85))
    every = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, names in zip(every, panels, strict=True):
        lines = []
        for name, color, dashes in zip(names, COLORS, DASHES, strict=False):
            own = curves[curves["arm"] == name]
            lines += axes.step(own["time"], own["survival"], where="post", color=color, ls=dashes)
        axes.legend(lines, map(label, names), loc="upper left", bbox_to_anchor=(1, 1))
        axes.set(ylim=(0, 1.02), ylabel="Free of the event")
        axes.grid(axis="y", color=TINT)
    every[-1].set(xlim=(0, None), xlabel=axis)
    every[0].set_title(label(title, 70, 2), weight="bold")
    return figure


@styled
def enrollment(frame: pd.DataFrame) -> Figure:
    figure = canvas(2.4)
    axes = figure.subplots()
    days = np.r_[frame["date"].to_numpy()[0] - np.timedelta64(1, "D"), frame["date"]]
    axes.step(days, [0, *frame["randomized"]], where="post", color=BLUE)
    axes.set(ylim=(0, None), ylabel="Randomized")
    axes.xaxis.set_major_locator(dates.AutoDateLocator(minticks=1, maxticks=6))
    axes.xaxis.set_major_formatter(dates.DateFormatter("%Y-%m-%d"))
    axes.grid(axis="y", color=TINT)
    counts(axes.yaxis)
    return figure


@styled
def progress(count: float, looks: Sequence[int], axis: str) -> Figure:
    figure = canvas(1.0)
    axes = figure.subplots()
    axes.barh([0, 0], [looks[-1], count], color=[LIGHT, BLUE], height=0.6)
    axes.plot(looks, [0.55] * len(looks), "v", color="black", markersize=4, clip_on=False)
    axes.set(yticks=[], xlabel=axis, xlim=(0, 1.01 * max(count, looks[-1])), ylim=(-0.4, 0.7))
    axes.spines["left"].set_visible(False)
    counts(axes.xaxis)
    return figure
