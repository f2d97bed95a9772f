"""An endpoint's earlier visits, as early endpoints that the protocol adds to those declared.

The samplers, the readers, the ledger and the posterior then serve them as they do any other.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key, listing
from adaptrial.base.spec import FrozenMap, inside, spec
from adaptrial.estimators import ConcurrentIpw
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol.endpoints.endpoint import Endpoint
from adaptrial.protocol.schedule import Schedule

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol
    from adaptrial.protocol.scenarios.scenario import Scenario

VISIT = "visit"  # the column that names it, in a file with a row for each
_INHERITED = ("sd", "skew", "freedom", "covariates")


@spec
class Visit(Endpoint):
    """An earlier visit of the endpoint that it `informs`. It is never written to a file."""


def visit_columns(endpoint: str, outcome: Outcome) -> list[str]:
    """Each visit's, in a file with a row for each participant."""
    prefix = "" if endpoint == PRIMARY_ENDPOINT else f"{endpoint}_"
    return [prefix + visit for visit in outcome.visit_names]


def visit_endpoints(endpoint: str, outcome: Outcome) -> list[str]:
    """The names of the endpoints that are its earlier visits."""
    return visit_columns(endpoint, outcome)[:-1]


def own_columns(protocol: "Protocol", taken: Collection[str] = ()) -> list[str]:
    """Those that a file may have besides its endpoints': the visit, and each last visit's value."""
    each = (visit_columns(name, outcome) for name, outcome in protocol.outcomes.items())
    found = [columns[-1] for columns in each if columns and columns[-1] != PRIMARY_ENDPOINT]
    found += [VISIT] if has_visits(protocol) else []
    for name in found:
        if key(name) in map(key, taken):
            problem = f"the column {name!r} has another meaning already. Rename one of the two."
            raise ProtocolError("outcome.visits", problem)
    return found


def completed(protocol: "Protocol", scenario: "Scenario") -> "Scenario":
    """What a scenario does not say of an earlier visit is as at the last one."""
    if not has_visits(protocol):
        return scenario
    stated = dict(scenario.endpoints or {})
    for name, outcome in protocol.outcomes.items():
        last = scenario if name == PRIMARY_ENDPOINT else stated.get(name)
        for visit in visit_endpoints(name, outcome) if last and last.truth else ():
            stated[visit] = _like(last, stated.get(visit))
    return scenario.with_unchecked(endpoints=FrozenMap(stated))


def _like(last: Any, own: "Scenario | None") -> "Scenario":
    own = own or type(last)(last.truth)
    is_usual = not (own.prior or own.resample or own.generator or own.changes or own.sequence)
    names = (*_INHERITED, "drift", "drift_shape") if is_usual else _INHERITED
    return own.with_unchecked(**{n: getattr(own, n) or getattr(last, n) for n in names})


def declared(endpoints: Any) -> tuple[Endpoint, ...] | None:
    return tuple(each for each in endpoints or () if not isinstance(each, Visit)) or None


def with_visits(protocol: "Protocol") -> tuple[Schedule, tuple[Endpoint, ...] | None]:
    """Its schedule and endpoints, where each wait for an outcome is that for its last visit."""
    schedule = inside("outcome.visits", _timed, protocol.schedule, protocol.outcome, False)
    endpoints = list(_earlier(PRIMARY_ENDPOINT, protocol.outcome, bool(schedule.lag)))
    for each in declared(protocol.endpoints) or ():
        field = f"endpoints.{each.name}.visits"
        if each.outcome.visit_names and each.role == "early":
            raise ProtocolError(field, "are not for an early endpoint. Remove them.")
        timed = inside(field, _timed, each, each.outcome, bool(schedule.lag))
        endpoints += [timed, *_earlier(each.name, each.outcome, bool(timed.lag), timed)]
    spellings = [key(each.name) for each in endpoints]
    for each in endpoints:
        if isinstance(each, Visit) and spellings.count(key(each.name)) > 1:
            problem = f"{each.name!r} is also a visit, which needs no table. Remove or rename it."
            raise ProtocolError("endpoints", problem)
    has_times = any(isinstance(each, Visit) and each.delay for each in endpoints)
    if has_times and protocol.outcome.unit is None:
        raise ProtocolError("outcome.unit", 'is needed for the times of visits, as in "weeks".')
    return schedule, tuple(endpoints) or None


def _timed(part: Any, outcome: Outcome, counts_lags: bool) -> Any:
    """A schedule or an endpoint."""
    if not isinstance(visits := getattr(outcome, "visits", None), Mapping):
        return part
    field, last = "lag" if part.lag or counts_lags else "delay", max(visits.values())
    if field == "lag" and any(time % 1 for time in visits.values()):
        raise ProtocolError("", "count participants where there is a lag. Give whole numbers.")
    if (stated := getattr(part, field)) and stated != last:
        problem = (
            f"end at {last:g}, but the {field} is {stated:g}. The last visit is the endpoint "
            f"itself, so list it too, or make the two the same."
        )
        raise ProtocolError("", problem)
    return part if stated else part.replace(**{field: int(last) if field == "lag" else last})


def _earlier(
    name: str, outcome: Outcome, counts_lags: bool, endpoint: Endpoint | None = None
) -> Iterator[Visit]:
    """A visit that has no time of its own is known when the last one is."""
    times = getattr(outcome, "visits", None)
    for visit, own in zip(outcome.visit_names, visit_endpoints(name, outcome), strict=False):
        wait: dict[str, Any] = {"delay": endpoint.delay, "lag": endpoint.lag} if endpoint else {}
        if isinstance(times, Mapping):
            wait = {"lag": int(times[visit])} if counts_lags else {"delay": times[visit]}
        measured = type(outcome)(
            better=outcome.better,
            label=outcome.label and f"{outcome.label} at {visit}"[:200],
            covariates=outcome.covariates,
            categorical=outcome.categorical,
        )
        yield Visit(own, measured, role="early", informs=name, **wait)


def estimated_endpoints(protocol: "Protocol") -> list[str]:
    """All but the earlier visits, whose contrasts come from their endpoint's mixed model."""
    return [PRIMARY_ENDPOINT, *(each.name for each in declared(protocol.endpoints) or ())]


def has_visits(protocol: "Protocol") -> bool:
    return any(isinstance(each, Visit) for each in protocol.endpoints or ())


def check_options(protocol: "Protocol") -> None:
    for name in ("degrees_of_freedom", "covariates_by_visit"):
        if getattr(protocol.analysis, name) and not has_visits(protocol):
            problem = "is for the mixed model. Add visits to the outcome, or remove this."
            raise ProtocolError(name, problem)


def describe(protocol: "Protocol") -> Iterator[str]:
    for name, view in protocol.views.items():
        if view.outcome.visit_names and issubclass(view.analysis.estimator(), ConcurrentIpw):
            yield describe_model(view, f"For {protocol.label_of(name)}, the")


def describe_model(view: "Protocol", opening: str = "The") -> str:
    visits, plan, terms = view.outcome.visit_names, view.analysis, ""
    if names := view.adjustment.names:
        by_visit = " at each visit" if plan.covariates_by_visit else ""
        terms = f", effects of {listing(names, most=100)}{by_visit},"
    method = "Kenward-Roger standard errors and" if plan.uses_kenward_roger else "Satterthwaite"
    text = (
        f"{opening} arms are compared at {visits[-1]} in a mixed model for repeated "
        f"measures (MMRM). That has a mean for each arm at each visit ({listing(visits, most=100)})"
        f"{terms} and one unstructured covariance. It is fitted by REML, with {method} degrees of "
        "freedom, and takes missed visits to be missing at random."
    )
    if view.allocation.adaptive or (len(view.arms) > 2 and len(view.schedule.looks) > 1):
        text += " Once the allocation has changed, it is weighted and has a robust variance."
    if view.allocation.adaptive or len(view.schedule.looks) > 1:
        text += " It has no bootstrap correction for bias."
    return text
