"""The commands of a trial that another system randomizes."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from adaptrial.base.files import check_output, drafted, fill
from adaptrial.conduct.interface.base import TrialBase, receipt_of
from adaptrial.conduct.reader import Where
from adaptrial.conduct.receipts import Receipt
from adaptrial.conduct.storage.issues import Issue
from adaptrial.conduct.storage.view import InMemoryView

if TYPE_CHECKING:
    import pandas as pd

    from adaptrial.conduct.outside.issuing import Request
    from adaptrial.data.parsing.table import Data


class OutsideRandomization(TrialBase):
    def write_allocation(
        self,
        path: Where,
        *,
        used_from: str | date | None = None,
        version: int | None = None,
        reason: str | None = None,
        overwrite: bool = False,
    ) -> Receipt:
        """Write the allocation probabilities in force, for another system to randomize by.

        If they have changed, this issues a new version. From the first, `randomize` is refused. It
        unblinds, and is logged.

        Parameters
        ----------
        path : str or path
            A CSV file, which only its owner can read.
        used_from : str or date, optional
            When the other system begins, or began, to use this version. By default now.
        version : int, optional
            An earlier version, to write again or to give another `used_from`.
        reason : str, optional
            Why, if that changes the version of anyone who has been imported.
        overwrite : bool, default False
            Whether to replace the file.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.outside.issuing import Request
        from adaptrial.conduct.outside.tables import allocation_table

        request = Request(None, used_from, version, reason)
        return self._issue(request, Path(path), allocation_table, overwrite)

    def write_list(
        self,
        path: Where,
        *,
        size: int | None = None,
        after: int = 0,
        used_from: str | date | None = None,
        levels: Mapping[str, Sequence[str]] | None = None,
        groups: Mapping[str, int] | None = None,
        classic: bool = False,
        version: int | None = None,
        reason: str | None = None,
        overwrite: bool = False,
    ) -> Receipt:
        """Write a concealed randomization list by stratum, as a REDCap allocation table.

        If the allocation has changed, this issues a new version. Otherwise it writes the same rows
        again, or extends them. From the first, `randomize` is refused. It unblinds, and is logged.

        Parameters
        ----------
        path : str or path
            A CSV file, which only its owner can read.
        size : int, optional
            The number of slots in each stratum. A version that exists has its own by default.
        after : int, default 0
            Leave out so many slots of each stratum, which the other system has already.
        used_from : str or date, optional
            When the other system begins, or began, to use this version. By default now.
        levels : mapping of str to sequence of str, optional
            The levels of each stratification factor, if the protocol does not list them.
        groups : mapping of str to int, optional
            REDCap's number for each data access group, by its level.
        classic : bool, default False
            Name the arm's column as `[data]` does, and write no randomization numbers.
        version : int, optional
            An earlier version, to write again, to extend, or to give another `used_from`.
        reason : str, optional
            Why, if that changes the version of anyone who has been imported.
        overwrite : bool, default False
            Whether to replace the file.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.outside.issuing import ListRequest, Request, check_count
        from adaptrial.conduct.outside.tables import list_table

        def table(ledger: InMemoryView, issue: Issue) -> "pd.DataFrame":
            assert issue.listed is not None
            last = size or issue.listed.size
            check_count("after", after, 0, last - 1)
            return list_table(ledger, issue, range(after + 1, last + 1), classic=classic)

        request = Request(ListRequest(size, levels or {}, groups or {}), used_from, version, reason)
        return self._issue(request, Path(path), table, overwrite)

    def _issue(
        self,
        request: "Request",
        path: Path,
        table: "Callable[[InMemoryView, Issue], pd.DataFrame]",
        overwrite: bool,
    ) -> Receipt:
        """No arm reaches the disk before its entry has."""
        from adaptrial.data.export import to_csv

        if request.only_dates and path.is_file() and not overwrite:
            with self._named(), self._writing() as writer:
                issue, more = request.carry_out(writer)
            done = f"Version {issue.version} is in use from {issue.used_from}.{more}"
            return receipt_of(writer.ledger, f"{done} {path} is left as it is.")
        check_output(path, [".csv"], [], overwrite)
        with drafted(path, overwrite=overwrite, private=True) as draft:
            draft.chmod(0o600)  # whatever a file that it replaces had
            with self._named(), self._writing() as writer:
                issue, more = request.carry_out(writer)
                text = to_csv(table(writer.ledger.in_memory(), issue))
            fill(draft, text.encode())
        done = f"Wrote {path}: version {issue.version}, in use from {issue.used_from}.{more}"
        if issue.restriction and not issue.listed:
            method = "minimization" if issue.restriction.probability else "blocks"
            done += f" The other system has to apply the protocol's {method}."
        if issue.since == writer.ledger.last.number:
            done += " The ledger itself now randomizes nobody, until: adaptrial trial retire."
        if request.used_from is None and issue.entry == writer.ledger.last.number:
            done += (
                " If it goes live at another time, state that: "
                f"--version {issue.version} --used-from TIME."
            )
        return receipt_of(writer.ledger, done)

    def import_assignments(self, data: "Data", *, reason: str | None = None) -> Receipt:
        """Import the assignments that another system made, and reconcile them with what it had.

        Those that the ledger contains already are passed over, so a cumulative export may be
        imported again and again. The arms are checked, so this is logged.

        Parameters
        ----------
        data : pandas.DataFrame, str or path, or a list of those
            With `participant`, `arm`, the date or time as `enrolled`, and the strata. It may have
            covariates, `randomization_number` and `allocation_version`. Rows come in any order.
        reason : str, optional
            Why any mismatches are accepted. Without it they raise `MismatchError`, which lists them
            all, and nothing is imported.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.outside.importing import import_assignments

        with self._writing() as writer:
            done = import_assignments(writer, data, reason)
        return receipt_of(writer.ledger, done)

    def rename(self, participant: str, new: str, *, reason: str) -> Receipt:
        """Correct the identifier of an imported participant, who keeps their slot and their data.

        Parameters
        ----------
        participant : str
            The identifier that was imported.
        new : str
            The right one, which the ledger does not have yet.
        reason : str
            Why, for the audit trail and the analysis's notes.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.void import Rename
        from adaptrial.conduct.intake.new_participants import name_of

        command = Rename(name_of(new, "new"), name_of(participant, "participant"), reason)
        return self._add(command, f"{command.former} is now {command.participant}.")

    def void(self, participant: str, *, reason: str) -> Receipt:
        """Take back an imported assignment that was never made, or is there twice.

        It no longer counts as randomized, and its slot is free. Earlier looks stand. One who was
        really randomized, however wrongly, stays in the trial: see `mark_in_error`.

        Parameters
        ----------
        participant : str
            The identifier that was imported. It has to have no outcome.
        reason : str
            Why, for the audit trail and the analysis's notes.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.void import Void
        from adaptrial.conduct.intake.new_participants import name_of

        command = Void(name_of(participant, "participant"), reason)
        return self._add(command, f"Voided the assignment of {command.participant}.")

    def retire(self, *, reason: str) -> Receipt:
        """Record that the other system assigns nobody more, so that `randomize` works again.

        Parameters
        ----------
        reason : str
            Why, for the audit trail.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.issue import Retire

        return self._add(Retire(reason), "The ledger randomizes again.")
