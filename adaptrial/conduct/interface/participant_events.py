"""The commands for what happens to participants, apart from their assignments and outcomes."""

from collections.abc import Mapping

from adaptrial.base.disposition import AS_ASSIGNED, REASON_COLUMNS
from adaptrial.conduct.commands.participants import UNDATED
from adaptrial.conduct.intake.new_participants import name_of
from adaptrial.conduct.intake.typed_dates import When, read_date
from adaptrial.conduct.interface.base import TrialBase, receipt_of
from adaptrial.conduct.receipts import Receipt
from adaptrial.conduct.storage.records import Values


class ParticipantEvents(TrialBase):
    """None of them shows an arm. To give one again changes nothing."""

    def screen_out(
        self, reason: str, excluded: int, *, date: When = None, correction: str | None = None
    ) -> Receipt:
        """Record how many were screened and not randomized, for one reason.

        Parameters
        ----------
        reason : str
            Such as "Declined to participate".
        excluded : int
            All who were excluded for it on that date or, with no date, the total so far. It
            replaces the earlier count, and is a correction if it is lower.
        date : str or date, optional
            The day of screening.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        row = {"reason": reason, "excluded": excluded, "date": read_date(date)}
        return self._report("screening", row, correction)

    def treat(
        self,
        participant: str,
        received: str = AS_ASSIGNED,
        *,
        date: When = None,
        correction: str | None = None,
    ) -> Receipt:
        """Record the treatment that a participant received.

        It is never compared with their assigned arm here, so a blinded user may enter it. To name
        an arm where one is recorded tells whether they are the same, so that is logged.

        Parameters
        ----------
        participant : str
            Their identifier.
        received : str, default "as assigned"
            That, an arm's name, or "none".
        date : str or date, optional
            The day of the first treatment.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.intake.typed_events import treatment

        values = treatment(self.protocol, received, read_date(date))
        return self._set(participant, values, correction)

    def mark_in_error(
        self,
        participant: str,
        *,
        reason: str | None = None,
        date: When = None,
        correction: str | None = None,
    ) -> Receipt:
        """Record that a participant was randomized in error.

        They are still followed, and stay in the intention-to-treat set.

        Parameters
        ----------
        participant : str
            Their identifier.
        reason : str, optional
            Why. Reports count the participants by reason.
        date : str or date, optional
            The day on which the error was found.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        return self._set(participant, _occurrence("in_error", date, reason), correction)

    def discontinue(
        self,
        participant: str,
        *,
        reason: str | None = None,
        date: When = None,
        correction: str | None = None,
    ) -> Receipt:
        """Record that a participant has discontinued their treatment.

        They are still followed, and stay in the intention-to-treat set.

        Parameters
        ----------
        participant : str
            Their identifier.
        reason : str, optional
            Why. Reports count the participants by reason.
        date : str or date, optional
            The day on which it stopped.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        return self._set(participant, _occurrence("discontinued", date, reason), correction)

    def mark_lost(
        self,
        participant: str,
        *,
        reason: str | None = None,
        date: When = None,
        correction: str | None = None,
    ) -> Receipt:
        """Record that a participant is lost to follow-up, so that no outcome is awaited.

        An outcome that is recorded, before or later, still counts.

        Parameters
        ----------
        participant : str
            Their identifier.
        reason : str, optional
            Why. Reports count the participants by reason.
        date : str or date, optional
            The day from which they count as lost.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        return self._set(participant, _occurrence("lost", date, reason), correction)

    def mark_found(
        self, participant: str, *, date: When = None, correction: str | None = None
    ) -> Receipt:
        """Record that a participant who was lost is followed again.

        Parameters
        ----------
        participant : str
            Their identifier.
        date : str or date, optional
            The day on which they were found.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        return self._set(participant, {"found": read_date(date) or UNDATED}, correction)

    def withdraw(self, participant: str, *, reason: str, date: When = None) -> Receipt:
        """Record that a participant has withdrawn, so that their outcomes are no longer awaited.

        An outcome that is recorded, before or later, still counts.

        Parameters
        ----------
        participant : str
            Their identifier.
        reason : str
            Why, for the audit trail.
        date : str or date, optional
            The day of the withdrawal.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.withdraw import Withdraw

        name, day = name_of(participant, "participant"), read_date(date)
        with self._writing() as writer:
            now = writer.add(Withdraw(name, reason, day)).participant
            if day:
                from adaptrial.conduct.intake.chronology import ChronologyCheck

                ChronologyCheck(writer.ledger, writer.ledger.name).check_participants([(now, now)])
        return receipt_of(writer.ledger, f"{name} has withdrawn.")

    def withdraw_consent(
        self,
        participant: str,
        *,
        forbid_data_use: bool = False,
        reason: str | None = None,
        date: When = None,
        correction: str | None = None,
    ) -> Receipt:
        """Record that a participant has withdrawn their consent.

        No outcome is awaited, and none that is dated later is accepted.

        Parameters
        ----------
        participant : str
            Their identifier.
        forbid_data_use : bool, default False
            Whether their outcomes, baseline values and adverse events must leave every later
            analysis and export. They still count as randomized, and earlier entries remain.
        reason : str, optional
            Why. Reports count the participants by reason.
        date : str or date, optional
            The day of the withdrawal.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        values = _occurrence("withdrew_consent", date, reason)
        if forbid_data_use:
            values["forbids_data_use"] = UNDATED
        return self._set(participant, values, correction)

    def report_deviation(
        self,
        participant: str,
        deviation: str,
        *,
        major: bool,
        date: When = None,
        correction: str | None = None,
    ) -> Receipt:
        """Record a protocol deviation. It is known by its description and its date.

        Parameters
        ----------
        participant : str
            Their identifier.
        deviation : str
            Its description or category.
        major : bool
            Whether it is major, which excludes the participant from the per-protocol set.
        date : str or date, optional
            The day on which it happened.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        row = {"deviation": deviation, "major": major, "date": read_date(date)}
        return self._report("deviations", _of(participant) | row, correction)

    def report_adverse_event(
        self,
        participant: str,
        term: str,
        *,
        organ_class: str | None = None,
        severity: str | int | None = None,
        serious: bool | None = None,
        date: When = None,
        correction: str | None = None,
    ) -> Receipt:
        """Record an adverse event. It is known by its term and its date.

        Parameters
        ----------
        participant : str
            Their identifier.
        term : str
            Such as a MedDRA preferred term.
        organ_class : str, optional
            Its system organ class.
        severity : str or int, optional
            "mild", "moderate", "severe", "life-threatening" or "fatal", or a grade from 1 to 5.
        serious : bool, optional
            Whether it is a serious adverse event.
        date : str or date, optional
            The day of its onset.
        correction : str, optional
            Why an earlier entry changes, if one does. The old value stays in the ledger.

        Returns
        -------
        Receipt
        """
        row: dict[str, object] = {"term": term, "organ_class": organ_class, "severity": severity}
        row |= {"serious": serious, "onset": read_date(date)}
        return self._report("adverse_events", _of(participant) | row, correction)

    def retract(
        self,
        participant: str,
        what: str,
        *,
        reason: str,
        term: str | None = None,
        date: When = None,
    ) -> Receipt:
        """Retract a disposition, deviation or adverse event. The ledger keeps both entries.

        Parameters
        ----------
        participant : str
            Their identifier.
        what : str
            "treatment", "in_error", "discontinued", "lost", "found", "withdrawn",
            "withdrew_consent", "forbids_data_use", "deviation" or "adverse_event".
        reason : str
            Why, for the audit trail.
        term : str, optional
            The adverse event's term, or the deviation's description.
        date : str or date, optional
            Its date, if it was entered with one.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.intake.typed_events import retract

        name, day = name_of(participant, "participant"), read_date(date)
        with self._writing() as writer:
            done = retract(writer, name, what, term, day, reason)
        return receipt_of(writer.ledger, done)

    def _set(self, participant: str, values: Values, correction: str | None) -> Receipt:
        from adaptrial.conduct.intake.typed_events import enter_disposition

        name = name_of(participant, "participant")
        with self._writing() as writer:
            done = enter_disposition(writer, name, values, correction)
        return receipt_of(writer.ledger, done)

    def _report(self, topic: str, row: Mapping[str, object], correction: str | None) -> Receipt:
        from adaptrial.conduct.intake.typed_events import enter_report

        with self._writing() as writer:
            done = enter_report(writer, topic, row, correction)
        return receipt_of(writer.ledger, done)


def _occurrence(name: str, date: When, reason: str | None) -> Values:
    values: Values = {name: read_date(date) or UNDATED}
    if reason is not None:
        values[REASON_COLUMNS[name]] = name_of(reason, "reason")
    return values


def _of(participant: str) -> dict[str, object]:
    return {"participant": name_of(participant, "participant")}
