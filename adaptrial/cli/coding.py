"""The options by which an interim analysis is shown with coded arms."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from adaptrial.base.errors import InputError
from adaptrial.cli.groups import Without
from adaptrial.cli.options import Checks, named_values
from adaptrial.cli.outputs import Outputs

if TYPE_CHECKING:
    from adaptrial.analysis import Interim


@dataclass(frozen=True)
class Coding:
    coded: Annotated[
        bool, Option("--coded", help="Print and report codes in place of the arms' names.")
    ] = False
    code: Annotated[
        list[str] | None,
        Option(metavar="ARM=CODE", help="For a data file, an arm's code. It implies --coded."),
    ] = None

    @property
    def is_asked(self) -> bool:
        return self.coded or bool(self.code)

    def check(self, checks: Checks, outputs: Outputs, newcomers: object = None) -> None:
        """Before the look is conducted, or logged."""
        if self.is_asked and (checks != Checks() or outputs.bundle or newcomers):
            raise InputError(
                "--coded: checks, bundles and newcomers' probabilities name the arms, so they are "
                "not supported with it. Ask for them in an uncoded call."
            )

    def deliver(self, look: "Interim", checks: Checks, outputs: Outputs) -> None:
        if self.is_asked:
            outputs.deliver(look.coded(named_values(self.code, "--code") or None))
        else:
            outputs.deliver_analysis(look, checks)


LedgerCoding = Annotated[Coding, Without("code")]
