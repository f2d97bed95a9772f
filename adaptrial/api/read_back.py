"""A protocol, read back to its author."""

from dataclasses import dataclass
from typing import Any

from adaptrial.base.display import Result, as_json
from adaptrial.base.document import Heading, Printed
from adaptrial.protocol import Protocol
from adaptrial.protocol.boundaries import (
    as_table,
    boundary_columns,
    planned_boundaries,
    planned_note,
)
from adaptrial.protocol.error_rates import error_rates


@dataclass(frozen=True, repr=False)
class ReadBack(Result):
    protocol: Protocol

    kind = "Protocol"

    def to_dict(self) -> dict[str, Any]:
        bounds = [row._asdict() for row in planned_boundaries(self.protocol)]
        return {
            "protocol": self.protocol.name,
            "fingerprint": self.protocol.fingerprint,
            "description": self.protocol.describe(),
            "approximate_error": error_rates(self.protocol)._asdict(),
            **({"boundaries": as_json(bounds)} if bounds else {}),
            "notes": self.protocol.notes(),
            "canonical": self.protocol.canonical(),
            "scenarios": self.protocol.to_table()["scenarios"],
        }

    def elements(self) -> list[Printed]:
        protocol, rows = self.protocol, planned_boundaries(self.protocol)
        return [
            Heading(protocol.name),
            *protocol.describe().split("\n\n"),
            *(
                [as_table(rows, boundary_columns(rows), planned_note(protocol, rows))]
                if rows
                else []
            ),
            *(
                f"Scenario {name}: {s.describe(protocol.truth(s))}."
                for name, s in protocol.scenarios.items()
            ),
            *(f"Note: {note}" for note in protocol.notes()),
            f"Fingerprint: {protocol.fingerprint}",
        ]
