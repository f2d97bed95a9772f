"""What valid inference can rest on, but a data file cannot show."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from adaptrial.base.spec import pick, refusal

Assumed = Sequence[str] | str | None

# Each name, and what the user asserts by it.
ASSUMPTIONS = {
    "positivity": "every participant could have been assigned to every arm that was open",
    "enrollment_order": "the rows are in order of enrollment",
    "current_censoring": (
        "every censored time is up to date, so one that ends early is a loss to follow-up"
    ),
    "censored_at_last_assessment": (
        "events are found only at assessments, and censoring is at the last assessment"
    ),
    "events_not_favored": "an outcome is as likely to have been recorded with an event as without",
    "baseline_covariates": "every covariate was known before randomization",
}


def how_to_state(name: str) -> str:
    return f'If {ASSUMPTIONS[name]}, state that: [data] assume = ["{name}"], or --assume {name}.'


def read_assumptions(value: Any) -> tuple[str, ...] | None:
    names = value.split(",") if isinstance(value, str) else () if value is None else value
    if isinstance(names, Mapping) or not isinstance(names, Iterable):
        raise refusal('a list of names, such as ["positivity"]', value)
    stated = {pick(name, ASSUMPTIONS) for name in names}
    return tuple(name for name in ASSUMPTIONS if name in stated) or None
