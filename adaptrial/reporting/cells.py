"""Figures and names, as a report's tables and sentences spell them."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import pandas as pd

from adaptrial.base.prose import (
    capital,
    decimals_for,
    decimals_of,
    number,
    percent,
    probability,
    with_error,
)
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.scales import in_words
from adaptrial.protocol import Protocol
from adaptrial.reporting.document import Cell

METHODS = {
    "primary": "Primary",
    "bias_corrected": "Bias-corrected",
    "sample_mean": "Sample mean",
    "posterior": "Posterior",
    "ipw": "IPW",
    "hajek": "Hájek",
    "aipw": "AIPW",
    "aw_aipw": "Adaptively weighted AIPW",
    "concurrent_ipw": "Concurrent IPW",
    "median_unbiased": "Median-unbiased",
    "repeated": "Repeated interval",
    "confidence_sequence": "Confidence sequence",
    "batched_ols": "Batched least squares",
    "unadjusted": "Unadjusted",
}
VALID = "Valid: whether the interval has its nominal coverage, for this design and these data."
SIMULATED = (
    'Monte Carlo standard errors are in parentheses. "None" and "all" count simulated trials.'
)


def of(name: str, spell: Callable[[Any], object] = str) -> Cell:
    """A row's value, or a dash where it has none."""
    value = attrgetter(name)
    return lambda row: "–" if pd.isna(value(row)) else spell(value(row))


def whole(value: float) -> str:
    return f"{value:,.0f}"


def yes_or_no(value: object) -> str:
    return "yes" if value else "no"


def percentage(value: float, decimals: int = 1) -> str:
    """A percentage that is never rounded to 0 or 100."""
    if value in (0, 1):
        return "all" if value else "none"
    text = probability(value, decimals + 2)
    digits = text.lstrip("<>")
    return (
        text if math.isnan(value) else f"{text[: -len(digits)]}{100 * float(digits):.{decimals}f}%"
    )


def allocation_probability(value: float) -> str:
    """A probability of allocation, which is exactly 0 for an arm that is not offered."""
    return "varies" if math.isnan(value) else probability(value) if value else "none"


def significant(value: float, digits: int = 3) -> str:
    if abs(value) >= 1e9 or 0 < abs(value) < 1e-6:
        return f"{value:.{digits}g}".replace("inf", "∞")
    return number(
        value, max(decimals_for(abs(value)) + digits - 2 - (abs(value) >= 100), 0) if value else 0
    )


def simulated_probability(name: str) -> Cell:
    """A simulated probability, with its error."""
    return lambda row: with_error(*(getattr(row, name + end, math.nan) for end in ("", "_mcse")))


def simulated_metric(name: str) -> Cell:
    """Any other simulated figure, with its error."""

    def cell(row: Any) -> str:
        value, error = getattr(row, name), getattr(row, f"{name}_mcse")
        if math.isnan(value) or abs(value) >= 1e9:
            return significant(value)
        decimals = max(decimals_for(error) - 1, 0) if error > 0 else 0 if value % 1 == 0 else 3
        return f"{number(value, decimals)} ({number(error, decimals)})"

    return cell


class EstimateFormatter:
    """Spells some rows' estimates and intervals, to decimals that suit the narrowest."""

    def __init__(self, protocol: Protocol, frame: pd.DataFrame, are_means: bool = False) -> None:
        self.decimals = decimals_of(frame["upper"] - frame["lower"])
        self.are_probabilities = are_means and protocol.outcome.is_proportion
        self.title = f"{percent(protocol.analysis.level)} interval"

    def number(self, value: float) -> str:
        if self.are_probabilities:
            return probability(value, self.decimals)
        return significant(value) if abs(value) >= 1e9 else number(value, self.decimals)

    def interval(self, row: Any, prefix: str = "") -> str:
        lower, upper = getattr(row, f"{prefix}lower"), getattr(row, f"{prefix}upper")
        return "–" if math.isnan(lower) else f"{self.number(lower)} to {self.number(upper)}"

    def both(self, row: Any) -> str:
        return f"{self.number(row.estimate)} ({self.interval(row)})"


def contrast(row: Any) -> str:
    return f"{row.arm} against {row.versus}"


def against(row: Any) -> str:
    return f"Against {row.versus}"


def measure(protocol: Protocol, scale: str) -> str:
    """What a contrast on this scale is called, with its endpoint's label if there is one."""
    outcome = protocol.outcome
    if scale == "difference":
        return f"difference in {outcome.named_quantity}"
    return scale_name(protocol, scale) + (f" for {outcome.label}" if outcome.label else "")


def endpoint_measure(trial: Protocol, endpoint: str) -> str:
    """The same on an endpoint's own scale. One of several is named even if it has no label."""
    view = trial.for_endpoint(endpoint)
    is_unnamed = trial.endpoints and not view.outcome.label
    return measure(view, view.scale) + (f" for {trial.label_of(endpoint)}" if is_unnamed else "")


def scale_name(protocol: Protocol, scale: str) -> str:
    """What a contrast is called where its endpoint has been named."""
    if scale == "rmst_difference":
        return "difference in restricted mean survival time"
    return (
        f"difference in {protocol.outcome.quantity}" if scale == "difference" else in_words(scale)
    )


def of_primary(protocol: Protocol, word: str = "of") -> str:
    """Names the primary endpoint after a noun, if it has a label or there are others."""
    is_named = protocol.outcome.label or protocol.endpoints
    return f" {word} {protocol.label_of(PRIMARY_ENDPOINT)}" if is_named else ""


def outcome_title(protocol: Protocol) -> str:
    """Of the mean over a simulated trial's participants."""
    return f"{capital(protocol.outcome.label or 'outcome')} of a participant, mean"


def favors(protocol: Protocol, scale: str) -> str:
    side = "higher" if protocol.outcome.direction_on(scale) > 0 else "lower"
    return f"A {side} value favors the arm that is named first."


def name_for(name: str, endpoint: str) -> str:
    """That of one endpoint's table or figure. The primary endpoint's has no suffix."""
    return name if endpoint == PRIMARY_ENDPOINT else f"{name}_{endpoint}"
