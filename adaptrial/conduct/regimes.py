"""What is in force between two decisions, and the entries that change it without seeing data."""

from dataclasses import replace
from datetime import date

import numpy as np

from adaptrial.allocation.rule import LATE_ARMS
from adaptrial.base.arrays import Floats, normalized
from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import code, key, listing, suggestion
from adaptrial.conduct import due, people
from adaptrial.conduct.entries import Fields
from adaptrial.conduct.past import Past, read_protocol
from adaptrial.decisions.standing import REASONS, STATUSES, Standing, Status
from adaptrial.engine.openings import opened
from adaptrial.models.outcome import DAYS
from adaptrial.protocol import Protocol

FLAGS = ("control", "superior", "winner")


def standing_of(verdicts: Fields) -> Standing:
    status = np.array([[STATUSES.index(name) for name in verdicts["status"]]], np.int8)
    flags = (np.array([verdicts[name]]) for name in FLAGS)
    return Standing(status, *flags, np.array([REASONS.index(verdicts["decision"])], np.int8))  # type: ignore[call-arg]


def verdicts_of(standing: Standing) -> Fields:
    flags = {name: getattr(standing, name)[0].tolist() for name in FLAGS}
    status = [STATUSES[code] for code in standing.status[0]]
    return {"status": status, **flags, "decision": REASONS[standing.reason[0]]}


def look_at(protocol: Protocol, look: int) -> Fields:
    """When a look, counted from 0, is due. The count is None if only follow-up's end tells."""
    schedule, is_last = protocol.schedule, look == len(protocol.schedule.looks) - 1
    waits = is_last and schedule.by == "randomized"
    count = None if waits and protocol.outcome.in_calendar else schedule.looks[look]
    return {"look": look + 1, "unit": "outcomes" if waits else schedule.by, "count": count}


def update_after(protocol: Protocol, tally: Fields) -> Fields | None:
    every = protocol.allocation.update_every
    unit = "events" if protocol.schedule.by == "events" else "outcomes"
    return {"unit": unit, "count": (tally[unit] // every + 1) * every} if every else None


def moved(
    regime: Fields,
    protocol: Protocol,
    number: int,
    standing: Standing,
    allocation: Floats,
    /,
    **changes: object,
) -> Fields:
    """The regime with new verdicts and a new allocation, which entry `number` sets."""
    regime = {
        **regime,
        **changes,
        "verdicts": verdicts_of(standing),
        "allocation": allocation[0].tolist(),
    }
    goes_on, before = bool(allocation.any()), regime.get("blocks")
    regime["next_look"] = look_at(protocol, regime["looks_held"]) if goes_on else None
    regime["next_update"], regime["blocks"] = regime["next_update"] if goes_on else None, None
    if (
        goes_on
        and protocol.block_counts is not None
        and protocol.allocation.is_in_blocks(regime["set_at"])
    ):
        counts = protocol.block_counts * standing.active
        plan = {"counts": counts.tolist(), "strata": list(protocol.allocation.strata or ())}
        is_same = before and all(before[name] == value for name, value in plan.items())
        regime["blocks"] = before if is_same else {**plan, "since": number}
        regime["allocation"] = normalized(counts[:1] * 1.0)[0].tolist()
    return regime


def _of_protocol(protocol: Protocol, number: int, version: int, tally: Fields) -> Fields:
    """What randomizing needs to know of a protocol, so that it need not read one."""
    resize = protocol.as_planned.schedule.resize
    return {
        "protocol": number,
        "version": version,
        "name": protocol.name,
        "fingerprint": protocol.fingerprint,
        "arms": list(protocol.arm_names),
        "size": protocol.schedule.size,
        "resized": None if protocol.as_planned is protocol else protocol.schedule.size,
        # A size that follows the trend would unblind.
        "hidden_look": len(protocol.schedule.looks) if resize and not resize.is_blinded else None,
        "clock": _clock(protocol),
        "covariates": {name: name in protocol.categorical for name in protocol.covariates},
        **_categories(protocol),
        "personalized": bool(protocol.allocation.personalized),
        "stages": [stage.after for stage in protocol.stages or ()],
        "missing": {
            name: list(map(code, codes))
            for name, codes in protocol.data.missing_codes(protocol.outcome).items()
        },
        "next_update": update_after(protocol, tally),
        "deferred": None,
    }


def _categories(protocol: Protocol) -> Fields:
    """The only ones that some covariates may have. With none, it must be a number."""
    each = {name: protocol.outcome.categories(name) for name in protocol.covariates}
    found = {n: list(own or ()) for n, own in each.items() if own or protocol.is_allocated_by(n)}
    return {"categories": found} if found else {}


def _clock(protocol: Protocol) -> Fields | None:
    schedule, unit = protocol.schedule, protocol.outcome.unit or "days"
    if schedule.by != "time":
        return None
    if schedule.start is None:
        raise LedgerError(
            "looks by time need a date. Add one to [schedule], as in start = 2025-03-31."
        )
    return {"start": (schedule.start - date(1970, 1, 1)).days, "unit": unit, "days": DAYS[unit]}


def start(given: Fields) -> Fields:
    protocol = _locked(given, None)
    standing = Standing.start(1, protocol.is_control, protocol.is_late)
    allocation = protocol.allocator.start(standing.open, standing.control)
    regime = {
        **_of_protocol(protocol, 1, 1, people.START),
        "trial": given["trial"],
        "looks_held": 0,
        "held": [],
        "set_at": 0,
        "policy": None,
        "before_stop": None,
    }
    return {
        "tally": people.START,
        "regime": moved({**regime, "before_look": None}, protocol, 1, standing, allocation),
    }


def _locked(given: Fields, past: Past | None) -> Protocol:
    protocol = read_protocol(given["protocol"], past and past.model)
    if (named := protocol.user_function) and not named.sha256:
        raise LedgerError(f"the function {named.name} is not locked yet. Pass its file (--model).")
    return protocol


def defer(past: Past, given: Fields) -> Fields:
    regime, protocol = past.regime, past.protocol
    if not due.look_is_pressing(past.tally, regime):
        raise LedgerError(f"there is nothing to defer. {due.describe(past.tally, regime)}")
    later = (
        look_at(protocol, look)
        for look in range(regime["looks_held"], len(protocol.schedule.looks))
    )
    ahead = next(
        (when for when in later if past.tally[when["unit"]] < (when["count"] or np.inf)), None
    )
    return {"regime": {**regime, "deferred": ahead or {"unit": "outcomes", "count": None}}}


def overrule(past: Past, given: Fields) -> Fields:
    """Keep arms that the latest look closed, close others, or stop.

    With none of those, it undoes a stop, or else the latest look's verdicts.
    """
    regime, protocol, number = past.regime, past.protocol, past.last.number + 1
    standing, weights = standing_of(regime["verdicts"]), np.array([regime["allocation"]])
    is_bare, stopped = not (given["keep"] or given["close"]), regime["before_stop"]
    if given["stop"]:
        if regime["next_look"] is None:
            raise LedgerError("the trial has ended already.")
        changes = {"before_stop": regime["allocation"]}
        return {"regime": moved(regime, protocol, number, standing, 0 * weights, **changes)}
    if stopped:
        if not is_bare:
            raise LedgerError("the trial was stopped. Resume it first: overrule, naming no arm.")
        changes = {"before_stop": None, "next_update": update_after(protocol, past.tally)}
        return {"regime": moved(regime, protocol, number, standing, np.array([stopped]), **changes)}
    if given["keep"] or is_bare:
        standing, weights = _undone(regime, protocol, standing, given["keep"])
    elif regime["next_look"] is None:
        raise LedgerError("the trial has ended. To go on with some arms, name those to keep.")
    standing = _closed(regime["arms"], standing, given["close"])
    allocation = _within_limits(protocol, standing, weights, regime)
    update = regime["next_update"] or update_after(protocol, past.tally)
    return {"regime": moved(regime, protocol, number, standing, allocation, next_update=update)}


def _undone(
    regime: Fields, protocol: Protocol, now: Standing, keep: list[str]
) -> tuple[Standing, Floats]:
    """A reopened arm gets its last share back, and the others keep their ratios."""
    before, shares = regime["before_look"], np.array([regime["allocation"]])
    if before is None or regime["looks_held"] == len(protocol.schedule.looks):
        raise LedgerError("there is no look to go on from. After the last, amend the schedule.")
    standing = _reopened(regime, standing_of(before["verdicts"]), now, keep)
    earlier = np.array([before["allocation"]])
    regained = earlier * (standing.open & ~now.open)
    return standing, shares * (1 - regained.sum()) + regained if shares.any() else earlier


def _places(arms: list[str], names: list[str]) -> np.ndarray:
    for name in names:
        if key(name) not in map(key, arms):
            raise LedgerError(f"there is no arm {name!r}. {suggestion(name, arms)}")
    return np.isin([[key(arm) for arm in arms]], [key(name) for name in names])


def _reopened(regime: Fields, earlier: Standing, now: Standing, keep: list[str]) -> Standing:
    closed = earlier.open & ~now.open & (now.status != Status.CLOSED)
    kept = _places(regime["arms"], keep) if keep else closed
    if (kept & ~closed).any() or not (kept.any() or regime["next_look"] is None):
        raise LedgerError("only an arm that the latest look closed can be kept.")
    control = earlier.control if (kept & earlier.control).any() else now.control
    superior = np.where(kept | (control != now.control), earlier.superior, now.superior)
    return Standing(
        np.where(kept, earlier.status, now.status),
        control,
        superior,
        earlier.winner,
        earlier.reason,
    )


def _closed(arms: list[str], standing: Standing, names: list[str]) -> Standing:
    closing = _places(arms, names)
    if (
        closing & (standing.control | ~(standing.open | (standing.status == Status.WAITING)))
    ).any():
        raise LedgerError(
            f"cannot close {listing(names)}: only an open arm that is not the control can be."
        )
    standing = replace(standing, status=np.where(closing, np.int8(Status.CLOSED), standing.status))
    if standing.open.sum() < 2:
        raise LedgerError(
            "that would leave fewer than two arms. To end the trial, stop it (--stop)."
        )
    return standing


def _within_limits(
    protocol: Protocol, standing: Standing, weights: Floats, regime: Fields
) -> Floats:
    """No data are seen, so an adaptive rule's last weights stand until the next update."""
    allocator, active = protocol.allocator, standing.open
    if (
        not protocol.allocation.adaptive
        or not (weights * active).any()
        or not regime["set_at"]
        or regime["set_at"] < protocol.allocation.burn_in
    ):
        return allocator.without_data(active, standing.control, regime["set_at"])
    limits = allocator.limits_at(np.array([[regime["set_at"]]]))
    return limits.apply(normalized(weights * active), active, standing.control)[0]


def amend(past: Past, given: Fields) -> Fields:
    regime, number = past.regime, past.last.number + 1
    old, new = past.protocol, _locked(given, past)
    is_same = new == old.as_planned
    if regime["resized"] and new.schedule == old.as_planned.schedule:
        new = new.resized(regime["resized"])
    _check_amendment(past, old, new)
    if is_same and not given["close"]:
        raise LedgerError("the amendment changes nothing. Change the protocol, or close an arm.")
    added = len(new.arms) - len(old.arms)
    standing = _going_on(regime["verdicts"], new)
    if new.is_platform:
        standing = opened(new, standing, np.array([past.tally["randomized"]]))
    standing = _closed(list(new.arm_names), standing, given["close"])
    before = regime["before_look"] and {
        "verdicts": verdicts_of(_going_on(regime["before_look"]["verdicts"], new)),
        "allocation": regime["before_look"]["allocation"] + [0.0] * added,
    }
    shares = np.array(
        regime["allocation"] if regime["next_look"] else regime["before_look"]["allocation"]
    )
    weights = np.r_[shares, [shares[shares > 0].mean()] * added][None]
    changes = _of_protocol(new, number, regime["version"] + 1, past.tally)
    changes["policy"] = regime["policy"] if new.allocation.adaptive else None
    allocation = _within_limits(new, standing, weights, regime)
    return {
        "regime": moved(regime, new, number, standing, allocation, **changes, before_look=before)
    }


def _going_on(verdicts: Fields, new: Protocol) -> Standing:
    """With the arms that a new version adds."""
    standing, fresh = standing_of(verdicts), Standing.start(1, new.is_control, new.is_late)
    count = len(verdicts["status"])
    parts = (np.c_[getattr(standing, n), getattr(fresh, n)[:, count:]] for n in ("status", *FLAGS))
    return Standing(*parts, 0 * standing.reason)  # type: ignore[call-arg]


def _check_amendment(past: Past, old: Protocol, new: Protocol) -> None:
    regime, count = past.regime, len(old.arms)
    if regime["next_look"] is None and regime["verdicts"]["decision"] != "max":
        raise LedgerError("the trial has ended. To go on, overrule that first.")
    if new.arm_names[:count] != old.arm_names or new.is_control.tolist() != [
        *old.is_control,
        *[False] * (len(new.arms) - count),
    ]:
        raise LedgerError(
            f"an amendment keeps {listing(old.arm_names)} first and in that order, with the same "
            "control. Add new arms after them, and close one with --close."
        )
    if new.is_late[:count].tolist() != old.is_late.tolist():
        raise LedgerError(
            "an amendment cannot give an arm an opening, or take one away. Move it instead."
        )
    if len(new.arms) > count and not new.allocation.takes_late_arms:
        raise LedgerError(f"this allocation rule {LATE_ARMS}")
    if (new.schedule.by == "time") != (old.schedule.by == "time"):
        raise LedgerError("an amendment cannot change to or from looks by time.")
    parts = [
        (p.stages, p.allocation.personalized, p.arm_names, p.outcome.covariates) for p in (old, new)
    ]
    if (old.is_personal or new.is_personal) and (
        parts[0] != parts[1] or old.categorical != new.categorical
    ):
        raise LedgerError(
            "where propensities depend on the participant, an amendment cannot start or end that, "
            "or change the arms, the stages or the covariates."
        )
    fixed = ("tag", "better", "levels", "range", "unit")
    if changed := [
        name
        for name in fixed
        if getattr(old.outcome, name, None) != getattr(new.outcome, name, None)
    ]:
        name = changed[0].replace("tag", "type")
        raise LedgerError(
            f"the outcome's {name} cannot be amended, as recorded outcomes depend on it."
        )
    if (
        len(new.schedule.looks) <= regime["looks_held"]
        or new.schedule.size < past.tally["randomized"]
    ):
        raise LedgerError(
            f"the trial has had {regime['looks_held']} looks and {past.tally['randomized']:,} "
            "participants. Keep those in the schedule, with a look to come."
        )
