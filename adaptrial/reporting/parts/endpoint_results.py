"""Several endpoints side by side, as closed and final reports show them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from adaptrial.analysis.summaries.descriptive import ParticipantSummary
from adaptrial.base.prose import capital, counted, decimals_for, listing, number, out_of
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.labels import role_of, timed_label, title_of
from adaptrial.reporting.cells import (
    EstimateFormatter,
    contrast,
    of,
    percentage,
    scale_name,
    significant,
    whole,
)
from adaptrial.reporting.document import Cell, Document
from adaptrial.reporting.figures.intervals import Forest, forests
from adaptrial.reporting.parts import contrasts, participants

MOST_PLOTTED = 4  # contrasts of an endpoint
MOST_LINES = 24  # of a figure, where a panel's title and axis take three
MOST_SAID = 4  # arms, or endpoints, in a report's summary
WHOLE_ARMS = (
    "The counts are of whole arms. A concurrent comparison leaves out those who were randomized "
    "while its other arm was not open."
)


@dataclass(frozen=True)
class EndpointResult:
    trial: Protocol
    name: str
    participants: ParticipantSummary
    contrasts: pd.DataFrame  # on one scale
    horizon: float | None
    focus: str | None  # the arm whose contrasts come first, if there are too many

    @property
    def view(self) -> Protocol:
        return self.trial.for_endpoint(self.name)

    @property
    def label(self) -> str:
        return timed_label(self.trial, self.name)

    @property
    def role(self) -> str:
        return role_of(self.trial, self.name)

    @property
    def scale(self) -> str:
        return self.contrasts["scale"].iloc[0] if len(self.contrasts) else self.view.scale

    @property
    def measure(self) -> str:
        until = f" up to {self.horizon:.6g}" if self.horizon and "rmst" in self.scale else ""
        return scale_name(self.view, self.scale) + until

    @property
    def better(self) -> str:
        """The side on which a contrast favors the arm that is named first."""
        return "higher" if self.view.outcome.direction_on(self.scale) > 0 else "lower"

    @property
    def heading(self) -> str:
        title = capital(title_of(self.trial, self.name))
        return f"{title}: {self.observed_as}; {self.measure}, {self.better} is better"

    @property
    def observed_as(self) -> str:
        if self.view.outcome.is_indicator:
            return "events/N (%)"
        return "events (rate)" if self.view.outcome.sums_to_events else "mean (SD)"

    @property
    def arms(self) -> pd.DataFrame:
        """With what was `observed` on each, in words."""
        frame = self.participants.outcomes
        decimals = decimals_for(frame["sd"].max() / 4) if frame["sd"].max() > 0 else 2
        return frame.assign(observed=[self._observed(row, decimals) for row in frame.itertuples()])

    def _observed(self, arm: Any, decimals: int) -> str:
        if not arm.n:
            return "–"
        if self.view.outcome.is_indicator:
            share = percentage(arm.mean) if 0 < arm.mean < 1 else f"{arm.mean:.0%}"
            return f"{out_of(arm.events, arm.n)} ({share})"
        if self.view.outcome.sums_to_events:
            return f"{arm.events:,.0f} ({significant(arm.rate)})"
        return f"{number(arm.mean, decimals)} ({number(arm.sd, decimals)})"

    def some_contrasts(self, most: int) -> pd.DataFrame:
        """With each one's estimate and interval as `text`."""
        shown, formatter = contrasts.pairs(self.contrasts, self.focus, most), self.formatter
        rows: Any = shown.itertuples()
        return shown.assign(text=["–" if pd.isna(r.estimate) else formatter.both(r) for r in rows])

    @property
    def formatter(self) -> EstimateFormatter:
        return EstimateFormatter(self.view, self.contrasts)

    def rows(self, most: int) -> pd.DataFrame:
        """A contrast stands beside its arm if all have one comparator, and otherwise below."""
        arms, compared = self.arms, self.some_contrasts(most)
        if compared["versus"].nunique() == 1:
            frame = arms.merge(compared, how="left", on="arm").assign(title=arms["arm"])
            frame["text"] = frame["text"].mask(frame["arm"].isin(compared["versus"]), "reference")
        else:
            below = compared.assign(title=[contrast(row) for row in compared.itertuples()])
            frame = pd.concat([arms.assign(title=arms["arm"]), below], ignore_index=True)
        return frame.assign(endpoint=self.name, heading=self.heading)

    def sentence(self) -> str:
        """What was observed, for a report's summary."""
        each = (f"{row.observed} on {row.arm}" for row in self.arms.itertuples())
        return f"{capital(self.label)}, as {self.observed_as}: {listing(each, most=MOST_SAID + 1)}."


def with_roles(results: Sequence[EndpointResult], *roles: str) -> list[EndpointResult]:
    return [each for role in roles for each in results if each.role == role]


def safety_sentences(results: Sequence[EndpointResult]) -> Iterator[str]:
    safety = with_roles(results, "safety")
    yield from (each.sentence() for each in safety[:MOST_SAID])
    if more := safety[MOST_SAID:]:
        yield f"The report has {counted(len(more), 'more safety endpoint')}."


def blank_or(name: str, spell: Any = str) -> Cell:
    """For a column that some kinds of row do not have."""
    return lambda row: "" if pd.isna(getattr(row, name)) else spell(getattr(row, name))


def of_contrast(name: str, spell: Any = str) -> Cell:
    """Blank in a row that has no contrast."""
    cell = of(name, spell)
    return lambda row: "" if pd.isna(row.versus) else cell(row)


def table(
    document: Document,
    name: str,
    caption: str,
    results: Sequence[EndpointResult],
    titles: tuple[str, str, str],
    more: Mapping[str, Cell | None],
    note: str,
) -> None:
    """`titles` head those with an outcome, those without, and the estimates."""
    known, missing, estimate = titles
    columns = {
        "Arm": of("title"),
        known: blank_or("n", whole),
        missing: blank_or("missing", whole),
        "Observed": blank_or("observed"),
        estimate: blank_or("text"),
        **more,
    }
    every = pd.concat([each.rows(len(each.contrasts)) for each in results])
    shown = pd.concat([each.rows(contrasts.MOST_CONTRASTS) for each in results])
    frame = every.drop(columns=["title", "heading", "observed", "text"])
    frame.insert(0, "endpoint", frame.pop("endpoint"))
    if len(results[0].trial.arms) > 2:
        note += f" {WHOLE_ARMS}"
    document.table(name, caption, frame, columns, group=of("heading"), shown=shown, note=note)


def figure(document: Document, caption: str, results: Sequence[EndpointResult]) -> None:
    """A forest plot, in as many figures as its endpoints need."""
    pages, lines = list[list[Forest]](), MOST_LINES
    for panel in filter(None, map(_panel, results)):
        if (lines := lines + len(panel.frame) + 3) > MOST_LINES:
            pages.append([])
            lines = len(panel.frame) + 3
        pages[-1].append(panel)
    caption += " Each endpoint has an axis of its own, on which the dotted line marks no effect."
    if any(len(each.contrasts) > MOST_PLOTTED for each in results):
        caption += f" It shows at most {MOST_PLOTTED} contrasts of each."
    if any(name.endswith("*") for page in pages for each in page for name in each.frame["label"]):
        caption += " An asterisk marks an interval that is not valid."
    for index, panels in enumerate(pages):
        name = f"endpoints_{index + 1}" if index else "endpoints"
        document.figure(name, "Continued." if index else caption, partial(forests, panels))


def _panel(result: EndpointResult) -> Forest | None:
    shown = result.some_contrasts(MOST_PLOTTED).dropna(subset="estimate")
    if shown.empty:
        return None
    valid = shown["valid"] if "valid" in shown else [True] * len(shown)
    names = zip(contrasts.named(shown), valid, strict=True)
    return Forest(
        capital(title_of(result.trial, result.name)),
        shown.assign(label=[name if is_valid else f"{name} *" for name, is_valid in names]),
        f"{capital(result.measure)} ({result.better} favors the first arm)",
        is_ratio(result.scale),
    )


def distributions(document: Document, results: Sequence[EndpointResult]) -> None:
    """Kaplan–Meier curves, or the counts by level, of those that have them."""
    for each in results:
        participants.survival(document, each.participants, each.trial, each.name)
        if not (levels := each.participants.levels).empty:
            document.crosstab(
                f"levels_{each.name}",
                f"{capital(each.label)}: n (%) at each level, among those with an outcome.",
                levels,
                "Level",
                row=of("level"),
                column=of("arm"),
                cell=lambda row: "–" if pd.isna(row.share) else f"{row.n:,} ({row.share:.1%})",
            )
