"""Coverage of fixed trials on data that the simulator did not make (tests/grid/populations.py)."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests.grid.batched import intervals, protocol_for
from tests.grid.populations import HORIZON, POPULATIONS, SIZES, cells
from tests.helpers import ROOT, write_row

pytestmark = pytest.mark.validation

ONE_SIDE, BOTH_SIDES, ERRORS = 0.032, 0.06, 3  # the most that may miss, and Monte Carlo errors
TRIALS = {40: 4000, 100: 4000, 200: 4000, 600: 2000, 2000: 1000}
ROWS_AT_ONCE = 400_000
COMPARED = ("hajek", "aipw", "confidence_sequence", "batched_ols", "posterior")


def measure(cell, methods, trials):
    """For each (method, scale), the estimates, limits and marks, as (4, targets, trials)."""
    parts, found = -(-trials * cell.size // ROWS_AT_ONCE), {}
    for part in range(parts):
        for key, figures in intervals(cell, cell.draw(trials // parts, part), methods):
            found.setdefault(key, []).append(np.array(figures))
    return {key: np.concatenate(each, axis=-1) for key, each in found.items()}


def misses(truth, lower, upper, counted):
    """The shares that lie above the truth, below it and either way, as (3, targets)."""
    above, below = (lower > truth) & counted, (upper < truth) & counted
    return np.sum([above, below, above | below], axis=-1) / counted.sum(axis=-1)


def allowed(most, trials):
    return most + ERRORS * np.sqrt(most * (1 - most) / trials)


def misses_in_r(cell, scale, truth, folder):
    if not shutil.which("Rscript"):
        pytest.skip("the smallest samples are compared with R, which is not installed")
    trials = TRIALS[cell.size]
    columns = {name: values.ravel() for name, values in cell.draw(trials).items()}
    pd.DataFrame(columns).assign(trial=np.arange(trials).repeat(cell.size)).to_csv(
        folder / "in.csv"
    )
    script, kind = ROOT / "tests" / "grid" / "ordinary.R", cell.population.outcome["type"]
    command = ["Rscript", script, kind, scale, str(HORIZON), "in.csv", "out.csv"]
    subprocess.run(command, cwd=folder, check=True)
    lower, upper = np.split(pd.read_csv(folder / "out.csv").to_numpy().T, 2)
    return misses(truth, lower, upper, ~np.isnan(lower + upper))


def width(scale, estimate, lower, upper):
    """The median, over the span of the central 95% of the estimates. NaN if that is infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        link = np.log if scale.endswith("ratio") else np.array
        span = np.ptp(np.nanquantile(link(estimate), [0.025, 0.975], method="nearest"))
        return np.nanmedian(link(upper) - link(lower)) / span if np.isfinite(span) else np.nan


@pytest.mark.parametrize("population", POPULATIONS, ids=lambda each: each.name)
def test_the_primary_intervals_cover(population, tmp_path):
    records, most = [], np.array([ONE_SIDE, ONE_SIDE, BOTH_SIDES])[:, None]
    for cell in cells(population):
        primary = protocol_for(cell).scale
        for (_, scale), found in measure(cell, ["concurrent_ipw"], TRIALS[cell.size]).items():
            truth = np.array(population.truth(cell.ratio, scale))[:, None]
            lower, upper, valid = *found[1:3], found[3] > 0
            missed, trials = misses(truth, lower, upper, valid), valid.sum(axis=1)
            limit, theirs = allowed(most, trials), np.full(missed.shape, np.nan)
            if cell.size == min(SIZES) and (missed > limit).any():
                theirs = misses_in_r(cell, scale, truth, tmp_path)
            records += [
                {
                    "cell": f"{cell}; {scale}; {k}",
                    "size": cell.size,
                    "side": missed[:2, k].max(),
                    "coverage": 1 - missed[2, k],
                    "side_in_r": theirs[:2, k].max(),
                    "passes": (missed[:, k] <= np.fmax(limit, theirs)[:, k]).all(),
                    "kept": trials[k] / (~np.isnan(lower[k])).sum(),
                    "width": width(scale, *found[:3, k]) if scale == primary else np.nan,
                }
                for k in range(len(truth))
            ]
    table = pd.DataFrame(records)
    small, rest = table[table["size"] == min(SIZES)], table[table["size"] > min(SIZES)]
    worst, widths = small.loc[small.side.idxmax()], table.width[table["size"] >= 200]
    row = [population.name, f"{rest.coverage.min():.1%}", f"{rest.side.max():.1%}"]
    row += [f"{small.coverage.min():.1%}", f"{worst.side:.1%}"]
    row += ["" if np.isnan(worst.side_in_r) else f"{worst.side_in_r:.1%}", f"{widths.median():.2f}"]
    write_row("grid", f"{POPULATIONS.index(population):02}", row)
    table.to_csv(ROOT / "build" / "grid" / f"{POPULATIONS.index(population):02}.csv")
    assert table.passes.all(), table[~table.passes].to_string()
    assert table.kept.min() >= 0.98
    assert widths.median() < 1.2  # no interval covers by being needlessly wide


@pytest.mark.parametrize("population", POPULATIONS, ids=lambda each: each.name)
def test_other_methods_seldom_miss_while_marked_valid(population):
    """Their marks follow the data, so a miss is counted against all trials."""
    trials, worst = 1000, {}
    for cell in (each for each in cells(population) if each.size in (100, 600)):
        for (method, scale), (_, lower, upper, valid) in measure(cell, COMPARED, trials).items():
            truth = np.array(population.truth(cell.ratio, scale))[:, None]
            lower, upper = np.where(valid > 0, [lower, upper], np.nan)
            missed = misses(truth, lower, upper, np.ones(lower.shape, bool))
            worst[str(cell), method, scale] = missed[:2].max()
    write_row("others", f"{POPULATIONS.index(population):02}", [max(worst.values())])
    assert {key: x for key, x in worst.items() if x > allowed(ONE_SIDE, trials)} == {}
