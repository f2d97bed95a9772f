"""Spoiled files that are joined, or that tell what befell participants, are refused or analyzed."""

from functools import cache

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.base.disposition import DISPOSITION_COLUMNS
from tests.analysis import disposed
from tests.fuzz.damage import refusable, spoiled_bytes
from tests.fuzz.test_data import CELLS
from tests.helpers import ROOT

pytestmark = pytest.mark.end_to_end

EXAMPLES = ROOT / "docs" / "examples"
OTHER_COLUMNS = [*DISPOSITION_COLUMNS, "TRTA", "SAFFL", "AETERM", "AETOXGR", "DTYPE", "date"]


@cache
def trial(name):
    if name == "events":
        people = disposed.participants(40)
        deviations = {"participant": ["P1", "P2"], "deviation": "Late", "major": ["yes", "no"]}
        screening = {"reason": ["Too young", "Declined"], "excluded": [3, 4]}
        others = map(pd.DataFrame, (deviations, screening))
        return disposed.design(40), [people, disposed.adverse_events(people), *others]
    names = ["adsl", "adtte", "adqs", "adae"] if name == "adam" else [name]
    protocol = at.Protocol.load(EXAMPLES / f"{name}.toml").replace(schedule=at.Schedule([40]))
    return protocol, [pd.read_csv(EXAMPLES / f"{each}.csv", dtype=object) for each in names]


@pytest.mark.parametrize("name", ["adam", "redcap", "events"])
@given(data=st.data())
def test_any_cells(name, data):
    protocol, frames = trial(name)
    frames = [each.astype(object) for each in frames]
    frame = frames[data.draw(st.integers(0, len(frames) - 1))]
    column = data.draw(st.sampled_from(list(frame)) | st.sampled_from(OTHER_COLUMNS))
    rows = data.draw(st.sampled_from([[0], frame.index[-1:], frame.index[::2], frame.index]))
    frame[column] = frame.get(column, pd.Series(index=frame.index, dtype=object))
    frame.loc[rows, column] = data.draw(st.sampled_from([*CELLS, *frame.iloc[1]]))
    with refusable():
        assert str(at.progress(protocol, frames))
        if protocol.model.is_conjugate:
            assert str(at.analyze(protocol, frames, methods="primary"))


@pytest.mark.parametrize("name", ["adam", "redcap", "events"])
@given(data=st.data())
def test_any_bytes(tmp_path_factory, name, data):
    protocol, frames = trial(name)
    place, path = data.draw(st.integers(0, len(frames) - 1)), tmp_path_factory.getbasetemp()
    content = frames[place].to_csv(index=False).encode()
    (path / "spoiled.csv").write_bytes(spoiled_bytes(data.draw, content))
    with refusable():
        files = [*frames[:place], path / "spoiled.csv", *frames[place + 1 :]]
        assert str(at.progress(protocol, files))
