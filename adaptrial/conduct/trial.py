"""`Trial`: a running trial's commands."""

import getpass
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptrial.base.errors import InputError
from adaptrial.conduct.commands.due import Due
from adaptrial.conduct.intake.assigning import Assigned, assign, assign_later_stage
from adaptrial.conduct.intake.new_participants import covariates_of, name_of
from adaptrial.conduct.intake.typed_dates import When, read_date
from adaptrial.conduct.interface.base import TrialBase, check_anyone_randomized, listed, receipt_of
from adaptrial.conduct.interface.monitoring import Monitoring
from adaptrial.conduct.interface.outside import OutsideRandomization
from adaptrial.conduct.interface.participant_events import ParticipantEvents
from adaptrial.conduct.interface.safekeeping import Safekeeping
from adaptrial.conduct.reader import Where
from adaptrial.conduct.receipts import Assignment, Receipt
from adaptrial.conduct.storage.keys import key_beside
from adaptrial.conduct.storage.records import Values
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.view import LedgerView, own_function

if TYPE_CHECKING:
    from adaptrial.analysis.replay.trial import LedgerRecord, Replay
    from adaptrial.conduct.export.tables import Export
    from adaptrial.data.cut import AsOf
    from adaptrial.data.parsing.table import Data
    from adaptrial.data.participants import Participants
    from adaptrial.protocol import Protocol


@dataclass(frozen=True, init=False)
class Trial(Monitoring, OutsideRandomization, ParticipantEvents, Safekeeping, TrialBase):
    """A running trial's ledger: its protocol, and every assignment, outcome and decision.

    Each command opens the file anew, so processes and threads may use it at once. A command that is
    refused raises `LedgerError`, and changes nothing.

    Parameters
    ----------
    path : str or path
        The ledger's SQLite file, which `Trial.start` made.
    key : str or path, optional
        The file of its secret key. By default the ledger's name with ".key" added.
    operator : str, optional
        Who acts, for the audit trail. By default the system's user.
    model : callable, optional
        The protocol's own PyMC model or allocation rule, if it has one.
    unlogged : bool, default False
        States that the file is a copy, in which no unblinding is to be logged.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("trial.db", at.ready_protocol("starter"))
    >>> trial.randomize("P001").arm in ("A", "B", "C")
    True
    >>> receipt = trial.record_one("P001", 1)
    >>> trial.verify(key=True, head=receipt.head).ok
    True
    """

    def __init__(
        self,
        path: Where,
        *,
        key: Where | None = None,
        operator: str | None = None,
        model: Callable[..., Any] | None = None,
        unlogged: bool = False,
    ) -> None:
        operator = name_of(_system_user() if operator is None else operator, "operator")
        key = Path(key) if key else key_beside(Path(path))
        super().__init__(Path(path), key, model, operator, unlogged)

    @classmethod
    def start(
        cls,
        path: Where,
        protocol: "Protocol",
        *,
        key: Where | None = None,
        operator: str | None = None,
        committee: bool = False,
    ) -> "Trial":
        """Lock a protocol in a new ledger, and make its secret key. Neither replaces a file.

        Keep a copy of the key somewhere safe: the trial cannot go on without it.

        Parameters
        ----------
        path : str or path
            The ledger's file.
        protocol : Protocol
            The design.
        key : str or path, optional
            The key's file. By default the ledger's name with ".key" added.
        operator : str, optional
            Who acts. By default the system's user.
        committee : bool, default False
            Whether a data monitoring committee decides. Each `look` is then a recommendation on a
            data cut, which `decide` settles.

        Returns
        -------
        Trial
        """
        from adaptrial.conduct.starting import create_files
        from adaptrial.protocol import Protocol

        model = own_function(Protocol.given(protocol))
        trial = cls(path, key=key, operator=operator, model=model)
        create_files(trial.path, trial.key, protocol, trial.operator, committee=committee)
        return trial

    def randomize(
        self, participant: str, covariates: Mapping[str, Any] | None = None, *, date: When = None
    ) -> Assignment:
        """Randomize one participant. It returns once the assignment is on disk.

        Asking again gives the same arm, and is logged. It is refused while a look is due, unless
        the trial has a committee.

        Parameters
        ----------
        participant : str
            Their identifier.
        covariates : mapping, optional
            Their baseline values, by name. Strata, and the covariates of personalized allocation,
            are required.
        date : str or date, optional
            The day of their enrollment. By default it is the time of the entry.

        Returns
        -------
        Assignment
        """
        given, day = covariates or {}, read_date(date)
        dated: Values = {"enrolled": day} if day else {}
        return self._randomize(lambda view: [(participant, covariates_of(given, view) | dated)])[0]

    def randomize_all(self, participants: "Iterable[str] | Data") -> list[Assignment]:
        """Randomize several participants in order: all of them, or none.

        Parameters
        ----------
        participants : iterable of str, pandas.DataFrame or path
            Their identifiers, or a table with `participant` and any covariates.

        Returns
        -------
        list of Assignment
        """
        if isinstance(participants, str | PathLike) or hasattr(participants, "columns"):
            from adaptrial.conduct.intake.files import read_new_participants

            return self._randomize(lambda ledger: read_new_participants(ledger, participants))
        names = list(participants)
        return self._randomize(lambda _: [(name, {}) for name in names])

    def _randomize(
        self, requests: Callable[[StoredView], Iterable[tuple[object, Values]]]
    ) -> list[Assignment]:
        with self._writing() as writer:
            assigned = assign(writer, requests(writer.ledger))
        return _assignments(writer.ledger, assigned)

    def advance(self, participant: str, state: Mapping[str, Any]) -> Assignment:
        """Randomize a participant at a later stage of a SMART.

        Asking again gives the same treatment.

        Parameters
        ----------
        participant : str
            Their identifier.
        state : mapping
            The state that they have reached, such as `{"response": "no"}`.

        Returns
        -------
        Assignment
        """
        with self._writing() as writer:
            assigned = assign_later_stage(writer, participant, state)
        return _assignments(writer.ledger, [assigned])[0]

    def record(self, data: "Data", *, reason: str | None = None) -> Receipt:
        """Record outcomes, and any covariates, from a table: all of them, or none.

        What the ledger contains already is passed over, so a cumulative export may be recorded
        again and again.

        Parameters
        ----------
        data : pandas.DataFrame, str or path
            With `participant`, and the columns of one endpoint or more. Visits may have a column or
            a row each. Files of dispositions, adverse events, protocol deviations and screening
            counts are taken too.
        reason : str, optional
            Why recorded values change. A correction needs one, and the old value stays in the
            ledger.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.intake.recording import record_files, summary

        with self._writing() as writer:
            entered = record_files(writer, data, reason)
        return receipt_of(writer.ledger, summary(entered, writer.ledger, is_typed=False))

    def record_one(
        self,
        participant: str,
        outcome: Any = ...,
        *,
        endpoint: str | None = None,
        reason: str | None = None,
        **values: Any,
    ) -> Receipt:
        """Record one participant's outcome.

        Parameters
        ----------
        participant : str
            Their identifier.
        outcome : object, optional
            The outcome. Leave it out for a time to an event, or to record only other values.
        endpoint : str, optional
            The endpoint or visit that the outcome, its time and its date belong to. By default the
            primary endpoint.
        reason : str, optional
            Why a recorded value changes, if one does.
        **values : object
            By name: `time`, `event`, `exposure`, dates and covariates. Other endpoints go by the
            names of their columns, such as `bleeding` or `pfs_time`. `date` is the day on which the
            outcome was observed, or on which its time ended.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.intake.recording import record, summary
        from adaptrial.conduct.intake.typed_values import one_row

        name = name_of(participant, "participant")
        if outcome is not ...:
            values["outcome"] = outcome
        with self._writing() as writer:
            table = one_row(writer.ledger.protocol, name, values, endpoint)
            entered = record(writer, table, reason, is_typed=True)
        return receipt_of(writer.ledger, summary(entered, writer.ledger, is_typed=True))

    def amend(
        self, protocol: "Protocol | None" = None, *, reason: str, close: Iterable[str] = ()
    ) -> Receipt:
        """Put a protocol amendment in force, or close some arms.

        Parameters
        ----------
        protocol : Protocol, optional
            The new version. It may add endpoints, and arms after the others.
        reason : str
            Why, for the audit trail.
        close : iterable of str, default ()
            Arms to close.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.amend import Amend
        from adaptrial.protocol import Protocol
        from adaptrial.protocol.storage import migration

        old, close = self.protocol, listed(close)
        new = old if protocol is None else Protocol.given(protocol)
        tables = old.to_table(), new.to_table()
        migration.check_keeps_former_defaults(*tables, closes_arms=bool(close))
        command = Amend(new.to_toml(defaults=True), close, reason)
        return self._add(command, "The amendment is in force.")

    def export(self) -> "Export":
        """Export the data and the audit trail. They unblind, so this is logged.

        Returns
        -------
        tuple of pandas.DataFrame
            The data, with a row for each participant, and the audit trail. The pair's attribute
            `events` has any tables of "adverse_events", "deviations" and "screening", by that name.
            `analyze` gives the ledger's results for the data. If you save those as OUT.csv, write
            the bytes of the attribute `history` to OUT.history.gz.
        """
        from adaptrial.conduct.audit.replayer import LedgerReplayer
        from adaptrial.conduct.export.tables import exported

        notes = self._log_unblinding("export")
        with self._reading() as ledger:
            history = ledger.history()
        with self._blamed():
            replayer = LedgerReplayer.of(history, self.model)
            tables = exported(self._entries(upto=ledger.last.number), history, replayer)
        for note in (*notes, *replayer.times.notes()):
            warnings.warn(note, stacklevel=2)
        return tables

    def replayed(
        self, protocol: "Protocol", action: str, as_of: "AsOf", approximation: str | None
    ) -> "Replay":
        self._check_version(protocol)
        with self._reading() as ledger:
            check_anyone_randomized(ledger)
        notes = self._log_unblinding(action)
        run = super().replayed(protocol, action, as_of, approximation)
        return replace(run, remarks=(*run.remarks, *notes))

    def participant_data(
        self, protocol: "Protocol", as_of: "AsOf"
    ) -> "tuple[Protocol, Participants, LedgerRecord]":
        """Everyone's arm and outcome, so this is logged. `progress` shows them pooled."""
        self._check_version(protocol)
        self._log_unblinding("roll")
        return super().participant_data(protocol, as_of)


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):
        raise InputError("operator: the system names no user. Give one (--operator).") from None


def _assignments(ledger: LedgerView, assigned: list[Assigned]) -> list[Assignment]:
    look_due, head = Due.of(ledger).look, ledger.last.hash
    return [Assignment(name, arm, is_new, look_due, head) for name, arm, is_new in assigned]
