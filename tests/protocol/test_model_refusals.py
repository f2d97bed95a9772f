import pytest

import adaptrial as at
from tests.helpers import protocol, with_control

BINARY, COUNT = {"type": "binary", "better": "higher"}, {"type": "count", "better": "lower"}
ORDINAL = {"type": "ordinal", "better": "higher", "levels": [1, 2, 3]}
TIMED = {"type": "time_to_event", "better": "longer"}
EFFECT = {"family": "normal", "mean": 0, "sd": 1, "on": "log_odds_ratio"}
MEDIANS = {arm: {"median": 9} for arm in "ABC"}


def scenario(truth, **fields):
    truth = truth if isinstance(truth, dict) else dict.fromkeys("ABC", truth)
    return {"scenarios": {"s": {"truth": truth, **fields}}}


@pytest.mark.parametrize(
    ("outcome", "parts", "message"),
    [
        ({**TIMED, "better": "higher"}, {}, "outcome.better.*longer or shorter"),
        ({**TIMED, "cuts": [3, 2]}, {}, "outcome.cuts: must rise"),
        ({**TIMED, "cuts": [3], "model": "weibull"}, {}, "outcome.cuts: only"),
        (TIMED, {"lag": 5}, "schedule.lag"),
        (TIMED, {"allocation": at.Thompson(update_every=5)}, 'update_every.*by = "events"'),
        (TIMED, {"superiority": {"probability": 0.9, "margin": 0.8}}, "scale: is required"),
        (
            TIMED,
            {"futility": {"probability": 0.9, "margin": 1, "scale": "rmst_difference"}},
            "horizon",
        ),
        (TIMED, {"target": {"probability": 0.1, "value": 5}}, "horizon"),
        (TIMED, scenario(9, accrual=5), r"truth.A: name its quantity.*median = 12"),
        (TIMED, scenario({**MEDIANS, "A": {"hazard_ratio": 1}}, accrual=5), "truth.A: name its"),
        (TIMED, scenario(MEDIANS), "accrual: is required"),
        (TIMED, scenario(MEDIANS, accrual={"rates": [5, 0], "until": [3]}), "never fill"),
        (BINARY, {"schedule": at.Schedule([10], by="events")}, "schedule.by.*time_to_event"),
        ({**BINARY, "prior": {**EFFECT, "on": None}}, {}, 'outcome.prior.on.*"log_odds"'),
        ({**BINARY, "prior": EFFECT}, {"arms": "ABC"}, "control = true"),
        ({**BINARY, "hierarchical": True}, {"arms": with_control("AB")}, "two arms besides"),
        (
            {**BINARY, "hierarchical": 0.5},
            {"arms": ["A", at.Arm("B", prior="jeffreys")]},
            "arms.B.prior",
        ),
        ({**BINARY, "periods": 1}, {}, "only one period"),
        ({**BINARY, "categorical": ["site"]}, {}, "not in covariates"),
        ({**BINARY, "nuisance_prior": {**EFFECT, "on": None}}, {}, "no such parameter"),
        (BINARY, scenario(0.3, dispersion=1), "dispersion: does not apply"),
        (BINARY, scenario(0.3, covariates={"age": {"effect": 1}}), "no such covariate"),
        (COUNT, scenario(2), "dispersion: is required"),
        ({**COUNT, "covariates": ["exposure"]}, {}, "meaning of its own"),
        ({**ORDINAL, "levels": [3, 2, 1]}, {}, "levels: must rise"),
        ({**ORDINAL, "levels": [0, 1]}, {}, 'type = "binary"'),
        (
            ORDINAL,
            scenario({arm: {"probabilities": [0.5, 0.5]} for arm in "ABC"}),
            "each of the 3 levels",
        ),
        (ORDINAL, {"analysis": {"scale": "risk_ratio"}}, "odds_ratio or difference"),
        ({"type": "bounded", "better": "higher", "range": [0, 10]}, scenario(9, sd=4), "at most 3"),
    ],
)
def test_the_error_names_the_field_and_the_remedy(outcome, parts, message):
    with pytest.raises(at.ProtocolError, match=message):
        protocol(outcome=outcome, **{"arms": with_control(), **parts})


def test_a_survival_truth_may_be_given_in_any_of_its_quantities():
    truth = {"A": {"median": 12}, "B": {"survival": 0.25, "at": 24}, "C": {"hazard_ratio": 1}}
    design = protocol(outcome={**TIMED, "horizon": 12}, **scenario(truth, accrual=5))
    assert design.truth(design.scenarios["s"]).mean == pytest.approx([6 / 0.6931472] * 3)
