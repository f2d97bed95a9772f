"""The refusal of an import."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from adaptrial.base.errors import LedgerError

if TYPE_CHECKING:
    import pandas as pd


class MismatchError(LedgerError):
    """Imported assignments depart from what was issued, and no reason was given to accept them.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> trial = at.Trial.start("mismatched.db", at.ready_protocol("starter"))
    >>> receipt = trial.write_allocation("mismatched.csv", used_from="2024-03-01")
    >>> early = pd.DataFrame({"participant": ["P1"], "arm": "A", "enrolled": "2024-02-28"})
    >>> try:
    ...     trial.import_assignments(early)
    ... except at.MismatchError as error:
    ...     print(error.mismatches.mismatch[0])
    before its version
    """

    def __init__(self, message: str, rows: Sequence[tuple[str | None, str, str]] = ()) -> None:
        super().__init__(message)
        self._rows = rows

    @property
    def mismatches(self) -> "pd.DataFrame":
        """Every mismatch.

        Returns
        -------
        pandas.DataFrame
            With `participant`, `mismatch` and `detail`. One of the counts has no participant.
        """
        import pandas as pd

        return pd.DataFrame(list(self._rows), columns=["participant", "mismatch", "detail"])
