"""Multiple imputation, as a protocol prespecifies it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import Field, PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing
from adaptrial.base.spec import (
    Flag,
    FrozenMap,
    Name,
    Names,
    Number,
    PositiveCount,
    Spec,
    inside,
    parse,
    pick,
    read_list,
    refusal,
    spec,
)
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.outcome.links import IDENTITY
from adaptrial.protocol import features
from adaptrial.protocol.endpoints.visits import estimated_endpoints
from adaptrial.protocol.incompatibilities import obstacle_to

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

Assumption = Literal["missing_at_random", "jump_to_reference", "copy_reference"]
AT_RANDOM, JUMP_TO_REFERENCE, _ = get_args(Assumption)
Delta = Mapping[str, float]  # by arm
MOST_DELTAS, MOST_IMPUTATIONS = 12, 10_000
WIDEST_LOG_DELTA = 20
UNREAD = "no assumption reads it. Add one, or remove this."


def _assumptions(value: Any) -> tuple[str, ...]:
    listed = [value] if isinstance(value, str) else read_list(value, "a list of assumptions")
    found = tuple(pick(each, get_args(Assumption)) for each in listed)
    if not found or len(set(found)) < len(found):
        raise refusal("a list with at least one, and each once", value)
    return found


def _deltas(value: Any) -> tuple[Delta, ...] | None:
    expected = f"a list of up to {MOST_DELTAS} tables by arm, such as [{{ drug = -0.5 }}]"
    tables = [value] if isinstance(value, Mapping) else read_list(value, expected)
    if len(tables) > MOST_DELTAS or not all(isinstance(each, Mapping) and each for each in tables):
        raise refusal(expected, value)
    found = (
        FrozenMap({str(arm): inside(str(arm), parse, Number, size) for arm, size in each.items()})
        for each in tables
    )
    return tuple(dict.fromkeys(found)) or None


@spec
class Imputation(Spec):
    """Multiple imputation of the missing outcomes, as a sensitivity analysis.

    The imputation model has the arm, the covariates and strata, any earlier visits and early
    outcomes, and the period of entry if the allocation changed.

    Parameters
    ----------
    assumptions : sequence of str, default ("missing_at_random",)
        Any of "missing_at_random", "jump_to_reference" and "copy_reference".
    deltas : sequence of mapping of str to float, optional
        Each gives some arms a shift in the imputed primary outcome of those who were lost, under
        every assumption. It is in the outcome's units if that is normal, and otherwise in the log
        odds, the log rate, the log hazard or the logarithm.
    auxiliary : sequence of str, optional
        Further baseline columns for the imputation model.
    reference : str, optional
        The arm that those who were lost come to resemble. By default the control.
    by_arm : bool, optional
        Whether each arm has a model of its own, or all share one that has a term for the arm. By
        default each has its own, if all have enough outcomes for that.
    imputations : int, default 200
        The number of completed data sets.
    endpoints : sequence of str, optional
        Those for which the final analysis has it, with "outcome" for the primary one. By default
        that and any co-primary ones.

    Examples
    --------
    >>> import adaptrial as at
    >>> plan = at.Imputation(["missing_at_random", "copy_reference"], deltas=[{"drug": -0.5}])
    >>> len(plan.scenarios)
    4
    """

    assumptions: Annotated[Sequence[Assumption], PlainValidator(_assumptions)] = (AT_RANDOM,)
    _: KW_ONLY
    deltas: Annotated[Sequence[Mapping[str, float]], PlainValidator(_deltas)] | None = None
    auxiliary: Names | None = None
    reference: Name | None = None
    by_arm: Flag | None = None
    imputations: Annotated[PositiveCount, Field(ge=5, le=MOST_IMPUTATIONS)] = 200
    endpoints: Names | None = None

    @property
    def scenarios(self) -> list[tuple[str, Delta]]:
        """Each assumption by itself, and with each delta."""
        return [(each, delta) for each in self.assumptions for delta in ({}, *(self.deltas or ()))]

    @property
    def reference_based(self) -> list[str]:
        return [each for each in self.assumptions if each != AT_RANDOM]

    def reference_in(self, protocol: "Protocol") -> str | None:
        controls = (arm.name for arm in protocol.arms if arm.control)
        return self.reference or next(controls, None)

    def endpoints_in(self, protocol: "Protocol") -> Sequence[str]:
        return self.endpoints or protocol.primary_endpoints

    def for_endpoint(self, name: str) -> "Imputation":
        """A delta is in the primary endpoint's units."""
        return self if name == PRIMARY_ENDPOINT else self.replace(deltas=None)

    def check(self, protocol: "Protocol", endpoint: str) -> None:
        arms, outcome = protocol.arm_names, protocol.outcomes[endpoint]
        if self.reference_based:
            if (reference := self.reference_in(protocol)) is None:
                raise ProtocolError("reference", "is required, as no arm is the control. Name one.")
            inside("reference", _check_arm, reference, arms)
        for arm, size in (pair for delta in self.deltas or () for pair in delta.items()):
            inside("deltas", _check_arm, arm, arms)
            if outcome.link is not IDENTITY and abs(size) > WIDEST_LOG_DELTA:
                problem = f"are on a log scale here, so at most {WIDEST_LOG_DELTA} either way."
                raise ProtocolError("deltas", problem)
        earlier = earlier_endpoints(protocol, endpoint)
        discrete = [name for name in earlier if protocol.outcomes[name].has_range]
        if discrete and JUMP_TO_REFERENCE in self.assumptions:
            problem = (
                f"{JUMP_TO_REFERENCE} is not supported with the early outcome {discrete[0]}, which "
                "is not continuous. Use copy_reference."
            )
            raise ProtocolError("assumptions", problem)


def _check_arm(name: str, arms: Sequence[str]) -> None:
    if name not in arms:
        raise ProtocolError("", f"{name!r} is no arm. Use {listing(arms, 'or')}.")


def earlier_endpoints(protocol: "Protocol", endpoint: str) -> list[str]:
    """Its early outcomes and earlier visits, in the order in which they become known."""

    def wait(name: str) -> float:
        schedule = protocol.for_endpoint(name).schedule
        return schedule.delay or schedule.lag

    return sorted((e.name for e in protocol.endpoints or () if e.final == endpoint), key=wait)


def check(protocol: "Protocol") -> None:
    if not (plan := protocol.analysis.imputation):
        return
    names, known = plan.endpoints_in(protocol), estimated_endpoints(protocol)
    if plan.reference and not plan.reference_based:
        raise ProtocolError("reference", UNREAD)
    if plan.deltas and PRIMARY_ENDPOINT not in names:
        problem = f"are for the primary endpoint. Add {PRIMARY_ENDPOINT!r} to the endpoints."
        raise ProtocolError("deltas", problem)
    for name in names:
        if name not in known:
            problem = f"{name!r} is no endpoint. Use {listing(known, 'or')}."
            raise ProtocolError("endpoints", problem)
        plan.for_endpoint(name).check(protocol, name)


def asked_for(protocol: "Protocol", endpoint: str, options: Mapping[str, Any]) -> Imputation:
    """The protocol's, with these fields replaced."""
    if obstacle := obstacle_to(features.IMPUTATION, protocol):
        raise ProtocolError("", obstacle.problem)
    if "endpoints" in options:
        raise ProtocolError("endpoints", "is for a protocol. Use for_endpoint(name) here.")
    stated = protocol.analysis.imputation or Imputation()
    plan = stated.for_endpoint(endpoint).replace(**options)
    plan.check(protocol, endpoint)
    if options.get("reference") and not plan.reference_based:
        raise ProtocolError("reference", UNREAD)
    for name in set(plan.auxiliary or ()) - {*protocol.covariates, *protocol.described}:
        raise ProtocolError("auxiliary", f"{name!r} was not read. Add it to baseline in [data].")
    return plan


def assumption_in_words(assumption: str) -> str:
    return assumption.replace("_", " ")


def delta_in_words(delta: Delta) -> str:
    return listing((f"{size:+.6g} on {arm}" for arm, size in delta.items()), most=100)


def describe(protocol: "Protocol") -> Iterator[str]:
    if not (plan := protocol.analysis.imputation):
        return
    labels = listing(map(protocol.label_of, plan.endpoints_in(protocol)), most=100)
    of = f" of {labels}" if protocol.endpoints else ""
    assumed = listing(map(assumption_in_words, plan.assumptions))
    if plan.reference_based:
        assumed += f", with {plan.reference_in(protocol)} as the reference"
    yield (
        f"As a sensitivity analysis, missing values{of} are imputed {plan.imputations:,} times "
        f"under {assumed}, and the results are combined by Rubin's rules."
    )
    if plan.by_arm is not None:
        yield f"The arms {'each have their own' if plan.by_arm else 'share one'} imputation model."
    if plan.auxiliary:
        yield f"The imputation also uses {listing(plan.auxiliary, most=100)}."
    if plan.deltas:
        deltas = "; ".join(map(delta_in_words, plan.deltas))
        yield f"It is repeated with a delta for those who were lost: {deltas}."
