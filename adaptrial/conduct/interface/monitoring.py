"""The commands by which a trial is monitored: its looks, and its committee's cuts and decisions."""

import datetime
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from adaptrial.base.errors import InputError
from adaptrial.base.garbage import collection_paused
from adaptrial.base.prose import listing
from adaptrial.base.recipe import Recipe
from adaptrial.conduct.committee.receipts import Cut
from adaptrial.conduct.interface.base import check_anyone_randomized, listed, receipt_of
from adaptrial.conduct.interface.coding import Coding
from adaptrial.conduct.receipts import Receipt
from adaptrial.conduct.storage.writer import Writer

if TYPE_CHECKING:
    from adaptrial.analysis import Interim
    from adaptrial.conduct.committee.cut_view import CutView

IN_FORCE = "The decision is recorded, and in force."


class Monitoring(Coding):
    def appoint(self, *, reason: str) -> Receipt:
        """Give a trial that is under way a data monitoring committee, from now on.

        Each `look` is then a recommendation, which `decide` settles.

        Parameters
        ----------
        reason : str
            Why, for the audit trail.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.appoint import Appoint

        return self._add(Appoint(reason), "The trial has a committee.")

    def cut(self, as_of: str | datetime.date | None = None) -> Cut:
        """Freeze a data cut for the committee, and list what it lacks. It does not unblind.

        What is recorded later counts in the cut if its stated date lies there. Ask again to see
        what is still lacking.

        Parameters
        ----------
        as_of : str or date, optional
            The cut's last day. By default that of the cut which is frozen, or else today. Another
            day replaces that cut, unless a look has been computed on it.

        Returns
        -------
        Cut
        """
        from adaptrial.conduct.committee.cleaning import receipt_of_cut
        from adaptrial.conduct.committee.cut_view import CutView

        with self._writing() as writer:
            _freeze(writer, as_of)
            return receipt_of_cut(CutView.of(writer.ledger))

    @collection_paused()
    def look(self, *, final: bool = False, as_of: str | datetime.date | None = None) -> "Interim":
        """Conduct the analysis that is due, and put its decisions and allocation in force.

        With a committee it is a recommendation on the frozen data cut, and nothing comes into force
        until `decide`. With no look due, it describes the data and applies no rule. Either way it
        unblinds, and is logged.

        Parameters
        ----------
        final : bool, default False
            States that follow-up is over, and conducts the last look at once.
        as_of : str or date, optional
            With a committee, as for `cut`.

        Returns
        -------
        Interim
        """
        from adaptrial.analysis.interim import interim_of

        with self._writing() as writer:
            protocol, state = writer.ledger.protocol.as_planned, writer.ledger.state
            if as_of is not None or (state.committee and not state.has_ended):
                _freeze(writer, as_of)
                cut = _recommend(writer, final)
            else:
                cut = None
                _look(writer, final)
        with self._named():
            replayer = self._replayer(protocol, writer.ledger.last.number, None, cut=cut)
            run = replayer.minutes.on_cut(replayer).replay(None)
        return interim_of(run, Recipe("interim", protocol, {"as_of": None}, self))

    def decide(
        self,
        *,
        accept: bool | None = None,
        reason: str | None = None,
        keep: Iterable[str] = (),
        close: Iterable[str] = (),
        stop: bool = False,
        date: str | datetime.date | None = None,
    ) -> Receipt:
        """Record the committee's decision on the recommendation, and put it in force.

        The receipt does not tell what had been recommended.

        Parameters
        ----------
        accept : bool, optional
            True to follow the recommendation. False to continue, whatever it was. Give either this
            or `stop`.
        reason : str, optional
            Why, for the audit trail. Anything but a plain acceptance needs one.
        keep : iterable of str, default ()
            On continuing, the only arms to keep of those that the recommendation would close. By
            default all are kept.
        close : iterable of str, default ()
            Arms to close as well.
        stop : bool, default False
            Whether to end the trial, whatever the recommendation was.
        date : str or date, optional
            The day of the meeting. By default today. `redate_meeting` corrects it.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.cut import read_day
        from adaptrial.conduct.commands.decide import Decide

        keep, close = listed(keep), listed(close)
        if stop != (accept is None):
            raise InputError(
                "give one of --accept, --continue and --stop. In Python, that is accept=True, "
                "accept=False or stop=True."
            )
        _check_stop(stop, keep, close)
        if accept and keep:
            raise InputError("keep: departs from the recommendation, so it goes with --continue.")
        decision: Literal["accept", "continue", "stop"]
        decision = "stop" if stop else "accept" if accept else "continue"
        day = read_day(date, "date")
        done = f"{IN_FORCE} Its meeting is dated {day}."
        if date is None:
            done += " If it was on another day, correct that (adaptrial trial redate-meeting)."
        return self._add(Decide(decision, day, reason, keep, close), done)

    def redate_meeting(
        self, date: str | datetime.date, *, reason: str, meeting: int | None = None
    ) -> Receipt:
        """Correct the date of a meeting whose decision is recorded. The ledger keeps both dates.

        Parameters
        ----------
        date : str or date
            The true day of the meeting.
        reason : str
            Why, for the audit trail.
        meeting : int, optional
            Its number, counted from 1. By default the latest that has a decision.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.cut import read_day
        from adaptrial.conduct.commands.redate_meeting import RedateMeeting

        if meeting is not None and type(meeting) is not int:
            raise InputError(f"meeting: give its number, counted from 1 (got {meeting!r}).")
        with self._writing() as writer:
            day = read_day(date, "date")
            command = RedateMeeting.requested(writer.ledger, meeting, day, reason)
            was = command.result_in(writer.add(command)).was
        return receipt_of(writer.ledger, f"Meeting {command.meeting} is dated {day}, not {was}.")

    def defer(self, *, reason: str) -> Receipt:
        """Go on randomizing while a look is due, until the one after it is due too.

        Parameters
        ----------
        reason : str
            Why, for the audit trail.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.defer import Defer

        return self._add(Defer(reason), "Randomization may go on.")

    def overrule(
        self,
        *,
        reason: str,
        keep: Iterable[str] = (),
        close: Iterable[str] = (),
        stop: bool = False,
    ) -> Receipt:
        """Record a data monitoring committee's decision that departs from the rules.

        With none of `keep`, `close` and `stop`, it sets aside a committee's stop or else the latest
        look's decisions.

        Parameters
        ----------
        reason : str
            Why, for the audit trail.
        keep : iterable of str, default ()
            Arms to keep open, although the latest look closed them.
        close : iterable of str, default ()
            Arms to close.
        stop : bool, default False
            Whether to end the trial.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.overrule import Overrule

        command = Overrule(reason, listed(keep), listed(close), stop)
        _check_stop(stop, command.keep, command.close)
        with self._writing() as writer:
            before, after = writer.ledger.state, writer.add(command).state
        changes = zip(after.design.arms, before.status.arms, after.status.arms, strict=True)
        reopened = listing(arm for arm, old, new in changes if new == "active" != old)
        done = f"{IN_FORCE} Open again: {reopened}." if reopened else IN_FORCE
        return receipt_of(writer.ledger, done)


def _check_stop(stop: bool, keep: list[str], close: list[str]) -> None:
    if stop and (keep or close):
        raise InputError("stop: ends the whole trial. Drop it, or the arms to keep or close.")


def _freeze(writer: Writer, as_of: str | datetime.date | None) -> None:
    from adaptrial.conduct.commands.cut import Freeze, read_day

    day, state = read_day(as_of, "as_of"), writer.ledger.state
    cut = None if state.has_ended else state.frozen_cut
    if cut is None or (as_of is not None and day != cut.date):
        writer.add(Freeze(day))


def _look(writer: Writer, final: bool) -> None:
    from adaptrial.conduct.commands.access import Unblind
    from adaptrial.conduct.commands.look import Look
    from adaptrial.conduct.intake.follow_up import check_before_look

    check_anyone_randomized(writer.ledger)
    is_due = Look(final).index(writer.ledger) is not None
    check_before_look(writer, writer.ledger, decides=is_due)
    if is_due:
        writer.add(Look(final))
    else:
        writer.add(Unblind("look"))


def _recommend(writer: Writer, final: bool) -> "CutView":
    from adaptrial.conduct.commands.recommend import Recommend
    from adaptrial.conduct.committee.cleaning import check_dated_alike
    from adaptrial.conduct.committee.cut_view import CutView
    from adaptrial.conduct.intake.follow_up import check_before_look

    view, is_due = CutView.of(writer.ledger), Recommend(final).index(writer.ledger) is not None
    check_dated_alike(view)
    check_before_look(writer, view, decides=is_due)
    writer.add(Recommend(final))
    return view
