"""How many participants had each adverse event, and each protocol deviation."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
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

# Of one participant: the kinds under which they count, and the kinds of each of their events.
Counted = tuple[Iterable[Kind], Iterable[Kind]]


def _tally(
    each: Iterable[Counted[Kind]], arm: Integers, names: Sequence[str]
) -> dict[Kind, list[Incidence]]:
    """By kind, on each named arm and then on all."""
    participants, events = (
        defaultdict[Kind, Counter[int]](Counter),
        defaultdict[Kind, Counter[int]](Counter),
    )
    for (own, happened), place in zip(each, arm.tolist(), strict=True):
        for counts, kinds in ((participants, own), (events, happened)):
            for kind in kinds:
                counts[kind][place] += 1
    sizes = np.bincount(arm, minlength=len(names)).tolist()

    def incidence(name: str | None, size: int, n: int, count: int) -> Incidence:
        return Incidence(name, size, n, n / size if size else math.nan, count)

    def rows(had: Counter[int], count: Counter[int]) -> list[Incidence]:
        by_arm = [incidence(name, sizes[k], had[k], count[k]) for k, name in enumerate(names)]
        return [*by_arm, incidence(None, len(arm), had.total(), count.total())]

    kinds = dict.fromkeys([*participants, *events])
    found = {kind: rows(participants[kind], events[kind]) for kind in kinds}
    return defaultdict(lambda: rows(Counter(), Counter()), found)


def _emergent(own: Disposition) -> list[AdverseEvent]:
    """An event is left out only if it is known to have begun before the day of first treatment."""
    start = -math.inf if own.first_treated is None else math.floor(own.first_treated)
    return [each for each in own.adverse_events if each.onset is None or each.onset >= start]


def adverse_event_rows(
    protocol: Protocol, dispositions: Sequence[Disposition], safety: AnalysisSet, is_pooled: bool
) -> tuple[tuple[object, ...], ...]:
    """With `ADVERSE_EVENT_COLUMNS`. There are none unless the data have an adverse event."""
    every = [event for own in dispositions for event in own.adverse_events]
    if not every:
        return ()
    terms, classes = common_spellings(event.term for event in every), _classes_by_term(every)
    has_classes = any(classes.values())

    def kinds_of(event: AdverseEvent) -> Iterator[EventKind]:
        organ_class = next(iter(classes[terms[event.term]]), None)
        yield EventKind("any")
        if event.is_serious:
            yield EventKind("serious")
            yield EventKind("serious_term", None, organ_class, None, terms[event.term])
        if has_classes:
            yield EventKind("organ_class", None, organ_class)
        yield EventKind("term", None, organ_class, terms[event.term])

    def counted_as(events: list[AdverseEvent]) -> Counted[EventKind]:
        kinds = [kind for event in events for kind in kinds_of(event)]
        grades = [EventKind("severity", event.severity) for event in events]
        return [*set(kinds), *sorted(grades, key=_grade)[-1:]], [*kinds, *grades]

    rows = np.flatnonzero(safety.members)
    each = (counted_as(_emergent(dispositions[row])) for row in rows.tolist())
    tally = _tally(each, safety.arm[rows], () if is_pooled else protocol.arm_names)
    kinds = _in_order(tally, every)
    table = [tally[kind] for kind in kinds]
    compared = {} if is_pooled else _risk_differences(protocol, table)
    return tuple(
        (*kind, *own, *compared.get((line, place), RiskDifference()))
        for line, kind in enumerate(kinds)
        for place, own in enumerate(table[line])
    )


def _classes_by_term(events: Sequence[AdverseEvent]) -> dict[str | None, list[str]]:
    """Those that its events state, with the commonest first. They all count under that one."""
    terms = common_spellings(event.term for event in events)
    classes = common_spellings(event.organ_class for event in events)
    counts = {term: Counter[str]() for term in terms.values()}
    for event in events:
        if stated := classes[event.organ_class]:
            counts[terms[event.term]][stated] += 1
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
    members = [own for own, is_in in zip(dispositions, safety.members, strict=True) if is_in]
    events = [(event, own) for own in members for event in _emergent(own)]
    of_members = sum(len(own.adverse_events) for own in members)
    outside = sum(len(own.adverse_events) for own in dispositions) - of_members
    undated = sum(event.onset is None or own.first_treated is None for event, own in events)
    ungraded = sum(event.is_serious is None for event, _ in events)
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

    def counted_as(own: Disposition) -> Counted[tuple[str, str | None, bool | None]]:
        kinds: list[tuple[str, str | None, bool | None]] = []
        for one in own.deviations:
            kinds += [overall, ("deviation", texts[one.description], one.is_major)]
            if one.is_major:
                kinds.append(major)
        return set(kinds), kinds

    tally = _tally(map(counted_as, dispositions), arm, names)
    listed = [kind for kind in tally if kind[0] == "deviation"]
    listed.sort(key=lambda kind: (not kind[2], -tally[kind][-1].participants, key(kind[1])))
    return tuple((*kind, *own) for kind in (overall, major, *listed) for own in tally[kind])
