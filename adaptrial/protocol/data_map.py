"""How the user's files spell things."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.base.spec import Frozen, Name, Spec, spec
from adaptrial.models import Outcome


def roles(outcome: Outcome) -> list[str]:
    """The columns that have a meaning, apart from covariates and each arm's propensity."""
    dates = ["enrolled"] if outcome.in_calendar else ["enrolled", "observed"]
    return ["participant", "arm", *outcome.columns, *dates, "propensity"]


def propensity_column(arm: str) -> str:
    return f"propensity_{arm}"


@spec
class DataMap(Spec):
    """`columns` maps this package's name for a column to the file's."""

    _: KW_ONLY
    columns: Annotated[Mapping[Name, Name], Frozen] | None = None

    def column_names(
        self, outcome: Outcome, arms: Sequence[str], covariates: Sequence[str]
    ) -> dict[str, str]:
        """The file's name for every column that has a meaning."""
        known = [*roles(outcome), *map(propensity_column, arms), *covariates]
        for role in self.columns or ():
            if role not in known:
                raise ProtocolError(f"columns.{role}", f"no such column. {suggestion(role, known)}")
        return {role: (self.columns or {}).get(role, role) for role in known}
