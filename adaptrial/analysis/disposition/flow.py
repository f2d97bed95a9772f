"""The participant flow, as partitions of those who were randomized."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from adaptrial.analysis.disposition.membership import (
    UNRECORDED,
    UNTREATED,
    AnalysisSet,
    dispositions_of,
    treatment_received,
)
from adaptrial.base.arrays import Integers
from adaptrial.base.disposition import Disposition, Occurrence
from adaptrial.base.prose import key
from adaptrial.data.censoring import is_withdrawn
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol

SET = "set:"  # begins the name of an analysis set's partition

# Each partition's categories in order, with their labels.
LABELS = {
    "screening": {"excluded": "Excluded", "randomized": "Randomized"},
    "selection": {"read": "Read", "left_out": "Randomized, and left out by [data] where"},
    "randomization": {"eligible": "No error recorded", "in_error": "Randomized in error"},
    "treatment": {
        "allocated": "Received the allocated treatment",
        "other": "Received another arm's treatment",
        "treated": "Received a treatment",
        "untreated": "Received no treatment",
        "not_recorded": "Treatment not recorded",
    },
    "discontinuation": {
        "not_discontinued": "No discontinuation recorded",
        "discontinued": "Discontinued the treatment",
    },
    "follow_up": {
        "followed": "No loss or withdrawal recorded",
        "lost": "Lost to follow-up",
        "withdrew_consent": "Withdrew consent, with data kept",
        "forbids_data_use": "Withdrew consent, barring data use",
        "withdrawn": "Withdrawn, with no kind stated",
    },
    "outcome": {
        "analyzed": "Analyzed",
        "pending": "Outcome pending or not recorded",
        "missing": "Outcome missing",
    },
    SET: {"included": "Included", "excluded": "Excluded"},
}

Place = tuple[str, str | None]  # a participant's category in a partition, and any reason


class FlowCount(NamedTuple):
    partition: str
    category: str
    reason: str | None
    arm: str | None  # as randomized; None for all arms together
    n: int


def labels_of(partition: str) -> Mapping[str, str]:
    return LABELS[SET if partition.startswith(SET) else partition]


def count_of(flow: Iterable[Sequence[Any]], partition: str, category: str, arm: str | None) -> int:
    """Whatever the reason."""
    rows = map(FlowCount._make, flow)
    return sum(row.n for row in rows if (*row[:2], row.arm) == (partition, category, arm))


def flow_by_arm(
    protocol: Protocol, participants: Participants, sets: Iterable[AnalysisSet], is_over: bool
) -> tuple[FlowCount, ...]:
    names, received = protocol.arm_names, treatment_received(protocol, participants)

    def treatment(own: int, allocated: int) -> Place:
        if own < 0:
            return _not_treated(own)
        return ("allocated", None) if own == allocated else ("other", names[own])

    treatments = list(map(treatment, received.tolist(), participants.arm.tolist()))
    partitions = _partitions(participants, treatments, is_over)
    partitions |= {SET + each.name: _in_set(each) for each in sets}
    return _flow(participants, partitions, participants.arm, names)


def pooled_flow(protocol: Protocol, participants: Participants) -> tuple[FlowCount, ...]:
    """It reads no allocation. Whether a treatment was the allocated one would tell the arm to
    whoever recorded it, and so would the size of a set that depends on that."""
    received = treatment_received(protocol, participants).tolist()
    treatments = [_not_treated(own) if own < 0 else ("treated", None) for own in received]
    partitions = _partitions(participants, treatments, is_over=False)
    return _flow(participants, partitions, np.zeros(len(received), int), ())


def _not_treated(received: int) -> Place:
    return {UNTREATED: "untreated", UNRECORDED: "not_recorded"}[received], None


def _partitions(
    participants: Participants, treatments: list[Place], is_over: bool
) -> dict[str, list[Place]]:
    """Once follow-up `is_over`, no outcome is pending."""
    each, has_left = dispositions_of(participants), is_withdrawn(participants).tolist()
    follow_up = list(map(_follow_up, each, has_left))
    lacking = "missing" if is_over else "pending"
    outcome: list[Place] = [
        ("analyzed" if is_known else lacking if own == "followed" else "missing", None)
        for is_known, (own, _) in zip(participants.has_outcome.tolist(), follow_up, strict=True)
    ]
    found = {"follow_up": follow_up, "outcome": outcome}
    if not participants.dispositions:
        return found
    return {
        "randomization": [_either(own.in_error, "in_error", "eligible") for own in each],
        "treatment": treatments,
        "discontinuation": [
            _either(own.discontinued, "discontinued", "not_discontinued") for own in each
        ],
        **found,
    }


def _either(occurrence: Occurrence | None, category: str, otherwise: str) -> Place:
    return (otherwise, None) if occurrence is None else (category, occurrence.reason)


def _follow_up(own: Disposition, has_left: bool) -> Place:
    """Withdrawal of consent comes before a loss, which it explains."""
    if own.forbids_data_use:
        return "forbids_data_use", (own.withdrew_consent or Occurrence()).reason
    if own.withdrew_consent is not None:
        return "withdrew_consent", own.withdrew_consent.reason
    return _either(own.lost, "lost", "withdrawn" if has_left else "followed")


def _in_set(analysis_set: AnalysisSet) -> list[Place]:
    places: list[Place] = [("included", None)] * len(analysis_set.members)
    for reason, excluded in analysis_set.exclusions.items():
        for row in np.flatnonzero(excluded).tolist():
            places[row] = "excluded", reason
    return places


def _flow(
    participants: Participants,
    partitions: Mapping[str, list[Place]],
    arm: Integers,
    names: Sequence[str],
) -> tuple[FlowCount, ...]:
    rows = list(_outside(participants))
    for partition, places in partitions.items():
        rows += _counts(partition, places, arm, names)
    return tuple(rows)


def _outside(participants: Participants) -> Iterator[FlowCount]:
    """Counts of screening take the place of the screen failures that the data have."""
    screening, unread = participants.screening, participants.unread
    if screening or unread.screened:
        excluded = list(screening.excluded.items()) if screening else [(None, unread.screened)]
        for reason, n in sorted(excluded, key=_most_first):
            yield FlowCount("screening", "excluded", reason, None, n)
        randomized = len(participants) + unread.randomized
        yield FlowCount("screening", "randomized", None, None, randomized)
    if unread.randomized:
        yield FlowCount("selection", "read", None, None, len(participants))
        yield FlowCount("selection", "left_out", None, None, unread.randomized)


def _most_first(count: tuple[str | None, int]) -> tuple[bool, int, str]:
    reason, n = count
    return reason is None, -n, key(reason)


def _counts(
    partition: str, places: list[Place], arm: Integers, names: Sequence[str]
) -> Iterator[FlowCount]:
    """A row for each arm and for all, of each category and reason that anyone has."""
    spellings = common_spellings(map(itemgetter(1), places))
    totals, by_arm = Counter[Place](), Counter[tuple[Place, int]]()
    for ((category, reason), place), n in Counter(zip(places, arm.tolist(), strict=True)).items():
        totals[category, spellings[reason]] += n
        by_arm[(category, spellings[reason]), place] += n
    for category in labels_of(partition):
        reasons = [(reason, n) for (own, reason), n in totals.items() if own == category]
        for reason, total in sorted(reasons, key=_most_first):
            for place, name in enumerate(names):
                yield FlowCount(
                    partition, category, reason, name, by_arm[(category, reason), place]
                )
            yield FlowCount(partition, category, reason, None, total)


def common_spellings(texts: Iterable[str | None]) -> dict[str | None, str | None]:
    """Those that differ only in case, spacing or apostrophes are one, in the commonest form."""
    counts, forms = Counter(filter(None, texts)), dict[str, str]()
    keys = {text: key(text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'") for text in counts}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        forms.setdefault(keys[text], text)
    return {None: None, "": None, **{text: forms[keys[text]] for text in counts}}
