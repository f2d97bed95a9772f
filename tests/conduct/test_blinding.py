"""Under a committee, what blinded roles see does not depend on the outcomes by arm.

Two ledgers have one key and the same pooled data. In one the events fall on the control, so that
the rules recommend stopping. In the other the same outcomes fall on other participants.
"""

import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.conduct.commands import decide
from tests.conduct.meetings import day, randomize, record, sequential, with_outcomes
from tests.conduct.trials import trail_of

PLAN = sequential([24, 48, 72])
ODDS = {"stopping": {"A": 4, "B": 1}, "continuing": {"A": 2, "B": 3}}
WHY = {"reason": "minutes"}
ARM, DAY = st.sampled_from("ABX"), st.integers(15, 75).map(day)


def commands(name, fixed=(), **options):
    return st.tuples(st.just(name), st.fixed_dictionaries(options).map(dict(fixed).__or__))


CONTINUE = ("decide", {"accept": False, **WHY})
COMMANDS = st.one_of(
    commands("enroll", count=st.integers(1, 30), wait=st.integers(0, 5)),
    commands("look", as_of=st.none() | DAY, final=st.integers(0, 5).map(lambda n: n == 5)),
    st.just(CONTINUE),
    commands("cut", as_of=st.none() | DAY),
    commands("decide", CONTINUE[1], keep=st.just(()), close=ARM),
    commands("overrule", WHY, keep=st.lists(ARM, max_size=1), stop=st.booleans()),
    commands("amend", WHY, close=ARM),
    st.sampled_from(
        [
            *(("randomize", {"participant": "P3"}), ("withdraw", {"participant": "P5", **WHY})),
            *(("verify", {}), ("progress", {}), ("defer", WHY), ("recover", WHY)),
        ]
    ),
)
MEETING = [
    *(("cut", {"as_of": day(23)}), ("enroll", {"count": 3}), ("look", {}), ("cut", {})),
    *(("overrule", WHY), ("status", {}), CONTINUE, ("enroll", {"count": 12})),
]


def in_python(trial, name, options):
    try:
        result = at.progress(PLAN, trial) if name == "progress" else getattr(trial, name)(**options)
    except at.InputError as refusal:
        return str(refusal)
    return None if name == "look" else (str(result), result.to_dict())


def enroll(trial, odds, count, wait=0):
    """Half have an event, and the `odds` say only who."""
    try:
        data = with_outcomes(randomize(trial, count), odds, wait)
    except at.LedgerError as refusal:
        return str(refusal)
    turn = (data.groupby("arm").cumcount() + 0.5) / data.arm.map(odds)
    data["outcome"] = (turn.rank(method="first") <= count // 2) * 1
    return data.arm.tolist(), record(trial, data).to_dict()


def seen(odds, name, options, by):
    """By sites, data managers and blinded statisticians: of a look, only whether it was refused."""
    trial = at.Trial("trial.db", operator="unit")
    found = enroll(trial, odds, **options) if name == "enroll" else by(trial, name, options)
    return re.sub("[0-9a-f]{12,}", "HASH", repr([found, in_python(trial, "status", {})]))


def both_ledgers(course, by=in_python, committee=True):
    """What the blinded see of each, and what its looks recommended."""
    course = [("enroll", {"count": 24}), *course, ("verify", {}), ("progress", {})]
    views, recommendations = [], []
    with tempfile.TemporaryDirectory() as root, mock.patch("secrets.token_hex", return_value="ab"):
        (first := Path(root, "stopping")).mkdir()
        at.Trial.start(first / "trial.db", PLAN, operator="unit", committee=committee)
        for folder in (first, shutil.copytree(first, Path(root, "continuing"))):
            with chdir(folder):
                views.append([seen(ODDS[folder.name], *command, by) for command in course])
                looks = (body.get("look") for body in trail_of(at.Trial("trial.db")))
                recommendations.append([look["result"]["decision"] for look in looks if look])
    return views, recommendations


@settings(max_examples=3)
@given(st.lists(COMMANDS, min_size=4, max_size=10))
@example(MEETING)
def test_the_blinded_see_the_same_whatever_the_outcomes_by_arm(course):
    (one, other), _ = both_ledgers(course)
    assert one == other


@pytest.mark.end_to_end
@settings(max_examples=10)
@given(st.lists(COMMANDS, max_size=6), st.lists(COMMANDS, max_size=6))
def test_that_holds_while_a_stop_is_pending_and_after_it_is_declined(pending, after):
    (one, other), recommendations = both_ledgers([("look", {}), *pending, CONTINUE, *after])
    assert [own[0] for own in recommendations] == ["futility", "continue"]
    assert one == other


@pytest.mark.end_to_end
def test_it_holds_for_exit_codes_json_and_the_open_report(run):
    def on_command_line(trial, name, options):
        if name == "progress":
            return at.progress(PLAN, trial).report().to_text()
        flags = [f"--{flag.replace('_', '-')}={value}" for flag, value in options.items()]
        flags = ["--continue" if flag == "--accept=False" else flag for flag in flags]
        code, *printed = run("trial", name, "trial.db", *flags, "--json")
        return code if name == "look" else (code, printed)

    (one, other), recommendations = both_ledgers(MEETING, on_command_line)
    assert recommendations == [["futility"], ["continue"]]
    assert one == other


def test_the_comparison_can_fail(monkeypatch):
    """With no committee; once a stop is accepted; and if a declined one began new blocks."""

    def are_told_apart(course, **options):
        (one, other), _ = both_ledgers(course, **options)
        return one != other

    assert are_told_apart([("look", {})], committee=False)
    assert are_told_apart([("look", {}), ("decide", {"accept": True})])
    monkeypatch.setattr(decide, "_after_departures", lambda ledger, state, recommended: state)
    assert are_told_apart(MEETING)
