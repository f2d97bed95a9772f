"""How a trial was run: its looks, decisions, allocations and departures."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from adaptrial.analysis.summaries import meetings
from adaptrial.analysis.summaries.sequential_test import arm_test_columns
from adaptrial.analysis.summaries.trial_history import TrialConduct
from adaptrial.analysis.summaries.weighted_tests import where_weighted
from adaptrial.base.prose import beside, capital, threshold
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.boundaries import boundary_note
from adaptrial.protocol.endpoints.labels import short_label
from adaptrial.reporting.cells import (
    allocation_probability,
    contrast,
    of,
    of_primary,
    whole,
    yes_or_no,
)
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures.trial_history import arm_strips
from adaptrial.reporting.parts.characteristics import cut_short
from adaptrial.reporting.parts.plan import (
    UNITS,
    WEAKEST,
    some_looks,
    unit_of,
)

MOST_EVALUATIONS, MOST_MARKS = 60, 50


def looks(document: Document, conduct: TrialConduct) -> None:
    protocol, frame = conduct.protocol, conduct.looks
    if not protocol.schedule.is_planned:
        document.text(
            "The protocol has no schedule, so this is taken to be the only analysis.",
            *(f"The latest date in its data is {day}." for day in frame["date"].dropna()),
        )
        return
    is_dated = bool(frame["date"].notna().any())

    def decision(row: Any) -> str:
        if pd.isna(row.decision):
            return "Not held"
        said = capital(protocol.action(row.decision))
        return f"{said}: {row.verdicts}" if row.verdicts else said

    columns = {
        "Look": of("look"),
        "Date": of("date") if is_dated else None,
        "Recommendation" if len(conduct.meetings) else "Decision by the rules": decision,
        "Planned": of("planned", whole),
        protocol.outcome.follow_up.heading: of("outcomes", whole),
        "Randomized": of("randomized", whole),
    }
    note = f"The plan counts {unit_of(protocol).lower()}."
    if is_dated and not conduct.is_from_ledger:
        note += " A look's date is the latest in the data that it saw."
    if len(conduct.meetings):
        note += " Under the committee, a look's date is that of its data cut."
    if not conduct.is_from_ledger:
        note += " The looks were replayed from the data."
    document.table(
        "looks",
        "The looks, as planned and as held.",
        frame,
        columns,
        labels=2 + is_dated,
        shown=some_looks(frame, frame["verdicts"].notna() & (frame["verdicts"] != "")),
        note=note,
    )
    if len(held := conduct.meetings):
        document.printed("meetings", meetings.CAPTION, held, conduct.meeting_table)


def rule_evaluations(document: Document, conduct: TrialConduct, looks: Sequence[int]) -> None:
    """At these looks: any group-sequential test on the scale of z, and then the other rules."""
    protocol, rules, tests = conduct.protocol, conduct.rules, conduct.tests
    tested = {(each.look, rule) for each in conduct.snapshots for rule in each.tested_rules}
    others = [
        row.look in looks and (row.look, row.rule) not in tested for row in rules.itertuples()
    ]
    weighted = {each.look or 0: each.weighted for each in conduct.snapshots if each.look in looks}
    shown = tests[tests["look"].isin(looks)]
    _tests(document, protocol, shown, len(looks), where_weighted(weighted))
    _probabilities(document, protocol, rules.loc[others], len(looks))


def _tests(
    document: Document, protocol: Protocol, frame: pd.DataFrame, looks: int, weighted: str
) -> None:
    if frame.empty:
        return
    caption = (
        "The group-sequential test of each arm, beside the bounds at its observed information."
    )
    rows = list(frame.itertuples())
    note = boundary_note(protocol, rows, weighted=weighted)
    if protocol.decisions.closed_test:
        caption = "The combination test of each arm, beside the bounds at the planned information."
        if len(protocol.arms) > 2:
            note += f" {WEAKEST} This table has the z for efficacy."
    if protocol.endpoints and (frame["endpoint"] == PRIMARY_ENDPOINT).all():
        note = f"This is the test{of_primary(protocol)}. {note}"
    document.table(
        "tests",
        caption,
        frame,
        arm_test_columns(protocol, rows),
        group=(lambda row: f"Look {row.look}") if looks > 1 else None,
        shown=some_looks(frame, frame["crossed"].notna()),
        note=note,
    )


def _probabilities(document: Document, protocol: Protocol, frame: pd.DataFrame, looks: int) -> None:
    """The rules at this many `looks`. Where they are many, those met and the last look's."""
    if frame.empty:
        return
    replaces_control = protocol.decisions.on_superiority == "replace_control"
    is_long = len(frame) > MOST_EVALUATIONS and looks > 1
    columns = {
        "Rule": lambda row: capital(protocol.in_words(row.rule)),
        "Endpoint": of("endpoint", partial(short_label, protocol)) if protocol.endpoints else None,
        "Arm": lambda row: (
            row.arm if pd.isna(row.versus) or not replaces_control else contrast(row)
        ),
        "Probability": lambda row: beside(row.probability, row.threshold),
        "Acts if": lambda row: f"{row.acts} {threshold(row.threshold)}",
        "Met": of("passed", yes_or_no),
        "Whole rule met": of("met", yes_or_no) if (frame["met"] != frame["passed"]).any() else None,
        "Binding": of("binding", yes_or_no),
    }
    events = frame[["rule", "reads"]].drop_duplicates().itertuples(index=False)
    note = " ".join(f"{capital(protocol.in_words(rule))} reads {reads}." for rule, reads in events)
    document.table(
        "readings",
        "Each rule beside its threshold, in the order in which they were read.",
        frame,
        columns,
        labels=3 if protocol.endpoints else 2,
        group=(lambda row: f"Look {row.look}") if looks > 1 else None,
        shown=frame[frame["met"] | (frame["look"] == frame["look"].max())] if is_long else None,
        note=note + (" Earlier looks show only the rules that were met." if is_long else ""),
    )


def history(document: Document, conduct: TrialConduct) -> None:
    protocol, frame = conduct.protocol, conduct.history
    looks = frame["look"].unique()
    if len(looks) < 2:
        return
    every = range(looks[0], looks[-1] + 1)  # a stop of enrollment skips some
    skipped = pd.DataFrame(
        [(look, arm) for look in every if look not in looks for arm in protocol.arm_names],
        columns=["look", "arm"],
    )
    if len(skipped):
        frame = pd.concat([frame, skipped]).sort_values("look", kind="stable")
    bars = frame.assign(first=frame["look"] - 0.5, last=frame["look"] + 0.5, value=frame["p_best"])
    edges = [look + 0.5 for look in looks] if len(looks) <= MOST_MARKS else []
    best = f"the best{of_primary(protocol, 'on')} of those still open"
    caption = f"Each arm's probability of being {best}, at each look."
    if len(skipped):
        caption += " A look that was not held is blank."
    draw = partial(arm_strips, {"": bars}, "Look", edges)
    document.figure("p_best", caption + cut_short(protocol), draw)


def allocations(document: Document, conduct: TrialConduct) -> None:
    frame, at_looks = conduct.allocations, conduct.looks["randomized"].dropna().tolist()
    bars = frame.assign(first=frame["first"] - 1, value=frame["allocation"])
    edges = at_looks if len(at_looks) <= MOST_MARKS else []
    source = "logged" if conduct.is_allocation_logged else "replayed from the protocol"
    mean = " mean" if conduct.protocol.model.structure.allocation_covariates else ""
    caption = f"Each arm's{mean} probability of allocation, as {source}."
    draw = partial(arm_strips, {"": bars}, UNITS["randomized"], edges)
    marks = " White lines mark the looks." if len(edges) > 1 else ""
    periods = frame["first"].unique()
    if len(periods) > 1:
        document.figure("allocation", caption + marks + cut_short(conduct.protocol), draw)
    step = -(-len(periods) // 10)
    document.crosstab(
        "allocation",
        f"{caption} A column is named by the numbers of the participants who entered under it.",
        frame,
        "Arm",
        row=of("arm"),
        column=lambda row: f"{row.first:,} to {row.last:,}",
        cell=of("allocation", allocation_probability),
        shown=frame[frame["first"].isin(periods[::step])],
        note=f"This shows one period in {step}; its DataFrame has all." if step > 1 else "",
    )


def deviations(document: Document, conduct: TrialConduct) -> None:
    found = conduct.deviations
    if not found:
        document.text(
            "The ledger records no amendment, and no departure from the protocol."
            if conduct.is_from_ledger
            else "The data show no departure from the protocol. Only a ledger records amendments."
        )
    document.bullets(found)


def unblindings(document: Document, conduct: TrialConduct) -> None:
    if (frame := conduct.unblindings).empty:
        return
    columns = {
        "Time (UTC)": of("time", lambda time: time[:19].replace("T", " ")),
        "Operator": of("operator"),
        "Command": of("action"),
    }
    caption = "Each sight of unblinded data that the ledger has logged."
    document.table("unblindings", caption, frame, columns, labels=3)
