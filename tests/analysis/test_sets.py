"""The primary analysis in each analysis set."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.analysis import disposed
from tests.conduct.trials import as_file
from tests.families import FAMILIES
from tests.helpers import one_trial, protocol, real_data, with_control

FIGURES = ["estimate", "lower", "upper", "p_value"]
FLAGGED = at.Analysis(sets={"per_protocol": {"PPROTFL": "Y"}})


def contrasts(result, method="primary", endpoint="outcome"):
    rows = result.for_endpoint(endpoint).estimates
    scale = result.for_endpoint(endpoint).protocol.scale
    return rows[(rows["method"] == method) & (rows["scale"] == scale)]


def in_set(result, name, endpoint="outcome"):
    return result.sets.query("set == @name and endpoint == @endpoint")


@pytest.mark.parametrize("name", ["per_protocol", "safety"])
def test_under_fixed_allocation_a_set_is_analyzed_as_a_trial_of_its_own(name):
    people = disposed.participants()
    result = at.analyze(disposed.design(), people, methods="primary")
    treated = people["received"].where(people["received"] != "", people["arm"])
    is_member = (treated != "none") & (people["forbids_data_use"] == "no")
    if name == "per_protocol":
        is_member &= (treated == people["arm"]) & (people["in_error"] == "no")
    own = people.assign(arm=treated)[is_member][["arm", "outcome", "bleeding"]]
    alone = at.analyze(disposed.design(len(own)), own, methods="sample_mean")
    for endpoint in ("outcome", "bleeding"):
        found, on_drug = in_set(result, name, endpoint), own.query("arm == 'drug'")[endpoint]
        expected = contrasts(alone, "sample_mean", endpoint)
        np.testing.assert_allclose(found[FIGURES], expected[FIGURES], rtol=1e-6)
        counts = found[["participants", "outcomes", "events"]].iloc[0].tolist()
        assert counts == [len(on_drug), on_drug.count(), on_drug.sum()]
        assert found["supportive"].all()
        assert not found["valid"].any()


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    "parts",
    [
        {"superiority": {"spending": "pocock"}},
        {"superiority": 0.99, "allocation": at.Thompson(floor=0.15)},
    ],
)
def test_a_set_of_everyone_has_the_primary_interval_and_the_uncorrected_estimate(parts):
    design = protocol(with_control(), [60, 120, 180], analysis=FLAGGED, **parts)
    data = one_trial(design, (0.3, 0.35, 0.55)).assign(PPROTFL="Y")
    result = at.analyze(design, data, methods=["primary", "concurrent_ipw"])
    for name in ("intention_to_treat", "per_protocol"):
        found, primary = in_set(result, name), contrasts(result)
        np.testing.assert_allclose(found[FIGURES], contrasts(result, "concurrent_ipw")[FIGURES])
        np.testing.assert_allclose(found[FIGURES[1:]], primary[FIGURES[1:]])
        assert found["interval"].tolist() == primary["interval"].tolist()
        assert found["valid"].all()
        assert not found["supportive"].any()


def test_one_who_crosses_to_an_unlikely_arm_does_not_swamp_the_analysis_as_treated():
    arm = ["A", "B"] * 50 + ["A"] * 100
    chance = np.repeat([0.5, 1e-8], 100)
    data = pd.DataFrame({"arm": arm, "outcome": [0, 0, 0, 0, 1] * 40, "received": [*arm[:-1], "B"]})
    data = data.assign(propensity_A=1 - chance, propensity_B=chance)
    result = at.analyze(protocol(with_control("AB"), [200]), data, methods="primary")
    # By the allocation probability alone, their event would have 99% of the arm's weight.
    e = chance + (1 - chance) / 150  # of receiving B, as 1 of the 150 on A crossed over
    h, on_b = np.sqrt(e * (1 - e)), data["received"] == "B"
    b, a = (np.average(data["outcome"], weights=w) for w in (on_b * h / e, ~on_b * h / (1 - e)))
    assert in_set(result, "safety")["estimate"].item() == pytest.approx(b - a)


def test_the_hazard_ratio_in_a_set_is_that_of_r():
    """`coxph` and `survdiff` of survival 3.8, on the participants with those two cell types."""
    design = protocol(
        with_control("12"),
        outcome=at.TimeToEvent(better="longer", model="exponential"),
        schedule=at.Schedule([128], by="events", max_participants=137),
        analysis=at.Analysis(sets={"some": {"celltype": ["squamous", "large"]}}),
        data=at.DataMap(columns={"arm": "trt", "event": "status"}),
    )
    row = in_set(at.analyze(design, real_data("veteran.csv"), methods="primary"), "some").iloc[0]
    assert row[["outcomes", "events", "versus_outcomes", "versus_events"]].tolist() == [
        32,
        30,
        30,
        27,
    ]
    assert (row["estimate"], row["p_value"]) == pytest.approx((0.770120238, 0.341913433), abs=1e-6)


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", ["linear", "negative_binomial", "ordinal", "adjusted_survival"])
def test_a_set_of_too_few_has_a_reason_in_place_of_a_figure(name):
    sets = {"one": {"place": 1}, "two": {"place": [1, 2]}, "nobody": {"place": 9}}
    design = FAMILIES[name].protocol(90, 1, allocation=at.Fixed(), analysis=at.Analysis(sets=sets))
    data = FAMILIES[name].data(design).reset_index(drop=True)
    first = [(data["arm"] == arm).argmax() for arm in "AB"]
    data["place"] = pd.Series([1, 2], first)
    result = at.analyze(design, data, methods="primary", approximation="laplace")
    few = result.sets.query("set in ['one', 'nobody']")
    assert few["lower"].isna().all()
    assert few["note"].notna().all()
    assert 'The set "nobody" is empty, as place is 9 for nobody' in str(result)


def test_a_set_whose_flags_are_lacking_is_left_out_but_the_adverse_events_are_not():
    design = disposed.design(analysis=at.Analysis(sets={"safety": {"SAFFL": "Y"}}))
    people, *events = disposed.files()
    with pytest.raises(at.DataError, match=r"no column 'SAFFL', which .analysis. sets.*SAFEFL"):
        at.analyze(design, [people.assign(SAFEFL="Y"), *events])
    result = at.analyze(design, [people.assign(SAFFL=None), *events], methods="primary")
    assert "safety" not in set(result.sets["set"])
    assert len(result.adverse_events)
    assert "The safety set is left out, as the data have no values of 'SAFFL'" in str(result)


@pytest.mark.end_to_end
def test_a_ledger_keeps_flags_that_come_after_the_outcomes(tmp_path):
    design = protocol(with_control("AB"), [30], analysis=FLAGGED)
    trial, names = at.Trial.start(tmp_path / "trial.db", design), [f"P{k}" for k in range(30)]
    trial.randomize_all(names)
    trial.record(pd.DataFrame({"participant": names, "outcome": [0, 1, 1] * 10}))
    assert "set:per_protocol" not in set(trial.look().flow["partition"])
    trial.record(pd.DataFrame({"participant": names[1:], "PPROTFL": ["Y"] * 24 + ["N"] * 5}))
    trial.record_one("P0", PPROTFL="y")
    trial.verify()
    kept, exported = (at.analyze(design, each) for each in (trial, as_file(trial)))
    pd.testing.assert_frame_equal(kept.sets, exported.sets)
    row = in_set(kept, "per_protocol").iloc[0]
    assert row["participants"] + row["versus_participants"] == 25
    assert not kept.participants.characteristics


@pytest.mark.parametrize(
    ("sets", "problem"),
    [
        (["per_protocol"], "must be a table"),
        ({"completers": {}}, "needs a condition"),
        ({"Per-Protocol": {"PPROTFL": "Y"}}, "Write it as per_protocol"),
        ({"responders": {"outcome": 1}}, "has a meaning of its own"),
        ({"completers": {"discontinued": "no"}}, "has a meaning of its own"),
        ({"a": {"FL": "Y"}, "b": {"fl": "N"}}, "is spelled 'FL' elsewhere"),
    ],
)
def test_a_bad_definition_is_refused(sets, problem):
    with pytest.raises(at.ProtocolError, match=problem):
        protocol(analysis=at.Analysis(sets=sets))


def test_the_protocol_describes_its_sets_and_keeps_them_in_its_file():
    design = protocol(analysis=FLAGGED)
    assert "The per-protocol set has those for whom PPROTFL is Y." in design.describe()
    assert at.Protocol.from_toml(design.to_toml()).fingerprint == design.fingerprint
    assert design.fingerprint != protocol().fingerprint
