"""Planned bounds say whose information they are for."""

import adaptrial as at
from adaptrial.api.read_back import ReadBack

SCORE = at.Normal(better="higher")
ALONE = at.Protocol(
    arms=[at.Arm("A", control=True), "B"],
    outcome=SCORE.replace(label="cognition"),
    schedule=at.Schedule([100, 200]),
    decisions=at.Decisions(superiority={"spending": "obrien_fleming"}),
)


def printed(protocol):
    return " ".join(str(ReadBack(protocol)).split())


def test_a_co_primary_endpoint_is_not_given_the_primarys_bounds_as_its_own():
    both = ALONE.replace(endpoints=[at.Endpoint("function", SCORE, role="primary", lag=50)])
    first, second = both.describe().split("and for function z")
    assert "(as planned, z = 2.9626 and 1.9686)" in first
    assert "(set by its own information; at the primary endpoint's, z = 2.9626" in second
    assert both.boundaries().endpoint.tolist() == ["outcome", "outcome"]
    assert "planned information of cognition. For function they can differ" in printed(both)
    assert "endpoint" not in ALONE.boundaries()
    assert "can differ" not in printed(ALONE)
