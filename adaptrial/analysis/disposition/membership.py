"""Who is in each analysis set, and why the others are not."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.disposition import NO_TREATMENT, OCCURRENCES, Disposition
from adaptrial.base.prose import counted, listing
from adaptrial.data.parsing.where import matching
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol
from adaptrial.protocol.analysis_plan.analysis_sets import (
    INTENTION_TO_TREAT,
    MODIFIED,
    PER_PROTOCOL,
    SAFETY,
    STANDARD_SETS,
    definition,
    in_words,
    title_of,
)
from adaptrial.protocol.data_options.where import Conditions

UNTREATED, UNRECORDED = -1, -2  # in place of an arm

_FORBIDS, _IN_ERROR = "Withdrew consent to the use of their data", "Randomized in error"
_NO_TREATMENT, _OTHER_TREATMENT = "Received no treatment", "Received another arm's treatment"
_DEVIATION = "Major protocol deviation"
# A participant is excluded for the first of a set's reasons that applies.
_DEFAULT_REASONS = {
    INTENTION_TO_TREAT: (),
    MODIFIED: (_FORBIDS, _IN_ERROR, _NO_TREATMENT),
    PER_PROTOCOL: (_FORBIDS, _IN_ERROR, _NO_TREATMENT, _OTHER_TREATMENT, _DEVIATION),
    SAFETY: (_FORBIDS, _NO_TREATMENT),
}


class AnalysisSet(NamedTuple):
    name: str
    exclusions: dict[str, Mask]  # by reason, with nobody under two
    members: Mask
    arm: Integers  # in which each member is analyzed


def dispositions_of(participants: Participants) -> Sequence[Disposition]:
    return participants.dispositions or [Disposition()] * len(participants)


def treatment_received(protocol: Protocol, participants: Participants) -> Integers:
    """An arm, `UNTREATED` or `UNRECORDED`. If an arm is named "none", that word means the arm."""
    places: dict[str | None, int] = {None: UNRECORDED, NO_TREATMENT: UNTREATED}
    places |= {name: place for place, name in enumerate(protocol.arm_names)}
    return np.array([places[each.received] for each in dispositions_of(participants)])


def analysis_sets(
    protocol: Protocol, participants: Participants, *, by_default: bool = False
) -> dict[str, AnalysisSet]:
    """The standard ones first. One that needs a column which the data lack is left out.

    `by_default` sets aside the protocol's own definitions.
    """
    received, randomized = treatment_received(protocol, participants), participants.arm
    treated = np.where(received < 0, randomized, received)
    each = dispositions_of(participants)
    reasons = {
        _FORBIDS: np.array([own.forbids_data_use for own in each], bool),
        _IN_ERROR: np.array([own.in_error is not None for own in each]),
        _NO_TREATMENT: received == UNTREATED,
        _OTHER_TREATMENT: treated != randomized,
        _DEVIATION: np.array([any(one.is_major for one in own.deviations) for own in each]),
    }
    found, named = {}, None if by_default else protocol.analysis.sets
    for name, conditions in _conditions(named or {}, participants).items():
        if _lacking(participants, conditions):
            continue
        # Whatever the flags say, these data may not be used, and the untreated have no arm.
        kept = _DEFAULT_REASONS[SAFETY] if name == SAFETY else (_FORBIDS,)
        own = {
            reason: reasons[reason] for reason in (kept if conditions else _DEFAULT_REASONS[name])
        }
        for column, values in conditions.items():
            own[in_words(column, values)[1]] = ~_meets(participants, column, values)
        found[name] = _set(name, own, treated if name == SAFETY else randomized)
    return found


def safety_set(protocol: Protocol, participants: Participants) -> AnalysisSet | None:
    """By its default definition while its flags are lacking, as harms must not wait for them."""
    own = analysis_sets(protocol, participants).get(SAFETY)
    return own or analysis_sets(protocol, participants, by_default=True).get(SAFETY)


def _conditions(
    named: Mapping[str, Conditions], participants: Participants
) -> dict[str, Conditions]:
    """Without dispositions, the other standard sets would only repeat the first."""
    usual = STANDARD_SETS if participants.dispositions else [INTENTION_TO_TREAT]
    standard: dict[str, Conditions] = {
        name: {} for name in STANDARD_SETS if name in usual or name in named
    }
    return {**standard, **named}


def _lacking(participants: Participants, conditions: Conditions) -> list[str]:
    """A column that nobody has filled in yet is lacking too, unless it may be empty."""
    flags = participants.flags
    return [
        column
        for column, values in conditions.items()
        if column not in flags or not ("" in values or any(flags[column]))
    ]


def _meets(participants: Participants, column: str, values: Sequence[str]) -> Mask:
    return matching(pd.Series(participants.flags[column], dtype=object), values)


def _set(name: str, reasons: dict[str, Mask], arm: Integers) -> AnalysisSet:
    members, exclusions = np.ones(len(arm), bool), {}
    for reason, applies in reasons.items():
        exclusions[reason], members = members & applies, members & ~applies
    return AnalysisSet(name, exclusions, members, arm)


def definitions(protocol: Protocol, participants: Participants, names: Iterable[str]) -> list[str]:
    """Of these sets, with what holds for them all if it concerns anyone."""
    named, each = protocol.analysis.sets or {}, participants.dispositions or ()
    found = [definition(name, named.get(name)) for name in names]
    if any(own.received is None for own in each):
        found.append("A treatment that is not recorded is taken to be the allocated one.")
    if any(own.forbids_data_use for own in each):
        found.append(
            "Those who barred the use of their data count only among the randomized, with a "
            "missing outcome."
        )
    return found


def _undated(participants: Participants) -> Iterator[str]:
    """What a file tells, and may have come about after its cut."""
    yield from participants.flags
    each = participants.dispositions or ()
    for name in OCCURRENCES:
        if any((found := getattr(own, name)) and found.date is None for own in each):
            yield name
    if any(one.date is None for own in each for one in own.deviations):
        yield "some deviations"
    if any(one.onset is None for own in each for one in own.adverse_events):
        yield "some adverse events"
    if participants.screening and any(one.date is None for one in participants.screening.dated):
        yield "some screening counts"


def definition_notes(protocol: Protocol, participants: Participants) -> Iterator[str]:
    """On the sets whose conditions these data do not bear out."""
    named = _conditions(protocol.analysis.sets or {}, participants)
    if left_out := participants.unread.randomized:
        yield (
            f"[data] where leaves out {counted(left_out, 'randomized participant')}, so even the "
            "intention-to-treat set and the adverse events lack them. To keep them there, move "
            "the condition to [analysis] sets."
        )
    if participants.cut_at is not None and (undated := list(_undated(participants))):
        yield f"The data cut cannot be applied to what has no date: {listing(undated, most=12)}."
    has_deviations = any(own.deviations for own in participants.dispositions or ())
    if PER_PROTOCOL in named and not (named[PER_PROTOCOL] or has_deviations):
        yield "No protocol deviation is recorded, so the per-protocol set excludes nobody for one."
    for name, conditions in named.items():
        if lacking := _lacking(participants, conditions):
            yield (
                f"The {title_of(name)} is left out, as the data have no values of "
                f"{listing(map(repr, lacking), 'or')}."
            )
            continue
        for column, values in conditions.items():
            if not _meets(participants, column, values).any():
                given = listing(map(repr, pd.unique(participants.flags[column])), most=6)
                yield (
                    f"The {title_of(name)} is empty, as {in_words(column, values)[0]} for "
                    f"nobody. That column has {given}."
                )
