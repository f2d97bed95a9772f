"""The CDISC pilot study's ADaM files, with nothing but a protocol.

The files belong to CDISC. The figures are from
R 4.5.3 with survival 3.8-12, on the same files.
"""

import os
from pathlib import Path

import pandas as pd
import pytest

import adaptrial as at
from tests.data.test_joining import EXAMPLES
from tests.helpers import REAL_DATA

FOLDER = Path(os.environ.get("ADAPTRIAL_CDISC_PILOT") or REAL_DATA / "cdiscpilot01")
FILES = [FOLDER / f"{name}.xpt" for name in ("adsl", "adtte", "adae", "adqscibc")]
ARMS = ["Placebo", "Xanomeline Low Dose", "Xanomeline High Dose"]

pytestmark = [
    pytest.mark.end_to_end,
    pytest.mark.skipif(not FOLDER.is_dir(), reason="set ADAPTRIAL_CDISC_PILOT to the ADaM files"),
]


@pytest.fixture(scope="module")
def result():
    protocol = at.Protocol.load(EXAMPLES / "cdisc_pilot.toml")
    return at.analyze(protocol, FILES, methods=["primary"], approximation="laplace")


def contrasts(result, endpoint):
    rows = [row for row in result.rows if row.method == "primary" and row.versus]
    return [row for row in rows if row.endpoint == endpoint]


def test_hazard_ratios(result):
    """`coxph` and `survdiff` of Surv(AVAL, 1 - CNSR), on each dose with placebo."""
    rows = contrasts(result, "outcome")
    assert [row.estimate for row in rows] == pytest.approx([4.07702742, 4.92021824], rel=1e-8)
    assert [row.p_value for row in rows] == pytest.approx([8.491892e-11, 4.698686e-13], 1e-6, 0)


def test_cibic_at_week_24(result):
    """`t.test` of the observed records."""
    found = [(row.estimate, row.lower, row.upper) for row in contrasts(result, "cibic")]
    assert found[0] == pytest.approx((-0.0448098001, -0.3507475525, 0.2611279522), abs=1e-9)
    assert found[1] == pytest.approx((0.3674242424, 0.0429686496, 0.6918798352), abs=1e-9)


def test_disposition(result):
    """`table` of ADSL's DCDECOD and DISCONFL."""
    totals = result.flow.query("arm.isna()").groupby("category")["n"].sum()
    assert totals[["lost", "withdrew_consent", "discontinued"]].tolist() == [2, 27, 144]


def test_treatment_emergent_adverse_events(result):
    """`table` of the participants with TRTEMFL = Y, by TRTA."""
    table = result.adverse_events.dropna(subset="arm").set_index("arm")
    assert table[table.category == "any"].participants[ARMS].tolist() == [65, 77, 76]
    assert table[table.category == "any"].events[ARMS].tolist() == [281, 412, 433]
    assert table[table.category == "serious"].participants[ARMS].tolist() == [0, 1, 2]
    serious = table[table.category == "serious_term"]
    assert serious.groupby("arm").events.sum()[ARMS].tolist() == [0, 1, 2]
    terms = table.dropna(subset="term").pivot(columns="term", values="participants").loc[ARMS]
    assert terms.shape[1] == 230
    assert terms.sum(axis=1).tolist() == [191, 279, 311]
    assert terms["PRURITUS"].tolist() == [8, 21, 26]
    assert terms["APPLICATION SITE PRURITUS"].tolist() == [6, 22, 22]
    assert terms["ERYTHEMA"].tolist() == [8, 14, 14]


def test_the_analysis_is_dated_after_the_last_enrollment(result):
    last = max(pd.read_sas(FILES[1])["ADT"])
    day = pd.Timestamp("1960-01-01") + pd.Timedelta(days=last)
    assert result.conduct.looks["date"].item() == str(day.date()) > "2014-09-02"
