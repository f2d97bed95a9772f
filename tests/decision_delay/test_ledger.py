"""A committee's ledger that is given a simulated trial, and the same delay, decides alike."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.conduct.commands import randomness
from adaptrial.decisions.status import REASONS
from tests.conduct.meetings import START, appointed, day
from tests.decision_delay.designs import BINARY, POCOCK, POSTERIOR, design
from tests.helpers import logged

RATES, IN_DAYS = {"A": 0.3, "B": 0.65, "C": 0.2}, BINARY.replace(unit="days")
UPDATES = at.Thompson(floor=0.1, update_every=7)
CASES = {
    "updates": ({"decision_lag": 12, "lag": 5}, {"allocation": UPDATES, **POSTERIOR}),
    "a cut within a delay": ({"decision_lag": 25}, {"allocation": at.Thompson(), **POSTERIOR}),
    "selection": ({"decision_lag": 12, "lag": 5}, {"superiority": POCOCK, "select": {"keep": 1}}),
    "calendar time": ({"decision_delay": 15, "delay": 4}, {"allocation": UPDATES, **POSTERIOR}),
    "expected success": (
        {"decision_delay": 15, "delay": 4},
        {"superiority": [False, False, 0.95], "expected_success": 0.7},
    ),
}
QUICK = "updates", "expected success"


def with_dates(data, lag):
    """Without an accrual, one enters a day. Times are then in days, and have their dates too."""
    entry = data.get("enrolled", pd.Series(range(len(data))))
    known = data.get("observed", entry + lag)
    dates = (START + pd.to_timedelta(each, "D") for each in (entry, known))
    enrolled, observed = (each.dt.strftime("%Y-%m-%dT%H:%M:%S") for each in dates)
    return data.assign(entry=entry, known=known, enrolled=enrolled, observed=observed)


def conduct(trial, plan, data):
    """Returns each look's recommendation."""
    schedule, looks, decides_at = plan.schedule, [], np.inf
    steps = [(t, kind, row) for kind in ("entry", "known") for row, t in data[kind].items()]
    # In whole days, a decision by participants comes between an entry and that day's outcome.
    wait = schedule.decision_delay or schedule.decision_lag
    for now, kind, row in [*sorted(steps), (np.inf, None, None)]:
        while decides_at < np.inf and (decides_at, "known") <= (now, kind or "known"):
            trial.decide(accept=True)
            decides_at = np.inf
            if trial.status().look_due and not schedule.decision_delay:  # it fell due meanwhile
                cut = schedule.looks[len(looks)] - 1 + schedule.lag
                looks.append(trial.look(as_of=day(cut)))
                decides_at = cut + wait
        if kind == "entry":
            trial.randomize_all(data.loc[[row], ["participant", "enrolled"]])
        elif kind:
            trial.record(data.loc[[row], ["participant", "outcome", "observed"]])
        if decides_at == np.inf and trial.status().look_due:
            looks.append(trial.look(as_of=None if schedule.decision_delay else day(now)))
            decides_at = now + wait
    return looks


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=pytest.mark.end_to_end if name in QUICK else pytest.mark.validation
        )
        for name in CASES
    ],
)
def test_it_allocates_decides_and_estimates_as_simulated(name, tmp_path, monkeypatch):
    schedule, parts = CASES[name]
    plan = design(schedule, IN_DAYS, "ABC", (20, 40, 70), **parts)
    scenario = at.Scenario(RATES, accrual=1 if plan.schedule.decision_delay else None)
    simulation = at.simulate(plan, {"s": scenario}, trials=20, seed=1, confirm=0)
    records = simulation.records["s"]
    which = int((records.look > 1).argmax())
    data = simulation.trial_data("s", which)
    arms = [plan.arm_names.index(arm) for arm in data.arm]
    monkeypatch.setattr(randomness, "keyed", lambda *_: lambda _, number, __: arms[number - 1])
    trial = appointed(tmp_path, plan)

    looks = conduct(trial, plan, with_dates(data, plan.schedule.lag))

    assert (looks[-1].look, looks[-1].decision) == (
        records.look[which],
        REASONS[records.reason[which]],
    )
    assert trial.status().ended
    of_file, of_ledger = (at.analyze(plan, each, methods="primary") for each in (data, trial))
    np.testing.assert_allclose(of_ledger._replay.participants.full_log, logged(data), atol=1e-9)
    figures = ["estimate", "lower", "upper", "p_value"]
    np.testing.assert_allclose(of_ledger.estimates[figures], of_file.estimates[figures], rtol=1e-6)
    replayed = at.interim(plan, data).history.groupby("look")
    assert [look.decision for look in looks] == replayed.decision.first().tolist()
    first = at.interim(plan, data.head(looks[0].arms.randomized.sum() + 1), looks=20)
    np.testing.assert_allclose(looks[0].rules.probability, first.rules.probability, rtol=1e-4)
