"""An endpoint's earlier visits, as early endpoints that the protocol adds to those declared.

The samplers, the readers, the ledger and the posterior then serve them as they do any other.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key, listing
from adaptrial.base.spec import inside, spec
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol.endpoint import Endpoint
from adaptrial.protocol.schedule import Schedule

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


@spec
class Visit(Endpoint):
    """An earlier visit of the endpoint that it `informs`. It is never written to a file."""


def visit_endpoints(endpoint: str, outcome: Outcome) -> list[str]:
    """The names of the endpoints, and so of the columns, that are its earlier visits."""
    prefix = "" if endpoint == PRIMARY_ENDPOINT else f"{endpoint}_"
    return [prefix + visit for visit in outcome.visit_names[:-1]]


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


def has_visits(protocol: "Protocol") -> bool:
    return any(isinstance(each, Visit) for each in protocol.endpoints or ())


def check_options(protocol: "Protocol") -> None:
    for name in ("degrees_of_freedom", "covariates_by_visit"):
        if getattr(protocol.analysis, name) and not has_visits(protocol):
            problem = "is for the mixed model. Add visits to the outcome, or remove this."
            raise ProtocolError(name, problem)


def describe_model(protocol: "Protocol") -> str:
    """Of a protocol or view whose outcome has visits. It follows a sentence that names the MMRM."""
    visits, plan, terms = protocol.outcome.visit_names, protocol.analysis, ""
    if names := protocol.adjustment.names:
        by_visit = " at each visit" if plan.covariates_by_visit else ""
        terms = f", effects of {listing(names, most=100)}{by_visit}"
    method = "Kenward-Roger standard errors and" if plan.uses_kenward_roger else "Satterthwaite"
    text = (
        f"The model has a mean for each arm at each visit ({listing(visits, most=100)}){terms} and "
        f"one unstructured covariance, and is fitted by REML, with {method} degrees of freedom. "
        f"It compares the arms at {visits[-1]}, and takes missed visits to be missing at random."
    )
    if protocol.allocation.adaptive or (
        len(protocol.arms) > 2 and len(protocol.schedule.looks) > 1
    ):
        text += (
            " Where the allocation has changed, it weights the concurrently randomized "
            "participants by their allocation probabilities, and has a robust variance."
        )
    return text
