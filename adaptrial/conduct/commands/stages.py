"""What a ledger keeps of a combination test, so that no stage's evidence can change afterwards."""

from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.due import trial_counts
from adaptrial.conduct.commands.ledger_state import arms_named
from adaptrial.conduct.storage.records import LedgerState, StoredStages
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.stages import Stages
from adaptrial.protocol import Protocol

SAME_FRACTION = 1e-6


def read(stored: StoredStages | None) -> Stages | None:
    return None if stored is None else Stages(*(np.array([part]) for part in stored))


def stored(stages: Stages | None) -> StoredStages | None:
    if stages is None:
        return None
    return StoredStages(*(part[0].tolist() for part in stages.by_field().values()))


def in_earlier_stage(ledger: LedgerView) -> Mask:
    """(1, participants): those whose outcomes were in an earlier look's data."""
    view = ledger.in_memory()
    entries = np.array([[each.outcome_entry or np.inf for each in view.participants.values()]])
    return (entries < view.latest_look_entry) | [
        each in view.seen_in_cuts for each in view.participants
    ]


def noting_closure(ledger: LedgerView, state: LedgerState, names: list[str]) -> LedgerState:
    """An arm that is closed once a stage has outcomes still counts in that stage's adjustment."""
    protocol = ledger.protocol
    if not (names and protocol.decisions.closed_test):
        return state
    if not _stage_has_outcomes(ledger):
        return state
    arms = state.design.arms
    closing = [arms[index] for index in np.flatnonzero(arms_named(arms, names)[0])]
    return state._replace(closed_in_stage=[*(state.closed_in_stage or []), *closing])


def _stage_has_outcomes(ledger: LedgerView) -> bool:
    """Anyone who has entered it may have some of another endpoint."""
    protocol, state, counts = ledger.protocol, ledger.state, trial_counts(ledger)
    at_look = state.information_at_looks[-1] if state.information_at_looks else 0
    if counts.in_unit(protocol.outcome.follow_up.unit) != at_look:
        return True
    if not ledger.counts.further:
        return False
    return counts.randomized > ledger.in_memory().randomized_at_look.get(state.looks_done - 1, 0)


def check_amendment(ledger: LedgerView, old: Protocol, new: Protocol) -> None:
    """After a look, the test stays as it was planned. The sizes of the stages to come may not."""
    before, after = old.decisions.closed_test, new.decisions.closed_test
    if not (ledger.state.looks_done and (before or after)):
        return
    if not (before and after):
        raise LedgerError("a combination test cannot be brought in or given up after a look.")
    tests = [each.decisions.superiority for each in (old, new)]
    spending = {each.efficacy for each in tests if isinstance(each, GroupSequential)}
    is_same = replace(after, fractions=before.fractions) == before and len(spending) == 1
    if not is_same or len(after.fractions) != len(before.fractions):
        raise LedgerError(
            "after a look, a combination test keeps its arms, its number of looks, its margin and "
            "scale, its intersection test and its spending. Leave those as they are."
        )
    if not np.allclose(after.fractions, before.fractions, rtol=0, atol=SAME_FRACTION):
        fractions = ", ".join(f"{each:.7g}" for each in before.fractions)
        raise LedgerError(
            "the amendment would change the weights of the combination test, which were fixed "
            f"beforehand. To keep them, give combination = {{ information = [{fractions}] }} in "
            "[decisions]."
        )
