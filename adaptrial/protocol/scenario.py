"""A supposed truth under which to simulate."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.base.spec import (
    Frozen,
    FrozenMap,
    Name,
    Number,
    Positive,
    Spec,
    inside,
    keys_of,
    parse,
    refusal,
    spec,
    table,
)
from adaptrial.models.model import Model
from adaptrial.models.population import Covariate, Population
from adaptrial.models.truth import Supposition, Truth
from adaptrial.protocol.accrual import Accrual, read_accrual

NotNegative = Annotated[Number, Field(ge=0)]


def _by_arm(kind: Any) -> PlainValidator:
    """One number for all arms, or one for each by name."""
    each = Annotated[Mapping[Name, kind], Frozen]
    return PlainValidator(lambda value: parse(each if isinstance(value, Mapping) else kind, value))


def _quantity(value: Any) -> Any:
    """A mean, or a table that names its quantities."""
    if not isinstance(value, Mapping):
        if isinstance(value, list | tuple):
            raise refusal("a number, or a table such as { probabilities = [...] }", value)
        return parse(Number, value)
    numbers = Annotated[Sequence[Number], AfterValidator(tuple)]
    return FrozenMap(
        {
            name: inside(name, parse, numbers, list(v))
            if hasattr(v, "__len__") and not isinstance(v, str)
            else inside(name, parse, Number, v)
            for name, v in keys_of(value, "dict").items()
        }
    )


def _exposure(value: Any) -> float | tuple[float, ...]:
    if not isinstance(value, list | tuple):
        return parse(Positive, value)
    ends = tuple(parse(Positive, end) for end in value)
    if len(ends) != 2 or ends[0] > ends[1]:
        raise refusal("a number, or the least and the most, such as [0.5, 1]", value)
    return ends


@spec
class Scenario(Spec):
    """Each arm's truth, by name: its mean or, for survival and ordinal outcomes, a named quantity.

    `drift` is added to every arm in a straight line from the first participant to the last,
    centered on `truth`. `covariates` describe the protocol's; one that is left out is standard
    normal and has no effect. The other fields each belong to some outcome families.
    """

    truth: Annotated[Mapping[Name, Annotated[Any, PlainValidator(_quantity)]], Frozen]
    _: KW_ONLY
    sd: Annotated[float | Mapping[str, float], _by_arm(Positive)] | None = None
    skew: Annotated[Number, Field(ge=-10, le=10)] = 0.0
    freedom: Annotated[Number, Field(gt=2)] | None = None
    dispersion: Annotated[float | Mapping[str, float], _by_arm(NotNegative)] | None = None
    exposure: Annotated[float | Sequence[float], PlainValidator(_exposure)] | None = None
    shape: Annotated[Number, Field(ge=0.1, le=20)] | None = None
    accrual: Annotated[Accrual | Mapping[str, Any] | float, PlainValidator(read_accrual)] | None = (
        None
    )
    dropout: Annotated[float | Mapping[str, float], _by_arm(NotNegative)] | None = None
    drift: Number = 0.0
    covariates: Annotated[Mapping[Name, Annotated[Covariate, table(Covariate)]], Frozen] | None = (
        None
    )

    def resolve(self, model: Model, covariates: Sequence[str], categorical: Sequence[str]) -> Truth:
        """The truth at the middle of the trial, checked against the outcome and the arms."""
        outcome, described = model.outcome, self.covariates or {}
        for name in self._given.keys() - {"drift", *outcome.scenario_fields}:
            raise ProtocolError(
                name,
                f"does not apply to this outcome ({outcome.tag and outcome.tag[1]}). Remove it.",
            )
        for name in described.keys() - set(covariates):
            hint = suggestion(name, covariates) if covariates else "Add it to [outcome] covariates."
            raise ProtocolError(f"covariates.{name}", f"the protocol has no such covariate. {hint}")
        population = Population(
            {name: described.get(name, _undescribed(name in categorical)) for name in covariates}
        )
        for name in categorical:
            if not population.covariates[name].levels:
                problem = "is categorical, so give its levels, as in levels = { 1 = 0.6, 2 = 0.4 }."
                raise ProtocolError(f"covariates.{name}", problem)
        reference = model.reference or 0
        return outcome.truth(
            Supposition(model.names, reference, self.truth, self._given, population)
        )

    @property
    def _given(self) -> dict[str, Any]:
        fields = {name: value for name, value in self._fields().items() if value is not None}
        unused = ("truth", "covariates", *(name for name in ("skew", "drift") if not fields[name]))
        return {name: value for name, value in fields.items() if name not in unused}

    def describe(self, truth: Truth) -> str:
        arms = ", ".join(f"{arm} {value}" for arm, value in self.by_arm().items())
        return "; ".join([arms, *self.conditions(truth)])

    def by_arm(self) -> dict[str, str]:
        """Each arm's truth, in words."""
        return {arm: _spelled(value, nested=True) for arm, value in self.truth.items()}

    def conditions(self, truth: Truth) -> list[str]:
        """All else that it supposes, with the covariates as `truth` has completed them."""
        given = (
            _PHRASES.get(name, f"{name} {{}}").format(_spelled(v))
            for name, v in self._given.items()
        )
        covariates = (
            f"{name} is {each.describe()}" for name, each in truth.population.covariates.items()
        )
        return [*given, *covariates]


def _undescribed(is_categorical: bool) -> Covariate:
    return Covariate(levels={"1": 0.5, "2": 0.5}) if is_categorical else Covariate()


_PHRASES = {
    "sd": "SD {}",
    "skew": "skewness {}",
    "freedom": "{} degrees of freedom",
    "shape": "Weibull shape {}",
    "dropout": "dropout hazard {}",
    "drift": "drifting by {} over the trial",
}


def _spelled(value: Any, nested: bool = False) -> str:
    if isinstance(value, Accrual):
        return value.describe()
    if isinstance(value, Mapping):
        pairs = ((name.replace("_", " ") if nested else name, v) for name, v in value.items())
        return (" " if nested else ", ").join(f"{name} {_spelled(v, True)}" for name, v in pairs)
    if isinstance(value, tuple):
        return ("/" if nested else " to ").join(map(_spelled, value))
    return f"{value:g}"
