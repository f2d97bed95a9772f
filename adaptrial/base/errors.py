"""The errors that bad input raises. Each says where the problem is and how to mend it."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The command line prints it and exits with 2."""


class DataError(InputError):
    """A trial's data cannot be read as they stand."""


class LedgerError(InputError):
    """A ledger cannot be used, or does not allow what was asked. It is left as it was."""


class FitError(RuntimeError):
    """A real trial's posterior could not be computed reliably. The command line exits with 1."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return (
            f"The model could not be fitted: {self.problem}. No decision or allocation follows "
            "from it. Keep the allocation in force, and check the data for slips and the priors "
            "for conflict with them."
        )


class ProtocolError(InputError):
    """A protocol is misspelled or contradicts itself."""

    def __init__(self, field: str, problem: str, file: str = "") -> None:
        super().__init__(field, problem, file)
        self.field, self.problem, self.file = field, problem, file

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.field, self.problem) if part)

    def within(self, parent: str) -> "ProtocolError":
        """The same error, seen from the table that holds the field."""
        return ProtocolError(".".join(part for part in (parent, self.field) if part), self.problem)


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
