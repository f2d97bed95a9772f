"""The ledger's state, from a protocol and the engine's status and allocation."""

from datetime import date

import numpy as np

from adaptrial.allocation.restriction import (
    FixedRatio,
    MarginalBalance,
    QuantileBlocks,
    Restriction,
)
from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.codes import Codebook
from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import listing, suggestion
from adaptrial.base.restricted_draw import ROUNDING
from adaptrial.conduct.commands.command import UnblindingRefusal
from adaptrial.conduct.commands.due import update_counts
from adaptrial.conduct.storage.formats import Codes
from adaptrial.conduct.storage.records import (
    Clock,
    Counts,
    Design,
    FurtherEndpoints,
    LedgerState,
    RestrictionPlan,
    ScheduledLook,
    ScheduledUpdate,
    StoredStatus,
)
from adaptrial.conduct.storage.view import OwnFunction, read_protocol
from adaptrial.decisions.status import REASONS, STATUSES, ArmStatus, TrialStatus
from adaptrial.engine.scheduler import Milestone, Scheduler
from adaptrial.models.outcome.settings import DAYS
from adaptrial.protocol import Protocol
from adaptrial.protocol.multiplicity.planning import decisive_endpoints


def read_status(stored: StoredStatus) -> TrialStatus:
    return TrialStatus(
        arms=np.array([[STATUSES.index(name) for name in stored.arms]], np.int8),
        control=np.array([stored.control]),
        superior=np.array([stored.superior]),
        winner=np.array([stored.winner]),
        reason=np.array([REASONS.index(stored.decision)], np.int8),
        enrollment_stop=np.array([stored.enrollment_stop]) if stored.enrollment_stop else None,
    )


def stored_status(status: TrialStatus) -> StoredStatus:
    stop = status.enrollment_stop
    return StoredStatus(
        arms=[STATUSES[code] for code in status.arms[0]],
        control=status.control[0].tolist(),
        superior=status.superior[0].tolist(),
        winner=status.winner[0].tolist(),
        decision=REASONS[status.reason[0]],
        enrollment_stop=int(stop[0]) if stop is not None and stop[0] else None,
    )


def scheduled_look(protocol: Protocol, index: int) -> ScheduledLook:
    return ScheduledLook(index + 1, Scheduler.of(protocol).look(index))


def next_update(protocol: Protocol, counts: Counts) -> ScheduledUpdate | None:
    scheduler = Scheduler.of(protocol)
    milestone = scheduler.next_update(update_counts(counts, scheduler.update_endpoint))
    return ScheduledUpdate(milestone, endpoint=scheduler.update_endpoint) if milestone else None


def resized(state: LedgerState, protocol: Protocol, size: int) -> LedgerState:
    """At a re-estimated size, in the units of the looks."""
    randomized = protocol.resized(size).schedule.size
    return state._replace(design=state.design._replace(size=randomized, reestimated_size=size))


def check_committee(protocol: Protocol, *, has_committee: bool) -> None:
    if protocol.schedule.has_decision_delay and not has_committee:
        raise LedgerError(
            "the protocol plans a delay between a data cut and its decision, which needs a "
            "committee. Start the trial with one (--committee), or appoint one."
        )


def put_in_force(
    state: LedgerState,
    protocol: Protocol,
    entry: int,
    status: TrialStatus,
    allocation: Floats,
    *,
    is_update: bool = False,
) -> LedgerState:
    """With the status and allocation that this entry sets, and what follows from them.

    It `is_update` if it has applied the allocation rule to the data.
    """
    after = _with_allocation(state, protocol, entry, status, allocation, is_update)
    if state.outside is None:
        return after
    # Whether an adaptive update has moved the probabilities would tell of the outcomes.
    rule = protocol.allocation
    may_have_adapted = is_update and rule.adaptive and state.allocation_set_at >= rule.burn_in
    if may_have_adapted or not _allocates_alike(state, after):
        return after._replace(outside=state.outside._replace(is_outdated=True))
    return after


def _allocates_alike(before: LedgerState, after: LedgerState) -> bool:
    old, new = before.allocation, after.allocation
    is_same = len(old) == len(new) and np.allclose(old, new, rtol=0, atol=ROUNDING)
    return is_same and before.restriction == after.restriction


def _with_allocation(
    state: LedgerState,
    protocol: Protocol,
    entry: int,
    status: TrialStatus,
    allocation: Floats,
    is_update: bool,
) -> LedgerState:
    before, set_at = state, state.allocation_set_at
    state = state._replace(status=stored_status(status), allocation=allocation[0].tolist())
    if not allocation.any():
        return state._replace(next_look=None, next_update=None, restriction=None)
    if state.status.enrollment_stop:
        last = ScheduledLook(len(protocol.schedule.looks), Milestone("outcomes", None))
        return state._replace(next_look=last, next_update=None, restriction=None)
    state = state._replace(next_look=scheduled_look(protocol, state.looks_done))
    restriction = next((each for each in protocol.restrictions if each.is_used(set_at)), None)
    if restriction is None:
        return state._replace(restriction=None)
    allocation = restriction.in_force(allocation, status.open, set_at)
    plan, earlier = _plan(restriction, status, entry), np.array([before.allocation])
    if (
        before.restriction
        and before.restriction._replace(entry=entry) == plan
        and earlier.shape == allocation.shape
        and not restriction.is_renewed(set_at if is_update else -1, earlier, allocation).any()
    ):
        plan = before.restriction
    return state._replace(restriction=plan, allocation=allocation[0].tolist())


def _plan(restriction: Restriction, status: TrialStatus, entry: int) -> RestrictionPlan:
    strata = list(restriction.strata)
    if isinstance(restriction, QuantileBlocks):
        places = [[1] * size for size in restriction.sizes]
        return RestrictionPlan(places, strata, entry, by_quantile=True)
    assert isinstance(restriction, FixedRatio)
    probability = restriction.probability if isinstance(restriction, MarginalBalance) else None
    places = restriction.places_among(status.open)[0].tolist()
    return RestrictionPlan(places, strata, entry, probability=probability)


def design_of(protocol: Protocol, entry: int, version: int, codes: Codes) -> Design:
    schedule, resize = protocol.schedule, protocol.as_planned.schedule.resize
    missing_codes = protocol.data.missing_codes(protocol.outcome)
    structure = protocol.model.structure
    return Design(
        protocol_entry=entry,
        version=version,
        name=protocol.name,
        fingerprint=protocol.fingerprint,
        arms=list(protocol.arm_names),
        size=schedule.size,
        reestimated_size=None if protocol.as_planned is protocol else schedule.extent,
        concealed_look=len(schedule.looks) if resize and not resize.is_blinded else None,
        clock=_clock(protocol),
        covariates={name: name in protocol.categorical for name in protocol.covariates},
        categories=_categories(protocol) or None,
        is_covariate_adjusted=bool(structure.allocation_covariates),
        tailoring_variables=[stage.after for stage in structure.later_stages],
        missing_codes={name: list(map(codes.stored, each)) for name, each in missing_codes.items()},
        further=_further_endpoints(protocol),
        allowed_values=protocol.data.allowed_values or None,
    )


def _further_endpoints(protocol: Protocol) -> FurtherEndpoints | None:
    if not (names := list(protocol.further_views)):
        return None
    schedule, decisive = protocol.schedule, decisive_endpoints(protocol)
    return FurtherEndpoints(
        names=names,
        decisive=[name for name in names if name in decisive],
        waiting_look=len(schedule.looks) if schedule.ends_follow_up else None,
        follow_up=schedule.follow_up or (0.0 if schedule.ends_follow_up else None),
    )


def _categories(protocol: Protocol) -> dict[str, list[str]]:
    declared = {name: protocol.categories.get(name) for name in protocol.covariates}
    return {
        name: list(categories or ())
        for name, categories in declared.items()
        if categories or name in protocol.model.structure.allocation_covariates
    }


def _clock(protocol: Protocol) -> Clock | None:
    schedule, unit = protocol.schedule, protocol.outcome.unit or "days"
    if schedule.by != "time":
        return None
    if schedule.start is None:
        raise LedgerError(
            "looks by time need a date. Add one to [schedule], as in start = 2025-03-31."
        )
    return Clock((schedule.start - date(1970, 1, 1)).days, unit, DAYS[unit])


def locked_protocol(text: str, model: OwnFunction) -> Protocol:
    protocol = read_protocol(text, model)
    if (named := protocol.user_function) and not named.sha256:
        raise LedgerError(f"the function {named.name} is not locked yet. Pass its file (--model).")
    return protocol


def arms_named(arms: list[str], names: list[str]) -> Mask:
    book = Codebook(arms)
    for name in names:
        if name not in book:
            raise LedgerError(f"there is no arm {name!r}. {suggestion(name, arms)}")
    named = {book.place(name) for name in names}
    return np.array([[index in named for index in range(len(arms))]])


def with_closed(state: LedgerState, status: TrialStatus, names: list[str]) -> TrialStatus:
    closing = arms_named(state.design.arms, names)
    refusal = UnblindingRefusal if state.looks_done else LedgerError
    can_close = (status.open | (status.arms == ArmStatus.WAITING)) & ~status.control
    if (closing & ~can_close).any():
        raise refusal(
            f"cannot close {listing(names)}: only an open arm that is not the control can be."
        )
    status = status.with_closed(closing)
    if status.open.sum() < 2:
        raise refusal("that would leave fewer than two arms. To end the trial, stop it (--stop).")
    return status
