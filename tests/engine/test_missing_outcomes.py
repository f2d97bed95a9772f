"""Re-estimation and predictive probabilities allow for outcomes that the last look will lack."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.conduct.trials import started
from tests.helpers import protocol, with_control

KNOWN = at.Normal(better="higher", sd=1)
BOUND, POWER = stats.norm.ppf([0.975, 0.9])


def design(schedule, outcome=KNOWN, **rules):
    arms = with_control("AB")
    return protocol(arms, outcome=outcome, schedule=schedule, superiority=[False, 0.975], **rules)


def data_with(gap, lost=True, pending=0):
    """120 outcomes with a variance of 1, after each three of which one may be lost."""
    noise = stats.zscore(stats.norm.ppf((np.arange(60) + 0.5) / 60))
    known = np.repeat(noise, 2) + [0, gap] * 60
    rows = []
    for place, outcome in enumerate(known):
        if lost and place % 3 == 0:
            rows.append(("AB"[place % 2], np.nan))
        rows.append(("AB"[place % 2], outcome))
    rows += [("AB"[place % 2], np.nan) for place in range(pending)]
    return pd.DataFrame(rows, columns=["arm", "outcome"])


def test_blinded_re_estimation_gives_the_power_that_was_asked_for_with_a_quarter_lost():
    """It is a little under 90% even with no loss, as the variance is estimated."""
    resize = at.Resize("blinded", effect=0.4, max_participants=600)
    growing = design(at.Schedule([120, 200], resize=resize), at.Normal(better="higher"))
    scenario = at.Scenario({"A": 0, "B": 0.4}, sd=1, dropout=0.25)
    decisions = at.simulate(growing, scenario, trials=3000, seed=1).per_trial().decision
    assert (decisions == "superiority").mean() == pytest.approx(0.9, abs=4 * 0.0055)


@pytest.mark.parametrize(("lost", "pending"), [(False, 0), (False, 30), (True, 0), (True, 30)])
def test_the_blinded_size_is_the_usual_one_over_the_share_that_is_kept(lost, pending):
    resize = at.Resize("blinded", effect=0.4, max_participants=600)
    growing = design(at.Schedule([120, 200], lag=pending, resize=resize))
    size = at.interim(growing, data_with(0, lost, pending)).to_dict()["max_participants"]
    usual = 4 * (120 / 119) * ((BOUND + POWER) / 0.4) ** 2
    assert size == pytest.approx(usual / (0.75 if lost else 1), abs=2)


def test_a_ledger_allows_for_loss_as_a_file_does(tmp_path):
    resize = at.Resize("blinded", effect=0.4, max_participants=600)
    growing = design(at.Schedule([120, 200], resize=resize))
    trial, data = started(tmp_path, growing), data_with(0)
    data["participant"] = [f"P{place}" for place in data.index]
    trial.randomize_all(list(data.participant))
    trial.record(data[["participant", "outcome"]].dropna())
    expected = at.interim(growing, data).to_dict()["max_participants"]
    assert trial.look().to_dict()["max_participants"] == expected


def conditional_power(z, fraction):
    """Under the current trend (Lan and Wittes, 1988)."""
    return stats.norm.cdf((z / np.sqrt(fraction) - BOUND) / np.sqrt(1 - fraction))


@pytest.mark.parametrize(("z", "grows"), [(1.3, False), (1.6, True)])
def test_conditional_power_is_that_of_the_outcomes_that_will_be_seen(z, grows):
    """At z = 1.3 it is 41% with the 225 outcomes to expect, and would be 55% with all 300."""
    resize = at.Resize("conditional_power", max_participants=900)
    growing = design(at.Schedule([120, 300], resize=resize))
    size = at.interim(growing, data_with(z * np.sqrt(4 / 120))).to_dict()["max_participants"]
    if grows:
        assert conditional_power(z, 120 / (0.75 * size)) == pytest.approx(0.9, abs=0.003)
    else:
        assert size == 300


@pytest.mark.parametrize(
    ("schedule", "data", "outcomes"),
    [
        (at.Schedule([120, 400]), data_with(0.2), 300),
        (at.Schedule([120, 240], lag=100, max_participants=340), data_with(0.2, False, 100), 240),
        (at.Schedule([120, 400], ignore_missing=True), data_with(0.2), 400),
    ],
)
def test_the_predictive_probability_counts_the_outcomes_of_the_last_look(schedule, data, outcomes):
    """Predictive power under a flat prior (Spiegelhalter, Freedman and Blackburn, 1986)."""
    z, fraction = 0.2 / np.sqrt(4 / 120), 120 / outcomes
    expected = stats.norm.cdf((z - BOUND * np.sqrt(fraction)) / np.sqrt(1 - fraction))
    found = at.interim(design(schedule, predictive=0.05), data)
    assert found.rules.query("rule == 'predictive'").probability.item() == pytest.approx(
        expected, abs=0.001
    )
    outlook = found.predictive().iloc[0]
    assert outlook.at_last_look == pytest.approx(expected, abs=0.001)
    assert outlook.p_superior == pytest.approx(expected, abs=4 * outlook.mcse + 0.001)
