"""A ledger's codes for its arms, which follow from its key."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from adaptrial.base.display import Result
from adaptrial.base.document import Printed, Table
from adaptrial.base.errors import InputError
from adaptrial.conduct.interface.base import TrialBase
from adaptrial.conduct.storage import store
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.keys import Key

if TYPE_CHECKING:
    from adaptrial.analysis import CodedInterim, Interim


@dataclass(frozen=True, repr=False)
class Decoding(Result):
    """Which arm each code of a ledger stands for.

    Attributes
    ----------
    arms : dict of str to str
        By code.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("decoded.db", at.ready_protocol("common_control"))
    >>> len(trial.decode().arms) == len(trial.protocol.arms)
    True
    """

    arms: dict[str, str]

    def elements(self) -> list[Printed]:
        return [Table(["Code", "Arm"], list(self.arms.items()), labels=2)]

    def to_dict(self) -> dict[str, Any]:
        return {"arms": dict(self.arms)}


class Coding(TrialBase):
    def decode(self) -> Decoding:
        """Show which arm each code of a coded report stands for. It unblinds, and is logged.

        Returns
        -------
        Decoding
        """
        from adaptrial.conduct.commands.access import Unblind

        codes = self._codes()
        self._add(Unblind("decode"), "")
        return Decoding({code: arm for arm, code in codes.items()})

    def in_codes(self, look: "Interim") -> "CodedInterim":
        """For `Interim.coded`. Whoever has the analysis is unblinded already."""
        if look.recipe.data != self:
            raise InputError("look: is not an analysis of this ledger.")
        codes = self._codes()
        return look.under_codes({a: codes[a] for a in codes if a in look.protocol.arm_names})

    def _codes(self) -> dict[str, str]:
        from adaptrial.analysis.coded.codes import drawn_codes

        with self._reading() as ledger:  # which checks any key against the entries
            key = ledger.key or Key.load(self.key)
            versions = [Entry.read(row).state for row in ledger.store.rows(store.IS_VERSION)]
        lot = partial(key.sign, of="code")
        return dict(drawn_codes((state.design.arms for state in versions), lot))
