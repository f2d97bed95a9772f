"""What valid inference can rest on, but a data file cannot show."""

from collections.abc import Iterable
from typing import Any

from adaptrial.base.spec import pick, refusal

# Each name, and what the user asserts by it.
ASSUMPTIONS = {
    "positivity": "every participant could have been assigned to every arm that was open",
    "enrollment_order": "the rows are in order of enrollment",
    "current_censoring": (
        "every censored time is up to date, so that one that ends early is a loss to follow-up"
    ),
}


def read_assumptions(value: Any) -> tuple[str, ...] | None:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, Iterable):
        raise refusal('a list of names, such as ["positivity"]', value)
    stated = {pick(name, ASSUMPTIONS) for name in names}
    return tuple(name for name in ASSUMPTIONS if name in stated) or None
