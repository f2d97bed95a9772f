"""A ledger tells participants and categories apart as a data file does."""

import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.trials import design, started, trail_of

BY_SITE = design([100], allocation=at.Fixed(block_size=3, strata=["site"]))


def strata(trial):
    return [body["block"]["stratum"] for body in trail_of(trial) if "block" in body]


def test_one_participant_is_randomized_once_however_they_are_spelled(tmp_path):
    trial = started(tmp_path)
    again = trial.randomize_all(["P 001", "P001", "p001 ", "'P001", "7", "7.0", "007"])
    assert [each.is_new for each in again] == [True, False, False, False, True, False, True]
    trial.record_one("p 001", 1), trial.withdraw("P001", reason="moved")
    with pytest.raises(at.DataError, match="more than once"):
        trial.record(pd.DataFrame({"participant": ["P 001", "P001"], "outcome": 1}))
    assert at.progress(design(), trial.export()[0]).pooled.randomized == 3
    assert trial.verify(key=True).ok


def test_one_stratum_has_one_block(tmp_path):
    trial = started(tmp_path, BY_SITE)
    arms = [
        trial.randomize(name, {"site": site}).arm
        for name, site in zip("abc", ("01", "1", "1.0"), strict=True)
    ]
    assert sorted(arms) == ["A", "B", "C"]
    assert not trial.randomize("a", {"site": 1}).is_new
    sites = pd.DataFrame({"participant": list("abc"), "site": 1, "outcome": None})
    assert "holds all of that already" in trial.record(sites).done
    assert (
        len(set(strata(trial)))
        == len(at.progress(BY_SITE, trial).pooled.columns["site"].levels)
        == 1
    )


@pytest.mark.parametrize("site", ["NA", "None", "-"])
def test_a_site_may_be_called_as_a_missing_value_is(tmp_path, site):
    trial = started(tmp_path, BY_SITE)
    trial.randomize("a", {"site": site})
    (tmp_path / "new.csv").write_text(f"participant,site\nb,{site}\n")
    trial.randomize_all(tmp_path / "new.csv")
    assert list(trial.export()[0].site) == [site, site]
    assert len(set(strata(trial))) == 1
    for nothing in (None, "", float("nan"), pd.NA):
        with pytest.raises(at.LedgerError, match="needs site"):
            trial.randomize("c", {"site": nothing})


def test_na_is_no_stratum_unless_it_names_a_place(tmp_path):
    trial = started(tmp_path, design([100], allocation=at.Fixed(block_size=3, strata=["sex"])))
    (tmp_path / "new.csv").write_text("participant,sex\nb,NA\n")
    with pytest.raises(at.LedgerError, match="needs sex"):
        trial.randomize("a", {"sex": "NA"})
    with pytest.raises(at.LedgerError, match="needs sex"):
        trial.randomize_all(tmp_path / "new.csv")
