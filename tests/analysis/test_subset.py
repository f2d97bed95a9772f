"""The primary analysis of some participants."""

import numpy as np
import pytest

import adaptrial as at
from adaptrial.analysis.estimation.subset import subset_estimator
from tests.families import FAMILIES

NAMES = ["logistic", "linear", "negative_binomial", "adjusted_ordinal", "adjusted_survival"]
QUICK = {"methods": "concurrent_ipw", "approximation": "laplace"}


def figures(estimator, scale):
    fit = estimator.fit(scale)
    return np.r_[fit.summarize(0.05)[..., 0], fit.p_value().T].T


def figures_of_trial(protocol, data):
    result = at.analyze(protocol, data, final=True, **QUICK)
    rows = result.for_endpoint("outcome").leading_contrasts
    return np.array([[row.estimate, row.lower, row.upper, row.p_value] for row in rows])


def fixed_trial(name):
    family = FAMILIES[name]
    protocol = family.protocol(looks=1, allocation=at.Fixed())
    data = family.data(protocol).reset_index(drop=True)
    return protocol, data, at.analyze(protocol, data, **QUICK)._evidence


def alone(protocol, data):
    """The same design, had it enrolled only these participants."""
    if protocol.schedule.by != "events":
        return protocol.replace(schedule=at.Schedule([len(data)]))
    events = [int(data["event"].sum())]
    return protocol.replace(schedule=at.Schedule(events, by="events", max_participants=len(data)))


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", NAMES)
def test_under_fixed_allocation_it_is_the_analysis_of_the_members_as_a_trial(name):
    protocol, data, inputs = fixed_trial(name)
    members = np.random.default_rng(1).random(len(data)) < np.where(data["arm"] == "C", 0.6, 0.8)
    found = figures(subset_estimator(inputs.groups, inputs.design, members), protocol.scale)
    expected = figures_of_trial(alone(protocol, data[members]), data[members])
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", ["logistic", "adjusted_survival"])
def test_a_covariate_that_all_members_share_drops_out(name):
    protocol, data, inputs = fixed_trial(name)
    members = (data["sex"] == data["sex"].mode()[0]).to_numpy()
    estimator = subset_estimator(inputs.groups, inputs.design, members)
    own = alone(protocol, data[members])
    own = own.replace(outcome=own.outcome.replace(covariates=["age"]))
    expected = figures_of_trial(own, data[members])
    np.testing.assert_allclose(figures(estimator, protocol.scale), expected, rtol=1e-6)


def test_members_keep_their_own_allocation_probabilities():
    family = FAMILIES["effect_prior"]._replace(outcome=at.Binary(better="higher"))
    protocol = family.protocol()
    data = family.data(protocol)
    inputs = at.analyze(protocol, data, methods="concurrent_ipw")._evidence
    members = np.arange(len(data)) % 3 > 0
    found = subset_estimator(inputs.groups, inputs.design, members).fit("difference").estimate
    own = data[members]
    h = (1 / own["propensity_A"] + 1 / own["propensity_C"]) ** -0.5
    a, c = (
        np.average(own["outcome"], weights=(own["arm"] == arm) * h / own[f"propensity_{arm}"])
        for arm in "AC"
    )
    assert found[1, 0] == pytest.approx(c - a)
