"""Each use of further endpoints gives the same in a ledger, a file, a simulation and a bundle."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.simulated import CASES, assert_agree, assert_same, run_through_ledger
from tests.conduct.trials import as_file, started
from tests.helpers import protocol, with_control

pytestmark = [pytest.mark.validation, pytest.mark.usefixtures("small_batches")]


@pytest.mark.parametrize("name", CASES)
def test_a_ledger_decides_as_its_simulation_and_its_export_do(name, tmp_path):
    plan, simulated, trial, looks = run_through_ledger(name, tmp_path)
    assert len(looks) > 1  # so that something had to be kept between looks
    assert_agree(plan, simulated, trial, looks)


def test_progression_and_death_in_a_ledger_and_in_its_export(tmp_path):
    survival = at.TimeToEvent(better="longer", inference="laplace")
    plan = protocol(
        with_control("AB"),
        outcome=survival.replace(unit="days"),
        endpoints=[at.Endpoint("pfs", survival.replace(includes="outcome"))],
        schedule=at.Schedule([5, 20, 70], by="events", max_participants=80),
        superiority={"spending": "obrien_fleming"},
        analysis=at.Analysis(testing_order=["outcome", "pfs"]),
    )
    start, entry = pd.Timestamp("2024-01-01"), 2 * np.arange(80)
    enrolled = (start + pd.to_timedelta(entry, "D")).strftime("%Y-%m-%d")
    everyone = pd.DataFrame({"participant": [f"P{day}" for day in entry], "enrolled": enrolled})
    death, progression = np.ceil(
        np.random.default_rng(1).exponential(size=(2, 80)) * [[250], [180]]
    )
    trial, days = started(tmp_path, plan), (99, 200, 330)
    for day in days:
        followed, pfs = day - entry, np.minimum(death, progression)
        data = everyone.assign(
            time=np.minimum(death, followed),
            event=death <= followed,
            pfs_time=np.minimum(pfs, followed),
            pfs_event=pfs <= followed,
        )[followed > 0]
        trial.randomize_all(data)
        trial.record(data)
        assert trial.look(final=day == days[-1]).look == days.index(day) + 1
    dates = [str((start + pd.Timedelta(days=day)).date()) for day in days]
    ours = at.analyze(plan, trial, methods=["concurrent_ipw"])
    theirs = at.analyze(plan, as_file(trial), methods=["concurrent_ipw"], looks=dates)
    assert_same(ours.estimates, theirs.estimates)
    assert_same(ours.hypotheses, theirs.hypotheses)
    assert trial.verify(key=True).ok


@pytest.mark.parametrize("kind", ["simulation", "interim", "progress", "long file"])
def test_a_bundle_reproduces(kind, tmp_path):
    plan, truth = CASES["visits" if kind == "long file" else "graph"]
    result = at.simulate(plan, {"s": truth}, trials=20, seed=1)
    data = result.trial_data("s", 0)
    if kind == "long file":
        wide = data.rename(columns={"outcome": "week_8"})
        long = wide.melt(["participant", "arm"], ["week_4", "week_8"], "visit", "outcome")
        result = at.analyze(plan, long, methods=["concurrent_ipw"])
    elif kind != "simulation":
        result = getattr(at, kind)(plan, data)
    result.report().bundle(tmp_path / "bundle.zip")
    assert at.reproduce(tmp_path / "bundle.zip").ok
