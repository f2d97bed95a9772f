"""An export's data, replayed as a file and checked against the course that they state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from adaptrial.analysis.result import TrialResult
from adaptrial.base.errors import DataError, InputError
from adaptrial.conduct.export.course import COLUMN, Course


class Attempt(NamedTuple):
    looks: Any
    result: Any
    course: Course | None  # None if it was refused


@dataclass(frozen=True)
class FileReplay:
    analyze: Callable[..., Any]  # takes the options
    options: Mapping[str, Any]
    course: Course

    def result(self, held: Sequence[str], obstacle: str, *, expects_other_values: bool) -> Any:
        """`held` has the ways to give the ledger's looks, and `obstacle` says why it is a file."""
        given, attempts = self.options.get("looks"), list[Attempt]()
        if given:
            own = self._attempt(given)
            if self._has_verdicts(own):  # the cuts are the user's to state, as for any file
                return own.result
        for looks in dict.fromkeys(["", *held]):
            attempts.append(attempt := self._attempt(looks))
            if not given and self._is_found(attempt, expects_other_values):
                return attempt.result
        remedy = self._remedy(own if given else attempts[0], attempts)
        raise DataError(f"these data are a ledger's export, and {obstacle}. {remedy}")

    def _attempt(self, looks: Any) -> Attempt:
        """The ledger's course is that of all its data, with no further look declared."""
        found, altering = self._run(looks), [n for n in ("final", "as_of") if self.options.get(n)]
        if altering and found.course not in (None, self.course):
            whole = self._run(looks, without=altering)
            return found._replace(course=whole.course) if self._has_verdicts(whole) else found
        return found

    def _run(self, looks: Any, without: Sequence[str] = ()) -> Attempt:
        replaced = {"looks", *without}
        options = {name: value for name, value in self.options.items() if name not in replaced}
        try:
            result = self.analyze(**options | ({"looks": looks} if looks else {}))
        except InputError as error:
            return Attempt(looks, error, None)
        if not isinstance(result, TrialResult):  # pooled counts, which no look affects
            return Attempt(looks, result, self.course)
        return Attempt(looks, result, Course.of_replay(result._replay))  # noqa: SLF001

    def _has_verdicts(self, attempt: Attempt) -> bool:
        return attempt.course is not None and attempt.course.verdicts == self.course.verdicts

    def _is_found(self, attempt: Attempt, expects_other_values: bool) -> bool:
        if attempt.course and expects_other_values:
            return attempt.course._replace(values=self.course.values) == self.course
        return attempt.course == self.course

    def _remedy(self, asked: Attempt, attempts: Sequence[Attempt]) -> str:
        """Only what has just been seen to work."""
        stated = [each for each in attempts if each.looks and each.course]
        if not (stated or asked.course):
            if not isinstance(asked.result, DataError):  # in the options or the protocol
                raise asked.result
            return f"Without the column {COLUMN!r} they are an ordinary file, but: {asked.result}"
        if same := next(filter(self._has_verdicts, stated), None):
            return (
                "Or replay them as a file, with any files of events and the looks as they were "
                f"held: --looks {same.looks} (looks= in Python). Those looks then read these "
                "data, and not what they saw at the time."
            )
        looks = f", and give --looks {stated[0].looks}" if stated else ""
        return (
            "A replay of the data does not find the trial's course. To analyze them as an ordinary "
            f"file, whose results may not be the trial's, remove the column {COLUMN!r}{looks}."
        )
