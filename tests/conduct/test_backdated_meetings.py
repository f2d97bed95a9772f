"""A committee's meeting whose cut, or whose decision, is entered after its day."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import adaptrial as at
from adaptrial.cli import app
from tests.conduct.meetings import FUTILE, appointed, day, enroll, sequential
from tests.conduct.trials import as_file, rows_of
from tests.conduct.vendor import Vendor, issued


@pytest.fixture
def harmed(tmp_path):
    """Of 50 participants, 40 lie within the cut."""
    trial = appointed(tmp_path)
    enroll(trial, 50)
    names, onsets = ["P1", "P2", "P3", "P4", "P45"], [None, None, day(10), day(45), None]
    trial.record(
        pd.DataFrame({"participant": names, "term": "Jaundice", "serious": "Y", "onset": onsets})
    )
    trial.report_deviation("P5", "Wrong dose", major=True)
    return trial


def harms(result):
    events, deviations = result.adverse_events, result.protocol_deviations
    return (
        events[events.arm.isna() & (events.category == "serious")].events.item(),
        deviations[deviations.arm.isna() & (deviations.category == "major")].events.item(),
    )


def test_undated_harms_count_in_every_kind_of_cut(harmed):
    protocol, files = harmed.protocol, [as_file(harmed), *harmed.export().events.values()]
    assert harms(at.progress(protocol, files, as_of=day(39))) == (3, 1)
    by_date = at.progress(protocol, harmed, as_of=day(39))
    assert harms(by_date) == (3, 1)
    assert harmed.cut(day(39)).queries == (
        ("P1", "adverse_events", "unplaced"),
        ("P2", "adverse_events", "unplaced"),
        ("P5", "deviations", "unplaced"),
    )
    closed = harmed.look()
    assert harms(closed) == (3, 1)
    text = " ".join(closed.report().to_text().split())
    for each in (text, " ".join(by_date.pooled.notes)):
        assert "2 adverse events and 1 protocol deviation" in each
    assert "2 serious adverse events from after the data cut" in text


def test_the_open_report_has_the_frozen_cut(harmed):
    protocol = harmed.protocol
    harmed.cut(day(39))
    for data in (harmed, harmed.export()[0]):
        opened = at.progress(protocol, data)
        assert opened.pooled.randomized == 40
        assert f"frozen cut, as of {day(39)}. The ledger has 50" in opened.pooled.notes[0]
    assert at.progress(protocol, harmed, as_of=day(99)).pooled.randomized == 50
    closed, opened = harmed.look(), at.progress(protocol, harmed)
    assert opened.provenance.data_hash == closed.progress().provenance.data_hash
    harmed.decide(accept=True)
    assert at.progress(protocol, harmed).pooled.randomized == 50


@pytest.mark.end_to_end
def test_a_meeting_can_be_dated_again(tmp_path):
    trial = appointed(tmp_path)
    enroll(trial, 50, FUTILE)
    with pytest.raises(at.LedgerError, match="decisions of 0 meetings"):
        trial.redate_meeting(day(45), reason="a slip")
    trial.look(as_of=day(39))
    assert "redate-meeting" in trial.decide(accept=False, reason="It may come late").done
    words = ["trial", "redate-meeting", str(trial.path), day(47), "--reason", "forgot --date"]
    assert f"Meeting 1 is dated {day(47)}" in CliRunner().invoke(app, words).output
    trial.redate_meeting(day(45), reason="by the minutes", meeting=1)
    before = rows_of(trial)
    for date, options, problem in [
        (day(38), {}, "before its data cut"),
        (day(45), {}, "already"),
        (day(46), {"meeting": 2}, "decisions of 1 meeting"),
        (day(46), {"reason": " "}, "needs a reason"),
    ]:
        with pytest.raises(at.InputError, match=problem):
            trial.redate_meeting(date, **{"reason": "a slip", **options})
    assert rows_of(trial) == before
    for data, as_of in [(trial, None), (trial, day(45)), (trial.export()[0], None)]:
        result = at.interim(trial.protocol, data, as_of=as_of)
        assert list(result.conduct.meetings.date) == [day(45)]
        assert f"On {day(45)}, " in " ".join(result.notes)
    assert "by the minutes" in " ".join(result.notes)
    assert trial.verify(key=True).ok


@pytest.mark.end_to_end
def test_late_imports_go_by_the_corrected_date(tmp_path):
    trial, vendor = appointed(tmp_path, sequential(allocation=at.Fixed())), Vendor()
    vendor.load(*issued(trial, day(0), 100))
    for number in range(50):
        vendor.assign(day(number))
    trial.import_assignments(vendor.export(without=[f"V{n}" for n in range(41, 51)]))
    trial.look(as_of=day(39))
    trial.decide(stop=True, reason="Funding")
    trial.redate_meeting(day(44), reason="forgot --date")
    with pytest.raises(at.MismatchError):
        trial.import_assignments(vendor.export())
    trial.import_assignments(vendor.export(), reason="The sites heard late")
    assert list(at.interim(trial.protocol, trial).conduct.meetings.randomized_at_decision) == [45]
    assert trial.verify(key=True).ok
