"""How many participants had each adverse event, and each protocol deviation."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from adaptrial.analysis.disposition.flow import common_spellings
from adaptrial.analysis.disposition.membership import AnalysisSet
from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.disposition import SEVERITIES, AdverseEvent, Disposition
from adaptrial.base.prose import counted, key
from adaptrial.estimators.intervals.arm_summary import WeightedArmSummary
from adaptrial.estimators.intervals.score import contrast_fit
from adaptrial.models.outcome.measure import Measure, Variance
from adaptrial.protocol import Protocol

Kind = TypeVar("Kind", bound=Hashable)


class EventKind(NamedTuple):
    category: str  # "any", "serious", "severity", "serious_term", "organ_class" or "term"
    severity: str | None = None
    organ_class: str | None = None
    term: str | None = None
    serious_term: str | None = None  # apart, so that selecting a term counts nobody twice


class Incidence(NamedTuple):
    arm: str | None  # None for all arms together
    at_risk: int
    participants: int  # who had at least one
    share: float
    events: int


class RiskDifference(NamedTuple):
    versus: str | None = None
    difference: float = math.nan
    lower: float = math.nan
    upper: float = math.nan


ADVERSE_EVENT_COLUMNS = [*EventKind._fields, *Incidence._fields, *RiskDifference._fields]
DEVIATION_COLUMNS = ["category", "deviation", "major", *Incidence._fields]


def _tally(
    events: Mapping[Kind, list[int]],
    arm: Integers,
    names: Sequence[str],
    counted_under: Mapping[Kind, list[int]] | None = None,
) -> dict[Kind, list[Incidence]]:
    """By kind, on each named arm and then on all. Each event is given as its participant's row.

    Whoever had one counts under its kind, unless `counted_under` says who does.
    """
    sizes = np.bincount(arm, minlength=len(names)).tolist()

    def incidence(name: str | None, size: int, n: int, count: int) -> Incidence:
        return Incidence(name, size, n, n / size if size else math.nan, count)

    def rows(happened: list[int], whose: list[int]) -> list[Incidence]:
        people = list(set(whose))
        had, count = (
            np.bincount(arm[r], minlength=len(names)).tolist() for r in (people, happened)
        )
        by_arm = [incidence(name, sizes[k], had[k], count[k]) for k, name in enumerate(names)]
        return [*by_arm, incidence(None, len(arm), len(people), len(happened))]

    found = {kind: rows(own, (counted_under or {}).get(kind, own)) for kind, own in events.items()}
    return defaultdict(lambda: rows([], []), found)


def _emergent(members: Iterable[Disposition]) -> list[tuple[int, AdverseEvent]]:
    """With their rows: all but those known to have begun before the day of first treatment."""
    return [
        (row, each)
        for row, own in enumerate(members)
        for each in own.adverse_events
        if each.onset is None
        or own.first_treated is None
        or each.onset >= math.floor(own.first_treated)
    ]


def adverse_event_rows(
    protocol: Protocol, dispositions: Sequence[Disposition], safety: AnalysisSet, is_pooled: bool
) -> tuple[tuple[object, ...], ...]:
    """With `ADVERSE_EVENT_COLUMNS`. There are none unless the data have an adverse event."""
    every = [event for own in dispositions for event in own.adverse_events]
    if not every:
        return ()
    terms, classes = common_spellings(event.term for event in every), _classes_by_term(every)
    has_classes = any(classes.values())

    def kinds_of(term: str | None, is_serious: bool | None) -> Iterator[EventKind]:
        organ_class = next(iter(classes[term]), None)
        yield EventKind("any")
        if is_serious:
            yield EventKind("serious")
            yield EventKind("serious_term", None, organ_class, None, term)
        if has_classes:
            yield EventKind("organ_class", None, organ_class)
        yield EventKind("term", None, organ_class, term)

    alike = defaultdict[tuple[str, bool | None, str | None], list[int]](list)
    for row, event in _emergent(compress(dispositions, safety.members.tolist())):
        alike[event.term, event.is_serious, event.severity].append(row)
    events = defaultdict[EventKind, list[int]](list)
    for (term, is_serious, severity), rows in alike.items():
        for kind in (*kinds_of(terms[term], is_serious), EventKind("severity", severity)):
            events[kind] += rows
    names = () if is_pooled else protocol.arm_names
    tally = _tally(events, safety.arm[safety.members], names, _by_worst_severity(events))
    kinds = _in_order(tally, every)
    table = [tally[kind] for kind in kinds]
    compared = {} if is_pooled else _risk_differences(protocol, table)
    return tuple(
        (*kind, *own, *compared.get((line, place), RiskDifference()))
        for line, kind in enumerate(kinds)
        for place, own in enumerate(table[line])
    )


def _by_worst_severity(events: Mapping[EventKind, list[int]]) -> dict[EventKind, list[int]]:
    found, worse = {}, set[int]()
    grades = (kind for kind in events if kind.category == "severity")
    for kind in sorted(grades, key=_grade, reverse=True):
        found[kind] = list(set(events[kind]) - worse)
        worse.update(events[kind])
    return found


def _classes_by_term(events: Sequence[AdverseEvent]) -> dict[str | None, list[str]]:
    """Those that its events state, with the commonest first. They all count under that one."""
    terms = common_spellings(event.term for event in events)
    classes = common_spellings(event.organ_class for event in events)
    counts = {term: Counter[str]() for term in terms.values()}
    for (term, organ_class), n in Counter(map(attrgetter("term", "organ_class"), events)).items():
        if stated := classes[organ_class]:
            counts[terms[term]][stated] += n
    return {
        term: sorted(sorted(own, key=key), key=own.__getitem__, reverse=True)
        for term, own in counts.items()
    }


def _class_notes(events: Sequence[AdverseEvent]) -> Iterator[str]:
    terms, classes = common_spellings(event.term for event in events), _classes_by_term(events)
    if blank := sum(not each.organ_class and bool(classes[terms[each.term]]) for each in events):
        yield f"Given the organ class of others with the same term: {counted(blank, 'event')}."
    if torn := sum(len(own) > 1 for own in classes.values()):
        yield (
            f"Counted whole under the commonest of several organ classes: {counted(torn, 'term')}."
        )


def _grade(kind: EventKind) -> int:
    """A severity that is not recorded is nobody's worst, unless they have no other."""
    return SEVERITIES.index(kind.severity) if kind.severity else -1


def _in_order(
    tally: Mapping[EventKind, list[Incidence]], every: Sequence[AdverseEvent]
) -> list[EventKind]:
    """The most frequent organ class first, each followed by its terms. A count of serious events
    is given only if the data tell of seriousness, as 0 would otherwise mislead."""
    sizes = {kind: rows[-1].participants for kind, rows in tally.items()}

    def place(kind: EventKind) -> tuple[object, ...]:
        of_class = sizes.get(EventKind("organ_class", None, kind.organ_class), 0)
        own = kind.category == "term", -sizes[kind], key(kind.term or kind.serious_term)
        return kind.organ_class is None, -of_class, key(kind.organ_class), *own

    kinds = [EventKind("any")]
    if any(event.is_serious is not None for event in every):
        kinds.append(EventKind("serious"))
    if any(event.severity for event in every):
        grades = (EventKind("severity", severity) for severity in (*SEVERITIES, None))
        kinds += filter(sizes.__contains__, grades)
    for listed in (("serious_term",), ("organ_class", "term")):
        kinds += sorted((kind for kind in sizes if kind.category in listed), key=place)
    return kinds


def _risk_differences(
    protocol: Protocol, table: Sequence[Sequence[Incidence]]
) -> dict[tuple[int, int], RiskDifference]:
    """By line and arm, with Mee's score interval. None without one comparator."""
    if len({versus for _, versus in protocol.contrasts}) != 1:
        return {}
    size = np.array([own.at_risk for own in table[0]], float)
    count = np.array([[own.participants for own in line] for line in table], float).T
    measure, found = Measure(("mean", "difference"), (0.0, 1.0), Variance.BINOMIAL), {}
    for arm, versus in protocol.contrasts:
        if size[arm] and size[versus]:
            summaries = (_summary(count[k], size[k]) for k in (arm, versus))
            fit = contrast_fit(measure, next(summaries), next(summaries), "difference")
            for line, own in enumerate(fit.summarize(1 - protocol.analysis.level)[:, 0].T.tolist()):
                found[line, arm] = RiskDifference(protocol.arm_names[versus], *own)
    return found


def _summary(count: Floats, size: float) -> WeightedArmSummary:
    """Unweighted, with each line of the table as a trial."""
    risk, one = count[None] / size, np.ones((1, len(count)))
    variance = risk * (1 - risk) * size / max(size - 1, 1)
    return WeightedArmSummary(
        one, risk, one / size, one * size, risk, variance, one * (size - 1), one, 0 * one, 0 * one
    )


def adverse_event_notes(dispositions: Sequence[Disposition], safety: AnalysisSet) -> Iterator[str]:
    """On the events that the table leaves out, or may place wrongly."""
    members = list(compress(dispositions, safety.members.tolist()))
    events = _emergent(members)
    of_members = sum(len(own.adverse_events) for own in members)
    outside = sum(len(own.adverse_events) for own in dispositions) - of_members
    undated = sum(
        event.onset is None or members[row].first_treated is None for row, event in events
    )
    ungraded = sum(event.is_serious is None for _, event in events)
    if outside:
        yield f"Left out: {counted(outside, 'event')} of participants outside the safety set."
    if earlier := of_members - len(events):
        yield f"Left out: {counted(earlier, 'event')} that began before the first treatment."
    if undated:
        yield (
            "Counted as treatment-emergent, for want of a date of onset or of first treatment: "
            f"{counted(undated, 'event')}."
        )
    if ungraded:
        yield f"Seriousness is not recorded for {counted(ungraded, 'event')}."
    yield from _class_notes([event for own in dispositions for event in own.adverse_events])


def deviation_rows(
    dispositions: Sequence[Disposition], arm: Integers, names: Sequence[str]
) -> tuple[tuple[object, ...], ...]:
    """With `DEVIATION_COLUMNS`, by arm as randomized. There are none unless the data have one."""
    if not any(own.deviations for own in dispositions):
        return ()
    texts = common_spellings(one.description for own in dispositions for one in own.deviations)
    overall, major = ("any", None, None), ("major", None, True)

    events = defaultdict[tuple[str, str | None, bool | None], list[int]](list)
    for row, own in enumerate(dispositions):
        for one in own.deviations:
            events[overall].append(row)
            events["deviation", texts[one.description], one.is_major].append(row)
            if one.is_major:
                events[major].append(row)
    tally = _tally(events, arm, names)
    listed = [kind for kind in tally if kind[0] == "deviation"]
    listed.sort(key=lambda kind: (not kind[2], -tally[kind][-1].participants, key(kind[1])))
    return tuple((*kind, *own) for kind in (overall, major, *listed) for own in tally[kind])
