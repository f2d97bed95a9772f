"""Records as columns, which is how a summary stores them."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from adaptrial.conduct.storage.codec import from_columns, to_columns, to_json
from adaptrial.conduct.storage.records import EndpointRecord, OutsideAssignment, Participant

OUTSIDE = OutsideAssignment(1, 2, "2024-01-01", {}, None, None, None, None, None)
# Python takes several of these to be equal, though they are stored differently.
VALUES = [{"x": 1}, {"x": 1.0}, {"x": 0.0}, {"x": -0.0}, {"x": 1, "y": "1"}, {"y": "1", "x": 1}]
PEOPLE = st.builds(
    Participant("a", "A", "B", 1, None, False, {}, 0, 0.5)._replace,
    values=st.sampled_from(VALUES),
    probability=st.sampled_from([1, 1.0]),
    outside=st.sampled_from([None, OUTSIDE, OUTSIDE._replace(slot=3, mismatches=["arm"])]),
    further=st.sampled_from([None, {"second": EndpointRecord({"outcome": 1.0}, 4)}]),
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(PEOPLE, max_size=30))
def test_each_record_comes_back_exactly(people):
    stored = json.dumps(to_columns(Participant, people))
    found = from_columns(Participant, json.loads(stored))
    assert repr(found) == repr(people)
    assert list(map(to_json, found)) == list(map(to_json, people))
    assert json.dumps(to_columns(Participant, found)) == stored
