"""The commands for what happens to participants, apart from their assignments and outcomes."""

from typing import Annotated

from typer import Argument, Option

from adaptrial.base.disposition import AS_ASSIGNED
from adaptrial.cli.groups import command
from adaptrial.cli.options import AsJson, show
from adaptrial.cli.trial.group import app
from adaptrial.cli.trial.options import Ledger, Reason, When

Who = Annotated[str, Argument(metavar="PARTICIPANT")]
Why = Annotated[str | None, Option(help="Why. Reports count the participants by reason.")]
Correction = Annotated[str | None, Option(help="Why an earlier entry changes, if one does.")]


@command(app)
def screen_out(
    *,
    ledger: Ledger,
    reason: Annotated[str, Argument(metavar="REASON")],
    excluded: Annotated[int, Argument(metavar="COUNT", help="On that date, or else so far.")],
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record how many were screened and not randomized, for one reason."""
    done = ledger.open().screen_out(reason, excluded, date=date, correction=correction)
    show(done, as_json)


@command(app)
def treat(
    *,
    ledger: Ledger,
    participant: Who,
    received: Annotated[str, Option(help="An arm, or none.")] = AS_ASSIGNED,
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record the treatment that a participant received. It does not unblind."""
    done = ledger.open().treat(participant, received, date=date, correction=correction)
    show(done, as_json)


@command(app)
def mark_in_error(
    *,
    ledger: Ledger,
    participant: Who,
    reason: Why = None,
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record that a participant was randomized in error. They are still followed."""
    done = ledger.open().mark_in_error(participant, reason=reason, date=date, correction=correction)
    show(done, as_json)


@command(app)
def discontinue(
    *,
    ledger: Ledger,
    participant: Who,
    reason: Why = None,
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record that a participant has discontinued treatment. They are still followed."""
    done = ledger.open().discontinue(participant, reason=reason, date=date, correction=correction)
    show(done, as_json)


@command(app)
def mark_lost(
    *,
    ledger: Ledger,
    participant: Who,
    reason: Why = None,
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record that a participant is lost to follow-up."""
    done = ledger.open().mark_lost(participant, reason=reason, date=date, correction=correction)
    show(done, as_json)


@command(app)
def mark_found(
    *,
    ledger: Ledger,
    participant: Who,
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record that a participant who was lost is followed again."""
    done = ledger.open().mark_found(participant, date=date, correction=correction)
    show(done, as_json)


@command(app)
def withdraw(
    *,
    ledger: Ledger,
    participant: Who,
    reason: Reason,
    date: When = None,
    as_json: AsJson = False,
) -> None:
    """Record that a participant has withdrawn from follow-up."""
    show(ledger.open().withdraw(participant, reason=reason, date=date), as_json)


@command(app)
def withdraw_consent(
    *,
    ledger: Ledger,
    participant: Who,
    forbid_data_use: Annotated[
        bool, Option("--forbid-data-use", help="Their data leave all later analyses.")
    ] = False,
    reason: Why = None,
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record that a participant has withdrawn their consent."""
    done = ledger.open().withdraw_consent(
        participant,
        forbid_data_use=forbid_data_use,
        reason=reason,
        date=date,
        correction=correction,
    )
    show(done, as_json)


@command(app)
def report_deviation(
    *,
    ledger: Ledger,
    participant: Who,
    deviation: Annotated[str, Argument(metavar="DEVIATION")],
    major: Annotated[
        bool, Option("--major/--minor", help="A major one leaves the per-protocol set.")
    ],
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record a protocol deviation."""
    done = ledger.open().report_deviation(
        participant, deviation, major=major, date=date, correction=correction
    )
    show(done, as_json)


@command(app)
def report_adverse_event(
    *,
    ledger: Ledger,
    participant: Who,
    term: Annotated[str, Argument(metavar="TERM")],
    organ_class: Annotated[str | None, Option(help="Its system organ class.")] = None,
    severity: Annotated[str | None, Option(help="Such as mild, or a grade from 1 to 5.")] = None,
    serious: Annotated[
        bool | None, Option("--serious/--not-serious", help="Whether it is serious.")
    ] = None,
    date: When = None,
    correction: Correction = None,
    as_json: AsJson = False,
) -> None:
    """Record an adverse event, with the date of its onset."""
    done = ledger.open().report_adverse_event(
        participant,
        term,
        organ_class=organ_class,
        severity=severity,
        serious=serious,
        date=date,
        correction=correction,
    )
    show(done, as_json)


@command(app)
def retract(
    *,
    ledger: Ledger,
    participant: Who,
    what: Annotated[
        str, Argument(metavar="WHAT", help="Such as lost, treatment or adverse_event.")
    ],
    reason: Reason,
    term: Annotated[str | None, Option(help="Which adverse event or deviation.")] = None,
    date: When = None,
    as_json: AsJson = False,
) -> None:
    """Retract a disposition, deviation or adverse event that was entered by mistake."""
    done = ledger.open().retract(participant, what, reason=reason, term=term, date=date)
    show(done, as_json)
