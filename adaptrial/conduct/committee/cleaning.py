"""What a data cut lacks. Nothing here reads an arm, so it is for those who are blinded."""

from collections.abc import Iterator

import numpy as np

from adaptrial.base.errors import DataError
from adaptrial.conduct.commands.look import Look
from adaptrial.conduct.committee.cut_rules import AssessmentsCut, EndpointCut, TimesCut
from adaptrial.conduct.committee.cut_view import CutView
from adaptrial.conduct.committee.harms import undated_reports
from adaptrial.conduct.committee.receipts import Cut, Query
from adaptrial.conduct.storage.records import Participant
from adaptrial.data.follow_up import is_acted_on
from adaptrial.engine.scheduler import FOLLOWED_UP
from adaptrial.models.outcome.settings import DAYS

SELECTIVE = 0.01  # the p-value below which dates are taken to go with the outcomes


def receipt_of_cut(view: CutView) -> Cut:
    counts, index = view.counts, Look(final=False).index(view)
    of_outcomes = (q for own in view.rules.endpoints.values() for q in _queries(view, own))
    return Cut(
        as_of=view.rules.cut.date,
        look=None if index is None else index + 1,
        randomized=counts.randomized,
        outcomes=counts.outcomes,
        events=counts.events if view.protocol.schedule.by == "events" else None,
        queries=(*of_outcomes, *undated_reports(view)),
        head=view.last.hash,
    )


def _queries(view: CutView, endpoint: EndpointCut) -> Iterator[Query]:
    for place, row in enumerate(view.rows):
        participant = view.everyone[row]
        if problem := _problem(endpoint, participant, len(view.rows) - place - 1):
            yield Query(participant.name, endpoint.name, problem)


def _problem(endpoint: EndpointCut, participant: Participant, followed_by: int) -> str | None:
    is_due = isinstance(endpoint, TimesCut) or _is_due(endpoint, participant, followed_by)
    if is_due and endpoint.is_undated(participant):
        return "undated"
    if participant.withdrawn:
        return None
    if endpoint.recorded(participant).outcome_entry is None:
        return "overdue" if is_due else None
    return "stale" if isinstance(endpoint, TimesCut) and _is_stale(endpoint, participant) else None


def _is_due(endpoint: EndpointCut, participant: Participant, followed_by: int) -> bool:
    """By the protocol's delay or lag."""
    view, rules = endpoint.view, endpoint.rules
    if not view.schedule.delay:
        return followed_by >= view.schedule.lag
    delay = view.schedule.delay * DAYS[view.outcome.unit or "days"]
    return rules.day_enrolled(participant) + delay < rules.day + 1


def _is_stale(endpoint: TimesCut, participant: Participant) -> bool:
    values, planned = endpoint.recorded(participant).values, endpoint.view.schedule.follow_up
    if values["event"] == 1 or float(values["time"] or 0) >= FOLLOWED_UP * (planned or np.inf):
        return False
    return endpoint.can_date(participant) and endpoint.span(participant)[1] < endpoint.rules.day - 1


def check_dated_alike(view: CutView) -> None:
    """Of outcomes entered since the cut was frozen, only those with dates can count.

    That would bias the look if having a date goes with the outcome, as when only deaths have one.
    """
    for name, endpoint in view.rules.endpoints.items():
        if not (isinstance(endpoint, AssessmentsCut) and is_acted_on(view.protocol, name)):
            continue
        counted, undated = _entered_since(view, endpoint)
        if counted and undated and _p_value(counted, undated) < SELECTIVE:
            raise DataError(
                f"{name}: of the outcomes entered since the data cut was frozen, the "
                f"{len(counted):,} that have dates differ from the {len(undated):,} that have "
                "none, so counting only the former would bias the look. Record the others' dates "
                "too. This lists them: adaptrial trial cut"
            )


def _p_value(one: list[float], other: list[float]) -> float:
    from scipy.stats import mannwhitneyu  # which is slow to import, and seldom needed

    return float(mannwhitneyu(one, other).pvalue)


def _entered_since(view: CutView, endpoint: AssessmentsCut) -> tuple[list[float], list[float]]:
    """The outcomes that count by their dates, and those that were due and have no date."""
    counted, undated = list[float](), list[float]()
    is_since = endpoint.outcome_entries()[view.rows] >= view.rules.cut.entry
    for place in np.flatnonzero(is_since).tolist():
        participant = view.everyone[view.rows[place]]
        values = endpoint.recorded(participant).values
        if endpoint.record_of(participant).outcome_entry:
            counted.append(float(values["outcome"] or 0))
        elif _problem(endpoint, participant, len(view.rows) - place - 1) == "undated":
            undated.append(float(values["outcome"] or 0))
    return counted, undated
