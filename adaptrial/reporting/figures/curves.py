"""Curves with a band: regret over a trial, and a response over doses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptrial.reporting.figures.style import (
    BLUE,
    COLORS,
    DASHES,
    LIGHT,
    MARKERS,
    ORANGE,
    SKY,
    TINT,
    canvas,
    counts,
    label,
    panel_grid,
    styled,
)


@styled
def regret(panels: Mapping[str, Mapping[str, pd.DataFrame]]) -> Figure:
    """For each title, up to four designs' curves by name, as `Simulation.regret` gives them."""
    (figure, every), keys = panel_grid(panels, 0.5, 1.9), {}
    for axes, curves in zip(every, panels.values(), strict=True):
        for (name, curve), color, dashes in zip(curves.items(), COLORS, DASHES, strict=False):
            size, *lines = (np.r_[0, curve[c]] for c in ("randomized", "regret", "lower", "upper"))
            axes.fill_between(size, *lines[1:], color=color, alpha=0.25, linewidth=0)
            (keys[name],) = axes.plot(size, lines[0], dashes, color=color, linewidth=1.2)
        first = next(iter(curves.values()))
        if first["lai_robbins"].max() > 0:
            style: Any = {"color": LIGHT, "linewidth": 1.6, "zorder": 0}
            (keys["Lai–Robbins"],) = axes.plot(first["randomized"], first["lai_robbins"], **style)
        axes.set(xlabel="Participants randomized", xlim=(0, None))
        axes.set_ylim(min(0, *(curve["lower"].min() for curve in curves.values())))
        counts(axes.xaxis, 4)
    figure.supylabel("Cumulative regret", fontsize=8)
    figure.legend(keys.values(), keys, loc="outside upper right", ncols=len(keys))
    return figure


@styled
def visit_means(frame: pd.DataFrame, axis: str) -> Figure:
    """Each `arm`'s `estimate` and interval at each `visit`. There is a style for four arms."""
    visits, arms = list(dict.fromkeys(frame["visit"])), list(dict.fromkeys(frame["arm"]))
    figure = canvas(2.9)
    axes, keys = figure.subplots(), []
    for index, (arm, color, marker, dashes) in enumerate(
        zip(arms, COLORS, MARKERS, DASHES, strict=False)
    ):
        own = frame[frame["arm"] == arm]
        x = np.arange(len(visits)) + 0.06 * (index - (len(arms) - 1) / 2)
        axes.vlines(x, own["lower"], own["upper"], color=color, linewidth=0.8)
        keys += axes.plot(x, own["estimate"], marker + dashes, color=color, markersize=4, lw=1.2)
    step = -(-len(visits) // 8)
    names = [label(visit, 56 * step // len(visits), 2) for visit in visits[::step]]
    axes.set_xticks(range(0, len(visits), step), names)
    axes.set(xlabel="Visit", ylabel=label(axis, 36, 2), xlim=(-0.4, len(visits) - 0.6))
    axes.grid(axis="y", color=TINT)
    axes.legend(keys, [label(arm, 24) for arm in arms], loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled
def dose_response(frame: pd.DataFrame, axis: str, plateau: str) -> Figure:
    """Above, the curve and the data. Below, where the best dose and the plateau's dose may lie."""
    figure, doses = canvas(4.0), frame["dose"].to_numpy()
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    _dose_axis(below, doses)
    band = above.fill_between(doses, frame["lower"], frame["upper"], color=SKY, alpha=0.4, lw=0)
    (line,) = above.plot(doses, frame["estimate"], color=BLUE)
    areas = 4 + 60 * frame["n"] / max(frame["n"].max(), 1)
    dots = above.scatter(doses, frame["sample_mean"], areas, "none", edgecolors="black", lw=0.7)
    above.set(ylabel=label(axis, 30, 2))
    names = ["Posterior mean", "Sample mean, by size", "Best dose", plateau]
    (best,) = below.plot(doses, frame["p_best"], "o-", color="black", markersize=3, linewidth=0.8)
    (near,) = below.plot(doses, frame["p_plateau"], "s--", color=ORANGE, markersize=3, lw=0.8)
    below.set(xlabel="Dose", ylabel="Probability", ylim=(0, None))
    keys: Any = [(band, line), dots, best, near]
    figure.legend(keys, names, loc="outside upper right", ncols=4)
    return figure


def _dose_axis(axes: Axes, doses: np.ndarray) -> None:
    """Doses that go up by multiples get a log scale."""
    steps = np.diff(doses)
    if steps.max() > 10 * steps.min():
        axes.set_xscale("symlog", linthresh=doses[doses > 0].min(), linscale=0.4)
        axes.minorticks_off()
    if len(doses) <= 12:
        axes.set_xticks(doses, [f"{dose:g}" for dose in doses])
    else:
        axes.xaxis.set_major_formatter("{x:g}")
