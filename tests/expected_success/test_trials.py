"""A simulated trial, its file and a ledger stop enrollment alike."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.expected_success.designs import (
    BINARY,
    LOG_RANK,
    NORMAL,
    SURVIVAL,
    around,
    design,
    first_cut,
    read,
)
from tests.helpers import assert_near

RATES, MEDIANS = {"A": 0.3, "B": 0.58}, {"A": {"median": 5}, "B": {"median": 10}}
FOLLOWED = {"by": "randomized", "follow_up": 6}
TIMED = at.Scenario(RATES, accrual=10)
CASES = {
    "lag": (design(), at.Scenario(RATES)),
    "log-rank": (
        design(SURVIVAL, schedule=FOLLOWED, superiority=LOG_RANK),
        at.Scenario(MEDIANS, accrual=10),
    ),
}
MORE = {
    "delay": (design(schedule={"by": "randomized", "delay": 3}), TIMED),
    "lost outcomes": (design(), at.Scenario(RATES, dropout=0.1)),
    "by outcomes": (design(looks=(70, 90, 200), schedule={"lag": 40}), at.Scenario(RATES)),
    "by time": (
        design(looks=(10, 12, 24), schedule={"by": "time", "delay": 3, "max_participants": 200}),
        TIMED,
    ),
    "by events": (
        design(
            SURVIVAL, (35, 45, 85), schedule=FOLLOWED | {"by": "events", "max_participants": 220}
        ),
        at.Scenario(MEDIANS, accrual=10),
    ),
    "adaptive": (
        design(schedule={"lag": 30}, allocation=at.Thompson(floor=0.3, update_every=20)),
        at.Scenario(RATES),
    ),
    "early efficacy": (design(superiority={"spending": "obrien_fleming"}), at.Scenario(RATES)),
    "re-estimation": (
        design(
            schedule={"lag": 30, "resize": at.Resize("blinded", effect=0.15, max_participants=300)}
        ),
        at.Scenario(RATES),
    ),
    "late arm": (
        design(arms=[at.Arm("A", control=True), "B", at.Arm("C", opens_at=100, burn_in=5)]),
        at.Scenario(RATES | {"C": 0.3}),
    ),
    "count": (
        design(at.Count(better="lower", inference="laplace")),
        at.Scenario({"A": 2.0, "B": 1.3}, dispersion=0.2),
    ),
    "co-primary": (
        design(
            SURVIVAL,
            schedule=FOLLOWED,
            endpoints=[at.Endpoint("response", BINARY, role="primary", delay=8)],
            predictive=0.01,
        ),
        at.Scenario(MEDIANS, accrual=10, endpoints={"response": {"truth": {"A": 0.2, "B": 0.7}}}),
    ),
}
EVERY = [*CASES, *(pytest.param(name, marks=pytest.mark.end_to_end) for name in MORE)]


@pytest.mark.parametrize("name", EVERY)
def test_a_file_replays_as_it_was_simulated(name):
    plan, scenario = (CASES | MORE)[name]
    simulation = at.simulate(plan, {"s": scenario}, trials=40, seed=1)
    records = simulation.records["s"]
    stops = records.enrollment_stop[:, 0]
    assert (records.look[stops > 0] == 3).all()
    assert (records.size.sum(axis=1)[stops > 0] < plan.schedule.size).all()
    for trial in (stops == 1).argmax(), (stops == 2).argmax(), (stops == 0).argmax():
        look = at.interim(plan, simulation.trial_data("s", int(trial)), final=True)
        decisions = look.history.groupby("look").decision.first()
        assert list(decisions.index[decisions == "expected_success"]) == list(
            filter(None, [stops[trial]])
        )
        assert (look.look, look.winner == "B") == (records.look[trial], records.winner[trial, 1])
        assert not stops[trial] or list(decisions.index[-2:]) == [stops[trial], 3]
    assert (stops == 1).any()


def test_the_characteristics_are_those_of_normal_theory(tmp_path):
    """The interim z has 70 outcomes, and the final one 100 or 200. SciPy gives their joint law."""
    plan = design(NORMAL, (100, 200), superiority=[False, 0.975], allocation=at.Fixed(block_size=2))
    at.simulate(plan, {"s": at.Scenario({"A": 0, "B": 0.4})}, trials=4000, seed=1).save(
        tmp_path / "s.parquet"
    )
    found = at.Simulation.load(tmp_path / "s.parquet").to_dict()["scenarios"]["s"]
    critical = stats.norm.ppf(0.975)
    bound = critical * np.sqrt(0.7) + stats.norm.ppf(0.9) * np.sqrt(0.3)

    def both_below(size):
        r, means = np.sqrt(70 / size), 0.2 * np.sqrt([70, size])
        return stats.multivariate_normal(means, [[1, r], [r, 1]]).cdf([bound, critical])

    stops = stats.norm.sf(bound - 0.2 * np.sqrt(70))
    fails = stats.norm.cdf(critical - 0.2 * np.sqrt(100)) - both_below(100)
    assert_near(found["p_expected_success"], stops)
    assert_near(found["p_expected_success_failed"], fails)
    assert_near(found["power_any"], 1 - fails - both_below(200))
    assert_near(found["mean_size"], 200 - 100 * stops)


def test_the_final_analysis_comes_when_the_last_participant_is_followed_up():
    plan, scenario = MORE["delay"]
    simulation = at.simulate(plan, {"s": scenario}, trials=20, seed=1)
    trial = int(simulation.records["s"].enrollment_stop[:, 0].argmax())
    ends = simulation.trial_data("s", trial).enrolled.max() + 3
    assert simulation.per_trial().duration[trial] == pytest.approx(ends)


AT_LOOK = first_cut(around(0), around(0.7))


def completed(control, treated, count=30):
    data = AT_LOOK.copy()
    data.loc[70 : 69 + count, "outcome"] = np.resize([control, treated], count)
    return data


def test_a_file_goes_from_the_stop_through_follow_up_to_a_final_analysis_that_can_fail():
    plan = design(NORMAL)
    stop = at.interim(plan, AT_LOOK)
    assert (stop.look, stop.decision, sum(stop.allocation.values())) == (1, "expected_success", 0)
    assert "follow-up to go on" in stop.recommendation
    waiting = at.interim(plan, completed(0, 0.7, 20))
    assert (waiting.look, waiting.decision, len(waiting.rules)) == (None, "expected_success", 0)
    assert "Look 3 comes when follow-up has ended" in waiting.explanation
    won, lost = (at.interim(plan, completed(*late)) for late in ((0, 0.7), (0.7, 0)))
    assert (won.look, won.decision, lost.look, lost.decision) == (3, "superiority", 3, "max")
    z = (35 - 15) * 0.7 / 50 / np.sqrt(2 / 50)
    assert read(lost, "superiority")["B"] == pytest.approx(stats.norm.cdf(z))
    assert at.interim(plan, completed(0, 0.7), looks=won.cuts).decision == "superiority"


def test_participants_from_after_the_stop_need_the_look_as_it_was_conducted():
    plan, data = design(NORMAL), pd.concat([completed(0, 0.7), AT_LOOK.head(4)])
    with pytest.raises(at.DataError, match=r"stops enrollment.*--looks 70/100"):
        at.interim(plan, data)
    look = at.interim(plan, data, looks="70/100")
    assert (look.look, look.arms.n.sum()) == (3, 104)
    assert any("4 participants from after that" in note for note in look.notes)
    with pytest.raises(at.InputError, match="no interim analysis follows"):
        at.interim(plan, data, looks="70/100,104/104")


def stopped_ledger(path):
    """With the outcomes that are still pending."""
    plan = design(
        NORMAL,
        (20, 30, 40),
        schedule={"by": "randomized", "lag": 8},
        allocation=at.Fixed(block_size=2),
    )
    trial = at.Trial.start(path / "trial.db", plan)
    assigned = trial.randomize_all(map(str, range(20)))
    outcomes = pd.DataFrame(
        {"participant": range(20), "outcome": [2.0 * (a.arm == "B") for a in assigned]}
    )
    trial.record(outcomes.head(12))
    assert trial.look().decision == "expected_success"
    return trial, outcomes.tail(8)


def test_a_ledger_stops_randomizing_and_waits_for_follow_up(tmp_path):
    trial, pending = stopped_ledger(tmp_path)
    with pytest.raises(at.LedgerError, match="look 1 stopped enrollment"):
        trial.randomize("late")
    trial.record(pending.head(7))
    assert (trial.status().look_due, trial.status().ended) == (False, False)
    assert trial.look().look is None
    trial.record(pending)
    assert trial.status().schedule == "Look 3 is due."
    look = trial.look()
    assert (look.look, look.decision) == (3, "superiority")
    assert not any("not held" in note or "off schedule" in note for note in look.notes)
    assert trial.verify(key=True).ok


def test_only_an_overrule_resumes_enrollment(tmp_path):
    trial, _ = stopped_ledger(tmp_path)
    plan = trial.protocol
    trial.amend(plan.replace(decisions=plan.decisions.replace(expected_success=None)), reason="a")
    with pytest.raises(at.LedgerError, match="stopped enrollment"):
        trial.randomize("late")
    with pytest.raises(at.LedgerError, match="cannot add arms"):
        trial.amend(plan.replace(arms=[*plan.arms, "C"], allocation=at.Fixed()), reason="b")
    trial.overrule(reason="more safety data are needed")
    trial.randomize("late")
    assert trial.status().schedule.startswith("Look 2 is due at 30")
    assert trial.verify(key=True).ok


@pytest.mark.end_to_end
def test_a_ledger_waits_for_each_time_to_an_event(tmp_path):
    plan = design(
        SURVIVAL,
        (40, 60, 80),
        schedule=FOLLOWED,
        superiority=LOG_RANK,
        allocation=at.Fixed(block_size=2),
    )
    trial, entry = at.Trial.start(tmp_path / "trial.db", plan), np.arange(40) / 4
    people = pd.DataFrame({"participant": range(40), "enrolled": entry})
    is_control = np.array([each.arm == "A" for each in trial.randomize_all(people)])
    latent = np.where(is_control, 1 + entry / 10, 99)

    def follow_until(month):
        time = np.minimum(latent, np.minimum(month - entry, 6))
        trial.record(people[["participant"]].assign(time=time, event=time == latent))

    follow_until(entry[-1])
    assert trial.look().decision == "expected_success"
    follow_until(entry[-1] + 5)
    assert not trial.status().look_due
    follow_until(entry[-1] + 6)
    assert trial.status().look_due
    assert trial.look().decision == "superiority"
    assert trial.verify(key=True).ok
    assert at.analyze(plan, trial, methods="primary").decision == "superiority"
