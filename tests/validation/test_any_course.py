"""Committees, outside randomization and participants' events together, in any order."""

import re
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import adaptrial as at
from tests.conduct.trials import trail_of
from tests.conduct.unit import DESIGNS, Unit, with_mishaps

pytestmark = pytest.mark.validation

EVENTS = ["leave", "forbid", "retract", "treat", "report", "discontinue", "screen_out"]
BLINDED = [*EVENTS, "correct_outcome", "correct_date", "cut", "amend", "recover", "progress"]
ANY = [*BLINDED, "issue", "retire", "appoint", "look", "accept", "depart", "overrule"]
MEETING = [
    *("enroll", "enroll", "enroll", "import_", "record", "cut", "look"),
    *("enroll", "progress", "go_on", "issue", "import_", "record"),
]
SEED = st.integers(0, 10**6)
each_design = pytest.mark.parametrize("design", DESIGNS)


def carried_out(unit, command):
    """What it answers. A refusal leaves no entry, but of what it disclosed."""
    before = unit.trial.status().entries
    try:
        answer = getattr(unit, command)()
    except at.InputError as refusal:
        assert {body["kind"] for body in trail_of(unit.trial)[before:]} <= {"disclose", "unblind"}
        return None if command == "import_" else str(refusal)
    return answer and (str(answer), answer.to_dict())


def randomized_by(course, is_outside):
    if is_outside:
        return ["issue", *course]
    return [command for command in course if command not in ("issue", "import_")]


@each_design
@settings(max_examples=3, phases=[Phase.generate])
@given(with_mishaps([*MEETING, *MEETING[:7], "accept"], ANY), SEED, st.booleans(), st.booleans())
def test_every_ledger_verifies_and_is_analyzed(design, course, seed, is_outside, committee):
    with tempfile.TemporaryDirectory() as folder:
        unit = Unit(Path(folder), DESIGNS[design](), seed)
        with unit.clock():
            unit.start(committee or unit.plan.schedule.has_decision_delay)
            for command in randomized_by(course, is_outside):
                carried_out(unit, command)
            assert unit.verify().ok
            if not unit.trial.status().outcomes:
                return
            with suppress(at.DataError):  # as where too many have no time
                flow = at.analyze(unit.plan, unit.trial, methods="concurrent_ipw").flow
                totals = flow[flow.arm.isna()].query("partition != 'screening'")
                assert set(totals.groupby("partition").n.sum()) == {unit.trial.status().randomized}


def seen_by_the_blinded(design, course, seed, fates):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        unit = Unit(Path(), DESIGNS[design](), seed, fates)
        with unit.clock():
            unit.start()
            seen = [(carried_out(unit, each), unit.trial.status().to_dict()) for each in course]
    return [re.sub("[0-9a-f]{12,}", "HASH", repr(each)) for each in seen]


@each_design
@settings(max_examples=3, phases=[Phase.generate])
@given(with_mishaps([*MEETING, "verify"], [*BLINDED, "resume"]), SEED, st.booleans())
def test_the_blinded_see_the_same_whatever_the_arms(design, course, seed, is_outside):
    """Two ledgers have the same data, which depend on the arms only in the first."""
    course, fates = randomized_by(course, is_outside), {}
    one, other = (seen_by_the_blinded(design, course, seed, fates) for _ in range(2))
    assert one == other


def test_that_comparison_fails_once_recommendations_are_accepted():
    course = randomized_by([*MEETING[:7], "accept"], is_outside=False)

    def are_told_apart(design):
        fates = {}
        one, other = (seen_by_the_blinded(design, course, 1, fates) for _ in range(2))
        return one != other

    assert any(map(are_told_apart, DESIGNS))
