"""Which values in a file's columns mark a loss, a withdrawal of consent and the like."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY

from adaptrial.base.disposition import OCCURRENCES, REASON_COLUMNS
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.base.spec import Name, Spec, spec
from adaptrial.protocol.data_options.where import Where


@spec
class Mark(Spec):
    """How a file shows to whom something happened.

    Parameters
    ----------
    where : mapping
        The value or values that some columns have for them, such as
        `{"DCSREAS": "LOST TO FOLLOW-UP"}`.
    date : str, optional
        The column that says when. It is read only for them.
    reason : str, optional
        The column that says why. It is read only for them.
    """

    _: KW_ONLY
    where: Where
    date: Name | None = None
    reason: Name | None = None

    @property
    def columns(self) -> list[str]:
        return [*self.where, *filter(None, (self.date, self.reason))]


def check_marks(marks: Mapping[str, Mark], in_use: Collection[str]) -> None:
    """`in_use` are the names that the protocol gives to other columns, or maps."""
    for role, mark in marks.items():
        if role not in OCCURRENCES:
            raise ProtocolError(role, f"is unknown. {suggestion(role, OCCURRENCES)}")
        if not mark.where:
            raise ProtocolError(f"{role}.where", "is empty. Give a column and its value.")
        for name in filter(in_use.__contains__, (role, REASON_COLUMNS[role])):
            problem = f"the protocol has a column {name!r} too. Keep one, or rename that."
            raise ProtocolError(role, problem)
