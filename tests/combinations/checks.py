"""What must hold of a design with any set of features."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.simulation import batch
from tests.combinations import designs
from tests.helpers import logged

TRIALS = 10


class Case(NamedTuple):
    """One simulated trial, with its replay."""

    features: tuple[str, ...]
    protocol: at.Protocol
    data: pd.DataFrame
    replayed: at.Interim

    def at_look(self, look):
        return self.replayed.history.query("look == @look").set_index("arm")

    def readings(self, rule):
        looks = self.replayed.to_dict()["history"]
        return [each for look in looks for each in look["rules"] if each["rule"] == rule]


def approximation(protocol):
    """Laplace in place of NUTS, as the simulation uses."""
    return "laplace" if "by NUTS" in protocol.describe() else None


def simulate_replay_and_analyze(features, monkeypatch):
    monkeypatch.setattr(batch, "ROWS_PER_BATCH", TRIALS * designs.SIZE)  # a batch runs whole
    protocol = designs.design(features)
    simulation = at.simulate(protocol, {"s": designs.scenario(features)}, trials=TRIALS, seed=1)
    trials = simulation.per_trial()
    simulated = trials.loc[trials.look.idxmax()]
    data = simulation.trial_data("s", int(simulated.trial))
    options = {"approximation": approximation(protocol), "final": "by_time" in features}

    replayed = at.interim(protocol, data, **options)
    assert (replayed.decision, replayed.look) == (simulated.decision, simulated.look)
    for name, arm in replayed.arms.iterrows():
        assert arm.status == simulated[f"status_{name}"]
        assert arm.randomized == simulated[f"size_{name}"]

    result = at.analyze(protocol, data, methods="primary", **options)
    assert result.diagnostics.largest_log_gap < 1e-6
    assert_finite_primary(result)

    case = Case(tuple(features), protocol, data, replayed)
    for feature in features:
        ACTS[feature](case)
    return simulation, replayed, result


def assert_finite_primary(result):
    rows = result.estimates.query("method == 'primary' and versus.notna()")
    assert set(rows.arm) == set(result.protocol.arm_names) - {"A"}
    assert np.isfinite(rows[["estimate", "lower", "upper"]]).all(axis=None)
    assert ((rows.lower <= rows.estimate) & (rows.estimate <= rows.upper)).all()


def _count(case):
    assert case.data.outcome.max() > 1
    assert set(case.replayed.contrasts.scale) >= {"rate_ratio"}


def _ordinal(case):
    assert set(case.data.outcome) == {1, 2, 3, 4}
    assert set(case.replayed.contrasts.scale) >= {"odds_ratio"}


def _survival(case):
    assert set(case.data.event) == {0, 1}
    assert 0 < case.at_look(1).events.sum() < case.at_look(1).randomized.sum()


def _changes_the_posterior(feature):
    """The first look's data are read again by the design that lacks the feature."""

    def check(case):
        if feature == "covariates" and "personalized" in case.features:
            return _personalized(case)  # which cannot do without them
        without = designs.design([each for each in case.features if each != feature])
        data = case.data.drop(columns=case.data.filter(like="propensity").columns)
        first = case.replayed.cuts.split(",")[0]
        as_of = designs.TIMES[0] if "by_time" in case.features else None
        if "survival" in case.features and as_of is None:
            as_of = float(first.partition("@")[2]) + 1e-9
        if as_of is None:
            data = data.head(case.at_look(1).randomized.sum())
        options = {"looks": first, "as_of": as_of, "approximation": approximation(without)}
        other = at.interim(without, data, **options).history.query("look == 1").set_index("arm")
        assert list(other.n) == list(case.at_look(1).n)
        assert (other.p_best - case.at_look(1).p_best).abs().max() > 1e-4
        return None

    return check


def _adaptive(case):
    probabilities = logged(case.data)[:, :3]
    all_open = probabilities[(probabilities > 0).all(axis=1)]
    assert np.ptp(probabilities[: designs.BURN_IN], axis=1).max() < 1e-12
    either = np.r_[np.ptp(all_open, axis=1), np.ptp(probabilities[:, ::2], axis=1)]
    assert either.max() > 0.02


def _blocks(case):
    for block in np.reshape(case.data.arm[: designs.BURN_IN].to_list(), (-1, designs.BLOCK)):
        assert sorted(block) == sorted("ABC" * (designs.BLOCK // 3))


def _delay(case):
    assert (case.data.observed - case.data.enrolled).to_numpy() == pytest.approx(designs.DELAY)
    assert case.at_look(1).n.sum() < case.at_look(1).randomized.sum()


def _by_time(case):
    assert case.at_look(1).randomized.sum() == (case.data.enrolled <= designs.TIMES[0]).sum()


def _late_arms(case):
    assert np.flatnonzero(case.data.arm == "D")[0] >= case.at_look(1).randomized.sum()
    assert "D" in {each["arm"] for each in case.readings("superiority")}


def _alpha_spending(case):
    """The first bound is in closed form (Lan and DeMets, 1983), and the arms share alpha."""
    looks, comparisons = case.protocol.schedule.looks, len(case.protocol.arms) - 1
    fraction = looks[0] / looks[-1]
    if "by_time" in case.features and "survival" not in case.features:
        fraction = case.at_look(1).n.sum() / designs.SIZE
    first = 1 - case.readings("superiority")[0]["threshold"]
    if case.protocol.decisions.superiority.plan.family.loadings is None:  # an equal split
        spent = 2 * stats.norm.sf(stats.norm.isf(0.0125 / comparisons) / np.sqrt(fraction))
        assert first == pytest.approx(spent, rel=1e-6)
        return
    spent = 2 * stats.norm.sf(stats.norm.isf(0.0125) / np.sqrt(fraction))
    # Dunnett's method gains little so far out in the tail.
    assert first == pytest.approx(spent / comparisons, rel=0.02)


def _predictive(case):
    readings = case.readings("predictive")
    assert any(0.001 < each["probability"] < 0.999 for each in readings)
    for each in readings:
        assert each["met"] == (each["probability"] < 0.05)
        assert not each["met"] or case.replayed.arms.status[each["arm"]] == "futile"


def _personalized(case):
    """Between two looks, participants differ in their allocation probabilities."""
    counts = case.replayed.history.groupby("look").randomized.sum()
    periods = np.split(logged(case.data), counts.iloc[:-1])
    assert max(np.ptp(period, axis=0).max() for period in periods if len(period)) > 0.02


def _resize(case):
    if case.protocol.schedule.by == "events":
        assert case.replayed.to_dict()["max_events"] >= case.protocol.schedule.extent
        return
    size = case.replayed.to_dict()["max_participants"]
    assert len(case.data) == size
    assert size > designs.SIZE or not case.protocol.schedule.resize.is_blinded


def _smart(case):
    assert set(case.data.response) == {"yes", "no"}
    assert case.replayed.details


def _endpoints(case):
    """The harm rule reads the bleeds that the first look saw, under uniform priors."""
    first = case.replayed.to_dict()["history"][0]["rules"]
    (read,) = (each for each in first if (each["rule"], each["arm"]) == ("harm", "B"))
    seen = case.data.head(case.at_look(1).randomized.sum())
    if "delay" in case.features:
        seen = seen.head(case.at_look(1).n.sum())
    bleeds = (seen.bleeding[seen.arm == arm] for arm in "AB")
    control, own = (stats.beta(1 + each.sum(), 1 + (1 - each).sum()) for each in bleeds)
    tolerance = 0.05 if approximation(case.protocol) else 1e-4  # which fits every endpoint
    expected = control.expect(lambda x: own.sf(x + 0.02))
    assert read["probability"] == pytest.approx(expected, abs=tolerance)


def _testing_order(case):
    """The arms share alpha, and an arm's second hypothesis is rejected just when its first is."""
    table, order = case.replayed.hypotheses, designs.testing_order(case.features)
    first, *later = (table[table.endpoint == name].set_index("arm") for name in order)
    assert list(first.index) == list(case.protocol.arm_names[1:])
    assert first.initial_weight.to_numpy() == pytest.approx(1 / len(first))
    assert first.rejected.equals(case.replayed.arms.status[first.index] == "superior")
    for each in later:
        assert (each.p_value < 1e-4).all()
        assert each.rejected.equals(first.rejected)


ACTS = {
    "testing_order": _testing_order,
    "endpoints": _endpoints,
    "count": _count,
    "ordinal": _ordinal,
    "survival": _survival,
    **{name: _changes_the_posterior(name) for name in ("covariates", "periods", "hierarchical")},
    "dose_curve": _changes_the_posterior("dose_curve"),
    "resize": _resize,
    "smart": _smart,
    "adaptive": _adaptive,
    "blocks": _blocks,
    "delay": _delay,
    "by_time": _by_time,
    "late_arms": _late_arms,
    "alpha_spending": _alpha_spending,
    "predictive": _predictive,
    "personalized": _personalized,
}
