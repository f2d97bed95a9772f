"""`Trial`: a running trial's commands."""

import getpass
import secrets
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptrial.base.errors import InputError, LedgerError
from adaptrial.base.prose import counted, key, listing
from adaptrial.base.recipe import Recipe
from adaptrial.conduct import due, store
from adaptrial.conduct.entries import Entry, Fields
from adaptrial.conduct.keys import DRAWS, Key, Mark
from adaptrial.conduct.newcomers import check_same, covariates_of, name_of
from adaptrial.conduct.past import Past
from adaptrial.conduct.reader import Reader, Where
from adaptrial.conduct.receipts import NO_CHANGE, Assignment, Receipt
from adaptrial.conduct.writer import Writer, has_reached, writing

if TYPE_CHECKING:
    import pandas as pd

    from adaptrial.analysis import Interim
    from adaptrial.analysis.replay import Replay
    from adaptrial.data.cut import AsOf
    from adaptrial.data.table import Data
    from adaptrial.protocol import Protocol


@dataclass(frozen=True, init=False)
class Trial(Reader):
    """A trial's ledger. Each command opens the file anew, so processes and threads may share it.

    `key` is the key's file, by default the ledger's name with ".key" added. `operator` is who
    acts, by default the system's user. `model` is the protocol's own PyMC function, if it has one.
    `unlogged` says that the file is a copy, in which no unblinding is to be logged.
    """

    operator: str
    unlogged: bool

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
        files = {"path": Path(path), "key": Path(key or f"{path}.key")}
        vars(self).update(files, operator=operator, model=model, unlogged=unlogged)

    @classmethod
    def start(
        cls,
        path: Where,
        protocol: "Protocol",
        *,
        key: Where | None = None,
        operator: str | None = None,
    ) -> "Trial":
        """Lock the protocol in a new ledger, and make its key. Neither replaces a file."""
        from adaptrial.conduct.regimes import start
        from adaptrial.protocol import Protocol

        named = Protocol.given(protocol).user_function
        trial = cls(path, key=key, operator=operator, model=named.function if named else None)
        for file in (trial.path, trial.key):
            if file.exists() or file.is_symlink() or trial.path.resolve() == trial.key.resolve():
                raise LedgerError(
                    f"{file}: exists already, and is never replaced. Choose another name."
                )
        if not trial.path.parent.is_dir():
            raise LedgerError(f"{trial.path}: there is no such folder. Create it first.")
        given: dict[str, Any] = {
            "protocol": protocol.to_toml(defaults=True),
            "trial": secrets.token_hex(16),
            "algorithm": DRAWS,
        }
        given["key_is_apart"] = trial.key != Path(f"{path}.key")
        found, secret = start(given), Key.create(trial.key)
        content = {"kind": "start", "given": {**given, "commitment": secret.commitment}, **found}
        first = Entry.sealed(None, secret, trial.operator, content)
        store.create(trial.path, first)
        secret.move_mark(Mark(1, 0, first.hash))
        return trial

    def receipt(self, done: str) -> Receipt:
        with self._reading() as past:
            return _receipt(past, done)

    def randomize(
        self, participant: str, covariates: Mapping[str, Any] | None = None
    ) -> Assignment:
        """Give one participant an arm, once that is on disk. Asking again gives the same one."""
        return self._randomize([(participant, covariates or {})])[0]

    def randomize_all(self, participants: "Iterable[str] | Data") -> list[Assignment]:
        """All or none, in order: a list of names, or a table with `participant` and covariates."""
        if isinstance(participants, str | PathLike) or hasattr(participants, "columns"):
            from adaptrial.conduct.intake import read_newcomers

            return self._randomize(read_newcomers(self.protocol, participants))
        return self._randomize([(name, {}) for name in participants])

    def _randomize(self, newcomers: Iterable[tuple[Any, Mapping[str, Any]]]) -> list[Assignment]:
        with self._writing() as writer:
            past, people = writer.past, []
            for participant, covariates in newcomers:
                name = name_of(participant, "participant")
                values = covariates_of(covariates, past.regime)
                given = {"participant": name, "covariates": values}
                known = past.person(key(name))
                if known:
                    check_same(known, values)
                people.append((known or writer.add("randomize", given)["person"], not known))
            if not people:
                raise InputError("participants: there are none. List at least one.")
        ending = due.look_is_due(past.tally, past.regime), past.last.hash
        return [
            Assignment(person["name"], person["arm"], is_new, *ending) for person, is_new in people
        ]

    def advance(self, participant: str, state: Mapping[str, Any]) -> Assignment:
        """Give a participant their treatment at a later stage, whose `state` is such as
        {"response": "no"}. Asking again gives the same one."""
        from adaptrial.conduct.personal import request

        with self._writing() as writer:
            past, name = writer.past, name_of(participant, "participant")
            given, person = request(past, name, dict(state)), past.person(key(name))
            column = past.regime["stages"][given["stage"] - 2]
            is_new = person is None or person["values"].get(column) != given["state"]
            person = writer.add("advance", given)["person"] if is_new or not person else person
        arm = person["values"][f"arm_{given['stage']}"] or NO_CHANGE
        ending = due.look_is_due(past.tally, past.regime), past.last.hash
        return Assignment(person["name"], arm, is_new, *ending)

    def record(self, data: "Data", *, reason: str | None = None) -> Receipt:
        """Take outcomes, and any covariates, from a table or a cumulative export: all or none.

        What the ledger holds already is passed over. A value that differs needs a `reason`.
        """
        return self._record(lambda _: data, reason, partial=False)

    def record_one(
        self, participant: str, outcome: Any = ..., *, reason: str | None = None, **values: Any
    ) -> Receipt:
        """One participant's `outcome`, or by name `time`, `event`, `exposure` and covariates."""
        from adaptrial.conduct.intake import one_row

        name = name_of(participant, "participant")
        if outcome is not ...:
            values["outcome"] = outcome
        return self._record(lambda protocol: one_row(protocol, name, values), reason, partial=True)

    def _record(
        self, data: "Callable[[Protocol], Data]", reason: str | None, partial: bool
    ) -> Receipt:
        from adaptrial.conduct.export import spelled
        from adaptrial.conduct.intake import read_changes

        with self._writing() as writer:
            changes = read_changes(writer.past, data(writer.past.protocol), reason, partial)
            corrected = sum(bool(writer.add("record", change)["replaced"]) for change in changes)
        what = f"values for {counted(len(changes), 'participant')}"
        if partial and changes:
            what = f"{spelled(changes[0]['values'])} for {changes[0]['participant']}"
        done = f"Recorded {what}, with {counted(corrected, 'correction')}."
        if changes and (why := writer.past.last.body.get("skipped")):
            done += f" The allocation was not updated: {why}"
        return _receipt(writer.past, done if changes else "The ledger holds all of that already.")

    def withdraw(self, participant: str, *, reason: str) -> Receipt:
        """No outcome is awaited any more. One that is recorded, before or later, still counts."""
        name = name_of(participant, "participant")
        return self._add(
            "withdraw", {"participant": name, "reason": reason}, f"{name} has withdrawn."
        )

    def look(self, *, final: bool = False) -> "Interim":
        """Take the look that is due, on all the data, and put its verdicts and allocation in force.

        With none due, it describes the data and decides nothing. Either way it is logged, as it
        unblinds. `final=True` says that follow-up is over, and holds the last look.
        """
        from adaptrial.analysis.interim import interim_of
        from adaptrial.conduct.looks import look_to_hold
        from adaptrial.conduct.roll import participants_of
        from adaptrial.data.follow_up import check_follow_up

        with self._writing() as writer:
            protocol, look = writer.past.protocol.as_planned, look_to_hold(writer.past, final)
            if protocol.outcome.in_calendar:
                check_follow_up(protocol, participants_of(writer.past))
            if look is None or not writer.past.tally["randomized"]:
                writer.add("unblind", {"action": "look"})
            else:
                writer.step("look", look, {"final": final})
        with self._named():
            run = self._chronicle(protocol, writer.past.last.number, None).replay(None)
        return interim_of(run, Recipe("interim", protocol, {"as_of": None}, self))

    def defer(self, *, reason: str) -> Receipt:
        """Go on randomizing while a look is due, until the one after it is due too."""
        return self._add("defer", {"reason": reason}, "Randomization may go on.")

    def overrule(
        self,
        *,
        reason: str,
        keep: Iterable[str] = (),
        close: Iterable[str] = (),
        stop: bool = False,
    ) -> Receipt:
        """`keep` arms that the latest look closed, `close` others, or `stop` the trial.

        With none of those, a stop or else the latest look's verdicts are set aside.
        """
        given = {"reason": reason, "keep": _listed(keep), "close": _listed(close), "stop": stop}
        if stop and (given["keep"] or given["close"]):
            raise InputError("stop: ends the whole trial. Drop it, or the arms to keep or close.")
        with self._writing() as writer:
            before = writer.past.regime["verdicts"]["status"]
            regime = writer.add("overrule", given)["regime"]
        changes = zip(regime["arms"], before, regime["verdicts"]["status"], strict=True)
        reopened = listing(arm for arm, old, new in changes if new == "active" != old)
        done = "The decision is recorded, and in force."
        return _receipt(writer.past, f"{done} Open again: {reopened}." if reopened else done)

    def amend(
        self, protocol: "Protocol | None" = None, *, reason: str, close: Iterable[str] = ()
    ) -> Receipt:
        """Put a new version of the protocol in force, which may add arms, or `close` some."""
        from adaptrial.protocol import Protocol

        new = self.protocol if protocol is None else Protocol.given(protocol)
        text = new.to_toml(defaults=True)
        given = {"protocol": text, "close": _listed(close), "reason": reason}
        return self._add("amend", given, "The amendment is in force.")

    def recover(self, *, reason: str) -> Receipt:
        """Go on from a backup, when the current ledger is lost. The ledger then says so."""
        with self._writing(stale=True) as writer:
            mark = writer.key.mark or Mark(0, 0, "")
            lost = max(mark.draws - writer.past.tally["draws"], 0)
            entries = max(mark.number - writer.past.last.number, 0)
            writer.add(
                "recover",
                {"reason": reason, "entries": mark.number, "draws": mark.draws, "head": mark.hash},
            )
        return _receipt(
            writer.past,
            f"This copy is now the ledger. Entries lost: {entries:,}, with "
            f"{counted(lost, 'assignment')}. Enter any lost outcome or decision again.",
        )

    def export(self) -> "tuple[pd.DataFrame, pd.DataFrame]":
        """The data file and the audit trail. They unblind, so this is logged, in the trail too."""
        from adaptrial.analysis.departures import UNLOGGED
        from adaptrial.conduct.chronicle import Chronicle
        from adaptrial.conduct.export import audit_trail, data_file

        if not self._log_unblinding("export"):
            warnings.warn(UNLOGGED, stacklevel=2)
        with self._reading() as past:
            chronicle = Chronicle(self.model, holds_looks=False).follow(past.chain())
            return data_file(chronicle), audit_trail(past.chain())

    def replayed(
        self, protocol: "Protocol", action: str, as_of: "AsOf", approximation: str | None
    ) -> "Replay":
        from adaptrial.analysis.departures import UNLOGGED

        self._check_version(protocol)
        is_logged = self._log_unblinding(action)
        run = super().replayed(protocol, action, as_of, approximation)
        return run if is_logged else replace(run, remarks=(*run.remarks, UNLOGGED))

    def _log_unblinding(self, action: str) -> bool:
        """Only the live ledger can take the entry: an auditor's copy stays as it is."""
        if self.unlogged:
            return False
        if not self.key.exists():
            with self._reading() as past:
                if past.entry(1)["given"]["key_is_apart"]:
                    raise LedgerError(
                        f"{self.path}: this unblinds, and logging that needs the key (--key). If "
                        "this is a copy, say so (--unlogged)."
                    )
            return False
        with store.opened(self.path) as file:
            if not has_reached(file, Key.load(self.key).mark):
                return False
        self._add("unblind", {"action": action}, "")
        return True

    def _add(self, kind: str, given: Fields, done: str) -> Receipt:
        with self._writing() as writer:
            writer.add(kind, given)
        return _receipt(writer.past, done)

    def _writing(self, *, stale: bool = False) -> AbstractContextManager[Writer]:
        return writing(self.path, self.key, self.operator, self.model, stale=stale)


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):
        raise InputError("operator: the system names no user. Give one (--operator).") from None


def _listed(arms: Iterable[str]) -> list[str]:
    return [arms] if isinstance(arms, str) else list(arms)


def _receipt(past: Past, done: str) -> Receipt:
    tally, regime = past.tally, past.regime
    return Receipt(
        done, due.describe(tally, regime), due.look_is_due(tally, regime), past.last.hash
    )
