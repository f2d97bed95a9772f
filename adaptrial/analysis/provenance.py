"""What a result was made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adaptrial.base.display import versions
from adaptrial.base.spec import FrozenMap
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class Provenance:
    protocol: Protocol
    data_hash: str  # of the table after mapping
    file_hash: str | None
    versions: Mapping[str, str]

    @classmethod
    def of(cls, protocol: Protocol, participants: Participants) -> "Provenance":
        return cls(protocol, participants.hash, participants.file_hash, FrozenMap(versions()))

    def to_dict(self) -> dict[str, Any]:
        data = {"hash": self.data_hash, "file_sha256": self.file_hash}
        return {
            "protocol": self.protocol.name,
            "fingerprint": self.protocol.fingerprint,
            "data": {**data, **self.protocol.data.to_table()},
            "versions": dict(self.versions),
        }

    def describe(self) -> str:
        return f"Protocol {self.protocol.fingerprint[:12]}, data {self.data_hash[:12]}."
