"""A spoiled ledger, simulation or bundle is refused, or else it opens."""

import json
import shutil
import zipfile

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from tests.conduct.trials import holding, rebuilt, rows_of
from tests.fuzz.damage import JSON_VALUES, refusable, spoil, spoiled_bytes
from tests.helpers import ROOT

LEDGER = ROOT / "tests" / "conduct" / "format_1.db"
SIMULATION = ROOT / "tests" / "simulation" / "format_1.parquet"
BUNDLE = ROOT / "tests" / "reporting" / "format_1.zip"


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """An auditor's copy, which has no key to catch a change."""
    return at.Trial(shutil.copy(LEDGER, tmp_path_factory.mktemp("ledger")))


def use(copy, protocol):
    for read in (
        copy.verify,
        copy.status,
        lambda: at.progress(protocol, copy),
        lambda: at.interim(protocol, copy),
    ):
        with refusable():
            assert str(read())
    copy.path.unlink()


@given(data=st.data())
def test_any_field_of_a_rebuilt_ledger(trial, data):
    rows = rows_of(trial)
    place = data.draw(st.sampled_from(range(len(rows))) | st.just(len(rows) - 1))
    rows = rebuilt(rows, place, lambda body: spoil(data.draw, body, JSON_VALUES))
    use(holding(trial, rows), trial.protocol)


@given(data=st.data())
def test_any_bytes_of_a_ledger(trial, data):
    path, content = trial.path.with_name("spoiled.db"), LEDGER.read_bytes()
    path.write_bytes(spoiled_bytes(data.draw, content).ljust(len(content), b"\0"))
    use(at.Trial(path), trial.protocol)


@given(data=st.data(), by_field=st.booleans())
def test_a_saved_simulation(tmp_path_factory, data, by_field):
    path = tmp_path_factory.getbasetemp() / "simulation.parquet"
    if by_field:
        file = pq.ParquetFile(SIMULATION)
        about = json.loads(file.metadata.metadata[b"adaptrial"])
        spoil(data.draw, about, JSON_VALUES)
        metadata = {**file.schema_arrow.metadata, b"adaptrial": json.dumps(about)}
        schema = file.schema_arrow.with_metadata(metadata)
        with pq.ParquetWriter(path, schema) as writer:
            for group in range(file.num_row_groups):
                writer.write_table(file.read_row_group(group))
    else:
        path.write_bytes(spoiled_bytes(data.draw, SIMULATION.read_bytes()))
    with refusable():
        assert str(at.Simulation.load(path))


@settings(max_examples=settings().max_examples // 5)
@given(data=st.data(), by_field=st.booleans())
def test_a_bundle(tmp_path_factory, data, by_field):
    path = tmp_path_factory.getbasetemp() / "bundle.zip"
    if by_field:
        with zipfile.ZipFile(BUNDLE) as whole, zipfile.ZipFile(path, "w") as spoiled:
            manifest = json.loads(whole.read("manifest.json"))
            spoil(data.draw, manifest, JSON_VALUES)
            for name in whole.namelist():
                is_manifest = name == "manifest.json"
                spoiled.writestr(name, json.dumps(manifest) if is_manifest else whole.read(name))
    else:
        path.write_bytes(spoiled_bytes(data.draw, BUNDLE.read_bytes()))
    with refusable():
        assert str(at.reproduce(path))
