"""The errors that bad input raises. Each says where the problem is and how to mend it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

MOST_SHOWN = 20  # of a protocol's problems


class InputError(ValueError):
    """An argument, a file or a setting cannot be used.

    The message names the field and the remedy. The command line prints it and exits with status 2.

    Examples
    --------
    >>> import adaptrial as at
    >>> issubclass(at.ProtocolError, at.InputError), issubclass(at.InputError, ValueError)
    (True, True)
    """


class DataError(InputError):
    """A trial's data cannot be read as they stand. The message names the column and the rows.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> data = pd.DataFrame({"arm": ["A", "B"], "outcome": [1, 7]})
    >>> try:
    ...     at.interim(at.ready_protocol("starter"), data)
    ... except at.DataError as error:
    ...     print("outcome" in str(error))
    True
    """


class LedgerError(InputError):
    """A ledger cannot be used, or does not allow what was asked. It is left as it was.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("refusing.db", at.ready_protocol("starter"))
    >>> try:
    ...     trial.defer(reason="No interim analysis is due yet.")
    ... except at.LedgerError:
    ...     print("refused")
    refused
    """


class FitError(RuntimeError):
    """A real trial's posterior could not be computed reliably, so no decision follows from it.

    It is raised when NUTS fails its convergence diagnostics three times. The command line exits
    with status 1.

    Attributes
    ----------
    problem : str
        The diagnostic that failed.
    endpoint : str or None
        Whose model it was, if the trial has several.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.FitError("R-hat is 1.2").problem
    'R-hat is 1.2'
    """

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.endpoint: str | None = None

    def __str__(self) -> str:
        whose = f" of the endpoint {self.endpoint!r}" if self.endpoint else ""
        return (
            f"The model{whose} could not be fitted: {self.problem}. No decision or allocation "
            "follows from it. Keep the allocation in force, and check the data for slips and the "
            "priors for conflict with them."
        )


@contextmanager
def fitting(endpoint: str, *, among_several: bool) -> Iterator[None]:
    """A `FitError` from inside it names the endpoint, if there are others."""
    try:
        yield
    except FitError as error:
        error.endpoint = error.endpoint or (endpoint if among_several else None)
        raise


class ProtocolError(InputError):
    """A protocol is misspelled, or contradicts itself.

    Attributes
    ----------
    field : str
        The path of the first field that is wrong, such as "allocation.floor".
    problem : str
        What is wrong with it, and the remedy.
    file : str
        The protocol's file. Empty if it has none.

    Examples
    --------
    >>> import adaptrial as at
    >>> try:
    ...     at.Thompson(floor=10)
    ... except at.ProtocolError as error:
    ...     print(error.field)
    floor
    """

    def __init__(
        self, field: str, problem: str, file: str = "", others: Sequence["ProtocolError"] = ()
    ) -> None:
        super().__init__(field, problem, file)
        self.field, self.problem, self.file, self._others = field, problem, file, tuple(others)

    @property
    def problems(self) -> list["ProtocolError"]:
        """Every problem that was found.

        Returns
        -------
        list of ProtocolError
            Each has a `field` and a `problem` of its own.
        """
        return [ProtocolError(self.field, self.problem), *self._others]

    def __str__(self) -> str:
        if not self._others:
            return ": ".join(part for part in (self.file, self.field, self.problem) if part)
        problems = self.problems
        lines = [f"{self.file}: " if self.file else "", f"{len(problems):,} problems:"]
        lines += [f"\n- {each}" for each in problems[:MOST_SHOWN]]
        if len(problems) > MOST_SHOWN:
            lines.append(f"\n- and {len(problems) - MOST_SHOWN:,} more.")
        return "".join(lines)

    def within(self, parent: str) -> "ProtocolError":
        """The same error, seen from the table that holds the field."""
        field = ".".join(part for part in (parent, self.field) if part)
        return ProtocolError(field, self.problem, "", [e.within(parent) for e in self._others])

    def in_file(self, file: str) -> "ProtocolError":
        return ProtocolError(self.field, self.problem, file, self._others)


class Problems:
    """Collects what several checks find, to raise it as one `ProtocolError`."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], ProtocolError] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, error: ProtocolError) -> None:
        for each in error.problems:
            self._found.setdefault((each.field, each.problem), each)

    def passes(self, field: str, check: Callable[..., object], *arguments: object) -> bool:
        """Call `check`, and keep any problem that it finds, placed under `field`."""
        try:
            check(*arguments)
        except ProtocolError as error:
            self.add(error.within(field))
            return False
        return True

    def as_error(self) -> ProtocolError:
        first, *others = self._found.values()
        return ProtocolError(first.field, first.problem, "", others)

    def raise_if_any(self) -> None:
        if self:
            raise self.as_error()


class FunctionError(ProtocolError):
    """A protocol names a function of the user's, which has not been passed."""

    @classmethod
    def at(cls, field: str, name: str) -> "FunctionError":
        return cls(
            field,
            f"a file never loads code, so pass the function {name} yourself: model={name} in "
            "Python, or --model FILE.py.",
        )


def other_format(found: object, known: int) -> str:
    """Completes 'its format is ...'."""
    remedy = "If a newer version wrote it, upgrade."
    return f"{found!r}, and this version of adaptrial reads format {known}. {remedy}"


# What the use of a stored document raises, where a part of it is missing or of the wrong kind.
MALFORMED: tuple[type[Exception], ...] = (
    *(ArithmeticError, AssertionError, AttributeError, LookupError),
    *(RecursionError, StopIteration, TypeError, ValueError),
)
