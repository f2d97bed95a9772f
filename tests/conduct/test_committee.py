"""A committee's recommendations and decisions, and the analysis of a ledger that has them."""

import json

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.meetings import (
    CLEAR,
    FUTILE,
    HOPEFUL,
    appointed,
    day,
    enroll,
    randomize,
    record,
    sequential,
    with_outcomes,
)
from tests.conduct.test_format import copy_of, version_of
from tests.conduct.trials import design, holding, rebuilt, rows_of, trail_of
from tests.helpers import protocol, with_control

UNEQUAL = {"A": 0.5, "B": 0.0, "C": 0.6}


def in_force(trial):
    return next(body["regime"] for body in trail_of(trial)[::-1] if "regime" in body)


def primary(trial, **options):
    found = at.analyze(trial.protocol, trial, methods="primary", **options)
    return found, next(row for row in found.rows if row.versus and row.scale == "difference")


def test_a_recommendation_is_the_look_on_the_cut_and_changes_nothing(tmp_path):
    trial = appointed(tmp_path)
    data = enroll(trial, 50, CLEAR, wait=3)
    before, look = in_force(trial), trial.look(as_of=day(44))
    from_file = at.interim(
        trial.protocol, data.drop(columns="number"), as_of=day(44), looks="42/45"
    )
    assert (look.decision, look.arms.n.sum(), look.arms.randomized.sum()) == ("superiority", 42, 45)
    pd.testing.assert_frame_equal(look.tests, from_file.tests)
    assert look.explanation.startswith(f"Recommendation, on the data cut as of {day(44)}.")
    assert {**in_force(trial), "committee": {}} == before
    enroll(trial, 20, CLEAR)
    assert at.interim(trial.protocol, trial).tests.equals(look.tests)
    assert at.analyze(trial.protocol, trial, methods="sample_mean").superior == []

    trial.decide(accept=True, date=day(70))
    assert trial.status().ended
    final, _ = primary(trial)
    assert "stage-wise" in str(final)
    assert final.to_dict()["meetings"] == [
        {
            **{"meeting": 1, "as_of": day(44), "look": 1, "randomized": 45, "outcomes": 42},
            **{"computations": 1, "recommendation": "stop for superiority; B is superior"},
            **{"date": day(70), "decision": "accept", "reason": None},
            "randomized_at_decision": 70,
        }
    ]
    assert set(trial.export()[0].propensity_B) == {0.5}
    assert trial.verify(key=True).ok


@pytest.mark.parametrize(
    ("rates", "is_binding", "is_free"),
    [(FUTILE, False, True), (FUTILE, True, False), (CLEAR, False, False)],
)
@pytest.mark.end_to_end
def test_declining_a_stop_costs_what_overruling_it_does(tmp_path, rates, is_binding, is_free):
    futility = {"spending": "obrien_fleming", "beta": 0.2, "binding": is_binding}
    trial = appointed(tmp_path, plan := sequential([40, 80], futility=futility))
    data = enroll(trial, 44, rates)
    assert trial.look(as_of=day(39)).decision != "continue"
    trial.decide(accept=False, reason="other evidence", date=day(44))
    data = pd.concat([data, enroll(trial, 36)])
    trial.look(as_of=day(79)), trial.decide(accept=True)
    final, row = primary(trial)
    assert ("anytime-valid" not in str(final)) == is_free
    assert any(day(44) in note and "other evidence" in note for note in final.notes)

    plain = at.Trial.start(tmp_path / "plain.db", plan)
    enroll(plain, 40, rates), plain.look(), plain.overrule(reason="other evidence")
    last = randomize(plain, 40)
    for arm, own in data[40:].groupby("arm"):
        record(plain, last[last.arm == arm].assign(outcome=own.outcome.to_numpy()))
    plain.look()
    expected = primary(plain)[1]
    assert (row.lower, row.upper, row.p_value) == pytest.approx(
        (expected.lower, expected.upper, expected.p_value)
    )


@pytest.mark.parametrize(
    ("decision", "arms"),
    [
        ({"accept": True}, ["active", "inferior", "active", "inferior"]),
        ({"accept": False}, ["active"] * 4),
        ({"accept": False, "keep": "D"}, ["active", "inferior", "active", "active"]),
        ({"accept": False, "keep": "C"}, ["active", "inferior", "active", "inferior"]),
        ({"accept": False, "close": ["B", "C"]}, ["active", "inferior", "closed", "active"]),
    ],
)
def test_arms_close_at_the_decision(tmp_path, decision, arms):
    allocation = at.Fixed(block_size=4)
    plan = design([40, 80], with_control("ABCD"), inferiority=0.02, allocation=allocation)
    trial = appointed(tmp_path, plan)
    enroll(trial, 40, {**UNEQUAL, "D": 0.0}), trial.look(as_of=day(39))
    assert set(randomize(trial, 8).arm) == set("ABCD")
    trial.decide(reason="minutes", **decision)
    assert in_force(trial)["verdicts"]["status"] == arms
    randomize(trial, 4)
    expected = [0.25] * 48 + [1 / arms.count("active")] * 4
    assert trial.export()[0].propensity_A.tolist() == pytest.approx(expected)
    assert trial.verify(key=True).ok


def test_a_meeting_with_no_look_may_stop_the_trial(tmp_path):
    trial = appointed(tmp_path)
    enroll(trial, 30)
    look = trial.look(as_of=day(19))
    assert (look.look, look.arms.n.sum()) == (None, 20)
    trial.decide(accept=True)
    assert trial.status().looks_held == 0
    trial.look(as_of=day(25)), trial.decide(stop=True, reason="safety")
    assert trial.status().ended
    assert trial.look().conduct.meetings.decision.tolist() == ["accept", "stop"]
    assert trial.verify().ok


def test_cuts_cannot_be_shopped_among(tmp_path):
    trial = appointed(tmp_path)
    data = enroll(trial, 60, FUTILE)
    assert (trial.cut(day(20)).look, trial.cut(day(41)).look) == (None, 1)
    assert trial.look().decision == "futility"
    for command in (lambda: trial.cut(day(50)), lambda: trial.look(as_of=day(20))):
        with pytest.raises(at.LedgerError, match="awaits the committee's decision"):
            command()
    record(trial, with_outcomes(data[:30], HOPEFUL, wait=100), reason="the dates were wrong")
    record(trial, with_outcomes(data[30:], HOPEFUL), reason="and so were the outcomes")
    look = trial.look()
    assert (look.look, look.arms.n.sum(), look.conduct.meetings.computations[0]) == (1, 12, 2)
    assert any(f"{day(20)} gave way" in note for note in look.notes)
    assert any("changed when it was computed again" in note for note in look.notes)
    trial.decide(accept=True)
    with pytest.raises(at.LedgerError, match="before the latest look's"):
        trial.cut(day(40))
    assert trial.verify().ok


def test_a_decision_takes_the_recommendation_that_was_seen(tmp_path):
    trial = appointed(tmp_path)
    data = enroll(trial, 40, FUTILE)
    trial.look(as_of=day(39))
    record(trial, with_outcomes(data, HOPEFUL), reason="too late for the meeting")
    trial.decide(accept=True)
    assert primary(trial)[0].decision == "futility"


@pytest.mark.end_to_end
def test_updates_wait_from_a_due_look_to_its_decision_and_later_looks_queue(tmp_path):
    plan = design([20, 30, 90], allocation=at.Thompson(floor=0.1, update_every=8))
    trial = appointed(tmp_path, plan)

    def updates():
        return trial.verify().counts["update"]

    enroll(trial, 8, UNEQUAL), enroll(trial, 8, UNEQUAL), enroll(trial, 10, UNEQUAL)
    look = trial.look(as_of=day(19))
    enroll(trial, 9, UNEQUAL)
    assert trial.decide(accept=True).look_due
    assert (updates(), in_force(trial)["allocation"]) == (2, list(look.allocation.values()))
    assert trial.look(as_of=day(29)).look == 2
    trial.decide(accept=True), enroll(trial, 4, UNEQUAL)
    assert updates() == 2
    enroll(trial, 1, UNEQUAL)
    assert updates() == 3
    assert np.isfinite(primary(trial)[1].lower)


def test_what_has_to_wait_for_the_decision(tmp_path):
    trial = appointed(tmp_path)
    enroll(trial, 120)
    with pytest.raises(at.LedgerError, match="no recommendation awaits"):
        trial.decide(accept=True)
    trial.cut(day(119))
    trial.amend(trial.protocol.replace(name="renamed"), reason="allowed until the look")
    assert trial.look().look == 3
    refusals = {
        "Record that first": lambda: trial.amend(trial.protocol.replace(name="x"), reason="why"),
        "awaits the committee": lambda: trial.overrule(stop=True, reason="why"),
        "last look ends the trial": lambda: trial.decide(accept=False, reason="why"),
        "needs a reason": lambda: trial.decide(stop=True),
        "cannot come before its data cut": lambda: trial.decide(accept=True, date=day(5)),
        "still to come": lambda: trial.decide(accept=True, date="2999-01-01"),
        "give one of": lambda: trial.decide(accept=True, stop=True),
    }
    for message, command in refusals.items():
        with pytest.raises(at.InputError, match=message):
            command()
    trial.backup(tmp_path / "backup.db"), trial.path.unlink()
    trial.restore(tmp_path / "backup.db", reason="practice")
    assert not trial.status().ended
    trial.decide(accept=True)
    assert trial.status().ended
    assert trial.verify(key=True).ok


@pytest.mark.end_to_end
def test_a_combination_tests_stages_divide_at_the_cut(tmp_path):
    """A stage's z is the pooled two-sample one, of the outcomes that its cut first had.

    The second's weights change a little at the decision, with the allocation probabilities.
    """
    rules = {"superiority": {"spending": "obrien_fleming"}, "select": {"look": 1, "keep": 1}}
    allocation = at.Fixed(block_size=3)
    trial = appointed(tmp_path, protocol(with_control(), [30, 70], allocation=allocation, **rules))
    rates = {"A": 0.4, "B": 0.3, "C": 0.6}
    data = enroll(trial, 48, rates, wait=6)
    trial.look(as_of=day(35)), trial.decide(accept=True)
    data = pd.concat([data, enroll(trial, 22, rates, wait=6)])
    trial.look(as_of=day(80)), trial.decide(accept=True)

    def z(stage):
        own = stage[stage.arm != "B"]
        by_arm, pooled = own.groupby("arm").outcome, own.outcome.mean()
        return by_arm.mean().diff().C / np.sqrt(pooled * (1 - pooled) * (1 / by_arm.size()).sum())

    stages = np.array(in_force(trial)["combination"]["z"])[:, 2]
    assert stages == pytest.approx([z(data[:30]), z(data[30:])], rel=0.01)
    assert stages[1] != pytest.approx(z(data[48:]), rel=0.05)  # were it divided at the decision
    assert trial.verify().ok


@pytest.mark.end_to_end
@pytest.mark.parametrize("is_unblinded", [False, True])
def test_closing_an_arm_costs_the_next_stage_only_if_its_outcomes_were_seen(tmp_path, is_unblinded):
    rules = {"superiority": {"spending": "obrien_fleming"}, "select": {"look": 1, "keep": 2}}
    trial = appointed(tmp_path, protocol(with_control("ABCD"), [40, 80], **rules))
    enroll(trial, 50, {"A": 0.4, "B": 0.1, "C": 0.5, "D": 0.5})
    trial.look(as_of=day(39))
    if is_unblinded:
        trial.export()
    trial.decide(accept=True, close="C", reason="toxicity")
    enroll(trial, 30, {"A": 0.4, "D": 0.5})
    trial.look(), trial.decide(accept=True)
    assert in_force(trial)["combination"]["family"][1] == [False, False, is_unblinded, True]
    assert trial.verify().ok


@pytest.mark.end_to_end
@pytest.mark.parametrize("accept", [True, False])
def test_enrollment_stops_for_expected_success_at_the_decision(tmp_path, accept):
    rules = {"superiority": [False, False, 0.975], "expected_success": 0.9}
    trial = appointed(tmp_path, protocol(with_control("AB"), [40, 80, 160], lag=20, **rules))
    enroll(trial, 60, CLEAR, wait=20)
    assert trial.look(as_of=day(59)).decision == "expected_success"
    last = with_outcomes(randomize(trial, 5), CLEAR, wait=20)
    schedule = trial.decide(accept=accept, reason="minutes").schedule
    assert ("Enrollment has stopped" in schedule) == accept
    record(trial, last)
    assert [trial.cut(day(number)).look for number in (83, 84)] == [None, 3 if accept else None]
    assert trial.verify().ok


def test_a_planned_delay_needs_a_committee(tmp_path):
    plan = sequential(schedule=at.Schedule([40, 80], decision_lag=10))
    with pytest.raises(at.LedgerError, match="needs a committee"):
        at.Trial.start(tmp_path / "trial.db", plan)


@pytest.mark.end_to_end
def test_a_closure_that_was_declined_is_not_printed_as_earlier(tmp_path):
    trial = appointed(tmp_path)
    enroll(trial, 80, FUTILE)
    trial.look(as_of=day(39)), trial.decide(accept=False, reason="minutes")
    assert "Closed earlier" not in str(trial.look(as_of=day(79)))


@pytest.mark.end_to_end
def test_a_size_is_reestimated_although_a_stop_was_declined(tmp_path):
    schedule = at.Schedule([40, 80], resize=at.Resize("blinded", effect=0.2, max_participants=300))
    sizes = []
    for name, rates in (("stop.db", FUTILE), ("go.db", HOPEFUL)):
        trial = appointed(tmp_path, sequential(schedule=schedule), name)
        enroll(trial, 40, rates)
        assert (trial.look().decision == "futility") == (rates is FUTILE)
        trial.decide(accept=False, reason="minutes")
        sizes.append(in_force(trial)["size"])
    assert sizes[0] == sizes[1] > 80


@pytest.mark.end_to_end
def test_as_of_goes_by_the_dates_of_the_meetings(tmp_path):
    trial = appointed(tmp_path)
    enroll(trial, 100)
    for cut in (39, 79):
        trial.look(as_of=day(cut)), trial.decide(accept=True, date=day(cut + 5))
    for number, meetings in ((43, 0), (60, 1), (84, 2)):
        found = at.interim(trial.protocol, trial, as_of=day(number))
        assert (found.arms.n.sum(), len(found.conduct.meetings)) == (number + 1, meetings)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("cut", lambda body: body["regime"]["committee"]["cut"].update(last_entry=5)),
        ("recommend", lambda body: body["recommended"]["verdicts"].update(decision="futility")),
        ("recommend", lambda body: body["counts"].update(outcomes=41)),
        ("decide", lambda body: body["given"].update(decision="stop", reason="why")),
    ],
)
def test_verify_computes_each_entry_again(tmp_path, kind, change):
    trial = appointed(tmp_path, sequential([8, 40]))
    enroll(trial, 10), trial.look(as_of=day(7)), trial.decide(accept=True)
    place = [body["kind"] for body in trail_of(trial)].index(kind)
    assert holding(trial, rebuilt(rows_of(trial), place, change)).verify().entry == place + 1


def test_a_ledger_of_format_1_takes_a_committee(tmp_path):
    trial = copy_of("format_1.db", tmp_path)
    with pytest.raises(at.LedgerError, match="has no committee"):
        trial.cut()
    trial.appoint(reason="the charter was signed")
    trial.look(final=True)
    assert not trial.status().ended
    trial.decide(accept=True)
    assert (trial.status().ended, version_of(trial)) == (True, 4)
    assert trial.verify(key=True).ok
    assert len(at.analyze(trial.protocol, trial, methods="sample_mean").conduct.meetings) == 1


@pytest.mark.end_to_end
def test_the_command_line(run, tmp_path):
    sequential().save(tmp_path / "protocol.toml")
    assert run("trial", "start", "trial.db", "protocol.toml", "--committee")[0] == 0
    enroll(at.Trial("trial.db"), 45, FUTILE)
    cut = json.loads(run("trial", "cut", "trial.db", "--as-of", day(39), "--json")[1])
    assert (cut["look"], cut["outcomes"], cut["queries"]) == (1, 40, [])
    assert "Recommendation" in run("trial", "look", "trial.db")[1]
    assert run("trial", "decide", "trial.db")[0] == 2
    code, out, _ = run("trial", "decide", "trial.db", "--continue", "--reason", "why")
    assert (code, "Look 2 is due at 80" in " ".join(out.split())) == (0, True)
    assert "1 data cut, 1 recommendation and 1 decision" in run("trial", "verify", "trial.db")[1]


@pytest.mark.end_to_end
def test_reports_and_bundles(tmp_path):
    trial = appointed(tmp_path)
    enroll(trial, 45, FUTILE)
    look = trial.look(as_of=day(39))
    trial.decide(accept=False, reason="late <benefit>", date=day(50))
    for result, words in (
        (look, "if the recommendation is accepted"),
        (at.analyze(trial.protocol, trial), f"Continue, on {day(50)}: late &lt;benefit&gt;"),
    ):
        report = result.report()
        report.save(page := tmp_path / f"{type(result).__name__}.html")
        assert words in page.read_text("utf-8")
        report.bundle(bundle := page.with_suffix(".zip"))
        assert at.reproduce(bundle).ok
