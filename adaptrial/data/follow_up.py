"""Time at risk, without which events say nothing."""

from adaptrial.base.errors import DataError
from adaptrial.data.participants import Participants

FEWEST_LACKING, MOST_SHARE = 10, 0.2


def check_follow_up(people: Participants) -> None:
    """If it is mostly those with an event who have a time, every hazard looks high and alike."""
    lacking, censored = int((~people.has_outcome).sum()), int((people.outcome == 0).sum())
    if people.has_outcome.any() and lacking > max(
        FEWEST_LACKING, MOST_SHARE * len(people), censored
    ):
        raise DataError(
            f"{lacking:,} of {len(people):,} participants have no time. Leaving out those without "
            "an event would bias the comparison. Give each their time so far, with event 0; that "
            "may be a time of 0."
        )
