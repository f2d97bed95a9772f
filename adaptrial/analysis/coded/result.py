"""The result of an interim analysis, by code."""

import math
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from adaptrial.analysis.coded import narrative
from adaptrial.analysis.coded.codes import Codes
from adaptrial.analysis.coded.endpoint import MOST_GROUPS, CodedEndpoint
from adaptrial.analysis.coded.tables import coded_disposition
from adaptrial.analysis.disposition import printing as disposition_printing
from adaptrial.analysis.disposition.summary import DispositionSummary, DispositionTables
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.details import stacked
from adaptrial.analysis.summaries.snapshot import Snapshot
from adaptrial.base.display import Result, as_json
from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.prose import capital, decimals_of, interval, number, percent, probability
from adaptrial.models.scales import in_words
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.labels import title_of
from adaptrial.protocol.endpoints.visits import estimated_endpoints

if TYPE_CHECKING:
    from adaptrial.analysis.interim_result import Interim

NOMINAL = (
    "Each contrast compares concurrently randomized participants, with the primary analysis's "
    "weights and adjustment, and with no prior. The confidence intervals (CI) and two-sided "
    "p-values are nominal: they allow for neither looks nor multiplicity, and the rules do not "
    "read them. An asterisk marks an interval that is not valid, and a dash a pair that has no "
    "estimate, as when its groups were never open together."
)
NO_CONTRASTS = (
    f"Contrasts need outcomes in 2 to {MOST_GROUPS} groups, and every arm's allocation probability."
)


@typing.runtime_checkable
class HasCodes(typing.Protocol):
    """A ledger, which codes an analysis and keeps the codes to itself."""

    def in_codes(self, look: "Interim") -> "CodedInterim": ...


@dataclass(frozen=True, repr=False, eq=False)
class CodedInterim(Result, DispositionTables):
    """An interim analysis with a code in place of each arm's name. `Interim.coded` returns it.

    What it prints, its JSON and its report treat all the arms alike, and are in the order of the
    codes. The object itself keeps the analysis that it was made from, so pass on only those.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> codes = dict(zip(protocol.arm_names, "MKL"))
    >>> at.interim(protocol, data.head(150)).coded(codes).outcomes["arm"].tolist()
    ['Group K', 'Group L', 'Group M']
    """

    _look: "Interim"
    _replay: Replay
    _now: Snapshot
    _codes: Codes

    @property
    def protocol(self) -> Protocol:
        return self._look.protocol

    @property
    def explanation(self) -> str:
        """Which look this is, and whether its rules call for action.

        Returns
        -------
        str
        """
        return narrative.explain(self._replay, self._now)

    @property
    def calls_for_action(self) -> bool:
        """Whether a rule is met, the trial or an arm ends, or the sample size changes.

        Returns
        -------
        bool
        """
        return narrative.calls_for_action(self._replay, self._now)

    @property
    def notes(self) -> list[str]:
        """Whatever may reveal the code in this trial, or qualifies its figures.

        Returns
        -------
        list of str
        """
        return list(narrative.notes(self._replay))

    @property
    def outcomes(self) -> pd.DataFrame:
        """Every endpoint's outcomes by group, with no weights or adjustment.

        Returns
        -------
        pandas.DataFrame
            With `endpoint`, and the columns of `ParticipantSummary.outcomes`.
        """
        return stacked({each.name: each.participants.outcomes for each in self.endpoints})

    @property
    def contrasts(self) -> pd.DataFrame:
        """Every pair of groups on every endpoint, as of a single analysis.

        Returns
        -------
        pandas.DataFrame
            With `endpoint`, `arm`, `versus`, `scale`, the `estimate`, its nominal confidence limits
            `lower` and `upper`, a two-sided `p_value`, and whether those are `valid`.
        """
        return stacked({each.name: each.contrasts for each in self.endpoints})

    @cached_property
    def endpoints(self) -> list[CodedEndpoint]:
        names = estimated_endpoints(self.protocol)
        return [CodedEndpoint(self._look.for_endpoint(name), self._codes) for name in names]

    @cached_property
    def disposition(self) -> DispositionSummary:
        return coded_disposition(self._replay, self._codes)

    def to_dict(self) -> dict[str, Any]:
        provenance = self._look.provenance.to_dict()
        data = provenance["data"]  # its map has the file's own words for the arms
        hashes = {name: data[name] for name in ("hash", "file_sha256", "files") if name in data}
        return as_json(
            {
                "look": self._now.look,
                "calls_for_action": self.calls_for_action,
                "explanation": self.explanation,
                "notes": self.notes,
                "endpoints": {each.name: each.to_dict() for each in self.endpoints},
                **self.disposition.to_dict(),
                "cuts": self._look.cuts,
                **provenance,
                "data": hashes,
            }
        )

    def elements(self) -> list[Printed]:
        cuts = "" if self._replay.ledger_record else self._look.cuts
        again = f" To keep these looks as held, pass --looks {cuts} to later calls." if cuts else ""
        table = self.contrast_table
        return [
            Heading(f"{self.protocol.name}, with coded arms"),
            self.explanation,
            *(f"Note: {note}" for note in self.notes),
            Table(["Group", "Known", "Pending or lost", "Events", "Mean"], list(self._outcomes())),
            *([table, NOMINAL] if table.rows else [NO_CONTRASTS]),
            *disposition_printing.elements(self.disposition),
            self._look.provenance.describe() + again,
        ]

    def _outcomes(self) -> Iterator[list[str]]:
        for each in self.endpoints:
            frame = each.participants.outcomes
            outcome, decimals = self.protocol.outcomes[each.name], decimals_of(frame["sd"] / 4)
            if not (outcome.averages_outcomes or outcome.labels):  # it would ignore the follow-up
                frame = frame.assign(mean=math.nan)
            yield [capital(title_of(self.protocol, each.name))]
            for row in frame.to_dict("records"):
                counts = (number(row[name], 0) for name in ("n", "missing", "events"))
                yield [row["arm"], *counts, number(row["mean"], decimals)]

    @property
    def contrast_table(self) -> Table:
        lines = []
        for each in (own for own in self.endpoints if len(own.contrasts)):
            frame, view = each.contrasts, self.protocol.for_endpoint(each.name)
            side = "higher" if view.outcome.direction_on(view.scale) > 0 else "lower"
            title = capital(title_of(self.protocol, each.name))
            lines.append([f"{title}: {in_words(view.scale)}; {side} favors the first group"])
            decimals = decimals_of(frame["upper"] - frame["lower"])
            lines += (_cells(row, decimals) for row in frame.itertuples())
        level = percent(self.protocol.analysis.level)
        return Table(["Contrast", "Estimate", f"{level} CI", "p"], lines)


def _cells(row: Any, decimals: int) -> list[str]:
    mark = "" if row.valid or pd.isna(row.lower) else " *"
    return [
        f"{row.arm} against {row.versus}",
        number(row.estimate, decimals),
        interval(row.lower, row.upper, decimals) + mark,
        probability(row.p_value),
    ]
