import dataclasses
import inspect
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.base.prose import key
from adaptrial.base.spec import spec
from tests.helpers import CASES, ROOT, case, protocol, with_control

FILES = [*CASES.glob("*.toml"), *(ROOT / "protocols").glob("*.toml")]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_saved_protocol_loads_equal(path, tmp_path):
    original = at.Protocol.load(path)
    original.save(tmp_path / "copy.toml")
    copy = at.Protocol.load(tmp_path / "copy.toml")
    assert (copy, hash(copy), copy.fingerprint) == (original, hash(original), original.fingerprint)
    assert (tmp_path / "copy.toml").read_text(encoding="utf-8").startswith("format = 2")
    assert pickle.loads(pickle.dumps(original)) == original


@given(
    st.lists(
        st.text(st.characters(categories="LNPS"), min_size=1, max_size=8),
        min_size=2,
        max_size=4,
        unique_by=key,
    ),
    st.sampled_from([at.Thompson, at.TopTwo, at.Exploration, at.Information, at.Fixed]),
    st.floats(0, 0.2),
    st.lists(st.integers(1, 10**6), min_size=1, max_size=8, unique=True).map(sorted),
    st.floats(0.5, 0.9999),
)
def test_any_protocol_is_written_back_without_loss(names, rule, floor, looks, threshold):
    original = protocol(
        [at.Arm(names[0], control=True, prior=at.Beta(threshold, 3)), *names[1:]],
        looks,
        allocation=rule(floor=floor),
        superiority=[False] * (len(looks) - 1) + [threshold],
        futility={"probability": threshold, "margin": floor, "binding": True},
        scenarios={names[0]: at.Scenario(dict.fromkeys(names, threshold))},
    )
    assert at.Protocol.from_toml(original.to_toml()) == original


def test_format_1_keeps_its_fingerprints():
    """A change here would break every record that names these protocols."""
    assert (
        case("common_control").fingerprint
        == "9771bb7fdbba44b58754777724fe28393a932bd42b3c2cad9ccab07a77065fe2"
    )
    assert (
        case("four_arm_normal").fingerprint
        == "8064bfe8517407d3d63cb8f9829c900d7b38e0889d428118ef6469b97900edcd"
    )


def test_spelling_out_a_default_changes_no_fingerprint():
    short = protocol(with_control("AB"), superiority=0.99)
    long = at.Protocol(
        arms=[at.Arm("A", control=True, prior="uniform"), at.Arm("B", prior=at.Beta(1, 1))],
        outcome=at.Binary(better="Higher"),
        allocation=at.Fixed(tempering=1, floor=0),
        schedule=at.Schedule(np.array([100, 200]), max_participants=200),
        decisions=at.Decisions(compare="control", superiority={"probability": [0.99, 0.99]}),
        analysis=at.Analysis(primary="bias_corrected", level=0.95),
        data=at.DataMap(columns={"arm": "TRT"}),
        scenarios={"null": at.Scenario({"A": 0.1, "B": 0.1})},
    )
    assert long.fingerprint == short.fingerprint
    assert short.canonical()["analysis"]["primary"] == "bias_corrected"


def test_a_feature_that_is_added_later_and_not_used_changes_no_fingerprint():
    @spec
    class LaterThompson(at.Thompson):
        discount: float | None = None

    before = protocol(allocation=at.Thompson()).fingerprint
    assert protocol(allocation=LaterThompson()).fingerprint == before
    assert protocol(allocation=LaterThompson(discount=0.9)).fingerprint != before


def test_every_change_to_the_design_changes_the_fingerprint():
    changes = [
        {},
        {"better": "lower"},
        {"lag": 1},
        {"looks": [100, 201]},
        {"arms": "ABD"},
        {"arms": [at.Arm("A", prior="jeffreys"), "B", "C"]},
        {"allocation": at.Fixed(floor=0.01)},
        {"superiority": 0.99},
        {"superiority": [False, 0.99]},
        {"analysis": at.Analysis(scale="odds_ratio")},
    ]
    assert len({protocol(**change).fingerprint for change in changes}) == len(changes)


def test_a_protocol_is_frozen_and_replace_checks_again():
    design = case("common_control")
    with pytest.raises(dataclasses.FrozenInstanceError):
        design.name = "other"
    with pytest.raises(TypeError):
        design.scenarios["effect"].truth["low"] = 0.5
    with pytest.raises(at.ProtocolError, match="add up to"):
        design.replace(allocation=design.allocation.replace(floor=0.35))


def test_save_never_overwrites_unasked(tmp_path):
    (tmp_path / "p.toml").write_text("mine")
    with pytest.raises(at.InputError, match="exists already"):
        protocol().save(tmp_path / "p.toml")
    assert (tmp_path / "p.toml").read_text() == "mine"


def test_a_file_from_windows_loads(tmp_path):
    text = (
        (CASES / "headlines.toml").read_text().replace("rule", "Rule").replace("top_two", "Top-Two")
    )
    (tmp_path / "p.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert at.Protocol.load(tmp_path / "p.toml") == case("headlines")


def test_the_prose_states_each_part():
    text = case("common_control").describe()
    for phrase in (
        "control (the control), low and high",
        "at most 1,200 participants",
        "lower event rate is better",
        "Beta(1, 1)",
        "at least 10%",
        "control gets a fixed 40%",
        "above 0.99; the strongest such arm then replaces the control",
        "benefit over the control is less than 0.03 is above 0.85",
    ):
        assert phrase in text


@pytest.mark.parametrize(
    ("parts", "phrase"),
    [
        ({"allocation": at.Thompson()}, "no floor for A, B and C"),
        ({"arms": "AB", "allocation": at.TopTwo(floor=0.1)}, "1:1 whatever the data"),
        (
            {"allocation": at.Thompson(floor=0.1, cap=0.4), "inferiority": 0.01},
            "caps then give way",
        ),
        ({"allocation": at.Thompson(floor=0.1), "looks": [100]}, "never adapts"),
        (
            {"arms": with_control(), "futility": {"probability": 0.9, "margin": -0.1}},
            "side of harm",
        ),
    ],
)
def test_notes(parts, phrase):
    (note,) = protocol(**parts).notes()
    assert phrase in note


def test_a_sound_design_gets_no_note():
    assert case("four_arm_binary").notes() == []


def test_help_shows_the_fields():
    at.Arm("A")  # pydantic finishes a class when it is first used
    assert str(inspect.signature(at.Arm)).startswith("(name, *, control=False, prior=None")
