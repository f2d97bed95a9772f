"""What the entries about one participant share: finding them, and keeping the counts."""

import math
from collections.abc import Collection, Iterable
from itertools import repeat
from typing import TYPE_CHECKING

from adaptrial.base.disposition import OCCURRENCES
from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import counted, listing
from adaptrial.conduct.storage.records import (
    Counts,
    Design,
    EndpointCounts,
    Participant,
    TimesAwaited,
    Values,
)
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.engine.scheduler import FOLLOWED_UP

if TYPE_CHECKING:
    from adaptrial.protocol import Protocol

LOST = (
    "was randomized in an entry that was lost, so the ledger takes nothing more about them. Leave "
    "them out, and report them apart. Their arm is on their receipt."
)
FORBIDDEN = (
    "forbids the use of their data, so the ledger takes no more. If that was entered by mistake: "
    "adaptrial trial retract"
)
UNDATED = "yes"  # in a disposition, in the place of a date
_OUTCOME_COLUMNS = frozenset(("outcome", "exposure", "time", "event"))


def find(ledger: LedgerView, name: str) -> Participant:
    participant = ledger.named(name)
    if participant is None:
        problem = LOST if is_lost(ledger, name) else "has not been randomized. Check the spelling."
        raise LedgerError(f"participant {name!r} {problem}")
    return participant


def is_lost(ledger: LedgerView, name: str) -> bool:
    """Whether a recovery named them as someone whose assignment was lost."""
    lost = ledger.state.lost
    return lost is not None and ledger.codes.participant(name) in lost


def check_given(participant: str, values: Values, covariates: Iterable[str], why: str) -> None:
    if absent := [name for name in covariates if values.get(name) is None]:
        remedy = f"Give that, as in --covariate {absent[0]}=..."
        raise LedgerError(f"participant {participant!r} needs {listing(absent)}, {why}. {remedy}")


def has_outcome(values: Values) -> bool:
    return values.get("outcome", values.get("event")) is not None


def has_happened(disposition: Values, name: str) -> bool:
    """Someone who has been found is not lost."""
    return name in disposition and not (name == "lost" and "found" in disposition)


def recounted(
    counts: Counts, before: Participant | None, after: Participant, draws: int = 0
) -> Counts:
    """With a participant's new version in place of the old, after so many more random draws."""
    return exchanged(counts, [before] if before else [], [after], draws)


def exchanged(
    counts: Counts, gone: Collection[Participant], come: Collection[Participant], draws: int = 0
) -> Counts:
    """Without some participants' versions, and with others. Further endpoints stay as they were."""
    forms = {name: list(pair) for name, pair in counts.forms.items()}
    outcomes, events = counts.outcomes, counts.events
    withdrawn, awaited, times = counts.withdrawn, counts.awaited, counts.times_awaited
    for participant, sign in (*zip(gone, repeat(-1)), *zip(come, repeat(1))):
        values = participant.values
        is_known, event = has_outcome(values), values.get("event")
        if is_known:
            outcomes += sign
        if event == 1:
            events += sign
        if participant.withdrawn:
            withdrawn += sign
        elif not is_known or event == 0:
            awaited += sign
        if times and _is_unfinished(participant, times.follow_up):
            times = times._replace(unfinished=times.unfinished + sign)
        for name, form in _forms(values).items():
            forms.setdefault(name, [0, 0])[form] += sign
    return Counts(
        randomized=counts.randomized + len(come) - len(gone),
        draws=counts.draws + draws,
        outcomes=outcomes,
        events=events,
        withdrawn=withdrawn,
        awaited=awaited,
        forms=forms,
        now=counts.now,
        time=counts.time,
        times_awaited=times,
        further=counts.further,
        dispositions=_dispositions(counts.dispositions, gone, come),
    )


def _dispositions(
    counts: dict[str, int] | None, gone: Iterable[Participant], come: Iterable[Participant]
) -> dict[str, int] | None:
    old, new = ([p.disposition for p in each if p.disposition] for each in (gone, come))
    if old == new:
        return counts
    totals = {
        name: (counts or {}).get(name, 0)
        + sum(has_happened(each, name) for each in new)
        - sum(has_happened(each, name) for each in old)
        for name in OCCURRENCES
    }
    return {name: count for name, count in totals.items() if count} or None


def altered(ledger: LedgerView, before: Participant, after: Participant) -> Counts:
    """Once a participant's outcomes have changed, or they have withdrawn."""
    counts = recounted(ledger.counts, before, after)
    return _with_further(counts, ledger.state.design, [(before, -1), (after, 1)])


def counted_under(design: Design, ledger: LedgerView) -> Counts:
    """With the further endpoints counted afresh, as an amendment may change the follow-up."""
    participants = ledger.in_memory().participants.values() if design.further else ()
    counts = ledger.counts._replace(further=None)
    return _with_further(counts, design, ((each, 1) for each in participants))


def _with_further(
    counts: Counts, design: Design, changes: Iterable[tuple[Participant, int]]
) -> Counts:
    """Each participant is added, or with −1 taken away."""
    if design.further is None:
        return counts
    totals, planned = dict(counts.further or {}), design.further.follow_up
    planned = math.inf if planned is None else planned
    for participant, sign in changes:
        for name, (values, _) in (participant.further or {}).items():
            is_known = has_outcome(values)
            is_over = is_known and (values.get("event") is None or _is_followed(values, planned))
            old = totals.get(name, EndpointCounts())
            totals[name] = EndpointCounts(
                outcomes=old.outcomes + sign * is_known,
                events=old.events + sign * (values.get("event") == 1),
                exposures=old.exposures + sign * (is_known and values.get("exposure") is not None),
                finished=old.finished + sign * (is_over and not participant.withdrawn),
            )
    return counts._replace(further=totals or None)


def times_awaited(ledger: LedgerView, protocol: "Protocol") -> TimesAwaited | None:
    """Counted afresh. None unless the primary endpoint is a time to an event."""
    if not (planned := protocol.outcome.follow_up.time_limit(protocol.schedule)):
        return None
    participants = ledger.in_memory().participants.values()
    return TimesAwaited(planned, sum(_is_unfinished(each, planned) for each in participants))


def _is_unfinished(participant: Participant, follow_up: float) -> bool:
    return not (_is_followed(participant.values, follow_up) or participant.withdrawn)


def _is_followed(values: Values, follow_up: float) -> bool:
    """To the event, or for so long."""
    return values.get("event") == 1 or float(values.get("time") or 0) >= FOLLOWED_UP * follow_up


def _forms(values: Values) -> dict[str, bool]:
    """Whether each covariate is text, and whether an outcome has an exposure."""
    forms = {}
    for name in sorted(values):
        if values[name] is not None and name not in _OUTCOME_COLUMNS:
            forms[name] = isinstance(values[name], str)
    if values.get("outcome") is not None:
        forms["exposure"] = values.get("exposure") is not None
    return forms


def check_forms(ledger: LedgerView) -> None:
    """After a whole command, so that one file can correct a column throughout."""
    for name, own in (ledger.counts.further or {}).items():
        _check_exposures(own.outcomes - own.exposures, own.exposures, f"the exposure of {name}")
    for name, (without, having) in ledger.counts.forms.items():
        if name == "exposure":
            _check_exposures(without, having, "the exposure")
        if without and having and ledger.state.design.covariates.get(name) is False:
            raise LedgerError(
                f"{name} would be a number for {counted(without, 'participant')}, and a category "
                f"for {having:,}. Correct the ones that are wrong, all in one record."
            )


def _check_exposures(without: int, having: int, what: str) -> None:
    if without and having:
        raise LedgerError(
            f"{what} would be known for {counted(having, 'count')}, and not for {without:,}. Give "
            "every count its exposure."
        )
