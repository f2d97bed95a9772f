"""What a ledger keeps of its spending tests and its testing order, from one look to the next."""

import math
from dataclasses import replace

import numpy as np

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.storage.records import (
    LedgerState,
    StoredHypotheses,
    StoredInformation,
)
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.multiplicity.hypotheses import HypothesisStatus
from adaptrial.decisions.status import TrialStatus
from adaptrial.engine.state import LookInformation, State
from adaptrial.protocol import Protocol


def read_into(state: State, ledger: LedgerView) -> State:
    """An amendment may since have added arms, or have brought in a spending test."""
    protocol, stored = ledger.protocol, ledger.state
    if not protocol.tests_scores:
        return state
    further = {
        name: _read_information(own, len(protocol.arms))
        for name, own in (stored.further_contrasts or {}).items()
    }
    return replace(
        state,
        looks=_primary_looks(ledger, state.trial_status),
        further_looks=further or None,
        hypotheses=_read_hypotheses(stored.hypotheses) if stored.hypotheses else None,
    )


def stored_in(state: LedgerState, after: State) -> LedgerState:
    """As a look has left them."""
    further = {name: _stored_information(own) for name, own in (after.further_looks or {}).items()}
    return state._replace(
        contrasts=_stored_information(after.looks) if after.looks else None,
        further_contrasts=further or None,
        hypotheses=_stored_hypotheses(after.hypotheses) if after.hypotheses else None,
    )


def rejected_at_look(state: LedgerState, protocol: Protocol) -> list[tuple[str, str]]:
    """The endpoint and arm of each hypothesis that the latest look rejected."""
    if not (state.hypotheses and protocol.multiple_test):
        return []
    looks = zip(protocol.multiple_test.hypotheses, state.hypotheses.rejected_at, strict=True)
    rejected = (each for each, look in looks if look == state.looks_done)
    return [(name, protocol.arm_names[each.arm]) for each in rejected for name in each.endpoints]


def without_claims(ledger: LedgerView, state: LedgerState, status: TrialStatus) -> LedgerState:
    """Once a committee has set aside an arm's superiority, which `status` no longer has.

    Its claim has then to cross a later bound. The error that was spent stays spent, so whatever is
    rejected from now on would have been rejected without the overruling too.
    """
    test = ledger.protocol.multiple_test
    if not (test and state.hypotheses):
        return state
    before, is_undone = _read_hypotheses(state.hypotheses), state.status.superior & ~status.superior
    rejected_at = np.where(
        is_undone[:, test.arms] & (before.rejected_at == state.looks_done), 0, before.rejected_at
    )
    claimed = {name for each in test.hypotheses if each.is_claim for name in each.endpoints}
    z = {name: np.where(is_undone & (name in claimed), -np.inf, z) for name, z in before.z.items()}
    after = replace(before, z=z, rejected_at=rejected_at)
    return state._replace(hypotheses=_stored_hypotheses(after))


def check_amendment(ledger: LedgerView, old: Protocol, new: Protocol) -> None:
    """The hypotheses have been tested, and their levels passed on, as they were planned."""
    if not (ledger.state.looks_done and (old.multiple_test or new.multiple_test)):
        return
    if _multiple_test(old) != _multiple_test(new):
        raise LedgerError(
            "after a look, a testing order or a spending test of co-primary endpoints cannot be "
            "brought in, given up or changed. Keep its arms, endpoints, weights, margins and "
            "spending as they are."
        )


def _multiple_test(protocol: Protocol) -> object:
    if (test := protocol.multiple_test) is None:
        return None
    each = {
        name: (rule.efficacy, rule.benefit(protocol.outcomes[name]))
        for name, rule in protocol.tests.items()
    }
    kind = test.claims_by_posterior, test.at_any_look, test.procedure.alpha
    return list(test.hypotheses), protocol.analysis.testing_order, kind, each


def _primary_looks(ledger: LedgerView, status: TrialStatus) -> LookInformation | None:
    state, rule = ledger.state, ledger.protocol.decisions.superiority
    if state.contrasts is not None:
        return _read_information(state.contrasts, len(state.design.arms))
    if not isinstance(rule, GroupSequential):
        return None
    counts, tested = state.information_at_looks, status.active & ~status.control
    return LookInformation.of_counts(counts, rule.planned_counts[-1], tested)


def _read_information(stored: StoredInformation, arms: int) -> LookInformation:
    both = np.array(stored)
    padded = np.pad(both, [(0, 0), (0, 0), (0, arms - both.shape[2])])
    return LookInformation(*padded[:, None])


def _stored_information(looks: LookInformation) -> StoredInformation:
    return StoredInformation(looks.information[0].tolist(), looks.fractions[0].tolist())


def _read_hypotheses(stored: StoredHypotheses) -> HypothesisStatus:
    return HypothesisStatus(
        z={name: np.array([[list(map(float, row)) for row in z]]) for name, z in stored.z.items()},
        rejected_at=np.array([stored.rejected_at], np.int16),
        levels=np.array([stored.levels]),
        is_open=np.array([stored.is_open]),
    )


def _stored_hypotheses(status: HypothesisStatus) -> StoredHypotheses:
    def stored(row: list[float]) -> list[float | str]:
        return [each if math.isfinite(each) else str(each) for each in row]

    return StoredHypotheses(
        z={name: list(map(stored, z[0].tolist())) for name, z in status.z.items()},
        rejected_at=status.rejected_at[0].tolist(),
        levels=status.levels[0].tolist(),
        is_open=status.is_open[0].tolist(),
    )
