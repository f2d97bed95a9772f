"""What the entries about one participant share: finding them, and keeping the counts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import counted, listing
from adaptrial.conduct.storage.records import Counts, Participant, TimesAwaited, Values
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.engine.scheduler import FOLLOWED_UP

if TYPE_CHECKING:
    from adaptrial.protocol import Protocol

LOST = (
    "was randomized in an entry that was lost, so the ledger takes nothing more about them. Leave "
    "them out, and report them apart. Their arm is on their receipt."
)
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


def recounted(
    counts: Counts, before: Participant | None, after: Participant, draws: int = 0
) -> Counts:
    """With a participant's new version in place of the old, after so many more random draws."""
    forms = {name: list(pair) for name, pair in counts.forms.items()}
    outcomes, events = counts.outcomes, counts.events
    withdrawn, awaited, times = counts.withdrawn, counts.awaited, counts.times_awaited
    for participant, sign in ((before, -1), (after, 1)):
        if participant is None:
            continue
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
        randomized=counts.randomized + 1 if before is None else counts.randomized,
        draws=counts.draws + draws,
        outcomes=outcomes,
        events=events,
        withdrawn=withdrawn,
        awaited=awaited,
        forms=forms,
        now=counts.now,
        time=counts.time,
        times_awaited=times,
    )


def times_awaited(ledger: LedgerView, protocol: "Protocol") -> TimesAwaited | None:
    """Counted afresh. None unless the primary endpoint is a time to an event."""
    if not (protocol.outcome.follow_up.accrues and (planned := protocol.schedule.follow_up)):
        return None
    participants = ledger.in_memory().participants.values()
    return TimesAwaited(planned, sum(_is_unfinished(each, planned) for each in participants))


def _is_unfinished(participant: Participant, follow_up: float) -> bool:
    values = participant.values
    is_over = values.get("event") == 1 or float(values.get("time") or 0) >= FOLLOWED_UP * follow_up
    return not (is_over or participant.withdrawn)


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
    for name, (without, having) in ledger.counts.forms.items():
        if without and having and name == "exposure":
            raise LedgerError(
                f"the exposure would be known for {counted(having, 'count')}, and not for "
                f"{without:,}. Give every count its exposure."
            )
        if without and having and ledger.state.design.covariates.get(name) is False:
            raise LedgerError(
                f"{name} would be a number for {counted(without, 'participant')}, and a category "
                f"for {having:,}. Correct the ones that are wrong, all in one record."
            )
