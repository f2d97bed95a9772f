import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.api import ecmo
from tests.helpers import CASES, case, counts, logged, one_trial, protocol, real_data, with_control

THOMPSON = protocol("AB", [100, 200, 300], allocation=at.Thompson(floor=0.1), superiority=0.999)


def noted(result, phrase):
    return any(phrase in note for note in result.notes)


def even(total):
    return counts(A=(total // 6, total - total // 2), B=(total // 5, total // 2))


def test_headlines():
    """P(best) is by SciPy's adaptive quadrature, and the allocation by Russo's formula."""
    result = at.interim(case("headlines"), CASES / "headlines.csv")
    assert result.arms.p_best.tolist() == pytest.approx([0.1878941, 0.7932014, 0.0189045], abs=1e-7)
    assert list(result.allocation.values()) == pytest.approx([0.4311418, 0.4688582, 0.1], abs=1e-7)
    assert (result.decision, result.look, result.notes) == ("continue", 1, ())


def test_ecmo():
    assert at.interim(ecmo.protocol(), ecmo.data()).arms.p_best["ECMO"] == pytest.approx(
        90 / 91, abs=1e-7
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [("right_to_work", {"P4BM": 0.9059, "P4CA": 0.0849}), ("minimum_wage", {"P3N": 0.2186})],
)
def test_real_thompson_experiments(name, expected):
    result = at.interim(case(name), real_data(f"{name}.csv"))
    assert result.arms.p_best[list(expected)].to_dict() == pytest.approx(expected, abs=5e-5)
    assert result.notes == ()


@pytest.mark.parametrize("total", [98, 103])
def test_data_near_a_look_are_that_look(total):
    result = at.interim(THOMPSON, even(total))
    assert (result.look, result.arms.n.sum(), result.history.look.max()) == (1, total, 1)
    assert noted(result, f"it has {total} outcomes, and 100 were planned")


def test_between_looks_there_is_no_decision_and_the_allocation_stands():
    data = pd.concat([even(100), counts(A=(0, 20), B=(30, 30))])
    result = at.interim(THOMPSON, data)
    assert (result.look, result.decision, len(result.rules)) == (None, "continue", 0)
    assert result.arms.p_best["B"] > 0.999
    assert result.allocation == at.interim(THOMPSON, even(100)).allocation
    assert "Look 2 is due at 200" in result.explanation


def test_before_any_outcome_the_allocation_is_the_first():
    result = at.interim(
        protocol(with_control(share=0.5)), pd.DataFrame({"arm": ["B"], "outcome": [None]})
    )
    assert result.allocation == {"A": 0.5, "B": 0.25, "C": 0.25}


def test_missing_outcomes_are_counted_and_are_not_failures():
    data = pd.concat([pd.DataFrame({"arm": ["A"] * 6, "outcome": np.nan}), even(100)])
    result = at.interim(THOMPSON, data)
    assert (result.arms.randomized["A"], result.arms.n["A"]) == (56, 50)
    assert result.allocation == at.interim(THOMPSON, even(100)).allocation
    assert noted(result, "pending or lost for 6")


def test_with_lost_outcomes_the_last_look_comes_when_follow_up_ends():
    data = even(300).astype({"outcome": float})
    data.loc[::8, "outcome"] = np.nan
    assert noted(at.interim(THOMPSON, data), "--final")
    assert at.interim(THOMPSON, data).decision == "continue"
    assert (at.interim(THOMPSON, data, final=True).look, at.analyze(THOMPSON, data).decision) == (
        3,
        "max",
    )


def test_the_decision_names_its_rule():
    result = at.interim(THOMPSON, counts(A=(5, 50), B=(30, 50)))
    assert "stop for superiority, and B is superior" in result.explanation
    assert "above the superiority threshold of 0.999" in result.explanation
    assert result.allocation == {"A": 0, "B": 0}


def test_data_that_go_on_past_a_stop():
    data = pd.concat([counts(A=(5, 50), B=(30, 50)), even(100)])
    result = at.interim(THOMPSON, data, looks=100)
    assert (result.decision, result.look) == ("superiority", 1)
    assert noted(result, "100 participants from after that")


def test_participants_on_a_dropped_arm():
    first = counts(A=(20, 40), B=(0, 30), C=(15, 30))
    data = pd.concat([first, counts(A=(20, 49), B=(2, 2), C=(20, 49))])
    result = at.interim(protocol(looks=[100, 200, 300], inferiority=0.01), data, looks=100)
    assert (result.arms.status["B"], result.allocation["B"]) == ("inferior", 0)
    assert noted(result, "2 participants got B")


@pytest.mark.parametrize(("binding", "decision"), [(False, "continue"), (True, "futility")])
def test_only_non_binding_futility_may_be_overruled(binding, decision):
    design = protocol(
        with_control("AB"), [100, 200, 300], futility={"probability": 0.8, "binding": binding}
    )
    data = pd.concat([counts(A=(20, 50), B=(12, 50)), counts(A=(10, 50), B=(30, 50))])
    result = at.interim(design, data, looks=100 if binding else None)
    assert result.decision == decision
    assert noted(result, "contradict" if binding else "overruled")


def test_rows_sorted_by_arm_are_noticed():
    assert noted(at.interim(THOMPSON, even(200).sort_values("arm")), "order of enrollment")


def test_a_log_that_is_not_the_protocols():
    result = at.interim(THOMPSON, even(200).assign(propensity_A=0.5, propensity_B=0.5))
    assert noted(result, "differ from the protocol's for 100 participants, first in row 101")


def held_late():
    """A trial whose first look was at 112, to be read under the protocol that planned 100."""
    actual = THOMPSON.replace(schedule=at.Schedule([112, 200, 300]))
    data = one_trial(actual, [0.3, 0.35])
    return data.head(200), pytest.approx(logged(data)[200]), logged(data)[112]


def test_a_log_shows_when_a_look_was_really_held():
    data, following, _ = held_late()
    result = at.interim(THOMPSON, data)
    assert list(result.allocation.values()) == following
    assert result.notes == ("Look 1 is off schedule: it has 112 outcomes, and 100 were planned.",)


@pytest.mark.parametrize("when", [112, "2024-04-21"])
def test_the_user_may_say_when_a_look_was_held(when):
    data, _, after_first = held_late()
    data = data[["arm", "outcome"]].assign(enrolled=pd.date_range("2024-01-01", periods=200))
    result = at.interim(THOMPSON, data.sample(frac=1, random_state=1), looks=[when])
    assert result.history.query("look == 1").allocation.tolist() == pytest.approx(after_first)


def test_dates_say_which_outcomes_a_look_saw():
    data = even(130).assign(enrolled=np.arange(130))
    data["observed"] = data.enrolled + np.where(data.arm == "A", 1, 40)
    (first, _) = at.interim(THOMPSON, data).history.itertuples()
    seen = data.nsmallest(100, "observed")
    assert first.n == (seen.arm == "A").sum() > 55
    assert first.posterior_mean == (seen.outcome[seen.arm == "A"].sum() + 1) / (first.n + 2)


@pytest.mark.parametrize(
    ("looks", "message"),
    [
        ([150, 120], "in order"),
        ([900], "not within the data"),
        ("120/100", "smaller one first"),
        (["2024-01-01"], "'enrolled'"),
        ([1, 2, 3, 4], "only 3"),
    ],
)
def test_bad_looks(looks, message):
    with pytest.raises(at.InputError, match=message):
        at.interim(THOMPSON, even(200), looks=looks)


def test_caps_that_give_way_are_reported():
    design = protocol(allocation=at.Thompson(cap=0.4), inferiority=0.01)
    result = at.interim(design, counts(A=(20, 40), B=(0, 30), C=(15, 30)))
    assert result.allocation == {"A": 0.5, "B": 0, "C": 0.5}
    assert noted(result, "the caps gave way at look 1")


def test_names_stay_text_in_a_notebook_and_a_terminal():
    names = ["<script>x</script>", "[bold]B[/bold]"]
    result = at.interim(protocol(names), pd.DataFrame({"arm": names, "outcome": 1}))
    assert "<script>" not in result._repr_html_()
    assert all(name in str(result) for name in names)


def test_an_allocation_that_came_into_use_late_does_not_move_the_data_cut():
    design = THOMPSON.replace(decisions={"superiority": 0.99})
    first, delay = counts(A=(15, 50), B=(24, 50)), counts(A=(0, 5), B=(5, 5))
    share = at.interim(design, first).allocation["A"]
    data = pd.concat([first, delay, counts(A=(6, 10), B=(20, 80))])
    data["propensity_A"] = np.where(np.arange(200) < 110, 0.5, share)
    result = at.interim(design, data.assign(propensity_B=1 - data.propensity_A))
    assert (result.look, result.decision, result.notes) == (2, "continue", ())


def test_a_look_that_the_log_shows_is_not_taken_again():
    allocation = at.interim(THOMPSON, even(98)).allocation
    data = pd.concat([even(98), counts(B=(1, 1))]).assign(
        propensity_A=[0.5] * 98 + [allocation["A"]]
    )
    result = at.interim(THOMPSON, data.assign(propensity_B=1 - data.propensity_A))
    assert (result.look, result.allocation) == (None, allocation)


def test_the_cut_that_a_look_prints_replays_it():
    design = protocol("AB", [100, 200, 300], superiority=0.99)
    data = pd.concat([counts(A=(14, 50), B=(26, 50)), counts(A=(2, 2), B=(0, 1))])
    assert noted(at.interim(design, data), "--looks 103/103")
    later = pd.concat([data, counts(A=(24, 48), B=(15, 49))])
    assert at.interim(design, later, looks=["103/103"]).decision == "continue"


def test_those_randomized_before_the_verdict_do_not_overrule_futility():
    design = protocol(
        with_control(), [150, 300, 450], futility={"probability": 0.8, "margin": 0.05}
    )
    data = pd.concat(
        [counts(A=(20, 50), B=(25, 50), C=(15, 50)), counts(A=(1, 2), B=(1, 2), C=(1, 2))]
    )
    pending = data.assign(outcome=[*data.outcome[:150], *[None] * 6])
    assert at.interim(design, pending, looks=150).look == 1
    later = pd.concat([data, counts(A=(30, 72), B=(40, 72))])
    assert at.interim(design, later).arms.status["C"] == "futile"
    assert not noted(at.interim(design, later, looks="150/156"), "contradict")


def test_the_last_look_is_not_held_early_unasked():
    result = at.interim(THOMPSON, even(294))
    assert (result.decision, noted(result, "--final")) == ("continue", True)
    assert noted(at.interim(THOMPSON, even(294), final=True), "294 outcomes, and 300 were planned")


def test_non_inferiority_is_not_called_superiority():
    design = protocol(
        with_control("AB"), [4000], superiority={"probability": 0.975, "margin": -0.1}
    )
    result = at.interim(design, counts(A=(1000, 2000), B=(920, 2000)))
    assert "stop for non-inferiority, and B is non-inferior" in result.explanation


def test_a_stop_off_schedule_can_be_kept_for_the_analysis():
    design = protocol("AB", [100, 200, 300], superiority=0.99)
    data = pd.concat([counts(A=(20, 50), B=(31, 50)), counts(A=(0, 1), B=(1, 1))])
    result = at.interim(design, data)
    assert (result.decision, result.cuts) == ("superiority", "102/102")
    assert noted(result, "--looks 102/102")
    assert noted(result, "At exactly 100 the verdict was another")
    assert (
        at.analyze(design, pd.concat([data, even(20)]), looks=result.cuts).decision == "superiority"
    )


def test_giving_earlier_looks_leaves_the_next_free_to_come_early():
    assert at.interim(THOMPSON, even(198), looks="98/98").cuts == "98/98,198/198"
    assert at.interim(THOMPSON, even(210), looks="98/98,198/198").look is None


def test_a_look_that_saw_fewer_outcomes_than_the_lag_implies_says_how_to_keep_it():
    design = protocol("AB", schedule=at.Schedule([100, 200], by="randomized", lag=20))
    data = even(100)
    result = at.interim(design, data.assign(outcome=data.outcome.head(70)))
    assert noted(result, "--looks 70/100")


def test_with_frequent_updates_only_the_exact_count_is_a_look():
    design = THOMPSON.replace(allocation=at.Thompson(update_every=10))
    assert [at.interim(design, even(104).head(n)).look for n in (98, 100, 103)] == [None, 1, None]
