"""Figures of a design."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from adaptrial.base.arrays import Floats
from adaptrial.reporting.figures.style import (
    BLUE,
    GRAY,
    GREEN,
    LIGHT,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    TINT,
    canvas,
    counts,
    height_of,
    label,
    panel_grid,
    styled,
)

ENDINGS = {
    "superiority": (BLUE, ""),
    "inferiority": (PURPLE, "\\\\\\\\"),
    "equivalence": (GREEN, "...."),
    "futility": (ORANGE, "////"),
    "harm": (RED, "xxxx"),
    "max": (LIGHT, ""),
}


@styled
def looks(
    counts_at: Sequence[int],
    rules: Mapping[str, Mapping[int, str]],
    adapts_from: int | None,
    axis: str,
) -> Figure:
    """A lane for the allocation, and one for each rule with its threshold by index of look."""
    figure, last = canvas(1.25 + 0.42 * len(rules)), counts_at[-1]
    axes = figure.subplots()
    axes.vlines(counts_at, -0.5, len(rules) + 0.5, color=LIGHT, linewidth=0.7, zorder=0)
    change = last if adapts_from is None else adapts_from
    for start, end, color, text in ((0, change, LIGHT, "fixed"), (change, last, SKY, "adaptive")):
        axes.barh(0, end - start, 0.55, start, color=color)
        if end - start > 0.012 * len(text) * last:
            axes.text((start + end) / 2, 0, text, ha="center", va="center")
    for lane, thresholds in enumerate(rules.values(), start=1):
        on = [(counts_at[look], text) for look, text in thresholds.items()]
        axes.plot([at for at, _ in on], [lane + 0.18] * len(on), "D", color=BLUE, markersize=3.5)
        for at, text in _spaced(on, last):
            box = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
            axes.text(at, lane, text, ha="center", va="bottom", fontsize=7, bbox=box)
    axes.set_yticks(range(len(rules) + 1), ["Allocation", *(label(name, 30) for name in rules)])
    axes.set(xlim=(0, 1.06 * last), ylim=(len(rules) + 0.5, -0.5), xlabel=axis)
    axes.tick_params(axis="y", length=0)
    counts(axes.xaxis)
    top = axes.secondary_xaxis("top")
    numbers = _spaced([(at, str(look)) for look, at in enumerate(counts_at, start=1)], last)
    top.set_ticks(*zip(*numbers, strict=True))
    top.set_xlabel("Look")
    return figure


def _spaced(labels: Sequence[tuple[int, str]], span: int) -> list[tuple[int, str]]:
    """Those that have room, from the last back."""
    kept: list[tuple[int, str]] = []
    for at, text in reversed(labels):
        if not kept or kept[-1][0] - at > 0.0068 * span * (len(text) + len(kept[-1][1]) + 2):
            kept.append((at, text))
    return kept


@styled
def priors(draws: Mapping[str, tuple[Floats, str, bool]]) -> Figure:
    """For each title: draws on the linked axis, that axis's name, and whether it is a ratio's."""
    titles = [label(title, 95, 2) for title in draws]
    figure = canvas(sum(1.55 + height_of(title) for title in titles))
    every = figure.subplots(len(draws), squeeze=False)[:, 0]
    for axes, title, (values, axis, is_ratio) in zip(every, titles, draws.values(), strict=True):
        ends = np.quantile(values, [0.002, 0.998], method="inverted_cdf")
        heights, edges = np.histogram(values, 41, tuple(ends.clip(-40, 40) if is_ratio else ends))
        axes.stairs(heights, np.exp(edges) if is_ratio else edges, fill=True, color=SKY)
        axes.axvline(float(is_ratio), color=GRAY, linewidth=0.7, linestyle=":")
        axes.set(
            title=title,
            xlabel=label(axis, 95, 1),
            yticks=[],
            xscale="log" if is_ratio else "linear",
        )
        axes.xaxis.set(major_formatter="{x:,.6g}")
        axes.tick_params(which="minor", labelbottom=is_ratio and np.ptp(edges) < 1.5)
        axes.xaxis.set_minor_formatter("{x:g}")
        axes.spines["left"].set_visible(False)
    return figure


@styled
def stopping(frame: pd.DataFrame, names: Mapping[str, str]) -> Figure:
    """For each `scenario`, the share of trials that have ended by each `look`, by reason."""
    groups = list(frame.groupby("scenario", sort=False))
    figure, every = panel_grid((name for name, _ in groups), 0.55, 1.5, sharey=True)
    keys = {}
    for axes, (_, own) in zip(every, groups, strict=True):
        edges, below = np.arange(len(own) + 1) + 0.5, np.zeros(len(own))
        for reason, (color, hatch) in ENDINGS.items():
            if f"p_{reason}" in frame and frame[f"p_{reason}"].any():
                above = below + own[f"p_{reason}"].cumsum().to_numpy()
                style: Any = {
                    "facecolor": color,
                    "hatch": hatch,
                    "edgecolor": "white",
                    "linewidth": 0,
                }
                keys[names[reason]] = axes.stairs(above, edges, baseline=below, fill=True, **style)
                below = above
        axes.set(xlabel="Look", xlim=edges[[0, -1]], ylim=(0, 1), axisbelow=True)
        axes.grid(axis="y", color=TINT)
        counts(axes.xaxis, 8)
    figure.supylabel("Share of trials ended", fontsize=8)
    figure.legend(keys.values(), keys, loc="outside upper right", ncols=len(keys))
    return figure
