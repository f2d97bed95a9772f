"""An endpoint besides the primary one."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from adaptrial.base.errors import Problems, ProtocolError
from adaptrial.base.prose import key, suggestion
from adaptrial.base.spec import (
    FrozenMap,
    Name,
    Number,
    Spec,
    Whole,
    declared_fields,
    from_tagged,
    inside,
    keys_of,
    one_of,
    read_list,
    refusal,
    spec,
    spelled,
    table,
)
from adaptrial.models import OUTCOMES, Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.priors import Prior, read_prior
from adaptrial.models.scales import Scale
from adaptrial.protocol.endpoints.testing import EndpointTest
from adaptrial.protocol.schedule import MOST_PARTICIPANTS, Schedule

MOST_ENDPOINTS = 100
Role = Literal["primary", "secondary", "safety", "early"]
Link = Literal["by_arm", "shared"]


def read_outcome(value: Any) -> Outcome:
    return from_tagged(Outcome, OUTCOMES, value)


def _priors(value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise refusal("a table of priors, by arm", value)
    return FrozenMap({arm: inside(arm, read_prior, each) for arm, each in value.items()}) or None


@spec
class Endpoint(Spec):
    """A further endpoint: co-primary, secondary, safety or early.

    In a protocol's file, the fields of its `outcome` stand in the same `[[endpoints]]` table.

    Parameters
    ----------
    name : str
        By which rules, scenarios and the columns of a data file refer to it. The primary endpoint's
        is "outcome".
    outcome : outcome family
        What is measured, with its label, model, prior and covariates.
    role : "primary", "secondary", "safety" or "early", default "secondary"
        An arm is superior only if it passes on every primary endpoint. An early one informs the
        posterior of another while that is pending.
    informs : str, optional
        The endpoint that an early one informs. By default the primary one.
    link : "by_arm" or "shared", optional
        How the final outcome's dependence on an early one is learned. By default within each arm.
        A shared link gains more precision, but a misleading surrogate then biases the comparison.
    delay : float, optional
        The time from randomization to this outcome. By default the schedule's.
    lag : int, optional
        In place of `delay`: how many more participants are randomized while it is awaited.
    scale : str, optional
        The summary measure of its contrasts, such as "risk_ratio". By default its family's first.
    priors : mapping of str to prior, optional
        Some arms' own priors for this endpoint. An `Arm`'s prior is for the primary endpoint only.
    test : EndpointTest or mapping, optional
        Its own spending function, looks, planned events or margin, if it is co-primary under alpha
        spending or is in the testing order.

    Examples
    --------
    >>> import adaptrial as at
    >>> bleeding = at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")
    >>> protocol = at.Protocol(
    ...     arms=[at.Arm("placebo", control=True), "drug"],
    ...     outcome=at.Binary(better="lower", label="28-day mortality"),
    ...     endpoints=[bleeding],
    ...     schedule=at.Schedule([500]),
    ... )
    >>> protocol.endpoint_names
    ('outcome', 'bleeding')
    """

    name: Name
    outcome: Annotated[Outcome, PlainValidator(read_outcome)]
    _: KW_ONLY
    role: Annotated[Role, one_of(Role)] = "secondary"
    informs: Name | None = None
    link: Annotated[Link, one_of(Link)] | None = None
    delay: Annotated[Number, Field(ge=0)] | None = None
    lag: Annotated[Whole, Field(le=MOST_PARTICIPANTS)] | None = None
    scale: Scale | None = None
    priors: Annotated[Mapping[str, Prior], PlainValidator(_priors)] | None = None
    test: Annotated[EndpointTest, table(EndpointTest)] | None = None

    def __post_init__(self) -> None:
        if key(self.name) == PRIMARY_ENDPOINT:
            raise ProtocolError("name", "is that of the primary endpoint. Choose another.")
        if self.delay is not None and self.lag is not None:
            raise ProtocolError("delay", "is a lag in calendar time. Keep one of the two.")
        for field in ("informs", "link"):
            if getattr(self, field) and self.role != "early":
                raise ProtocolError(field, 'is for role = "early". Add that, or remove this.')
        if self.link == "by_arm":  # so that spelling the default out keeps the fingerprint
            object.__setattr__(self, "link", None)
        if self.outcome.follow_up.accrues and (self.delay or self.lag):
            field = "delay" if self.delay else "lag"
            raise ProtocolError(field, "does not apply to a time to an event. Remove it.")

    @property
    def final(self) -> str | None:
        """The endpoint that it informs, if it is an early one."""
        return (self.informs or PRIMARY_ENDPOINT) if self.role == "early" else None

    def own_schedule(self, schedule: Schedule) -> Schedule:
        """The trial's, with its own wait for an outcome."""
        if self.delay is None and self.lag is None and not self.outcome.follow_up.accrues:
            return schedule
        return schedule.with_unchecked(delay=self.delay or None, lag=self.lag or 0)

    def check_timing(self, primary: Outcome, schedule: Schedule) -> None:
        if self.outcome.unit not in (None, primary.unit):
            problem = (
                "all of a trial's times have one unit, which is that of [outcome]. State it there."
            )
            raise ProtocolError("unit", problem)
        if self.delay and primary.unit is None:
            raise ProtocolError(
                "delay", 'needs a unit. State it in [outcome], as in unit = "days".'
            )
        if self.delay and schedule.lag:
            raise ProtocolError(
                "delay", "is a time, but the schedule has a lag. Use one of the two."
            )
        if self.lag and (schedule.delay or schedule.is_uneven or primary.follow_up.accrues):
            raise ProtocolError(
                "lag", "counts participants, but this trial runs in time. Use delay."
            )

    def to_table(self, *, defaults: bool = True) -> dict[str, Any]:
        own = Spec.to_table(self, defaults=defaults)
        outcome = own.pop("outcome")
        return {**own, **outcome}


def _endpoint(value: Any) -> Endpoint:
    """From a table that has its outcome's fields beside its own."""
    if isinstance(value, Endpoint):
        return value
    fields = keys_of(value, "Endpoint")
    names = [field.name for field in declared_fields(Endpoint)]
    own = {name: fields.pop(name) for name in names if name in fields}
    if "outcome" in own:
        return Endpoint(**own, **fields)
    _refuse_unknown(fields, [name for name in names if name != "outcome"])
    return Endpoint(**own, outcome=read_outcome(fields))


def _refuse_unknown(fields: Mapping[str, Any], own: list[str]) -> None:
    """A misspelled field may be the endpoint's own, or its family's."""
    families = [each for each in OUTCOMES if each.tag == ("type", spelled(fields.get("type")))]
    problems, known = Problems(), dict.fromkeys([*own, "type"])
    for family in families or OUTCOMES:
        known |= dict.fromkeys(
            [*(each.name for each in declared_fields(family)), *family.added_fields()]
        )
    for name in fields:
        if name not in known:
            problems.add(ProtocolError(name, f"no such field. {suggestion(name, known)}"))
    problems.raise_if_any()


def read_endpoints(value: Any) -> tuple[Endpoint, ...] | None:
    items = read_list(value, "a list, with an [[endpoints]] table for each")
    if len(items) > MOST_ENDPOINTS:
        raise ProtocolError("", f"the limit is {MOST_ENDPOINTS} (got {len(items):,}). List fewer.")
    endpoints, problems = list[Endpoint](), Problems()
    for number, item in enumerate(items, start=1):
        name = item.get("name") if isinstance(item, Mapping) else None
        try:
            endpoints.append(_endpoint(item))
        except ProtocolError as error:
            problems.add(error.within(name if isinstance(name, str) else f"endpoint {number}"))
    problems.raise_if_any()
    spellings = [key(each.name) for each in endpoints]
    if twins := [each.name for each in endpoints if spellings.count(key(each.name)) > 1]:
        raise ProtocolError("", f"two are named {twins[0]!r}. Give each endpoint its own name.")
    return tuple(endpoints) or None
