"""A spoiled protocol is refused, or else it works."""

import tomllib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import adaptrial as at
from tests.fuzz.damage import TOML_VALUES, refusable, spoil, spoiled_bytes
from tests.helpers import ROOT

FILES = sorted((ROOT / "protocols").glob("*.toml"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
@given(data=st.data())
def test_any_field(path, data):
    fields = tomllib.loads(at.Protocol.load(path).to_toml(defaults=True))
    spoil(data.draw, fields, TOML_VALUES)
    with refusable():
        protocol = at.Protocol.from_toml(tomli_w.dumps(fields))
        assert protocol.describe()
        protocol.notes()
        assert at.Protocol.from_toml(protocol.to_toml()).fingerprint == protocol.fingerprint


@given(path=st.sampled_from(FILES), data=st.data())
def test_any_bytes(tmp_path_factory, path, data):
    copy = tmp_path_factory.getbasetemp() / "spoiled.toml"
    copy.write_bytes(spoiled_bytes(data.draw, path.read_bytes()))
    with refusable():
        assert at.Protocol.load(copy).describe()
