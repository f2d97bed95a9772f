"""The group `adaptrial trial`, whose help lists its commands by task."""

from typing import Any

import typer
from typer.core import TyperGroup

SECTIONS = {
    "Running a trial": "start randomize advance record status amend",
    "Disposition and safety": (
        "screen-out treat discontinue mark-in-error mark-lost mark-found withdraw "
        "withdraw-consent report-adverse-event report-deviation retract"
    ),
    "Interim analyses": "look defer overrule decode",
    "Data monitoring committee": "appoint cut decide redate-meeting",
    "Randomization in another system": "list allocation import rename void retire",
    "Audit and recovery": "verify export backup restore recover redate",
}


class _Sectioned(TyperGroup):
    """Typer's own panels need Rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), self._summary(n)) for n in names.split()])

    def _summary(self, name: str) -> str:
        """Its first sentence, in full."""
        return self.commands[name].get_short_help_str(limit=200)


app = typer.Typer(
    cls=_Sectioned,
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Run a real trial, in a ledger.",
)
