"""The table of a data monitoring committee's meetings."""

from collections.abc import Sequence

from adaptrial.analysis.replay.meetings import Meeting
from adaptrial.base.document import Table
from adaptrial.base.prose import capital, counted
from adaptrial.protocol import Protocol

CAPTION = "The data monitoring committee's meetings. The counts are those of each data cut."


def meeting_table(meetings: Sequence[Meeting], protocol: Protocol) -> Table:
    headings = ["Data cut", "Look", "Recommendation", "Decision", "Randomized"]
    rows = [
        [
            each.as_of,
            str(each.look or "None"),
            _recommendation(each),
            _decision(each),
            f"{each.randomized:,}",
            f"{each.outcomes:,}",
        ]
        for each in meetings
    ]
    return Table([*headings, protocol.outcome.follow_up.heading], rows, labels=4)


def _recommendation(meeting: Meeting) -> str:
    again = f" (computed {counted(meeting.computations, 'time')})"
    return capital(meeting.recommendation) + (again if meeting.computations > 1 else "")


def _decision(meeting: Meeting) -> str:
    if meeting.decision is None:
        return "Awaited"
    reason = f": {meeting.reason}" if meeting.reason else ""
    return f"{capital(meeting.decision)}, on {meeting.date}{reason}"
