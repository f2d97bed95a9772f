"""With several endpoints: what is fitted, the checks of each model, and predictive probability."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.api.checked import with_checks
from adaptrial.models.inference import Inference
from tests.analysis.test_overruled_harm import design, stages
from tests.conduct.trials import started
from tests.helpers import protocol, with_control

LOWER = at.Binary(better="lower")


def alone(data, column, **rules):
    """The look of a trial that has only this endpoint."""
    own = protocol(with_control("AB"), [200, 400], better="lower", **rules)
    return at.interim(own, data[["arm"]].assign(outcome=data[column]))


def test_checks_of_an_endpoint_are_those_that_it_would_have_alone():
    data = stages(([30, 25], [3, 12]))
    look = at.interim(design("AB", [200, 400], superiority=0.99, harm=0.98), data)
    own = alone(data, "bleeding", harm=0.98)
    pd.testing.assert_frame_equal(
        look.predictive_checks(endpoint="bleeding"), own.predictive_checks()
    )
    found, expected = look.sensitivity(0.6, endpoint="bleeding"), own.sensitivity(0.6)
    assert found.decisions == expected.decisions
    assert (found.decisions["protocol"], found.decisions["skeptical"]) == ("harm", "continue")
    assert found.arms["posterior_mean"].tolist() == pytest.approx(expected.arms["posterior_mean"])
    harm = found.rules.query("rule == 'harm'")["probability"]
    assert harm.tolist() == pytest.approx(expected.rules["probability"])
    assert with_checks(look, None, "bleeding").to_dict()["sensitivity"]["endpoint"] == "bleeding"

    of_primary = look.sensitivity(0.6)
    assert set(of_primary.decisions.values()) == {"harm"}
    assert "also reads bleeding, whose priors are not changed" in of_primary.describe()
    with pytest.raises(at.InputError, match=r"endpoint.*bleeding"):
        look.sensitivity(endpoint="bleding")


@pytest.mark.parametrize(
    ("endpoint", "decision"), [("outcome", "superiority"), ("second", "continue")]
)
def test_a_co_primary_claim_falls_with_the_endpoint_that_a_skeptic_doubts(endpoint, decision):
    second = [at.Endpoint("second", LOWER, role="primary")]
    fields = {"better": "lower", "endpoints": second, "superiority": 0.98}
    data = stages(([70, 20], [30, 16])).rename(columns={"bleeding": "second"})
    look = at.interim(protocol(with_control("AB"), [200, 400], **fields), data)
    decisions = look.sensitivity(0.6, endpoint=endpoint).decisions
    assert (decisions["protocol"], decisions["skeptical"]) == ("superiority", decision)


def test_other_priors_leave_an_overruling_as_it_was():
    data = stages(([30, 25], [2, 14]), ([30, 25], [2, 2])).head(350)
    look = at.interim(design("AB", [200, 400], harm=0.99), data)
    assert set(look.sensitivity(0.6).decisions.values()) == {"continue"}


@pytest.fixture
def failures(monkeypatch):
    """A normal endpoint's fit fails. Each attempt is listed, by its number of outcomes."""
    attempts, fit = [], Inference.posterior

    def posterior(self, observed):
        if not isinstance(self.model.outcome, at.Normal):
            return fit(self, observed)
        attempts.append(observed.count.sum())
        raise at.FitError("R-hat is 1.2")

    monkeypatch.setattr(Inference, "posterior", posterior)
    return attempts


def scored(inference=None, **rules):
    score = at.Endpoint("score", at.Normal(better="higher", inference=inference))
    return protocol(with_control("AB"), [20, 40, 80], endpoints=[score], **rules)


SCORES = pd.DataFrame({"arm": ["A", "B"] * 25, "outcome": [0, 0, 1, 1, 0] * 10, "score": range(50)})


@pytest.mark.parametrize("count", [40, 50])
def test_an_unread_endpoint_is_fitted_once_and_its_failure_is_a_note(failures, count):
    look = at.interim(scored(superiority=0.99), SCORES.head(count))
    assert (look.decision, failures) == ("continue", [count])
    assert "For score: Its model could not be fitted: R-hat is 1.2." in " ".join(str(look).split())
    assert look.endpoints["posterior_mean"].isna().tolist() == [False, False, True, True]
    assert look.to_dict()["endpoints"]["score"]["contrasts"][0]["estimate"] is None


def test_the_failure_of_an_endpoint_that_is_read_names_it(failures):
    with pytest.raises(at.FitError, match="of the endpoint 'score' could not"):
        at.interim(scored(harm={"probability": 0.99, "endpoint": "score"}), SCORES.head(20))


def test_a_ledger_takes_its_look_without_an_unread_endpoint_s_draws(failures, tmp_path):
    trial = started(tmp_path, scored("bootstrap", superiority=0.999))
    names = [f"P{number}" for number in range(20)]
    trial.randomize_all(names)
    trial.record(SCORES.head(20).drop(columns="arm").assign(participant=names))
    assert any("score: Its model could not be fitted" in note for note in trial.look().notes)
    assert trial.verify().ok


@pytest.mark.parametrize("superiority", [0.98, {"spending": "obrien_fleming"}])
def test_an_endpoint_that_no_rule_reads_leaves_the_predictive_probability(superiority):
    data = stages(([32, 22], [3, 12]))
    found = at.interim(design("AB", [200, 400], superiority=superiority), data).predictive()
    expected = alone(data, "outcome", superiority=superiority).predictive()
    assert 0.3 < found["p_superior"].item() < 0.9
    pd.testing.assert_frame_equal(found, expected)


def test_one_that_can_close_an_arm_leaves_only_that_at_the_last_look():
    trial = design("AB", [200, 400], superiority=0.98, harm=0.999)
    look = at.interim(trial, stages(([32, 22], [3, 5])))
    assert np.isnan(look.predictive()[["at_last_look", "p_superior"]]).to_numpy().tolist() == [
        [False, True]
    ]
    assert "as the decisions read bleeding" in look.why_no_p_superior
