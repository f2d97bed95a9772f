"""A simulation as one Parquet file: a row for each trial, and all else as JSON in its metadata."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from adaptrial.base.arrays import pieces
from adaptrial.base.errors import MALFORMED, InputError, other_format
from adaptrial.base.files import drafted, refuse_to_read
from adaptrial.protocol import Protocol
from adaptrial.simulation.characteristics.accuracy import Request
from adaptrial.simulation.characteristics.records import MOST_RECORDS, TrialRecords
from adaptrial.simulation.characteristics.running_moments import RunningMoments
from adaptrial.simulation.workers import ScenarioRun, Totals

FORMAT, ROWS_AT_ONCE = 1, 500_000
KEY, DIGEST = b"adaptrial", b"adaptrial_sha256"
COLUMN_NAMES = {"limits_relaxed": "gave_way"}  # where the format's differ from the fields'


@dataclass(frozen=True)
class Saved:
    protocol: Protocol  # with just the scenarios that were simulated
    trials: int  # that were asked for
    seed: int
    request: Request | None
    approximation: str | None
    versions: Mapping[str, str]
    runs: Mapping[str, ScenarioRun]

    def write(self, path: Path) -> None:
        """It takes the place of an earlier file only once it is whole."""
        first = next(iter(self.runs.values())).records
        schema = _table("", first, 0, 0).schema.with_metadata(sealed(self._about()))
        with drafted(path, overwrite=True) as draft, draft.open("wb") as file:
            with pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
                for name, own in self.runs.items():
                    for some in pieces(own.done, 1, ROWS_AT_ONCE):
                        writer.write_table(_table(name, own.records, some.start, some.stop))
            file.flush()
            os.fsync(file.fileno())

    def _about(self) -> dict[str, Any]:
        def listed(sums: RunningMoments) -> list[Any]:
            return [[*key, part.tolist()] for key, part in sums.parts.items()]

        runs = self.runs.items()
        return {
            "format": FORMAT,
            "protocol": self.protocol.to_toml(defaults=True),
            "trials": self.trials,
            "seed": self.seed,
            "request": self.request and [self.request.methods, self.request.resimulate],
            "approximation": self.approximation,
            "versions": dict(self.versions),
            "scenarios": {
                n: [s.done, listed(s.totals.settled), listed(s.totals.rest)] for n, s in runs
            },
        }

    @classmethod
    def read(cls, path: Path, model: Callable[..., Any] | None) -> "Saved":
        if not path.is_file():
            raise InputError(f"{path}: there is no such file. Check the path.")
        refuse_to_read(path)
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                return cls._from(file, json.loads(file.metadata.metadata[KEY]), model)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (OSError, pa.ArrowException, *MALFORMED):
            problem = "is not a saved simulation, or is damaged. Give one that adaptrial wrote."
            raise InputError(f"{path}: {problem}") from None

    @classmethod
    def _from(cls, file: Any, about: Any, model: Callable[..., Any] | None) -> "Saved":
        if about["format"] != FORMAT:
            raise InputError(f"has format {other_format(about['format'], FORMAT)}")
        if sealed(about)[DIGEST] != file.metadata.metadata[DIGEST]:
            raise ValueError
        protocol = Protocol.from_toml(about["protocol"])
        trials, arms, runs = about["trials"], len(protocol.arms), {}
        if trials * arms * len(protocol.roles) * len(about["scenarios"]) > MOST_RECORDS:
            raise ValueError
        groups = iter(range(file.num_row_groups))
        for name, (done, *sums) in about["scenarios"].items():
            settled, rest = (
                RunningMoments({(a, b): np.array(c) for a, b, c in each}) for each in sums
            )
            records, read = TrialRecords.blank(trials, protocol), 0
            while read < done:
                table = file.read_row_group(next(groups, -1))
                for column, part in _columns(records):
                    part[read : read + len(table)] = table[column].to_numpy()
                read += len(table)
            runs[name] = ScenarioRun(records, Totals(read, settled, rest))
        request = about["request"] and Request(tuple(about["request"][0]), about["request"][1])
        protocol = protocol.with_model(model) if model else protocol
        settings = trials, about["seed"], request, about["approximation"], about["versions"]
        return cls(protocol, *settings, runs)


def sealed(about: Any) -> dict[bytes, bytes]:
    """Parquet's own checksums leave out the metadata."""
    text = json.dumps(about).encode()
    return {KEY: text, DIGEST: hashlib.sha256(text).hexdigest().encode()}


def _columns(records: TrialRecords) -> Iterator[tuple[str, Any]]:
    """An arm's columns end in its place, counted from 0."""
    for field, part in records.by_field().items():
        name = COLUMN_NAMES.get(field, field)
        if part.ndim == 1:
            yield name, part
        else:
            yield from ((f"{name}_{arm}", column) for arm, column in enumerate(part.T))


def _table(scenario: str, records: TrialRecords, start: int, end: int) -> Any:
    names = pa.DictionaryArray.from_arrays(np.zeros(end - start, np.int8), [scenario])
    return pa.table({"scenario": names, **{n: part[start:end] for n, part in _columns(records)}})
