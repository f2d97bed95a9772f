"""Error rates of trials that are run through a committee's ledger, on data made here.

Cuts are off schedule, good outcomes are reported first and the rest during cleaning, enrollment
goes on until each meeting, and the committee declines every non-binding stop for futility.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

import adaptrial as at
from tests.conduct.meetings import appointed, day, randomize, record, sequential
from tests.helpers import row

pytestmark = pytest.mark.validation

TRIALS, ALPHA, WAIT, PIPELINE, SIZE = 200, 0.025, 5, 8, 90
PLAN = sequential(
    outcome=at.Normal(better="higher", sd=1, unit="days"),
    schedule=at.Schedule([30, 60, SIZE], delay=WAIT),
    superiority={"spending": "pocock", "alpha": ALPHA},
)


def conducted(trial, cuts, outcomes):
    """`cuts` has the number of outcomes in each. Returns the data, and each closed report."""
    data, reports = pd.DataFrame(), []
    for count in cuts:
        as_of, met = count - 1 + WAIT, count - 1 + WAIT + PIPELINE
        if more := min(met + 1, SIZE) - len(data):
            new = randomize(trial, more)
            new = new.assign(outcome=outcomes(new), observed=[day(n + WAIT) for n in new.number])
            data = pd.concat([data, new], ignore_index=True)
        known = data[data.number + WAIT <= met]
        record(trial, known[known.outcome > 0])
        trial.cut(day(as_of))
        record(trial, known)
        reports.append(trial.look())
        is_declined = reports[-1].decision == "futility" and count < SIZE
        trial.decide(accept=not is_declined, reason="minutes", date=day(met))
        if trial.status().ended:
            break
    record(trial, data)
    return data, reports


def trials(folder, effect, count):
    rng = np.random.default_rng(1)
    for number in range(count):
        trial = appointed(folder, PLAN, f"{number}.db")
        cuts = [rng.integers(30, 45), rng.integers(60, 75), SIZE]
        yield (
            trial,
            cuts,
            *conducted(trial, cuts, lambda new: rng.normal(effect * (new.arm == "B"))),
        )


def test_the_bounds_at_the_real_cuts_spend_alpha_exactly(tmp_path):
    """Given the arms, the z statistics are normal, so the type I error is an integral."""
    errors = []
    for _, cuts, data, reports in trials(tmp_path, 0, 25):
        rules = [each.to_dict()["rules"][0] for each in reports]
        information = []
        for rule, count in zip(rules, cuts, strict=False):
            by_arm = data[:count].groupby("arm").outcome
            information.append(1 / (1 / by_arm.size()).sum())
            z = by_arm.mean().diff().B * np.sqrt(information[-1])
            assert norm.ppf(rule["probability"]) == pytest.approx(z)
        if len(rules) == len(cuts):
            ratios = np.divide.outer(information, information)
            joint = multivariate_normal(cov=np.sqrt(np.minimum(ratios, ratios.T)), seed=1)
            errors.append(1 - joint.cdf(norm.ppf([rule["threshold"] for rule in rules])))
    print(f"{len(errors)} trials, from {min(errors)} to {max(errors)}")
    assert len(errors) > 20
    assert errors == pytest.approx([ALPHA] * len(errors), abs=1e-4)


def test_the_type_one_error(tmp_path):
    count = 3000
    won = [reports[-1].decision == "superiority" for *_, reports in trials(tmp_path, 0, count)]
    print(f"{sum(won)} of {count} trials; {sum(won[:TRIALS])} of the first {TRIALS}")
    assert abs(np.mean(won) - ALPHA) < 3 * np.sqrt(ALPHA * (1 - ALPHA) / count)


@pytest.mark.parametrize("effect", [0, 0.6])
def test_coverage(tmp_path, effect):
    results = (
        at.analyze(PLAN, trial, methods="concurrent_ipw")
        for trial, *_ in trials(tmp_path, effect, TRIALS)
    )
    rows = [row(result, "concurrent_ipw", "B", "A") for result in results]
    covered = np.mean([each.lower <= effect <= each.upper for each in rows])
    print(f"covered {covered}")
    assert abs(covered - 0.95) < 3 * np.sqrt(0.95 * 0.05 / TRIALS)
    assert {each.interval for each in rows} == {"stage-wise"}


def test_a_trial_that_declined_futility_agrees_with_rpact(tmp_path):
    """rpact 4.4.0: `getDesignGroupSequential(informationRates = c(40, 72, 90) / 90, alpha = 0.025,
    typeOfDesign = "asP")`, then `getFinalPValue` and `getFinalConfidenceInterval` with
    `normalApproximation = TRUE`, on 20 and 36 an arm and cumulative differences of -0.3 and 53/90.
    """

    def outcomes(new):
        return np.where(new.number < 40, -0.3, 1.7) * (new.arm == "B")

    trial = appointed(tmp_path, PLAN)
    _, reports = conducted(trial, [40, 72, SIZE], outcomes)
    assert [each.decision for each in reports] == ["futility", "superiority"]
    bounds = norm.ppf([each.to_dict()["rules"][0]["threshold"] for each in reports])
    assert bounds == pytest.approx([2.1921296, 2.2687493], abs=1e-6)
    estimates = at.analyze(PLAN, trial, methods="median_unbiased").estimates_at_decision()
    own = estimates.query("versus == 'A'").iloc[0]
    found = own.estimate, own.lower, own.upper, own.p_value / 2
    assert found == pytest.approx([0.55091637, 0.04061932, 1.02882463, 0.01763931], abs=1e-6)
