"""Which changes to a protocol an amendment may make, and those that one made, in words."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import key, listing
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.early_outcomes import informing
from adaptrial.protocol.storage.canonical import canonical_form


def check_amendment(ledger: LedgerView, old: Protocol, new: Protocol) -> None:
    state, randomized = ledger.state, ledger.counts.randomized
    if state.has_ended and state.status.decision != "max":
        raise LedgerError("the trial has ended. To go on, overrule that first.")
    if state.status.enrollment_stop and (state.has_ended or len(new.arms) > len(old.arms)):
        raise LedgerError(
            f"look {state.status.enrollment_stop} stopped enrollment, so an amendment cannot add "
            "arms or extend the trial. Before the last look, that stop can be overruled."
        )
    _check_arms(old, new)
    if (new.schedule.by == "time") != (old.schedule.by == "time"):
        raise LedgerError("an amendment cannot change to or from looks by time.")
    _check_policy(old, new)
    _check_recorded_values(old, new)
    _check_allowed(ledger, old, new)
    if len(new.schedule.looks) <= state.looks_done or new.schedule.size < randomized:
        raise LedgerError(
            f"the trial has had {state.looks_done} looks and {randomized:,} participants. Keep "
            "those in the schedule, with a look to come."
        )


def changes_rules(old: Protocol, new: Protocol) -> bool:
    """Whether the trial could end otherwise. An added endpoint may come under an earlier rule."""
    return _rules(old) != _rules(new)


def _rules(protocol: Protocol) -> tuple[object, ...]:
    tests = {each.name: each.test for each in protocol.endpoints or () if each.test}
    early = {
        name: [(each.name, each.link) for each in endpoints]
        for name, endpoints in informing(protocol).items()
    }
    return protocol.schedule, protocol.decisions, protocol.decisions.rules, tests, early


def only_describes(old: Protocol, new: Protocol) -> bool:
    """Whether it only adds endpoints, changes summaries, or lists categories such as a new site.

    Unless that changes the rules, it changes how nobody is assigned.
    """
    # Not their short forms, as an added endpoint can change what goes without saying.
    before, after = canonical_form(old), canonical_form(new)
    for each, summary in product((before, after), ("subgroups", "landmarks", "sets")):
        each["analysis"].pop(summary, None)
    kept = [each for each in after.pop("endpoints", None) or () if each["name"] in old.views]
    if kept != (before.pop("endpoints", None) or []):
        return False
    if before == after and not old.outcome.periods:
        return True
    for each in (before, after):
        each["outcome"].pop("categorical", None)
    is_read_alike = set(old.categorical) == set(new.categorical)
    return before == after and is_read_alike and not (old.outcome.covariates or old.outcome.periods)


def _check_arms(old: Protocol, new: Protocol) -> None:
    count = len(old.arms)
    if (
        new.arm_names[:count] != old.arm_names
        or new.is_control[:count].tolist() != old.is_control.tolist()
        or new.is_control[count:].any()
    ):
        raise LedgerError(
            f"an amendment keeps {listing(old.arm_names)} first and in that order, with the same "
            "control. Add new arms after them, and close one with --close."
        )
    if new.is_late[:count].tolist() != old.is_late.tolist():
        raise LedgerError(
            "an amendment cannot give an arm an opening, or take one away. Move it instead."
        )
    was_off, is_off = (p.allocation.switched_off(p.arm_names)[:count].tolist() for p in (old, new))
    if was_off != is_off:
        raise LedgerError(
            "an amendment cannot switch an arm's ratio to 0 or back. Close an arm with --close, or "
            "add a new one."
        )
    if len(new.arms) > count and not new.allocation.takes_late_arms:
        raise LedgerError(
            "this allocation rule counts from the trial's start, and would flood an arm that opens "
            "late. Use thompson."
        )


def _check_policy(old: Protocol, new: Protocol) -> None:
    """The stored policy has to mean the same under the new version."""
    if not (old.model.structure.is_per_participant or new.model.structure.is_per_participant):
        return
    before, after = (
        (
            tuple(each.model.structure.later_stages),
            tuple(each.model.structure.allocation_covariates),
            each.arm_names,
            each.outcome.covariates,
            each.categorical,
        )
        for each in (old, new)
    )
    if before != after:
        raise LedgerError(
            "where allocation probabilities depend on the participant, an amendment cannot start "
            "or end that, or change the arms, the stages or the covariates."
        )


def _check_recorded_values(old: Protocol, new: Protocol) -> None:
    for name in old.covariates:
        before, after = (p.categories.get(name) or () for p in (old, new))
        if after and (lost := [each for each in before if key(each) not in map(key, after)]):
            raise LedgerError(
                f"{name} must keep the category {lost[0]!r}, as recorded values depend on it. An "
                "amendment may add others."
            )
    for name in old.views:
        _check_endpoint(name, old, new)


def _check_allowed(ledger: LedgerView, old: Protocol, new: Protocol) -> None:
    for name, allowed in new.data.allowed_values.items():
        if allowed == old.data.allowed_values.get(name):
            continue
        values = ((p.name, p.values.get(name)) for p in ledger.in_memory().participants.values())
        if outside := [who for who, own in values if own is not None and not allowed.allows(own)]:
            raise LedgerError(
                f"{name} would have to be {allowed.describe()}, and is not for "
                f"{listing(outside, most=6)}. Correct that first, or allow it."
            )


def _check_endpoint(name: str, old: Protocol, new: Protocol) -> None:
    if name not in new.views:
        raise LedgerError(
            f"the endpoint {name} cannot be removed or renamed, as the ledger keeps its outcomes "
            "under that name. Keep it, and change its role or its label if need be."
        )
    before, after = old.outcomes[name], new.outcomes[name]
    for field in ("tag", "better", *before.defining_fields, "unit", "component"):
        if getattr(before, field) != getattr(after, field):
            spelled = {"tag": "type", "component": "includes"}.get(field, field)
            owner = "the outcome's" if name == PRIMARY_ENDPOINT else f"the endpoint {name}'s"
            raise LedgerError(
                f"{owner} {spelled} cannot be amended, as recorded outcomes depend on it."
            )


def changed_fields(old: Any, new: Any, field: str = "") -> Iterator[str]:
    """Each field of a protocol that an amendment changed, apart from the arms that it added."""
    if field == "arms":
        old, new = ({arm["name"]: arm for arm in arms[: len(old)]} for arms in (old, new))
    if field == "endpoints":
        old, new = ({each["name"]: each for each in listed or ()} for listed in (old, new))
        yield from (f"the endpoint {name} was added" for name in new if name not in old)
        new = {name: each for name, each in new.items() if name in old}
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from changed_fields(old.get(name), new.get(name), f"{field}.{name}".lstrip("."))
    elif _spelled(old) != _spelled(new):
        yield f"{field} went from {_spelled(old)} to {_spelled(new)}"


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return f"({', '.join(f'{name} {_spelled(each)}' for name, each in value.items())})"
    if isinstance(value, list):
        parts = list(map(_spelled, value))
        return parts[0] if len(set(parts)) == 1 else f"[{', '.join(parts)}]"
    return "none" if value is None else str(value)
