"""A protocol as one of its further endpoints sees it.

A view is the same arms, allocation and looks, with that endpoint as the only outcome and with no
decision rules. Whatever serves a protocol's one outcome therefore serves any endpoint. It is never
run by itself: its looks count what the trial's primary endpoint counts.
"""

from typing import TYPE_CHECKING

from adaptrial.base.errors import Problems, ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.base.spec import FrozenMap, declared_fields
from adaptrial.decisions import Decisions
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import features, incompatibilities
from adaptrial.protocol.endpoints.endpoint import Endpoint

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def view_of(protocol: "Protocol", endpoint: Endpoint) -> "Protocol":
    outcome, priors = endpoint.outcome, endpoint.priors or {}
    covariates = None if outcome.covariates else protocol.analysis.covariates
    changes: dict[str, object] = {
        "outcome": outcome.with_unchecked(unit=outcome.unit or protocol.outcome.unit),
        "endpoints": None,
        "arms": tuple(arm.with_unchecked(prior=priors.get(arm.name)) for arm in protocol.arms),
        "schedule": endpoint.own_schedule(protocol.schedule),
        "decisions": Decisions(
            compare=protocol.decisions.compare, controls=protocol.decisions.controls
        ),
        "analysis": protocol.analysis.with_unchecked(
            scale=endpoint.scale, covariates=covariates, testing_order=None
        ),
        "data": protocol.data.for_endpoint(endpoint.name),
        "scenarios": FrozenMap({}),
        "before_reestimation": None,
        "tests_scores": protocol.tests_scores,
    }
    fields = {
        field.name: getattr(protocol, field.name) for field in declared_fields(type(protocol))
    }
    view = object.__new__(type(protocol))  # a copy would keep the cached properties
    return view.with_unchecked(**fields | changes)


def check(protocol: "Protocol") -> None:
    if incompatibilities.obstacle_to(features.SEVERAL_ENDPOINTS, protocol):
        return  # which is reported, and leaves no view a model
    problems = Problems()
    for endpoint in protocol.endpoints or ():
        problems.passes(f"endpoints.{endpoint.name}", _check, protocol, endpoint)
    problems.raise_if_any()


def _check(protocol: "Protocol", endpoint: Endpoint) -> None:
    for arm in (endpoint.priors or {}).keys() - set(protocol.arm_names):
        raise ProtocolError(f"priors.{arm}", f"no such arm. {suggestion(arm, protocol.arm_names)}")
    final = [name for name, role in protocol.roles.items() if role != "early"]
    if (endpoint.informs or PRIMARY_ENDPOINT) not in final:
        hint = suggestion(endpoint.informs or "", final)
        raise ProtocolError("informs", f"must name an endpoint that is not early. {hint}")
    endpoint.check_timing(protocol.outcome, protocol.schedule)
    view = protocol.for_endpoint(endpoint.name)
    for field in ("curve", "pymc_model"):
        if getattr(view.outcome, field):
            raise ProtocolError(field, "is not supported for a further endpoint. Remove it.")
    for row in incompatibilities.conflicts_of_model(view):
        raise ProtocolError("", row.problem)
    view.analysis.check(view.outcome)
    try:
        _ = view.model
    except ProtocolError as error:
        raise ProtocolError(error.field.removeprefix("outcome."), error.problem) from None


def resized(protocol: "Protocol", size: int) -> "Protocol":
    """With its views at that size too."""
    planned = protocol.as_planned
    schedule = planned.schedule.resized(size)
    views = {
        name: view.with_unchecked(
            schedule=schedule.with_unchecked(delay=view.schedule.delay, lag=view.schedule.lag),
            before_reestimation=view,
        )
        for name, view in planned.further_views.items()
    }
    return protocol.with_unchecked(
        schedule=schedule,
        fingerprint=protocol.fingerprint,
        before_reestimation=planned,
        further_views=views,
    )
