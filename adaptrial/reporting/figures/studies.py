"""A figure for each study of a design."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptrial.base.prose import capital
from adaptrial.design import Calibration, Comparison, Exact, Sizing, Stress
from adaptrial.design.calibration import BETWEEN_POINTS
from adaptrial.design.null_space import ALL_EQUAL, scenario_builder
from adaptrial.design.study import Study
from adaptrial.design.time_trends import DIRECTIONS
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol.endpoints.labels import title_of
from adaptrial.reporting.cells import outcome_title
from adaptrial.reporting.figures.style import (
    BLUE,
    GRAY,
    GREEN,
    ORANGE,
    RED,
    TINT,
    canvas,
    counts,
    height_of,
    label,
    styled,
)

MOST_PANELS, MOST_KEYED = 3, 16


def _limit(axes: Axes, value: float, is_upright: bool = False) -> None:
    (axes.axvline if is_upright else axes.axhline)(value, color=GRAY, linewidth=0.8, linestyle="--")


@styled
def calibration(study: Calibration) -> Figure:
    """A panel for each endpoint whose nuisance parameter the nulls vary."""
    table = study.table.dropna(subset="nuisance").sort_values("nuisance")
    varied = table["endpoint"] if "endpoint" in table else pd.Series(PRIMARY_ENDPOINT, table.index)
    names = [name for name in study.protocol.endpoint_names if (varied == name).any()]
    names = names[:MOST_PANELS] or [PRIMARY_ENDPOINT]
    figure, keys = canvas(1.0 + 1.9 * len(names)), dict[str, Any]()
    for axes, name in zip(figure.subplots(len(names), squeeze=False)[:, 0], names, strict=True):
        _null_errors(axes, table[varied == name])
        _limit(axes, study.alpha)
        quantity = scenario_builder(study.protocol.for_endpoint(name)).nuisance_name
        xlabel = label(f"The control's {quantity}", 95, 1)
        axes.set(xlabel=xlabel, ylabel="Type I error", ylim=(0, 1.1 * study.alpha))
        if study.protocol.endpoints:
            axes.set_title(label(capital(title_of(study.protocol, name)), 95, 1))
        keys |= {text: key for key, text in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside upper right", ncols=5)
    return figure


def _null_errors(axes: Axes, table: pd.DataFrame) -> None:
    points = table["pattern"] == BETWEEN_POINTS
    equal = table["pattern"].str.startswith(ALL_EQUAL) & ~table["pattern"].str.endswith(" drift")
    rising, falling = (table["pattern"].str.endswith(f"{word} drift") for word in DIRECTIONS)
    for rows, name, color, marker in (
        (table[~(equal | points | rising | falling)], "Partial nulls", ORANGE, "s"),
        (
            table[equal],
            "All arms at the null" if "endpoint" in table else "All at the null",
            BLUE,
            "o",
        ),
        (table[rising], "Rising drift", GREEN, "^"),
        (table[falling], "Falling drift", GRAY, "v"),
    ):
        if len(rows):
            reach = [0 * rows["error"], rows["upper"] - rows["error"]]
            axes.errorbar(
                rows["nuisance"],
                rows["error"],
                reach,
                fmt=marker,
                color=color,
                markersize=3.5,
                linewidth=0.8,
                label=name,
            )
    if points.any():
        axes.step(
            table["nuisance"][points],
            table["bound"][points],
            where="mid",
            color="black",
            linewidth=0.8,
            label="Bound",
        )


@styled
def sizing(study: Sizing) -> Figure:
    figure, table = canvas(2.6), study.table.sort_values("size")
    axes = figure.subplots()
    if (curve := study.theory_curve()) is not None:
        axes.plot(curve["size"], curve["power"], color="black", linewidth=0.8, label="By theory")
        figure.legend(loc="outside upper right")
    axes.errorbar(
        table["size"],
        table["power"],
        2 * table["mcse"].fillna(0),
        fmt="o-",
        color=BLUE,
        markersize=3.5,
        linewidth=0.8,
    )
    axes.plot(study.size, study.power, "D", color=RED, zorder=3)
    _limit(axes, study.target)
    unit = "Events" if study.protocol.schedule.by == "events" else "Participants, at most"
    axes.set(xlabel=unit, ylabel=study.measure.capitalize())
    counts(axes.xaxis)
    return figure


@styled
def comparison(study: Comparison) -> Figure:
    """Designs are numbered, as no set of colors tells many apart."""
    table, names = study.table, list(study.designs)
    outcome = label(outcome_title(study.protocol), 36, 2)
    heights = {
        "power_any": "Power",
        "p_false_superiority": "Type I error",
        "mean_outcome": outcome,
    }
    height, title = next(each for each in heights.items() if table[each[0]].notna().any())
    groups = list(table.dropna(subset=height).groupby("scenario", sort=False))[:MOST_PANELS]
    key = "\n".join(label(f"{n}: {name}", 100, 1) for n, name in enumerate(names[:MOST_KEYED], 1))
    figure = canvas(2.1 * len(groups) + height_of(key) + 0.2)
    widths = {"mean_size": "Participants, mean", "share_on_best": "Share on the best arm"}
    if table["share_on_best"].isna().all():
        widths = {
            "mean_size": widths["mean_size"],
            "mean_outcome": outcome,
        }
    for row, (scenario, own) in zip(
        figure.subplots(len(groups), 2, sharey="row", squeeze=False), groups, strict=True
    ):
        for axes, (width, name) in zip(row, widths.items(), strict=True):
            errors = 2 * own[f"{height}_mcse"], 2 * own[f"{width}_mcse"]
            axes.errorbar(own[width], own[height], *errors, "o", color=BLUE, markersize=4, lw=0.6)
            axes.set(xlabel=name, xmargin=0.15, ymargin=0.2)
            axes.locator_params(nbins=4)
            axes.grid(color=TINT)
            _number(axes, own[[width, height]].to_numpy())
        row[0].set(ylabel=title, title=label(f"Scenario {scenario}", 48, 1))
    figure.supxlabel(key, x=0.01, ha="left", fontsize=8)
    return figure


def _number(axes: Axes, points: Any) -> None:
    """Points that nearly coincide share a label."""
    spans, groups = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1), list[list[int]]()
    for index, point in enumerate(points):
        near = next(
            (g for g in groups if (np.abs(points[g[0]] - point) <= [0.07, 0.1] * spans).all()),
            None,
        )
        if near:
            near.append(index)
        elif np.isfinite(point).all():
            groups.append([index])
    for group in groups:
        text = ",".join(str(index + 1) for index in group[:3]) + ("…" if len(group) > 3 else "")
        axes.annotate(text, points[group[0]], (3, 3), textcoords="offset points")


@styled
def stress(study: Stress) -> Figure:
    table = study.table
    figure = canvas(0.7 + 0.22 * len(table))
    panels = (
        {"error": "Type I error", "power": "Power"}
        if table["power"].notna().any()
        else {"error": "Type I error"}
    )
    every = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (kind, name) in zip(every, panels.items(), strict=True):
        broken = table["breaks"].str.contains(kind)
        for rows, color, marker in ((table[~broken], BLUE, "o"), (table[broken], RED, "X")):
            axes.errorbar(
                rows[kind],
                rows.index,
                xerr=2 * rows[f"{kind}_mcse"],
                fmt=marker,
                color=color,
                markersize=5,
                linewidth=0.8,
            )
        _limit(axes, study.limit if kind == "error" else table["power"][0], is_upright=True)
        axes.set(xlabel=name, xlim=(0, None) if kind == "error" else axes.get_xlim())
        axes.locator_params(axis="x", nbins=4)
        axes.grid(axis="y", color=TINT)
    every[0].set_yticks(table.index, [label(name, 60, 1) for name in table["stress"]])
    every[0].invert_yaxis()
    return figure


@styled
def exact(study: Exact) -> Figure:
    figure, surface = canvas(2.9), study.surface
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.1})
    first, second = (label(f"Rate on {name}", 40, 2) for name in study.protocol.arm_names)
    grid = surface.pivot(index="rate_second", columns="rate_first", values="p_any_superior")
    shades = left.contourf(
        grid.columns, grid.index, grid.clip(0, 1), np.linspace(0, 1, 11), cmap="cividis"
    )
    figure.colorbar(shades, label="Chance of a claim")
    left.set(xlabel=first, ylabel=second)
    worst = surface[surface["is_null"]].groupby("rate_first")["p_false_superiority"].max()
    right.plot(worst.index, worst, color=BLUE)
    right.set(xlabel=first, ylabel="Largest type I error", xlim=(0, 1), ylim=(0, None))
    return figure


FIGURES: dict[type[Study], tuple[Callable[[Any], Figure], str]] = {
    Calibration: (
        calibration,
        "The type I error under each null, with a bar up to its upper limit. The dashed line is α.",
    ),
    Sizing: (
        sizing,
        "Each size that was tried, with two Monte Carlo errors either way. The diamond is "
        "the one chosen.",
    ),
    Comparison: (
        comparison,
        "The designs, by number: what each achieves against what it takes, and what it gives "
        "participants. Bars are two Monte Carlo errors either way.",
    ),
    Stress: (
        stress,
        "Each stress, with two Monte Carlo errors either way. A cross marks a break. Dashed "
        "lines are the error's limit and the planned power.",
    ),
    Exact: (
        exact,
        "The chance that an arm is declared superior at each pair of rates, and the type I error.",
    ),
}
