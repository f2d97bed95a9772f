"""A ledger's export gives the ledger's results, or none."""

import gzip
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.conduct.commands import randomness
from adaptrial.conduct.export import history as history_file
from adaptrial.data.export import to_csv
from tests.conduct import meetings
from tests.conduct.meetings import day
from tests.conduct.trials import design, enroll, started
from tests.conduct.vendor import Vendor, issued
from tests.helpers import with_control

SPENDING = {
    "superiority": {"spending": "obrien_fleming", "alpha": 0.025},
    "futility": {"spending": "obrien_fleming", "beta": 0.2, "binding": False},
}
TABLES = ("estimates", "sets", "subgroups", "survival", "flow", "adverse_events")
QUICK = ["primary", "posterior", "aipw"]


def saved(trial, folder, *, history=True):
    exported, path = trial.export(), folder / "out.csv"
    path.write_text(to_csv(exported[0]), encoding="utf-8")
    if history:
        (folder / "out.history.gz").write_bytes(exported.history)
    return path


def numbers(result):
    """Without what tells when each analysis was made."""
    found = result.to_dict()
    return {name: found[name] for name in found.keys() - {"head", "unblindings"}}


def assert_same_tables(ours, theirs):
    ours, theirs = ours.to_dict(), theirs.to_dict()
    for name in TABLES:
        assert ours.get(name) == theirs.get(name), name


def plan_of(kind):
    three = kind in ("adaptive", "endpoints")
    outcome = at.Binary(better="higher")
    if kind == "survival":
        outcome = at.TimeToEvent(better="longer", unit="days")
    rules = {"superiority": 0.995, "futility": 0.02} if kind == "adaptive" else SPENDING
    if kind == "survival":
        rules = {**SPENDING, "futility": {"z": 0}}
    return at.Protocol(
        arms=with_control("ABC" if three else "AB"),
        outcome=outcome,
        endpoints=[at.Endpoint("score", at.Normal(better="higher"))] * (kind == "endpoints"),
        schedule=at.Schedule([30, 60, 90], **{"by": "randomized"} if kind == "survival" else {}),
        allocation=at.Thompson(floor=0.15) if kind == "adaptive" else at.Fixed(),
        decisions=at.Decisions(**rules),
        analysis=at.Analysis(subgroups=["sex"]),
    )


class Course:
    """One trial, in which whatever is in `mess` happens."""

    def __init__(self, folder, kind, mess, seed):
        self.kind, self.mess, self.rng = kind, mess, np.random.default_rng(seed)
        self.plan, self.people = plan_of(kind), pd.DataFrame()
        self.trial = at.Trial.start(folder / "t.db", self.plan, committee="committee" in mess)
        self.vendor, self.barred = Vendor(seed), []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(randomness, "keyed", lambda *_: self.draw)
            for look in (30, 60, 90):
                self.enroll(look + (3 if "late" in mess and look < 90 else 0))
                self.look()
                if self.trial.status().ended:
                    break
                self.intervene(look)

    def draw(self, _purpose, _sequence, weights):
        return int(self.rng.choice(len(weights), p=np.divide(weights, sum(weights))))

    def enroll(self, total):
        trial, rng, first = self.trial, self.rng, len(self.people)
        rows = range(first, total)
        new = pd.DataFrame({"participant": f"V{n + 1}", "enrolled": day(n)} for n in rows)
        if "outside" in self.mess:
            if not first or trial.status().issue_due:
                self.vendor.load(*issued(trial, day(first)))
            for date in new.enrolled:
                self.vendor.assign(date)
            trial.import_assignments(self.vendor.export(numbers=False).drop(columns="site"))
        else:
            if self.kind == "survival" and "late" in self.mess and "committee" not in self.mess:
                trial.randomize_all(new[: len(new) - total % 30])
                if total % 30:
                    trial.defer(reason="holiday")
            trial.randomize_all(new)
        new["sex"] = rng.choice(["F", "M"], len(new))
        if self.kind == "survival":
            new["death"] = rng.exponential(40, len(new)).round(2) + 0.01
        else:
            new["outcome"], new["observed"] = rng.integers(2, size=len(new)), new.enrolled
            new["score"] = rng.normal(size=len(new))
        self.people = pd.concat([self.people, new], ignore_index=True)
        if self.kind == "survival":
            followed = total - 1.0 - self.people.index
            self.people["time"] = np.minimum(self.people.death, followed + 0.5)
            self.people["event"] = (self.people.death <= followed + 0.5) * 1
        trial.record(self.people.drop(index=self.barred))

    def look(self):
        trial, is_last = self.trial, len(self.people) == 90
        has_committee = "committee" in self.mess
        cut = {"as_of": day(len(self.people) - 1)} if has_committee else {}
        stops = trial.look(final=is_last, **cut).decision != "continue"
        declines = stops and not is_last and "overrule" in self.mess
        if has_committee:
            trial.decide(accept=not declines, reason="judgment")
        elif declines:
            trial.overrule(reason="judgment")

    def intervene(self, look):
        trial, mess = self.trial, self.mess
        if "correct" in mess:
            if self.kind == "survival":
                self.people.loc[look // 10, ["death", "time", "event"]] = 0.5, 0.5, 1
            else:
                self.people.loc[look // 10, "outcome"] ^= 1
            trial.record(self.people.loc[[look // 10]], reason="source data")
        if "events" in mess:
            trial.screen_out("Declined", look)
            trial.report_adverse_event(f"V{look}", "Rash", serious=False)
            trial.report_deviation(f"V{look - 1}", "Wrong dose", major=True)
            trial.treat(f"V{look - 2}", "none")
        if "forbid" in mess:
            trial.withdraw_consent(f"V{look - 20}", forbid_data_use=True)
            self.barred.append(look - 21)
        if "amend" in mess and look == 30:
            schedule = self.plan.schedule.replace(looks=[30, 59, 90])
            trial.amend(self.plan.replace(schedule=schedule), reason="sooner")
        is_open = len(self.plan.arms) == 3 and "close" in mess and look == 30
        if is_open and min(at.interim(self.plan, trial).allocation.values()) > 0:
            trial.overrule(close=["C"], reason="supply")


KINDS = st.sampled_from(["sequential", "adaptive", "survival", "endpoints"])
MESS = ["late", "committee", "overrule", "close", "amend", "outside", "correct", "events", "forbid"]
ANY_MESS = st.fixed_dictionaries(dict.fromkeys(MESS, st.booleans())).map(
    lambda each: {name for name, happens in each.items() if happens}
)


@pytest.mark.end_to_end
@settings(
    max_examples=6,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(KINDS, ANY_MESS, st.integers(0, 1000))
def test_any_export_gives_its_ledgers_results(tmp_path_factory, kind, mess, seed):
    course = Course(folder := tmp_path_factory.mktemp("trial"), kind, mess, seed)
    path, plan = saved(course.trial, folder), course.plan
    ours = at.analyze(plan, course.trial, methods=QUICK)
    theirs = at.analyze(plan, path, methods=QUICK)
    assert_same_tables(ours, theirs)
    assert "forbid" in mess or numbers(theirs) == numbers(ours)
    (folder / "out.history.gz").unlink()
    with suppress(at.DataError):
        alone = at.analyze(plan, path, methods=QUICK)
        pd.testing.assert_frame_equal(alone.estimates, ours.estimates, rtol=1e-9)


@pytest.mark.end_to_end
@pytest.mark.parametrize("kind", ["sequential", "adaptive"])
def test_looks_that_saw_forbidden_data_count_as_recorded(tmp_path, kind):
    course = Course(tmp_path, kind, {"committee", "late", "overrule", "forbid", "events"}, seed=3)
    sources = course.trial, saved(course.trial, tmp_path)
    methods = None if kind == "sequential" else QUICK  # once with the bootstrap
    ours, theirs = (at.analyze(course.plan, each, methods=methods) for each in sources)
    assert_same_tables(ours, theirs)
    assert {*ours.to_dict()} >= {*TABLES} - {"survival"}
    assert "its verdicts as recorded" in " ".join(theirs.notes)


def test_a_history_has_no_forbidden_value(tmp_path):
    plan = design([10], outcome=at.Normal(better="higher"), data=at.DataMap(baseline=["town"]))
    trial = started(tmp_path, plan)
    trial.randomize("P1", {"town": "Hobbiton"})
    trial.record_one("P1", 123.456)
    trial.record_one("P1", 654.321, reason="Misread chart")
    trial.report_adverse_event("P1", "Gout")
    trial.treat("P1")
    secrets = [b"hobbiton", b"123.456", b"654.321", b"misread", b"gout"]
    assert all(each in gzip.decompress(trial.export().history).lower() for each in secrets)
    trial.withdraw_consent("P1", forbid_data_use=True)
    assert not any(each in gzip.decompress(trial.export().history).lower() for each in secrets)


@pytest.fixture(scope="module")
def off_schedule(tmp_path_factory):
    trial = meetings.appointed(folder := tmp_path_factory.mktemp("trial"))
    meetings.enroll(trial, 52, meetings.FUTILE)
    trial.look(as_of=day(47))
    trial.decide(accept=False, reason="too early to say", date=day(51))
    meetings.enroll(trial, 20, meetings.FUTILE)  # far enough for a file to show that it went on
    return trial, saved(trial, folder), at.analyze(trial.protocol, trial, methods="primary")


def test_each_way_to_give_an_export(off_schedule, tmp_path):
    trial, path, ours = off_schedule
    history = Path(shutil.copy(path.with_suffix(".history.gz"), tmp_path / "other.history.gz"))
    reread = pd.read_csv(path)
    for data in (trial.export()[0].copy(), path, [reread, history], history):
        assert numbers(at.analyze(trial.protocol, data, methods="primary")) == numbers(ours)
    counts = (at.progress(trial.protocol, each, as_of=day(20)) for each in (path, reread))
    assert {each.to_dict()["randomized"] for each in counts} == {21}


def test_the_data_alone_state_their_looks(off_schedule):
    trial, path, ours = off_schedule
    data = pd.read_csv(path)
    assert data.export_looks.dropna().tolist() == ["48/48..52", f"{day(47)}..{day(51)}"]
    for given_data, options in [(data, {}), (data[::-1], {}), (data, {"looks": f"{day(47)}..52"})]:
        alone = at.analyze(trial.protocol, given_data, methods="primary", **options)
        pd.testing.assert_frame_equal(alone.estimates, ours.estimates, rtol=1e-9)


def following_the_remedy(protocol, data, why):
    with pytest.raises(at.DataError, match=why) as refusal:
        at.analyze(protocol, data, methods="primary")
    looks = re.search(r"--looks (\S+?)\.?( |$)", str(refusal.value))[1]
    if "remove the column" in str(refusal.value):
        data = data.drop(columns="export_check")
    return looks, at.analyze(protocol, data, methods="primary", looks=looks)


@pytest.mark.end_to_end
def test_what_could_give_other_numbers_is_refused_with_a_remedy(off_schedule):
    (trial, path, _), plan = off_schedule, off_schedule[0].protocol
    data, alone = trial.export()[0], pd.read_csv(path)
    other = plan.replace(analysis=at.Analysis(level=0.9))
    for protocol, given_data, why, looks in [
        (other, alone, "is not beside it", "48/48..52"),
        (plan, alone.assign(outcome=1 - alone.outcome), "is not beside it", "48/48..52"),
        (plan, data.drop(index=5), "not those of its history", f"{day(47)}..{day(51)}"),
        (
            meetings.sequential((40, 90), futility=None),
            data.assign(outcome=(data.arm == "B") * 1),
            "not of this protocol.*remove the column",
            "48/48..52",
        ),
    ]:
        printed, result = following_the_remedy(protocol, given_data, why)
        assert printed == looks
        assert result.conduct.looks["outcomes"][0] == len(given_data) - 24
    assert at.analyze(other, data, methods="primary").conduct.looks["outcomes"][0] == 48


def test_no_looks_stand_in_for_an_intervention(tmp_path):
    trial = started(tmp_path, plan := design([30, 60], superiority=0.9999))
    enroll(trial, 30, dict.fromkeys("ABC", 0.5))
    trial.look()
    trial.overrule(close=["C"], reason="supply")
    with pytest.raises(at.DataError, match="does not find the trial's course"):
        at.analyze(plan, saved(trial, tmp_path, history=False), looks="30/30", methods="primary")


def test_a_history_must_be_that_of_the_data(off_schedule, tmp_path):
    (trial, path, _), another = off_schedule, meetings.appointed(tmp_path)
    meetings.enroll(another, 4)
    history = saved(another, tmp_path).with_suffix(".history.gz")
    with pytest.raises(at.DataError, match="the history of another export"):
        at.analyze(trial.protocol, [path, history])
    with pytest.raises(at.DataError, match="history alone"):
        at.analyze(trial.protocol, [pd.read_csv(path)[["arm", "outcome"]], history])


@pytest.mark.parametrize("limit", ["LONGEST_ENTRY", "LARGEST_FILE"])
def test_a_history_past_a_limit_is_refused(off_schedule, monkeypatch, limit):
    trial, path, _ = off_schedule
    content = path.with_suffix(".history.gz").read_bytes()
    monkeypatch.setattr(history_file, limit, 100 if limit == "LONGEST_ENTRY" else len(content))
    with pytest.raises(at.DataError, match="unpacks past the limit"):
        at.analyze(trial.protocol, path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-9],
        lambda content: b"",
        lambda content: gzip.compress(b"\n" * 10**6),
        lambda content: gzip.compress(gzip.decompress(content).replace(b'"P3"', b'"P9"')),
    ],
)
def test_a_damaged_history_is_refused(off_schedule, tmp_path, damage):
    trial, path, _ = off_schedule
    content = path.with_suffix(".history.gz").read_bytes()
    (damaged := tmp_path / "x.history.gz").write_bytes(damage(content))
    with pytest.raises(at.DataError, match="is damaged, altered"):
        at.analyze(trial.protocol, damaged)


@pytest.mark.end_to_end
@pytest.mark.parametrize("first", [30, 33])
def test_the_data_alone_serve_a_trial_that_kept_to_its_rules(tmp_path, first):
    trial = started(tmp_path, plan := design([30, 60], superiority=0.9999))
    for count in (first, 60 - first):
        enroll(trial, count, dict.fromkeys("ABC", 0.5))
        trial.look()
    path, ours = saved(trial, tmp_path, history=False), at.analyze(plan, trial).estimates
    for options in ({}, {"looks": [first]}, {"final": True}):
        pd.testing.assert_frame_equal(at.analyze(plan, path, **options).estimates, ours)


@pytest.mark.end_to_end
def test_the_bundle_of_an_export_is_reproduced(off_schedule, tmp_path):
    trial, path, _ = off_schedule
    at.analyze(trial.protocol, path, methods="primary").report().bundle(tmp_path / "b.zip")
    assert at.reproduce(tmp_path / "b.zip").ok
