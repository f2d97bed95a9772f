"""An imported identifier that was wrong is renamed or voided, and leaves no phantom."""

import gzip

import pandas as pd
import pytest

import adaptrial as at
from adaptrial.conduct.storage import entries
from tests.conduct.meetings import appointed, sequential
from tests.conduct.test_format import copy_of, version_of
from tests.conduct.test_summaries import set_span
from tests.conduct.trials import started
from tests.conduct.vendor import Vendor, day, issued
from tests.helpers import protocol, row, with_control

PLAN = sequential((12, 24), futility=None, superiority=None)


def assigned(trial, count=24, size=40):
    vendor = Vendor()
    vendor.load(*issued(trial, day(0), size))
    for number in range(count):
        vendor.assign(day(number)).update(outcome=number % 3 % 2, observed=day(number))
    rows = pd.DataFrame(vendor.rows).drop(columns="site")
    return rows, rows.replace({"V8": "V20"}).head(14)


def outcomes(rows):
    return rows[["participant", "outcome", "observed"]]


def figures(data, plan=PLAN, **options):
    result = at.analyze(plan, data, methods="sample_mean", **options)
    found = row(result, "sample_mean", "B", "A")
    return found.estimate, found.lower, len(result._replay.participants)


@pytest.mark.parametrize("size", [40, None])
def test_the_right_file_shows_the_slip_and_names_the_remedy(tmp_path, size):
    rows, typo = assigned(trial := started(tmp_path, PLAN), size=size)
    trial.import_assignments(typo)
    with pytest.raises(at.MismatchError, match=r"(?s)assignment of V20.*lacks V20.*trial rename"):
        trial.import_assignments(rows.head(14))
    trial.rename("V20", "V8", reason="a slip")
    assert "Imported 10 new" in str(trial.import_assignments(rows))
    assert "lacks V5," in str(trial.import_assignments(rows.drop(4)))
    for part in (rows.tail(5), rows.head(5), rows.iloc[[0, 20]]):
        assert "lacks" not in str(trial.import_assignments(part))
    assert trial.status().randomized == 24


@pytest.mark.end_to_end
@pytest.mark.parametrize("has_committee", [False, True])
@pytest.mark.parametrize("remedy", ["rename", "void", "void the double"])
def test_a_slip_that_a_look_saw_is_mended(tmp_path, monkeypatch, remedy, has_committee):
    set_span(monkeypatch, 7)
    trial = appointed(tmp_path, PLAN) if has_committee else started(tmp_path, PLAN)
    rows, typo = assigned(trial)
    trial.import_assignments(typo)
    trial.record(outcomes(typo if remedy == "rename" else typo.drop(7)))
    first = trial.look(as_of=day(13)) if has_committee else trial.look()
    if has_committee:
        with pytest.raises(at.LedgerError, match="First enter its decision"):
            trial.void("V20", reason="a slip")
        trial.decide(accept=True, date=day(13))
    if remedy == "void the double":
        trial.import_assignments(rows.head(14), reason="unexplained")
    if remedy == "rename":
        trial.rename("V20", "V8", reason="a slip")
    else:
        trial.void("V20", reason="a slip")
    now = at.interim(PLAN, trial)
    assert "a slip" in " ".join(now.notes)
    assert now.conduct.snapshots[0].arms == first.conduct.snapshots[0].arms
    assert str(now)
    assert str(at.analyze(PLAN, trial))
    trial.import_assignments(rows), trial.record(outcomes(rows))
    exported = trial.export()[0]
    assert exported.participant.tolist() == rows.participant.tolist()
    assert exported.arm.tolist() == rows.arm.tolist()
    truth = figures(rows[["arm", "outcome"]])
    assert figures(trial) == figures(exported) == pytest.approx(truth)
    assert figures(trial, as_of=day(13))[2] == 14
    trial.look()
    assert trial.verify(key=True).ok


def test_a_later_correction_holds_of_an_earlier_date(tmp_path, monkeypatch):
    now = entries.now
    monkeypatch.setattr(entries, "now", lambda: pd.Timestamp(day(14), tz="UTC").to_pydatetime())
    rows, typo = assigned(trial := started(tmp_path, plan := protocol(with_control("AB"), [40])))
    trial.import_assignments(typo.replace({"V3": "X"}))
    trial.record(outcomes(typo.drop([2, 7])))
    monkeypatch.setattr(entries, "now", now)
    trial.void("V20", reason="a slip"), trial.rename("X", "V3", reason="a slip")
    assert figures(trial, plan, as_of=day(20))[2] == 13
    trial.import_assignments(rows.head(14))
    assert figures(trial, plan, as_of=day(20))[2] == 14


def test_an_update_forgets_one_who_was_voided(tmp_path, monkeypatch):
    set_span(monkeypatch, 5)
    plan = protocol(with_control("AB"), [40], allocation=at.Thompson(update_every=4))
    rows, typo = assigned(trial := started(tmp_path, plan), size=None)
    trial.import_assignments(typo), trial.record(outcomes(typo.head(4)))
    trial.void("V20", reason="a slip"), trial.rename("V1", "W1", reason="a slip")
    trial.record(outcomes(rows[8:14]))
    assert trial.verify(key=True).ok


def test_refusals(tmp_path):
    trial = started(tmp_path, PLAN)
    trial.randomize("own")
    _, typo = assigned(trial)
    trial.import_assignments(typo), trial.record(outcomes(typo.head(1)))
    trial.report_adverse_event("V2", "Rash")
    head = trial.status().head
    for name, new, reason, problem in [
        ("own", None, "why", "by the ledger itself"),
        ("V1", None, "why", "has an outcome"),
        ("V2", "W2", "why", "Retract those first"),
        ("V3", "V4", "why", "in the ledger already"),
        ("V3", "v3", "why", "one identifier"),
        ("V3", "W3", " ", "needs a reason"),
        ("W3", None, "why", "has not been randomized"),
    ]:
        with pytest.raises(at.LedgerError, match=problem):
            trial.rename(name, new, reason=reason) if new else trial.void(name, reason=reason)
    assert trial.status().head == head


def test_forbidden_data_are_withheld_under_a_former_name(tmp_path):
    plan = protocol(with_control("AB"), [40], outcome=at.Normal(better="higher"))
    _, typo = assigned(trial := started(tmp_path, plan))
    trial.import_assignments(typo)
    trial.record(outcomes(typo).assign(outcome=[100.125 + n for n in range(14)]))
    trial.rename("V20", "V8", reason="a slip")
    trial.withdraw_consent("V8", forbid_data_use=True)
    export = trial.export()
    for text in (gzip.decompress(export.history).decode(), export[1].to_csv()):
        assert "106.125" in text
        assert "107.125" not in text
    assert figures(export[0], plan) == figures(trial, plan)


def test_a_ledger_of_format_1_takes_both(tmp_path):
    trial = copy_of("format_1.db", tmp_path)
    before = trial.status().randomized
    trial.write_allocation(tmp_path / "allocation.csv", used_from=day(0))
    arm = trial.protocol.arm_names[0]
    rows = pd.DataFrame({"participant": ["X1", "X2"], "arm": arm, "enrolled": day(1)})
    trial.import_assignments(rows, reason="late")
    trial.void("X1", reason="a slip"), trial.rename("X2", "X1", reason="a slip")
    assert (trial.status().randomized, version_of(trial)) == (before + 1, 4)
    assert trial.verify(key=True).ok
