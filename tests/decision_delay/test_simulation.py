"""The pipeline between a cut and its decision, against theory."""

import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from tests.decision_delay.designs import NORMAL, POCOCK, design
from tests.helpers import assert_near, logged

# rpact 4.4.0, getPowerMeans: rejectPerStage of four equal looks to 400, with asP spending.
LOOKS = np.array([100, 200, 300, 400])
REJECTS = {
    0: [0.008934350, 0.006568512, 0.005196861, 0.004300276],
    0.3: [0.1926075, 0.2418374, 0.2034443, 0.1442673],
}


def metrics(plan, trials, truth, **scenario):
    scenarios = {"s": at.Scenario(dict(zip("ABC", truth, strict=False)), **scenario)}
    return at.simulate(plan, scenarios, trials=trials, seed=1, confirm=0).to_dict()["scenarios"][
        "s"
    ]


def stops(effect):
    return np.r_[REJECTS[effect][:-1], 1 - sum(REJECTS[effect][:-1])]


@pytest.mark.parametrize(("effect", "lag"), [(0, 60), (0.3, 60), (0.3, 150)])
def test_the_expected_size_has_the_pipeline_and_the_error_rates_do_not_change(effect, lag):
    """At 150, each cut comes before the previous decision, and the trial fills during a delay."""
    plan = design({"decision_lag": lag}, NORMAL, looks=LOOKS.tolist(), superiority=POCOCK)
    found = metrics(plan, 20_000, (0, effect))
    assert_near(found["p_superiority"], sum(REJECTS[effect]))
    assert_near(found["mean_size"], stops(effect) @ np.minimum(LOOKS + lag, 400))


def test_in_calendar_time_the_pipeline_is_poisson():
    plan = design({"decision_delay": 5}, NORMAL, looks=LOOKS.tolist(), superiority=POCOCK)
    found, pipeline = metrics(plan, 2000, (0, 0.3), accrual=20), np.arange(300)
    sizes = np.minimum(LOOKS[:, None] + pipeline, 400) @ stats.poisson.pmf(pipeline, 100)
    assert_near(found["p_superiority"], sum(REJECTS[0.3]))
    assert_near(found["mean_size"], stops(0.3) @ sizes)
    # A trial that goes on past its third look ends at its last entry or, if later, that decision.
    last = 20 + 5 * stats.poisson.sf(99, 100) - 5 * stats.poisson.sf(100, 100)
    assert_near(found["mean_duration"], stops(0.3) @ [10, 15, 20, last])


@pytest.mark.parametrize("scenario", [{}, {"accrual": 10}], ids=["sums", "calendar"])
def test_the_allocation_stands_still_from_the_cut_to_the_decision(scenario):
    rule = at.Thompson(floor=0.01, update_every=10)
    plan = design({"decision_lag": 25}, NORMAL, looks=(30, 90), allocation=rule)
    scenarios = {"s": at.Scenario({"A": 0, "B": 0}, **scenario)}
    data = at.simulate(plan, scenarios, trials=1, seed=1).trial_data("s", 0)
    changes = np.flatnonzero(np.diff(logged(data)[:, 0])) + 1
    assert changes.tolist() == [10, 20, 55, 60, 70, 80]
    at_cut = at.interim(plan.replace(schedule=at.Schedule([30, 90])), data.head(30))
    assert logged(data)[55].tolist() == pytest.approx(list(at_cut.allocation.values()))


def test_a_trial_that_was_full_resumes_only_when_its_new_size_takes_effect():
    schedule = {
        "decision_delay": 20,
        "resize": at.Resize("blinded", effect=0.1, max_participants=90),
    }
    plan = design(schedule, looks=(30, 60), superiority=[False, 0.975])
    scenarios = {"s": at.Scenario({"A": 0.5, "B": 0.5}, accrual=10)}
    entry = at.simulate(plan, scenarios, trials=1, seed=1).trial_data("s", 0).enrolled
    assert len(entry) == 90
    assert entry[59] < entry[29] + 20 < entry[60] < entry[29] + 21


@pytest.mark.parametrize(
    ("looks", "fields", "message"),
    [
        ((30, 60), {"decision_lag": 5, "decision_delay": 1}, "Keep one of the two"),
        ((60,), {"decision_lag": 5}, "follows an interim analysis"),
        ((30, 60), {"decision_delay": -1}, "decision_delay"),
    ],
)
def test_a_schedule_that_cannot_be(looks, fields, message):
    with pytest.raises(at.ProtocolError, match=message):
        at.Schedule(looks, **fields)


def test_a_delay_needs_a_unit_and_an_accrual_and_is_described():
    with pytest.raises(at.ProtocolError, match=r"outcome\.unit"):
        design({"decision_delay": 1.5}, at.Binary(better="higher"))
    plan = design({"decision_delay": 1.5})
    with pytest.raises(at.ProtocolError, match="accrual"):
        metrics(plan, 10, (0.3, 0.3))
    assert "takes effect 1.5 months after its data cut" in " ".join(plan.describe().split())
    assert design({"decision_lag": 0}).fingerprint == design({}).fingerprint != plan.fingerprint


def test_exact_enumeration_declines_it():
    with pytest.raises(at.InputError, match="not supported with a delay"):
        at.exact(design({"decision_lag": 5}, superiority=0.99))
