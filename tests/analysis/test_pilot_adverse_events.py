"""The CDISC pilot study's table of adverse events, from files that are read from outside."""

import pandas as pd
import pytest

import adaptrial as at
from tests.data.test_cdisc_pilot import ARMS, EXAMPLES, FILES, FOLDER

pytestmark = [
    pytest.mark.end_to_end,
    pytest.mark.skipif(not FOLDER.is_dir(), reason="set ADAPTRIAL_CDISC_PILOT to the ADaM files"),
]
# Participants on each arm, by R 4.5.3 from ADAE with SAFFL and TRTEMFL "Y", by TRTA.
BY_R = {
    "category == 'any'": [65, 77, 76],
    "category == 'serious'": [0, 1, 2],
    "severity == 'mild'": [36, 19, 22],
    "severity == 'moderate'": [24, 42, 46],
    "severity == 'severe'": [5, 16, 8],
    "term == 'PRURITUS'": [8, 21, 26],
}


def test_every_organ_class_and_term_is_counted_as_in_adae():
    protocol = at.Protocol.load(EXAMPLES / "cdisc_pilot.toml")
    protocol = protocol.replace(analysis=at.Analysis(sets={"safety": {"SAFFL": "Y"}}))
    result = at.analyze(protocol, FILES, methods="primary", approximation="laplace")
    table = result.adverse_events.dropna(subset="arm")
    assert set(zip(table["arm"], table["at_risk"], strict=True)) == {
        *zip(ARMS, [86, 84, 84], strict=True)
    }
    for rows, expected in BY_R.items():
        assert table.query(rows)["participants"].tolist() == expected
    adae = pd.read_sas(FOLDER / "adae.xpt", encoding="latin1").query("SAFFL == TRTEMFL == 'Y'")
    adae = adae.rename(columns={"AEBODSYS": "organ_class", "AEDECOD": "term", "TRTA": "arm"})
    for keys in (["arm", "organ_class"], ["arm", "organ_class", "term"]):
        expected = adae.groupby(keys)["USUBJID"].agg(participants="nunique", events="size")
        found = table[(table["category"] == keys[-1]) & (table["events"] > 0)].set_index(keys)
        pd.testing.assert_frame_equal(found[list(expected)].sort_index(), expected)
