"""The fields of `[outcome]` that every family has: those of the endpoint, and of its model."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import (
    Flag,
    FrozenMap,
    Name,
    Names,
    Positive,
    PositiveCount,
    Probability,
    Spec,
    inside,
    one_of,
    parse,
    pick,
    read_levels,
    spec,
)
from adaptrial.models.priors import NormalPrior, OptionalPrior, StudentPrior
from adaptrial.models.user_function import OptionalFunction

Better = Literal["higher", "lower"]
Unit = Literal["hours", "days", "weeks", "months", "years"]
DAYS = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
PLATEAU = 0.9
Curve = Literal["gaussian_process", "emax"]
Categorical = Sequence[str] | Mapping[str, Sequence[str]]
Method = Literal["nuts", "laplace", "variational", "bootstrap"]


def _periods(value: Any) -> int | str:
    return pick(value, ("looks",)) if isinstance(value, str) else parse(PositiveCount, value)


def _categorical(value: Any) -> Categorical | None:
    if not isinstance(value, Mapping):
        return parse(Names, value)
    found = {parse(Name, name): inside(str(name), read_levels, v) for name, v in value.items()}
    return FrozenMap(found) or None


def _hierarchical(value: Any) -> bool | float | None:
    return (value or None) if isinstance(value, bool) else parse(Positive, value)


@spec
class EndpointSettings(Spec):
    """What is measured, whatever the model.

    Parameters
    ----------
    better : "higher" or "lower"
        The direction of benefit.
    unit : "hours", "days", "weeks", "months" or "years", optional
        The unit of all times. It is needed to set them beside dates.
    label : str, optional
        What reports call it, such as "28-day mortality". It is outside the fingerprint.
    """

    _: KW_ONLY
    better: Annotated[Better, one_of(Better)]
    unit: Annotated[Unit, one_of(Unit)] | None = None
    label: Name | None = None

    @property
    def direction(self) -> int:
        return 1 if self.better == "higher" else -1

    @property
    def visit_names(self) -> Sequence[str]:
        """Those at which it is measured, if they are several. The last is the endpoint itself."""
        return ()

    def direction_on(self, scale: str) -> int:
        """1 if a higher contrast on this scale is better, and otherwise -1."""
        return self.direction


@spec
class ModelSettings(Spec):
    """The model's terms and priors and how it is fitted, whatever the family.

    Parameters
    ----------
    prior : prior or str, optional
        For each arm that has none of its own. By default the family's.
    covariates : sequence of str, optional
        Baseline columns for which the model adjusts. An arm's mean is then standardized over all
        who were randomized.
    categorical : sequence of str or mapping, optional
        The covariates that are categorical although they are numbered. A mapping also lists each
        one's levels, and no other is accepted. It may name strata and the analysis's covariates.
    periods : int or "looks", optional
        Adjusts for a common time trend, by the period of entry: so many equal periods, or one from
        each change of the allocation.
    planned_periods : bool, optional
        Starts the periods of "looks" where the looks were planned.
    hierarchical : bool or float, optional
        Shrinks the arms other than the control toward their average. A number is the scale of the
        half-normal prior on the standard deviation between them. In a platform trial it brings
        period effects with it.
    slope_prior : prior, optional
        For each covariate's effect, of one standard deviation or one category. By default normal,
        with a standard deviation of 1.5 (times that of a continuous outcome).
    nuisance_prior : prior, optional
        For the family's other parameters, such as the log dispersion.
    inference : "nuts", "laplace", "variational" or "bootstrap", optional
        How the posterior is computed. By default it is exact if the prior is conjugate, and
        otherwise by NUTS in a real trial and the Laplace approximation in a simulation. A platform
        trial gets the Laplace approximation at real looks too, unless this is "nuts".
    pymc_model : callable, optional
        A PyMC model of your own, which returns the arms' means.
    curve : "gaussian_process" or "emax", optional
        A dose–response model that ties the arms together by their `dose`.
    plateau : float, optional
        The fraction of the curve's largest benefit that the target dose reaches. By default 0.9,
        for the ED90.
    """

    _: KW_ONLY
    prior: OptionalPrior = None
    covariates: Names | None = None
    categorical: Annotated[Categorical, PlainValidator(_categorical)] | None = None
    periods: Annotated[int | str, PlainValidator(_periods)] | None = None
    planned_periods: Flag | None = None
    hierarchical: Annotated[bool | float, PlainValidator(_hierarchical)] | None = None
    slope_prior: OptionalPrior = None
    nuisance_prior: OptionalPrior = None
    inference: Annotated[Method, one_of(Method)] | None = None
    pymc_model: OptionalFunction = None
    curve: Annotated[Curve, one_of(Curve)] | None = None
    plateau: Probability | None = None

    def categories(self, covariate: str) -> Sequence[str] | None:
        """If they are listed."""
        return self.categorical.get(covariate) if isinstance(self.categorical, Mapping) else None

    def __post_init__(self) -> None:
        if not (self.planned_periods and self.periods == "looks"):  # any others are as planned
            object.__setattr__(self, "planned_periods", None)
        for name in ("slope_prior", "nuisance_prior"):
            prior = getattr(self, name)
            if prior and (not isinstance(prior, NormalPrior | StudentPrior) or prior.on):
                raise ProtocolError(name, "give a normal or student_t prior, without `on`.")
        if self.slope_prior and not (self.covariates or self.periods):
            raise ProtocolError("slope_prior", "there are no covariates. Add some, or remove this.")
        if self.plateau and not self.curve:
            raise ProtocolError("plateau", "is for a dose curve. Add curve, or remove this.")

    @property
    def has_actual_periods(self) -> bool:
        """Whether periods start where the allocation changed, and not at planned counts."""
        return self.periods == "looks" and not self.planned_periods

    @property
    def plateau_name(self) -> str:
        return f"ED{100 * (self.plateau or PLATEAU):g}"
