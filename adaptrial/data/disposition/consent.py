"""What a withdrawal of consent means for a participant's data."""

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.data.parsing.spelling import UNKNOWN
from adaptrial.data.parsing.table import Table
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import kept_for_allocation
from adaptrial.protocol.data_map import outcome_roles
from adaptrial.protocol.endpoints.columns import column_of

AFTER_CONSENT = (
    "an outcome is dated after consent was withdrawn. Correct a date, or else remove the outcome "
    "or censor it at the withdrawal."
)


def withhold(table: Table, protocol: Protocol, rows: Mask) -> None:
    """Empty the outcomes and baseline values of those who forbid the use of their data."""
    if not rows.any():
        return
    each, kept = protocol.outcomes.items(), kept_for_allocation(protocol)
    outcomes = [column_of(name, role) for name, family in each for role in outcome_roles(family)]
    for role in (*outcomes, *protocol.covariates, *protocol.described):
        if role in table.columns and role not in kept:
            table.columns[role] = table.columns[role].mask(rows)
    for role in (column_of(name, family.columns[0]) for name, family in each):
        if role in table.columns:  # in which an empty cell may be mapped to a value
            table.columns[role] = table.columns[role].astype(object).mask(rows, UNKNOWN)


def is_after(day: Floats, consent: Floats) -> Mask:
    """A moment is not, while it is still the day of the withdrawal in some time zone."""
    return np.where(day % 1 == 0, day > consent, day >= np.floor(consent) + 1.5)


def end_of(enrolled: Floats, time: Floats, days_in_unit: float) -> Floats:
    """The earliest day on which a time can have ended, as it may be rounded or count two ends."""
    return np.floor(np.round(enrolled + time * days_in_unit - min(days_in_unit, 31), 6))


def check_outcome_dates(
    table: Table, protocol: Protocol, participants: Participants, consent: Floats
) -> None:
    """Only dates that the data state, and not those which a planned delay gives."""
    is_late, enrolled = np.zeros(len(consent), bool), participants.days_enrolled
    assert enrolled is not None
    for name in protocol.endpoint_names:
        own = participants.for_endpoint(name)
        if own.days_in_unit and own.ended is not None:
            day = np.round(own.ended * own.days_in_unit, 6)
        elif own.days_in_unit and own.exposure is not None:
            day = end_of(np.round(enrolled, 6), own.exposure, own.days_in_unit)
        elif own.observed is not None and column_of(name, "observed") in table.columns:
            day = own.observed
        else:
            continue
        is_late |= own.has_outcome & is_after(day, consent)
    table.complain("withdrew_consent", is_late, AFTER_CONSENT)
