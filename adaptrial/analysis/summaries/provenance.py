"""What a result was made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adaptrial.analysis.replay.trial import LedgerRecord
from adaptrial.base.display import versions
from adaptrial.base.spec import FrozenMap
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class Provenance:
    protocol: Protocol
    data_hash: str  # of the table after mapping
    file_hash: str | None
    head: str | None  # of the ledger
    versions: Mapping[str, str]
    file_hashes: Mapping[str, str | None] = FrozenMap({})  # of several, by name

    @classmethod
    def of(
        cls, protocol: Protocol, participants: Participants, ledger_record: LedgerRecord | None
    ) -> "Provenance":
        head = ledger_record.head if ledger_record else None
        return cls(
            protocol.as_planned,
            participants.hash,
            participants.file_hash,
            head,
            FrozenMap(versions()),
            FrozenMap(participants.file_hashes),
        )

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = {"hash": self.data_hash, "file_sha256": self.file_hash}
        if self.file_hashes:
            data["files"] = dict(self.file_hashes)
        return {
            "protocol": self.protocol.name,
            "fingerprint": self.protocol.fingerprint,
            "data": {**data, **self.protocol.data.to_table()},
            "head": self.head,
            "versions": dict(self.versions),
        }

    def describe(self) -> str:
        head = f" Head: {self.head}" if self.head else ""
        return f"Protocol {self.protocol.fingerprint[:12]}, data {self.data_hash[:12]}.{head}"
