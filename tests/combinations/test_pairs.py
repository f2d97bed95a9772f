"""Every pair of the main features is either refused by the table, or works from end to end."""

import pytest

import adaptrial as at
from adaptrial.protocol import features as f
from adaptrial.protocol.incompatibilities import TABLE
from docs.combinations import kind_of
from tests.combinations import checks, designs

NAMED = {
    "count": f.COUNT,
    "ordinal": f.ORDINAL,
    "survival": f.SURVIVAL,
    "covariates": f.COVARIATES,
    "periods": f.PERIODS,
    "hierarchical": f.HIERARCHICAL,
    "adaptive": f.RAR,
    "blocks": f.BLOCKS,
    "delay": f.DELAY,
    "by_time": f.BY_TIME,
    "late_arms": f.LATE_ARMS,
    "alpha_spending": f.ALPHA_SPENDING,
    "predictive": f.PREDICTIVE,
    "personalized": f.CARA,
    "resize": f.REESTIMATION,
    "dose_curve": f.DOSE_CURVE,
    "smart": f.SMART,
    "endpoints": f.SEVERAL_ENDPOINTS,
    "testing_order": f.TESTING_ORDER,
}
REFUSED = [pair for pair in designs.PAIRS + designs.FURTHER_PAIRS if kind_of(*map(NAMED.get, pair))]
ACCEPTED = [pair for pair in designs.PAIRS if pair not in REFUSED]


def test_only_a_pair_without_meaning_is_refused():
    assert [pair for pair in designs.PAIRS if pair in REFUSED] == [("survival", "delay")]


@pytest.mark.parametrize("pair", REFUSED, ids="-".join)
def test_a_pair_that_the_table_lists_is_refused_in_its_words(pair):
    with pytest.raises(at.ProtocolError) as caught:
        designs.design(pair)
    assert {each.problem for each in caught.value.problems} <= {row.problem for row in TABLE}


@pytest.mark.end_to_end
@pytest.mark.parametrize("pair", ACCEPTED, ids="-".join)
def test_any_other_is_simulated_replayed_and_analyzed(pair, monkeypatch):
    assert all(NAMED[name].is_in(designs.design(pair)) for name in pair)
    checks.simulate_replay_and_analyze(pair, monkeypatch)
