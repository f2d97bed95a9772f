"""The options that the commands of `adaptrial trial` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import adaptrial as at
from adaptrial.cli.groups import Without
from adaptrial.cli.options import KeyFile, Operator
from adaptrial.cli.user_model import ModelFile, function_in

Reason = Annotated[str, Option(help="Why. The ledger keeps it.", show_default=False)]
When = Annotated[str | None, Option("--date", help="The day on which it happened, as 2024-03-31.")]
Close = Annotated[list[str] | None, Option(help="An arm to close. May be repeated.")]


@dataclass(frozen=True)
class Ledger:
    """A ledger, and the options that open it."""

    path: Annotated[Path, Argument(metavar="LEDGER", help="The trial's file.")]
    key: KeyFile = None
    operator: Operator = None
    model: ModelFile = None

    def open(self, *, unlogged: bool = False) -> "at.Trial":
        from adaptrial.conduct import Trial  # `at.Trial` would load the models first

        function = None
        if self.model:
            function = function_in(self.model, Trial(self.path, key=self.key).protocol)
        return Trial(
            self.path, key=self.key, operator=self.operator, model=function, unlogged=unlogged
        )


Unfitted = Annotated[Ledger, Without("model")]  # for a command that computes no posterior
