"""The commands by which a trial is monitored: its looks, and its committee's cuts and decisions."""

import gc
from typing import Annotated

from typer import Argument, Option

from adaptrial.base.errors import InputError
from adaptrial.base.garbage import collection_paused
from adaptrial.cli.coding import LedgerCoding
from adaptrial.cli.groups import command
from adaptrial.cli.options import AsJson, Checks, Final, show
from adaptrial.cli.outputs import Outputs
from adaptrial.cli.trial.group import app
from adaptrial.cli.trial.options import Close, Ledger, Reason, Unfitted

CutDate = Annotated[
    str | None,
    Option(metavar="DATE", help="The data cut's last day. By default the frozen one's, or today."),
]
Keep = Annotated[list[str] | None, Option(help="An arm that the look closed. May be repeated.")]
Stop = Annotated[bool, Option("--stop", help="End the trial.")]


@command(app)
def appoint(*, ledger: Unfitted, reason: Reason, as_json: AsJson = False) -> None:
    """Give a trial that is under way a data monitoring committee."""
    show(ledger.open().appoint(reason=reason), as_json)


@command(app)
def cut(*, ledger: Ledger, as_of: CutDate = None, as_json: AsJson = False) -> None:
    """Freeze a data cut for the committee, and list what needs cleaning. It is blinded."""
    show(ledger.open().cut(as_of), as_json)


@command(app)
def look(
    *,
    ledger: Ledger,
    final: Final = False,
    as_of: CutDate = None,
    coding: LedgerCoding,
    checks: Checks,
    outputs: Outputs,
) -> None:
    """Conduct the interim or final analysis that is due. It unblinds, and is logged.

    With a committee, its result is only a recommendation.
    """
    outputs.check([ledger.path])
    coding.check(checks, outputs)
    with collection_paused():
        coding.deliver(ledger.open().look(final=final, as_of=as_of), checks, outputs)
        gc.freeze()  # as the process is about to end


@command(app)
def decode(*, ledger: Unfitted, as_json: AsJson = False) -> None:
    """Show which arm each code of a coded report stands for. It unblinds, and is logged."""
    show(ledger.open().decode(), as_json)


@command(app)
def decide(
    *,
    ledger: Ledger,
    accept: Annotated[bool, Option("--accept", help="Follow the recommendation.")] = False,
    go_on: Annotated[bool, Option("--continue", help="Go on, whatever it was.")] = False,
    stop: Stop = False,
    reason: Annotated[str | None, Option(help="Why, unless it is simply accepted.")] = None,
    keep: Keep = None,
    close: Close = None,
    date: Annotated[str | None, Option(help="The day of the meeting. By default today.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record the committee's decision on the recommendation, and put it in force."""
    if accept + go_on + stop != 1:
        raise InputError("give one of --accept, --continue and --stop.")
    receipt = ledger.open().decide(
        accept=None if stop else accept,
        reason=reason,
        keep=keep or (),
        close=close or (),
        stop=stop,
        date=date,
    )
    show(receipt, as_json)


@command(app, "redate-meeting")
def redate_meeting(
    *,
    ledger: Unfitted,
    date: Annotated[str, Argument(metavar="DATE", help="The true day of the meeting.")],
    reason: Reason,
    meeting: Annotated[int | None, Option(help="Its number. By default the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Correct the date of a meeting whose decision is recorded."""
    show(ledger.open().redate_meeting(date, reason=reason, meeting=meeting), as_json)


@command(app)
def defer(*, ledger: Ledger, reason: Reason, as_json: AsJson = False) -> None:
    """Go on randomizing while a look is due."""
    show(ledger.open().defer(reason=reason), as_json)


@command(app)
def overrule(
    *,
    ledger: Unfitted,
    reason: Reason,
    keep: Keep = None,
    close: Close = None,
    stop: Stop = False,
    as_json: AsJson = False,
) -> None:
    """Depart from the decision rules. By default it sets the latest look's verdicts aside."""
    trial = ledger.open()
    show(trial.overrule(reason=reason, keep=keep or (), close=close or (), stop=stop), as_json)
