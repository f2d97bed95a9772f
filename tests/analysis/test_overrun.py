"""Files that run past a verdict that was only replayed."""

import re

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.helpers import counts, protocol, with_control

DESIGN = protocol("AB", [100, 200, 300], superiority=0.99)
# P(B is better) is 0.992 after 100 outcomes, and below 0.99 after 105.
HELD_LATE = pd.concat([counts(A=(14, 50), B=(26, 50)), counts(A=(3, 3), B=(0, 2))])
LATER = pd.concat([HELD_LATE, counts(A=(24, 47), B=(15, 48))])


def remedy(call, *arguments):
    """The looks that a refusal offers."""
    with pytest.raises(at.DataError) as refusal:
        call(*arguments)
    return re.search(r"pass --looks (\S+)\. ", str(refusal.value))[1]


@pytest.mark.parametrize("call", [at.interim, at.analyze])
def test_a_trial_that_was_told_to_continue_is_never_told_that_it_had_stopped(call):
    first = at.interim(DESIGN, HELD_LATE)
    assert (first.look, first.decision) == (1, "continue")
    with pytest.raises(at.DataError, match=r"at 100 outcomes, look 1 stops .* 100 participants"):
        call(DESIGN, LATER)
    assert call(DESIGN, LATER, looks=first.cuts).decision == "continue"


def test_a_stop_that_was_really_overrun_is_analyzed_with_every_participant():
    result = at.analyze(DESIGN, LATER, looks=remedy(at.analyze, DESIGN, LATER))
    assert (result.decision, result.at_decision.look) == ("superiority", 1)
    assert sum(arm.randomized for arm in result.diagnostics.arms) == 200
    assert any("100 participants from after that" in note for note in result.notes)


def test_giving_an_earlier_look_does_not_vouch_for_a_later_one():
    data = pd.concat([counts(A=(20, 50), B=(20, 52)), counts(A=(0, 49), B=(40, 49)), HELD_LATE])
    design = DESIGN.replace(schedule=at.Schedule([100, 200, 400]))
    assert remedy(lambda: at.interim(design, data, looks=102)) == "102/102,200/200"


def test_an_arm_that_was_told_to_continue_is_never_told_that_it_had_closed():
    design = protocol(with_control(), [150, 300, 450], inferiority=0.01)
    first = pd.concat([counts(A=(26, 50), B=(25, 50), C=(14, 50)), counts(A=(0, 2), C=(3, 3))])
    look = at.interim(design, first)
    assert look.arms.status["C"] == "active"
    later = pd.concat([first, counts(A=(20, 48), B=(20, 48), C=(25, 49))])
    with pytest.raises(at.DataError, match="closes C as inferior, but 52 participants"):
        at.interim(design, later)
    assert at.interim(design, later, looks=look.cuts).allocation["C"] == pytest.approx(1 / 3)


def test_events_past_a_stop_are_an_overrun_once_enrollment_is_complete():
    design = protocol(
        with_control("AB"),
        outcome=at.TimeToEvent(better="longer", model="exponential"),
        schedule=at.Schedule([40, 80, 100], by="events", max_participants=100),
        superiority=0.99,
    )
    ends = np.repeat(np.arange(1.0, 51), 2) * np.tile([1, 5.01], 50)
    data = pd.DataFrame({"arm": ["A", "B"] * 50, "enrolled": 0.0, "event": (ends < 150) * 1})
    data["time"] = np.minimum(ends, 150)
    result = at.interim(design, data, looks=remedy(at.interim, design, data))
    assert (result.look, result.decision) == (1, "superiority")


def test_looks_by_time_are_offered_as_times():
    design = protocol(
        "AB",
        outcome=at.Binary(better="higher", unit="months"),
        schedule=at.Schedule([10, 20, 30], by="time", max_participants=300),
        superiority=0.99,
    )
    data = pd.concat([counts(A=(5, 50), B=(30, 50))] * 2).assign(enrolled=np.arange(1, 201) / 10)
    data["observed"] = data.enrolled
    assert remedy(at.interim, design, data) == "10"
    assert at.interim(design, data, looks=10).decision == "superiority"
