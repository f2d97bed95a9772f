import pytest

from adaptrial.base.codes import Codebook, category_labels, identity, participant_identity


@pytest.mark.parametrize(
    "spellings",
    [
        ["P 001", "P001", "p001 ", "'P001", "P\u00a0001", "\uff30001", "P001\u200b"],
        ["7", 7, 7.0, "7,00"],
    ],
)
def test_one_participant(spellings):
    assert len(set(map(participant_identity, spellings))) == 1


def test_different_participants():
    names = ["007", "7", "1.1", "1.10", "1 11", "11 1", "111", "NA", "P-1", "P1"]
    assert len(set(map(participant_identity, names))) == len(names)


def test_a_stratum_is_the_same_however_its_number_is_written():
    assert {identity(code) for code in ["01", "1", "1.0", 1, "001,0"]} == {"1"}
    assert len({identity(code) for code in ["0", "1", "-1", "10", "1.5", "1.50", "NA"]}) == 7
    assert identity("EU.") == identity("eu")
    assert set(category_labels(["1.0", "01", "1", "2"]).values()) == {"01", "2"}


def test_a_protocol_may_tell_apart_codes_of_one_identity():
    book = Codebook(["1", "01", "Low dose", "=x"])
    found = [book.place(code) for code in ["1", "'01", "LOWDOSE", "'=x", "1.0", "2"]]
    assert found == [0, 1, 2, 3, None, None]
    assert list(category_labels(["'-", "'s-Hertogenbosch"]).values()) == ["-", "'s-Hertogenbosch"]
    assert category_labels(["1", "01"], ["1", "01"]) == {"01": "01", "1": "1"}
