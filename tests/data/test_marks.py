"""ADaM's disposition, by the values that mark each event."""

import pandas as pd
import pytest

import adaptrial as at
from adaptrial.base.disposition import Occurrence
from adaptrial.data.export import to_csv
from adaptrial.data.parsing.spelling import as_in_file
from adaptrial.data.reading import read_participants
from tests.conduct.trials import started

ADAM = """
arms = [{ name = "Placebo", control = true }, { name = "Drug" }]
outcome = { type = "time_to_event", better = "longer", unit = "days" }
schedule = { looks = [20] }
[data]
where = { PARAMCD = "OS" }
[data.columns]
participant = "USUBJID"
arm = "TRT01P"
time = "AVAL"
censored = "CNSR"
"""
MARKS = """
[data.disposition]
discontinued = { where = { EOTSTT = "DISCONTINUED" }, date = "EOSDT", reason = "DCSREAS" }
lost = { where = { CNSR = 2 } }
withdrew_consent = { where = { DCSREAS = ["Withdrawal by subject", "Parent"] }, date = "EOSDT" }
"""
MARCH_1 = 19783.0  # of 2024, in days since 1970
NAMES = ["S0", "S1", "S2", "S3"]


@pytest.fixture
def files():
    adsl = {
        "TRT01P": ["Placebo", "Drug"] * 2,
        "EOTSTT": ["COMPLETED", "DISCONTINUED", "DISCONTINUED", "ONGOING"],
        "DCSREAS": ["", "WITHDRAWAL BY SUBJECT", "Moved", ""],
        "EOSDT": pd.to_datetime(["2024-03-05", "2024-03-01", None, None]),
    }
    adtte = {"PARAMCD": ["OS"] * 4 + ["PFS"] * 4, "AVAL": 9, "CNSR": [0, 1, 2, 1, 2, 1, 1, 2]}
    return [pd.DataFrame({"USUBJID": NAMES} | adsl), pd.DataFrame({"USUBJID": NAMES * 2} | adtte)]


def read(data, more=MARKS):
    return read_participants(at.Protocol.from_toml(ADAM + more), data)


def assert_as_marked(participants):
    found = [
        (own.discontinued, own.lost, own.withdrew_consent) for own in participants.dispositions
    ]
    assert found == [
        (None, None, None),
        (Occurrence(MARCH_1, "WITHDRAWAL BY SUBJECT"), None, Occurrence(MARCH_1)),
        (Occurrence(None, "Moved"), Occurrence(), None),
        (None, None, None),
    ]
    assert participants.withdrawn.tolist() == [False, True, True, False]


def test_values_mark_the_events_in_the_primary_endpoints_records(files):
    assert_as_marked(read(files))
    assert_as_marked(read(files[1].merge(files[0])))
    other = read(files, MARKS.replace("CNSR = 2", 'CNSR = 2, PARAMCD = "PFS"'))
    assert [own.lost is not None for own in other.dispositions] == [True, False, False, True]


def test_a_ledger_records_them_and_its_export_reads_back(files, tmp_path):
    protocol = at.Protocol.from_toml(ADAM + MARKS)
    assert at.Protocol.from_toml(protocol.to_toml()).data == protocol.data
    trial = started(tmp_path, protocol)
    trial.randomize_all(pd.DataFrame({"USUBJID": NAMES, "enrolled": "2024-01-01"}))
    assert not read(trial.export()[0]).withdrawn.any()
    adsl = files[0].drop(columns="TRT01P")
    for data in (adsl, files[1], [adsl, files[1]]):
        trial.record(data)
    (tmp_path / "data.csv").write_text(to_csv(trial.export()[0]))
    assert_as_marked(read(tmp_path / "data.csv"))


@pytest.mark.parametrize("date", [0, "no", "NA"])
def test_a_mark_stands_without_its_date(files, date):
    found = read([files[0].assign(EOSDT=date), files[1]]).dispositions[1]
    assert found.withdrew_consent == Occurrence()


def test_simulated_data_read_back():
    frame = pd.DataFrame({"participant": NAMES, "arm": "Drug", "time": 1, "event": 1})
    assert len(read(as_in_file(frame, at.Protocol.from_toml(ADAM + MARKS)))) == 4


def test_a_value_that_nobody_has_is_noted(files):
    notes = " ".join(read(files, MARKS.replace('"DISCONTINUED"', '"STOPPED"')).notes)
    assert "nobody is marked as discontinued. EOTSTT has 'COMPLETED', 'DISCONTINUED'" in notes


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ('discontinued = "EOTSTT"', r"\[data.disposition\] discontinued = \{ where = \{ EOTSTT"),
        ('lost = "DCSREAS"', r"\[data.disposition\] lost = \{ where = \{ DCSREAS"),
        ('lost_reason = "DCSREAS"' + MARKS, "has a column 'lost_reason' too"),
        (MARKS.replace("lost", "lots"), "lots: is unknown"),
        (MARKS.replace("{ CNSR = 2 }", "{}"), "lost.where: is empty"),
        (MARKS.replace("EOSDT", "EOTDT"), "no column 'EOTDT'"),
        (MARKS.replace("2 }", '2 }, date = "EOSDT"'), "same rows of one file"),
        (MARKS.replace('"EOSDT"', '"TRT01P"'), "not a date|must be a date"),
    ],
)
def test_refusals(files, more, problem):
    with pytest.raises(at.InputError, match=problem):
        read(files, more)
