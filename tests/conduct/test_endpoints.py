"""Several endpoints in a ledger: recording them, acting on them, and auditing that."""

import base64

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.test_format import version_of
from tests.conduct.trials import as_file, holding, rebuilt, rows_of, started, trail_of
from tests.helpers import protocol, with_control

BINARY, SURVIVAL = at.Binary(better="higher"), at.TimeToEvent(better="longer", unit="days")
BLEEDING = at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")
CO_PRIMARY = at.Endpoint("other", BINARY, role="primary")
PFS = at.Endpoint("pfs", at.TimeToEvent(better="longer", includes="outcome", inference="laplace"))


def design(*endpoints, arms="AB", looks=(20, 40, 60), **parts):
    blocks = at.Fixed(block_size=len(arms))
    parts = {"allocation": blocks, "endpoints": endpoints or None, **parts}
    return protocol(with_control(arms), looks, **parts)


def enrolled(folder, plan, count=4):
    trial = started(folder, plan)
    trial.randomize_all(f"P{number}" for number in range(count))
    return trial


def enroll(trial, count, **rates):
    """With each endpoint at exactly these rates, by arm. Only those are recorded."""
    first = trial.status().randomized
    assigned = trial.randomize_all([f"P{number}" for number in range(first, first + count)])
    arms = pd.Series([each.arm for each in assigned])
    data, place = (
        pd.DataFrame({"participant": [a.participant for a in assigned]}),
        arms.groupby(arms).cumcount(),
    )
    for name, by_arm in rates.items():
        rate = arms.map(dict(zip("ABC", by_arm, strict=False)))
        data[name] = np.rint((place + 1) * rate) - np.rint(place * rate)
    trial.record(data)
    return data


def table(**columns):
    count = max(len(each) for each in columns.values() if isinstance(each, list))
    return pd.DataFrame({"participant": [f"P{number}" for number in range(count)], **columns})


def exported(trial, *columns):
    values = as_file(trial)[list(columns)].astype(object)
    return values.where(values.notna(), None).to_numpy().tolist()


def test_each_endpoint_is_recorded_at_its_own_time(tmp_path, run):
    trial = enrolled(tmp_path, design(BLEEDING))
    done = trial.record(table(bleeding=[1, 0, None])).done
    assert "(bleeding: 2)" in done
    assert "no column for outcome" in done
    assert "bleeding (outcome 1) for P2" in trial.record_one("P2", "yes", endpoint="Bleeding").done
    trial.record_one("P0", 0)
    typed = "trial", "record", trial.path, "--participant", "P3", "--value"
    assert run(*typed, "outcome=0", "--endpoint", "bleeding")[0] == 0
    assert "no 'bleding'" in run(*typed, "outcome=0", "--endpoint", "bleding")[2]
    assert exported(trial, "outcome", "bleeding") == [[0, 1], [None, 0], [None, 1], [None, 0]]
    assert at.progress(trial.protocol, trial).endpoints.iloc[:, 3].tolist() == [1, 4]


def test_the_status_counts_each_endpoint_over_all_arms(tmp_path):
    trial = enrolled(tmp_path, design(BLEEDING))
    trial.record(table(bleeding=[1, 0], withdrawn=[1, 0]))
    trial.withdraw("P3", reason="moved")
    status = trial.status()
    assert status.to_dict()["endpoints"] == {"bleeding": {"outcomes": 2, "awaited": 1}}
    assert (status.outcomes, status.awaited) == (0, 2)
    assert "bleeding" in str(status)


def test_an_import_is_all_or_nothing_and_a_correction_needs_a_reason(tmp_path):
    trial = enrolled(tmp_path, design(BLEEDING))
    head = trial.record(table(bleeding=[1, 0])).head
    with pytest.raises(at.DataError, match=r"row 3, column 'bleeding' \('7'\)"):
        trial.record(table(outcome=[1, 1, 1], bleeding=[1, 0, 7]))
    with pytest.raises(at.DataError, match=r"rows 1 and 2, column 'bleeding'.*give a reason"):
        trial.record(table(outcome=[1, 1], bleeding=[0, None]))
    with pytest.raises(at.DataError, match="For bleeding, name it 'bleeding_observed'"):
        trial.record_one("P2", bleeding=1, observed="2024-01-01")
    with pytest.raises(at.DataError, match="no column 'outcome'"):
        trial.record(table(bled=[1]))
    assert trial.status().head == head
    assert "2 corrections" in trial.record(table(bleeding=[0, None]), reason="adjudicated").done
    assert trial.status().endpoints["bleeding"] == {"outcomes": 1, "awaited": 3}
    trail = trial.export()[1].query("action == 'correct'")
    assert trail.details.iloc[0] == "bleeding (outcome 0); was bleeding (outcome 1)"


def test_an_endpoints_own_codes_are_read_and_written(tmp_path):
    codes = {"columns": {"outcome": "BLEEDFL"}, "outcomes": {1: "Major", 0: ["None", "Minor"]}}
    trial = enrolled(tmp_path, design(BLEEDING, data={"endpoints": {"bleeding": codes}}))
    trial.record(table(BLEEDFL=["Minor", "Major"]))
    trial.record_one("P2", bleeding=1)
    assert exported(trial, "BLEEDFL") == [["None"], ["Major"], ["Major"], [None]]
    assert "all of that already" in trial.record(as_file(trial)).done


def test_endpoints_that_share_a_column_are_typed_apart_and_still_exported(tmp_path):
    shared = {"columns": {"outcome": "outcome"}, "outcomes": {1: [2, 3], 0: [0]}}
    plan = design(
        at.Endpoint("good", BINARY),
        outcome=at.Normal(better="higher"),
        data={"endpoints": {"good": shared}},
    )
    trial = enrolled(tmp_path, plan, 2)
    trial.record(table(outcome=[3]))
    trial.record_one("P1", "yes", endpoint="good")
    with pytest.warns(UserWarning, match="own names and codes"):
        assert exported(trial, "outcome", "good") == [[3, 1], [None, 1]]


def test_each_count_of_an_endpoint_has_an_exposure_or_none_has(tmp_path):
    trial = enrolled(tmp_path, design(at.Endpoint("falls", at.Count(better="lower"))))
    trial.record_one("P0", 2, endpoint="falls", exposure=0.5)
    with pytest.raises(at.LedgerError, match="the exposure of falls would be known for 1 count"):
        trial.record_one("P1", falls=1)


def test_progression_is_followed_up_and_cannot_come_after_death(tmp_path):
    trial = enrolled(tmp_path, design(PFS, outcome=SURVIVAL))
    trial.record(table(pfs_time=[10, 50], pfs_censored=[1, 0]))
    assert "0 corrections" in trial.record_one("P0", endpoint="pfs", time=30, event=0).done
    with pytest.raises(at.DataError, match=r"'pfs_censored'.*give a reason"):
        trial.record(table(pfs_time=[30, 50], pfs_censored=[1, 1]))
    with pytest.raises(at.DataError, match="pfs that runs past the event of the primary"):
        trial.record_one("P1", time=40, event=1)
    with pytest.raises(at.DataError, match="pfs that is censored at the event"):
        trial.record_one("P0", time=30, event=1)
    trial.record_one("P0", time=35, event=1)
    with pytest.raises(at.DataError, match="runs past"):
        trial.record_one("P0", pfs_time=36, pfs_event=1)
    assert exported(trial, "time", "pfs_time", "pfs_event")[:2] == [[35, 30, 0], [None, 50, 1]]


def with_times_of_events_alone(folder, **rules):
    relapse = at.Endpoint("relapse", at.TimeToEvent(better="longer", inference="laplace"))
    trial = started(folder, design(relapse, outcome=BINARY.replace(unit="days"), **rules))
    enroll(trial, 20, outcome=[0.5, 0.5])
    trial.record(table(relapse_time=[0.0] * 3, relapse_event=1))
    return trial


def test_lacking_times_of_an_endpoint_that_is_only_reported_are_noted(tmp_path):
    trial = with_times_of_events_alone(tmp_path)
    assert "biased, as 17 of 20 participants have no time" in " ".join(trial.look().notes)
    assert trial.verify().ok


def test_a_look_is_refused_while_only_events_of_an_endpoint_have_a_time(tmp_path):
    trial = with_times_of_events_alone(tmp_path, harm={"probability": 0.99, "endpoint": "relapse"})
    with pytest.raises(at.DataError, match="relapse: 17 of 20 participants have no time"):
        trial.look()
    assert trial.status().looks_held == 0


def test_visits_come_by_row_and_an_absent_row_erases_nothing(tmp_path):
    visits = at.Normal(better="higher", visits=["week_4", "week_8"])
    trial = enrolled(tmp_path, design(outcome=visits), 3)
    long = pd.DataFrame({"participant": ["P0", "P1"], "visit": "Week 4", "outcome": [1.5, 2.5]})
    trial.record(long)
    trial.record(long.assign(visit=["week_8", "week_4"], outcome=[3.5, 2.5]))
    trial.record(table(week_8=[3.5, 4.5]))
    trial.record_one("P2", 5.5, endpoint="week_8")
    assert exported(trial, "week_4", "outcome") == [[1.5, 3.5], [2.5, 4.5], [None, 5.5]]


def test_a_harmful_arm_gets_nobody_unless_a_committee_keeps_it(tmp_path):
    trial = started(tmp_path, design(BLEEDING, arms="ABC", looks=(30, 60, 90), harm=0.99))
    enroll(trial, 30, outcome=[0.5] * 3, bleeding=[0.1, 0.1, 0.9])
    assert trial.look().arms.status.tolist() == ["active", "active", "harmful"]
    assert {each.arm for each in trial.randomize_all(list("abcdef"))} == {"A", "B"}
    trial.overrule(keep=["C"], reason="the bleeds were minor")
    assert "C" in {each.arm for each in trial.randomize_all(list("ghi"))}
    assert (
        "harm for C on bleeding 0.99" in trial.export()[1].query("action == 'look'").details.item()
    )
    assert trial.verify(key=True).ok


def test_outcomes_are_still_recorded_after_a_stop_for_harm(tmp_path):
    trial = started(tmp_path, design(BLEEDING, harm=0.99))
    data = enroll(trial, 20, outcome=[0.5, 0.5], bleeding=[0, 1])
    trial.record_one("P0", None, endpoint="bleeding", reason="under review")
    assert trial.look().decision == "harm"
    with pytest.raises(at.LedgerError, match="has ended"):
        trial.randomize("next")
    trial.record(data)
    result = at.analyze(trial.protocol, trial, methods=["sample_mean"])
    assert result.for_endpoint("bleeding").observed["events"].iloc[:2].tolist() == [0, 10]
    assert at.interim(trial.protocol, trial).endpoints["n"].sum() == 39
    then, now = (
        t.query("endpoint == 'outcome'") for t in (result.estimates_at_decision(), result.estimates)
    )
    assert then.estimate.tolist() == now.estimate.tolist()


def test_the_last_look_waits_only_for_what_it_decides_on(tmp_path):
    trial = started(tmp_path, design(CO_PRIMARY, BLEEDING, looks=(5, 10), superiority=0.999))
    data = enroll(trial, 10, outcome=[0.4, 0.6])
    assert trial.look().look == 1  # and not the last, which its count has passed
    trial.record(data[["participant"]].assign(other=[0, 1] * 5)[:8])
    trial.withdraw("P8", reason="moved")
    assert "Look 2 waits for other for 1 participant" in trial.status().schedule
    between = trial.look()
    assert between.look is None
    assert "Look 2 waits for other" in " ".join(between.notes)
    assert trial.record_one("P9", other=1).look_due
    assert trial.look().decision == "max"


def test_after_enrollment_has_stopped_the_last_look_waits_for_a_co_primary_endpoint(tmp_path):
    schedule = at.Schedule([30, 100], by="randomized", lag=6)
    plan = design(
        CO_PRIMARY,
        schedule=schedule,
        superiority={"spending": "pocock", "looks": [2]},
        expected_success=0.5,
    )
    trial = started(tmp_path, plan)
    enroll(trial, 24, outcome=[0.1, 0.9], other=[0.1, 0.9])
    late = enroll(trial, 6, outcome=[0.1, 0.9]).rename(columns={"outcome": "other"})
    assert trial.look().decision == "expected_success"
    assert not trial.status().look_due
    assert trial.record(late).look_due
    assert trial.look().decision == "superiority"


def test_a_claim_that_was_overruled_has_to_cross_a_later_bound(tmp_path):
    order = at.Analysis(testing_order=["outcome", "other"])
    other = at.Endpoint("other", BINARY)
    trial = started(tmp_path, design(other, superiority={"spending": "pocock"}, analysis=order))
    enroll(trial, 20, outcome=[0.1, 0.9], other=[0.1, 0.9])
    assert trial.look().hypotheses.rejected_at.tolist() == [1, 1]
    trial.overrule(reason="too few for safety")
    with pytest.raises(at.LedgerError, match="after a look, a testing order"):
        trial.amend(trial.protocol.replace(analysis=at.Analysis()), reason="simpler")
    enroll(trial, 20, outcome=[0.9, 0.1], other=[0.9, 0.1])
    look = trial.look()
    assert (look.decision, look.hypotheses.rejected.any()) == ("continue", False)
    assert "rejected for B on other" in trial.export()[1].details.str.cat()
    assert trial.verify(key=True).ok


def test_an_endpoint_is_added_and_relabeled_without_leaving_the_plan(tmp_path):
    plan = design(looks=(20, 40), superiority={"spending": "obrien_fleming"})
    trial = started(tmp_path, plan)
    enroll(trial, 20, outcome=[0.4, 0.6])
    trial.look()
    before = version_of(trial)
    trial.amend(plan.replace(endpoints=[BLEEDING]), reason="a signal elsewhere")
    assert (before, version_of(trial)) == (2, 3)
    assert trial.status().endpoints["bleeding"]["awaited"] == 20
    assert at.interim(plan, trial).endpoints.n.tolist() == [10, 10, 0, 0]
    labeled = BLEEDING.replace(outcome=BLEEDING.outcome.replace(label="major bleeding"))
    trial.amend(plan.replace(endpoints=[labeled]), reason="clearer")
    enroll(trial, 20, outcome=[0.4, 0.6], bleeding=[0.2, 0.5])
    assert "major bleeding" in str(trial.look())
    result = at.analyze(plan, trial, methods=["concurrent_ipw"])
    assert "the endpoint bleeding was added" in " ".join(result.notes)
    alone = at.analyze(plan, as_file(trial), methods=["concurrent_ipw"]).estimates
    pd.testing.assert_frame_equal(result.estimates.query("endpoint == 'outcome'"), alone)
    assert result.for_endpoint("bleeding").estimates.query("versus == 'A'").estimate.iloc[
        0
    ] == pytest.approx(0.3)
    assert trial.verify(key=True).ok


@pytest.mark.parametrize(
    ("endpoints", "message"),
    [
        (None, "bleeding cannot be removed"),
        ([BLEEDING.replace(name="bleeds")], "bleeding cannot be removed or renamed"),
        ([BLEEDING.replace(outcome=BINARY)], "bleeding's better cannot be amended"),
        ([BLEEDING.replace(outcome=at.Count(better="lower"))], "bleeding's type cannot"),
    ],
)
def test_what_an_endpoint_means_cannot_be_amended(tmp_path, endpoints, message):
    trial = started(tmp_path, design(BLEEDING))
    with pytest.raises(at.LedgerError, match=message):
        trial.amend(trial.protocol.replace(endpoints=endpoints), reason="because")


def test_tampering_with_a_further_endpoint_is_found(tmp_path):
    trial = started(tmp_path, design(BLEEDING, looks=(4, 8)))
    enroll(trial, 4, outcome=[0.5, 0.5], bleeding=[1, 1])
    trial.look()
    rows, kinds = rows_of(trial), [body["kind"] for body in trail_of(trial)]
    place = kinds.index("record")

    def in_the_person(body):
        body["person"]["endpoints"]["bleeding"]["values"]["outcome"] = 0.0

    def throughout(body):
        in_the_person(body)
        body["given"]["endpoints"]["bleeding"]["outcome"] = 0.0

    found = (
        holding(trial, rebuilt(rows, place, each)).verify() for each in (in_the_person, throughout)
    )
    assert [each.entry for each in found] == [place + 1, kinds.index("look") + 1]


def test_a_backup_and_a_restored_ledger_keep_every_endpoint_and_the_format(tmp_path):
    trial = enrolled(tmp_path, design(BLEEDING), 2)
    trial.record(table(bleeding=[1, 0]))
    trial.backup(tmp_path / "backup.db"), trial.path.unlink()
    trial.restore(tmp_path / "backup.db", reason="practice")
    assert exported(trial, "bleeding") == [[1], [0]]
    assert version_of(trial) == version_of(at.Trial(tmp_path / "backup.db")) == 3


def test_as_of_goes_by_each_endpoints_own_dates(tmp_path):
    relapse = at.Endpoint("relapse", at.TimeToEvent(better="longer", inference="laplace"))
    plan = design(BLEEDING, CO_PRIMARY, relapse, outcome=BINARY.replace(unit="days"))
    trial = started(tmp_path, plan)
    trial.randomize_all(table(enrolled=["2024-01-01"] * 3))
    trial.record(
        table(
            outcome=[1, 0, 1],
            observed=["2024-01-10", "2024-03-01", "2024-03-01"],
            other=1,
            bleeding=[1, 0, 1],
            bleeding_observed=["2024-03-01", "2024-01-05", "2024-01-06"],
            relapse_time=[10, 50, 60],
            relapse_event=[1, 1, 0],
        )
    )
    ours, theirs = (
        at.interim(plan, data, as_of="2024-01-31").endpoints for data in (trial, as_file(trial))
    )
    totals = ours.groupby("endpoint", sort=False)[["n", "events"]].sum()
    assert totals.to_numpy().tolist() == [[1, 1], [2, 1], [1, 1], [3, 1]]
    pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.end_to_end
def test_a_further_endpoints_sampled_posterior_is_stored(tmp_path):
    sampled = at.Endpoint(
        "bleeding", at.Binary(better="lower", inference="bootstrap"), role="safety"
    )
    trial = started(tmp_path, design(sampled, looks=(40, 80), harm=0.99))
    enroll(trial, 40, outcome=[0.5, 0.5], bleeding=[0.2, 0.8])
    assert trial.look().decision == "harm"
    assert trial.verify(key=True).ok
    place = [body["kind"] for body in trail_of(trial)].index("draws")

    def with_arms_swapped(body):
        draws = body["given"]["endpoints"]["bleeding"]
        levels = np.frombuffer(base64.b64decode(draws["levels"])).reshape(-1, 2)
        draws["levels"] = base64.b64encode(levels[:, ::-1].tobytes()).decode()

    found = holding(trial, rebuilt(rows_of(trial), place, with_arms_swapped)).verify()
    assert (found.entry, found.problem) == (
        place + 1,
        "its draws are far from the posterior of the data",
    )
