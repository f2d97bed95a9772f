"""Coverage of fixed trials on data that the simulator did not make (tests/grid/populations.py)."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.grid.batched import intervals, protocol_for
from tests.grid.populations import HORIZON, POPULATIONS, SIZES, cells, frame
from tests.helpers import ROOT, write_row

pytestmark = pytest.mark.validation

ONE_SIDE, BOTH_SIDES, ERRORS = 0.032, 0.06, 3  # the most that may miss, and Monte Carlo errors
TRIALS = {40: 4000, 100: 4000, 200: 4000, 600: 2000, 2000: 1000}
CONFIRMING = 20_000
ROWS_AT_ONCE = 400_000
COMPARED = ("hajek", "aipw", "confidence_sequence", "batched_ols", "posterior")


def measure(cell, methods, trials, first_part=0):
    """For each (method, scale), the estimates, limits and marks, as (4, targets, trials)."""
    parts, found = -(-trials * cell.size // ROWS_AT_ONCE), {}
    for part in range(first_part, first_part + parts):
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


def width(estimate, lower, upper):
    """The median, over the span of the central 95% of the estimates. NaN if that is infinite."""
    with np.errstate(invalid="ignore"):
        span = np.ptp(np.nanquantile(estimate, [0.025, 0.975], method="nearest"))
        return np.nanmedian(upper - lower) / span if np.isfinite(span) else np.nan


def records(cell, trials, folder, first_part=0):
    """One for each target: the arms' means, and the contrast on each scale."""
    most, primary = np.array([ONE_SIDE, ONE_SIDE, BOTH_SIDES])[:, None], protocol_for(cell).scale
    for (_, scale), found in measure(cell, ["concurrent_ipw"], trials, first_part).items():
        truth = np.array(cell.population.truth(cell.ratio, scale))[:, None]
        lower, upper, valid = *found[1:3], found[3] > 0
        missed, counted = misses(truth, lower, upper, valid), valid.sum(axis=1)
        limit, theirs = allowed(most, counted), np.full(missed.shape, np.nan)
        if cell.size == min(SIZES) and (missed > limit).any():
            theirs = misses_in_r(cell, scale, truth, folder)
        with np.errstate(divide="ignore"):
            logs = np.log(found[:3].clip(0)) if scale.endswith("ratio") else found[:3]
        for k in range(len(truth)):
            yield {
                "cell": cell,
                "target": (scale, k),
                "size": cell.size,
                "side": missed[:2, k].max(),
                "coverage": 1 - missed[2, k],
                "excess": (missed[:2, k].max() - ONE_SIDE) * np.sqrt(counted[k]),
                "side_in_r": theirs[:2, k].max(),
                "passes": (missed[:, k] <= np.fmax(limit, theirs)[:, k]).all(),
                "width": width(*logs[:, k]) if scale == primary else np.nan,
                # Where a contrast has a finite estimate, it has finite limits.
                "unbounded": (np.isinf(logs[1:, k]).any(axis=0) & np.isfinite(logs[0, k])).mean()
                if scale == primary
                else 0,
            }


@pytest.mark.parametrize("population", POPULATIONS, ids=lambda each: each.name)
def test_the_primary_intervals_cover(population, tmp_path):
    """The worst of so many figures is partly chance, so its cell is run again on fresh trials."""
    name = f"{POPULATIONS.index(population):02}"
    table = pd.DataFrame(r for c in cells(population) for r in records(c, TRIALS[c.size], tmp_path))
    small, rest = table[table["size"] == min(SIZES)], table[table["size"] > min(SIZES)]
    worst, smallest = rest.loc[rest.excess.idxmax()], small.loc[small.side.idxmax()]
    fresh = records(worst.cell, CONFIRMING, tmp_path, first_part=1000)
    again = next(each for each in fresh if each["target"] == worst.target)
    widths = table.width[table["size"] >= 200]
    figures = rest.coverage.mean(), again["coverage"], again["side"], smallest.side
    in_r = "" if np.isnan(smallest.side_in_r) else f"{smallest.side_in_r:.1%}"
    row = [population.name, *(f"{each:.1%}" for each in figures), in_r, f"{widths.median():.2f}"]
    write_row("grid", name, row)
    table.to_csv(ROOT / "build" / "grid" / f"{name}.csv")
    assert table.passes.all(), table[~table.passes].to_string()
    assert again["passes"], again
    assert widths.max() < 1.5  # no interval covers by being needlessly wide
    assert rest.unbounded.max() < 0.02


@pytest.mark.parametrize("population", POPULATIONS, ids=lambda each: each.name)
def test_clean_trials_keep_their_mark(population):
    """Through `analyze` itself, which checks censoring and assignments too."""
    marks = []
    for cell in cells(population):
        protocol, columns = protocol_for(cell), cell.draw(4)
        for trial in range(4):
            data = frame(columns, trial)
            result = at.analyze(protocol, data, methods="primary", approximation="laplace")
            marks += [each.valid for each in result.rows if not np.isnan(each.lower)]
    write_row("kept", f"{POPULATIONS.index(population):02}", [population.name, np.mean(marks)])
    assert np.mean(marks) >= 0.98


def valid_and_wrong(cell, methods, trials, first_part=0):
    """On the worse side of the worst target, for each (method, scale)."""
    for key, (_, lower, upper, valid) in measure(cell, methods, trials, first_part).items():
        truth = np.array(cell.population.truth(cell.ratio, key[1]))[:, None]
        lower, upper = np.where(valid > 0, [lower, upper], np.nan)
        yield key, misses(truth, lower, upper, np.ones(lower.shape, bool))[:2].max()


@pytest.mark.parametrize("population", POPULATIONS, ids=lambda each: each.name)
def test_other_methods_seldom_miss_while_marked_valid(population):
    """Their marks follow the data, so a miss is counted against all trials.

    Among thousands of figures a few pass the limit by chance, so any that does is measured again.
    """
    for cell in (each for each in cells(population) if each.size in (100, 600)):
        for key, missed in valid_and_wrong(cell, COMPARED, 1000):
            if missed > allowed(ONE_SIDE, 1000):
                again = dict(valid_and_wrong(cell, key[:1], CONFIRMING, first_part=1000))
                assert again[key] <= allowed(ONE_SIDE, CONFIRMING), (str(cell), key)
