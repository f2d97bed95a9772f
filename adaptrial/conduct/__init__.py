"""A running trial, kept in a ledger that an auditor can replay.

Randomizing must start quickly, so the modules that fit models or read tables load on first use.
"""

from adaptrial.conduct.committee.receipts import Cut
from adaptrial.conduct.interface.coding import Decoding
from adaptrial.conduct.outside.mismatch_error import MismatchError
from adaptrial.conduct.receipts import Assignment, Receipt, Status, Verification
from adaptrial.conduct.trial import Trial

__all__ = [
    "Assignment",
    "Cut",
    "Decoding",
    "MismatchError",
    "Receipt",
    "Status",
    "Trial",
    "Verification",
]
