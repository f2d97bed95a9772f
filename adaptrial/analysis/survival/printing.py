"""Kaplan–Meier summaries, laid out for reading."""

import math
from collections.abc import Iterator
from itertools import groupby

from adaptrial.analysis.survival.result import Quantile, SurvivalSummary
from adaptrial.base.document import Printed, Table
from adaptrial.base.prose import decimals_for, interval, number, out_of, percent
from adaptrial.protocol import Protocol

MOST_ROWS = 40  # of a terminal's table
NOT_REACHED = "NR is not reached."


def elements(protocol: Protocol, label: str, survival: SurvivalSummary) -> Iterator[Printed]:
    """The medians, and the rates at any landmarks that the protocol states."""
    if not (medians := [row for row in survival.quantile_rows if row.quantile == 0.5]):
        return
    places, level = decimals(survival), percent(protocol.analysis.level)
    lines = [[str(row.arm), out_of(row.events, row.n), spelled(row, places)] for row in medians]
    yield Table([f"Kaplan–Meier{label}", "Events/N", f"Median ({level} CI)"], lines)
    if (
        protocol.analysis.landmarks
        and len((rates := landmark_table(protocol, survival)).rows) <= MOST_ROWS
    ):
        yield rates
    is_unreached = any(math.isnan(row.upper) for row in medians)
    said = median_follow_up(protocol, survival), NOT_REACHED if is_unreached else ""
    yield " ".join(filter(None, [*said, *survival.notes]))


def decimals(survival: SurvivalSummary) -> int:
    """For times. Whole ones need none."""
    times = [row.estimate for row in (*survival.quantile_rows, *survival.follow_up_rows)]
    times = [time for time in times if time > 0]
    return decimals_for(min(times) / 4) if any(time % 1 for time in times) else 0


def spelled(row: Quantile, places: int) -> str:
    estimate, lower, upper = (_time(each, places) for each in (row.estimate, row.lower, row.upper))
    return estimate if {estimate, lower} == {"NR"} else f"{estimate} ({lower} to {upper})"


def _time(value: float, places: int) -> str:
    return "NR" if math.isnan(value) else number(value, places)


def median_follow_up(protocol: Protocol, survival: SurvivalSummary) -> str:
    median = next(row.estimate for row in survival.follow_up_rows if row.quantile == 0.5)
    found = f"{_time(median, decimals(survival))} {protocol.outcome.unit or ''}".strip()
    found = "not reached" if math.isnan(median) else found
    return f"The median follow-up, by reverse Kaplan–Meier, is {found}."


def landmark_table(protocol: Protocol, survival: SurvivalSummary) -> Table:
    """Under each time, the arms' rates and then their differences, in percent."""
    lines = []
    for time, rates in groupby(survival.landmark_rows, lambda row: row.time):
        lines.append([f"At {time:,.12g} {protocol.outcome.unit or ''}".strip()])
        for rate in rates:
            counts = f"{rate.at_risk:,}", f"{rate.events:,}"
            lines.append([rate.arm, *counts, *_in_percent(rate.estimate, rate.lower, rate.upper)])
        for row in (each for each in survival.difference_rows if each.time == time):
            value, limits = _in_percent(row.estimate, row.lower, row.upper)
            doubt = "" if row.valid or math.isnan(row.lower) else ", not valid"
            lines.append([f"{row.arm} − {row.versus}", "", "", value, limits + doubt])
    level = percent(protocol.analysis.level)
    return Table(["Landmark", "At risk", "Events", "Free of the event, %", f"{level} CI"], lines)


def _in_percent(estimate: float, lower: float, upper: float) -> tuple[str, str]:
    return number(100 * estimate, 1), interval(100 * lower, 100 * upper, 1)
