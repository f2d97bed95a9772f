"""A bundle is computed again, and whatever was changed in it is named."""

import hashlib
import io
import json
import shlex
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

import adaptrial as at
from adaptrial.reporting.archive import zipped
from tests.conduct.trials import design, enroll, started
from tests.helpers import one_trial, protocol
from tests.reporting.trials import DATE, results

pytestmark = [pytest.mark.end_to_end, pytest.mark.xdist_group("bundles")]
PLAN = protocol(["=A1", "B"], [40], about={"objective": "To test."})


def members_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "final.zip"
    at.analyze(PLAN, one_trial(PLAN, (0.3, 0.6)).assign(secret="a name")).report().bundle(path)
    return members_of(path)


def forged(folder, members, *changes):
    """With the manifest made to fit."""
    manifest = json.loads(members["manifest.json"])
    for name, old, new in changes:
        assert old in members[name]
        members = {**members, name: members[name].replace(old, new, 1)}
        manifest["files"][name] = hashlib.sha256(members[name]).hexdigest()
    (folder / "b.zip").write_bytes(zipped({**members, "manifest.json": json.dumps(manifest)}))
    return at.reproduce(folder / "b.zip")


def test_it_holds_no_formula_and_no_column_without_a_meaning(members):
    assert b"secret" not in members["data/data.csv"]
    assert pd.read_csv(io.BytesIO(members["tables/flow.csv"])).arm[0] == "'=A1"


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        (
            "results.json",
            b'"estimate": 0.',
            b'"estimate": 0.1',
            "result.estimates[primary, =A1, mean].estimate",
        ),
        ("data/data.csv", b",B,1,", b",B,0,", "result.estimates[sample_mean, B, mean].estimate"),
        ("protocol.toml", b"higher", b"lower", "result.fingerprint"),
        ("report.html", b"40 participants", b"41 participants", "report.html"),
    ],
)
def test_a_change_is_named(members, tmp_path, name, old, new, named):
    found = forged(tmp_path, members, (name, old, new))
    assert not found.ok
    assert named in found.differences["where"].tolist()


def test_each_changed_file_of_the_report_is_named(members, tmp_path):
    changes = ("report.pdf", b"%PDF", b"%PDF "), ("tables/flow.csv", b"active", b"futile")
    found = forged(tmp_path, members, *changes)
    assert not found.ok
    assert found.differences["where"].tolist() == ["report.pdf", "tables/flow.csv"]


def test_rounding_in_the_last_digits_is_no_difference(members, tmp_path):
    stored = json.loads(members["results.json"])
    row = stored["tables"]["primary"][0]
    old, new = (repr(row["lower"] * factor).encode() for factor in (1, 1 + 1e-12))
    row["lower"] *= 1 + 1e-12
    results = ("results.json", members["results.json"], json.dumps(stored).encode())
    found = forged(tmp_path, members, results, ("tables/primary.csv", old, new))
    assert found.ok
    assert "last digits" in found.skipped[0]
    altered = forged(tmp_path, members, results, ("tables/primary.csv", old, b"0.999"))
    assert altered.differences["where"].tolist() == ["tables/primary.csv"]


def test_a_file_that_is_missing_or_added_is_named(members, tmp_path):
    kept = {name: content for name, content in members.items() if name != "data/data.csv"}
    (tmp_path / "b.zip").write_bytes(zipped({**kept, "more.txt": b""}))
    assert at.reproduce(tmp_path / "b.zip").differences["where"].tolist() == [
        "data/data.csv",
        "more.txt",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"no zip", "is not a bundle"),
        (zipped({"manifest.json": b'{"format": 3}'}), "has format 3"),
        (zipped({"manifest.json": b'{"format": 1}'}), "damaged"),
    ],
)
def test_what_is_no_bundle(tmp_path, content, message):
    (tmp_path / "b.zip").write_bytes(content)
    with pytest.raises(at.InputError, match=message):
        at.reproduce(tmp_path / "b.zip")


@pytest.mark.parametrize(
    ("family", "kind"), [("binary", "design"), ("binary", "open"), ("exponential", "closed")]
)
def test_each_kind_reproduces(tmp_path, family, kind):
    results(family)[kind].report().bundle(tmp_path / "b.zip")
    found = at.reproduce(tmp_path / "b.zip")
    assert found.ok, found
    assert found.numbers > 20


def test_an_open_bundle_holds_nothing_unblinded(tmp_path):
    data = one_trial(PLAN, (0.3, 0.6))
    bundles = []
    for number, each in enumerate([data, data.assign(outcome=1 - data.outcome, arm="B")]):
        look = at.interim(PLAN, each)
        look.report(open=True, date=DATE).bundle(tmp_path / f"{number}.zip")
        hashed = look.provenance.data_hash.encode()
        files = members_of(tmp_path / f"{number}.zip")
        bundles.append(
            {n: c.replace(hashed, b"") for n, c in files.items() if n[-4:] not in (".pdf", "docx")}
        )
        del bundles[-1]["manifest.json"]
    assert bundles[0] == bundles[1]


def test_a_ledger_is_bundled_as_it_stood(tmp_path):
    trial = started(tmp_path)
    enroll(trial, 30)
    report = trial.look().report()
    enroll(trial, 5)
    report.bundle(tmp_path / "b.zip")
    assert at.reproduce(tmp_path / "b.zip").ok
    (tmp_path / "copy.db").write_bytes(members_of(tmp_path / "b.zip")["data/trial.db"])
    assert at.Trial(tmp_path / "copy.db").verify().head == report.result.provenance.head
    assert at.interim(design(), tmp_path / "copy.db").arms.randomized.sum() == 30


def test_a_file_that_has_changed_is_not_bundled(tmp_path):
    one_trial(PLAN, (0.3, 0.6)).to_csv(path := tmp_path / "data.csv")
    report = at.interim(PLAN, path).report()
    path.write_text("arm,outcome\nB,1\n")
    with pytest.raises(at.InputError, match="has changed"):
        report.bundle(tmp_path / "b.zip")


def test_the_command_in_a_report_makes_it_again(run):
    PLAN.save("protocol.toml")
    one_trial(PLAN, (0.3, 0.6)).to_csv("my data.csv")
    options = {"methods": ["primary", "ipw"], "randomization_test": 99, "policy": {"B": 1}}
    report = at.analyze(PLAN, "my data.csv", looks=[40], **options).report(effect=2.5)
    assert run(*shlex.split(report.document.elements[-1].text)[1:], "--bundle", "b.zip")[0] == 0
    assert Path("report.pdf").read_bytes() == report.render(".pdf")
    assert run("reproduce", "b.zip")[0] == 0


def test_format_1():
    """As it was written then, less its PDF and Word files. Only its wording may differ today."""
    found = at.reproduce(Path(__file__).with_name("format_1.zip"))
    assert found.numbers > 10
    assert not found.differences["where"].str.startswith("result.").any()


def of_first_release(folder, members, change=None, **files):
    """The bundle as another version would have made it: `change` alters its results."""
    stored, manifest = (json.loads(members[name]) for name in ("results.json", "manifest.json"))
    if change:
        change(stored)
    members = {**members, "results.json": json.dumps(stored).encode(), **files}
    manifest["system"]["adaptrial"] = "0.0.9"
    manifest["files"] = {n: hashlib.sha256(members[n]).hexdigest() for n in manifest["files"]}
    (folder / "b.zip").write_bytes(zipped({**members, "manifest.json": json.dumps(manifest)}))
    return at.reproduce(folder / "b.zip")


def reworded(stored):
    stored["result"]["notes"] = ["A note that is worded otherwise today."]
    del stored["result"]["fingerprint"], stored["result"]["estimates"][-1]
    stored["tables"]["gone"] = [{"count": 3}]
    del stored["tables"]["flow"][0]


def test_another_versions_wording_and_layout_are_no_differences(members, tmp_path):
    found = of_first_release(tmp_path, members, reworded, **{"report.html": b"<main>Old</main>"})
    assert (found.ok, found.made_by) == (True, "0.0.9")
    assert "tables.gone[0].count" in found.skipped[-1]


def test_a_corrected_number_is_named_with_the_changelog(members, tmp_path):
    def corrected(stored):
        reworded(stored)
        for part in ("result", "tables"):
            stored[part]["estimates"][0]["lower"] -= 0.01

    found = of_first_release(tmp_path, members, corrected)
    assert found.differences["where"].tolist() == ["result.estimates[primary, =A1, mean].lower"]
    assert "entries after 0.0.9 in CHANGELOG.md" in " ".join(str(found).split())


def test_data_that_another_version_misread_are_named(members, tmp_path):
    data = members["data/data.csv"].replace(b",B,1,", b",B,-,", 1)
    found = of_first_release(tmp_path, members, **{"data/data.csv": data})
    assert found.differences.to_numpy().tolist() == [["data/data.csv", "read", "refused"]]
    assert "column 'outcome' ('-')" in found.skipped[0]
