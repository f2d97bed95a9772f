"""A supposed truth under which to simulate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator

from adaptrial.base.arrays import Floats
from adaptrial.base.codes import Codebook
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.base.spec import (
    Frozen,
    FrozenMap,
    Name,
    Number,
    Positive,
    Proportion,
    Spec,
    from_table,
    inside,
    keys_of,
    one_of,
    parse,
    refusal,
    spec,
    table,
)
from adaptrial.models import OUTCOMES
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.model import Model
from adaptrial.models.outcome.scenarios import ScenarioField
from adaptrial.models.priors import read_prior
from adaptrial.models.structured.cara.model import unlisted
from adaptrial.models.truth import design_prior
from adaptrial.models.truth.covariates import Covariate, CovariateDistribution, with_effects
from adaptrial.models.truth.scenario import ScenarioInputs, Truth, for_each_arm
from adaptrial.protocol.scenarios import varying_truths
from adaptrial.protocol.scenarios.accrual import Accrual, read_accrual
from adaptrial.protocol.scenarios.correlation import describe_correlation, read_correlation
from adaptrial.protocol.scenarios.generators import Draw, Resampler, read_generator, read_pools
from adaptrial.protocol.scenarios.varying_truths import Change, read_changes, read_sequence

DriftShape = Literal["linear", "step", "seasonal"]
NotNegative = Annotated[Number, Field(ge=0)]
Categories = Mapping[str, Sequence[str] | None]  # of each categorical covariate, if listed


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


def _design_priors(value: Any) -> Any:
    if value is not None and not isinstance(value, Mapping):
        raise refusal("a table of priors, by arm", value)
    return (
        FrozenMap({arm: inside(arm, read_prior, p) for arm, p in value.items()}) if value else None
    )


def _endpoints(value: Any) -> Mapping[str, "Scenario"] | None:
    if not isinstance(value, Mapping):
        raise refusal("a table for each endpoint, by name", value)
    found = {name: inside(name, from_table, Scenario, each) for name, each in value.items()}
    for name, scenario in found.items():
        for field in _OF_THE_TRIAL:
            if getattr(scenario, field) is not None:
                problem = "is for the whole trial. State it once, in the scenario itself."
                raise ProtocolError(f"{name}.{field}", problem)
    return FrozenMap(found) or None


@spec
class Scenario(Spec):
    """The truth under which a design is simulated: the arms' means, and all else about the data.

    Fields that do not apply to the protocol's outcome family are refused when it is simulated.

    Parameters
    ----------
    truth : mapping, optional
        Each arm's mean over the whole population, by name. For an ordinal outcome it is
        `{"probabilities": [...]}` or `{"odds_ratio": 1.5}`, and for a time to an event
        `{"median": 12}`, `{"hazard": 0.05}`, `{"survival": 0.6, "at": 12}` or
        `{"hazard_ratio": 0.7}`. Hazards may change with the time since randomization:
        `{"hazards": [0.1, 0.05], "cuts": [6]}`, `{"hazard_ratio": 0.6, "after": 3}` or
        `{"hazard_ratios": [1.2, 0.6], "cuts": [3]}`. It is required unless there is a `sequence`.
    sd : float or mapping, optional
        The standard deviation of a continuous or bounded outcome, given the covariates, for all
        arms or by arm. It is required unless the outcome has a known `sd`.
    skew : float, default 0.0
        Makes a normal outcome's true distribution a shifted gamma with this skewness.
    freedom : float, optional
        The true degrees of freedom of a Student t outcome. By default the model's.
    dispersion : float or mapping, optional
        A count's variance is mean + dispersion × mean². It is required unless the model is Poisson.
    exposure : float or pair of float, optional
        A count's exposure, or the ends of a uniform distribution for it. By default 1.
    shape : float, optional
        The Weibull shape of event times. By default 1, a constant hazard.
    accrual : float or Accrual, optional
        Participants enrolled in a unit of time. It is required for a time to an event, and for a
        schedule in calendar time.
    dropout : float or mapping, optional
        The proportion of outcomes that are missing completely at random or, for a time to an event,
        the hazard of loss to follow-up. With several endpoints, those who leave lose all later
        outcomes too. A further endpoint's own `dropout` adds losses for it alone.
    drift : float, default 0.0
        A time trend that is added to every arm, from −drift/2 for the first participant to +drift/2
        for the last. For log-normal, ordinal and survival outcomes it is on the log, log-odds or
        log-hazard scale.
    drift_shape : "linear", "step" or "seasonal", optional
        By default linear. A step comes halfway, and the seasons make two cycles.
    adherence : float or mapping, optional
        The proportion who take their treatment. The others fare as on the control, or the first
        arm.
    prior : mapping of str to prior, optional
        A design prior for some arms, from which each trial draws its truth. Power is then
        assurance.
    resample : mapping, optional
        Past outcomes to draw from, by arm, as `resampled` makes them.
    generator : callable, optional
        Your own `generator(rng, participants)`, in place of the family's distribution. `truth` must
        then state the means that it implies.
    changes : sequence of Change, optional
        New means for some arms during the trial.
    sequence : mapping of str to sequence, optional
        In place of `truth`, each participant's outcome on each arm, set in advance. A list repeats.
    paths : mapping of str to float, optional
        For a SMART, the means of some treatment paths, such as "therapy > no > switch".
    states : mapping, optional
        For a SMART, the probability of each intermediate state, by the path so far. By default they
        are equal.
    covariates : mapping of str to Covariate, optional
        The distribution and effect of the protocol's covariates. One that is left out has no
        effect.
    endpoints : mapping of str to Scenario, optional
        The truth of each further endpoint, with its `sd` and the like. Its `covariates` give only
        their effects on it.
    correlation : float or mapping, optional
        That of the endpoints' latent normal variables (a Gaussian copula): one for every pair, or
        by pair, as in `{"outcome": {"bleeding": 0.3}}`. Above 0, high values, events of a binary
        outcome and long times go together. By default they are independent.

    Examples
    --------
    >>> import adaptrial as at
    >>> scenario = at.Scenario({"A": 0.3, "B": 0.3, "C": 0.45}, dropout=0.1, drift=0.05)
    >>> simulation = at.simulate(at.ready_protocol("starter"), {"trend": scenario}, trials=10)
    >>> list(simulation.scenarios)
    ['trend']
    """

    truth: Annotated[Mapping[Name, Annotated[Any, PlainValidator(_quantity)]], Frozen] = FrozenMap(
        {}
    )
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
    drift_shape: Annotated[DriftShape, one_of(DriftShape)] | None = None
    adherence: Annotated[float | Mapping[str, float], _by_arm(Proportion)] | None = None
    prior: Annotated[Any, PlainValidator(_design_priors)] = None
    resample: Annotated[Any, PlainValidator(read_pools)] = None
    generator: Annotated[Any, PlainValidator(read_generator)] = None
    changes: Annotated[Sequence[Change], PlainValidator(read_changes)] | None = None
    sequence: Annotated[Mapping[str, Any], PlainValidator(read_sequence)] | None = None
    paths: varying_truths.Means | None = None
    states: (
        Annotated[Mapping[Name, Annotated[Mapping[Name, Proportion], Frozen]], Frozen] | None
    ) = None
    covariates: Annotated[Mapping[Name, Annotated[Covariate, table(Covariate)]], Frozen] | None = (
        None
    )
    endpoints: Annotated[Mapping[str, Any], PlainValidator(_endpoints)] | None = None
    correlation: Annotated[float | Mapping[str, Any], PlainValidator(read_correlation)] | None = (
        None
    )
    added: Annotated[Mapping[str, Any], Frozen] = FrozenMap({})  # see `added_fields`

    @classmethod
    def added_fields(cls) -> Mapping[str, Any]:
        return {name: field.kind for name, field in _families_fields().items()}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self.added_fields():
                raise AttributeError(f"'Scenario' object has no attribute {name!r}")
            return self.added.get(name)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"Scenario({fields})"

    def __post_init__(self) -> None:
        if bool(self.truth) == bool(self.sequence):
            problem = (
                "follows from the sequence. Remove it." if self.truth else "is required. Add it."
            )
            raise ProtocolError("truth", problem)

    def check_endpoints(self, further: Sequence[str]) -> None:
        """Against the names of a protocol's further endpoints."""
        given = self.endpoints or {}
        for name in given.keys() - set(further):
            hint = suggestion(name, further) if further else "Add it to [[endpoints]]."
            raise ProtocolError(f"endpoints.{name}", f"the protocol has no such endpoint. {hint}")
        for name in further:
            if name not in given:
                problem = f"is required, as in endpoints.{name} = {{ truth = {{ ... }} }}."
                raise ProtocolError(f"endpoints.{name}", problem)

    def for_endpoint(self, name: str) -> "Scenario":
        """With that endpoint's truth, and the accrual, adherence and covariates of the trial."""
        if name == PRIMARY_ENDPOINT:
            return self
        assert self.endpoints is not None
        own: Scenario = self.endpoints[name]
        covariates = with_effects(self.covariates or {}, own.covariates or {})
        return own.with_unchecked(
            accrual=self.accrual, adherence=self.adherence, covariates=FrozenMap(covariates) or None
        )

    def resolve(
        self, model: Model, covariates: Sequence[str], categories: Categories, size: int
    ) -> Truth:
        """The truth at the middle of the trial, checked against the outcome and the arms."""
        outcome, fields, reference = model.outcome, self._given, model.base_arm
        own = [field.name for field in outcome.own_scenario_fields]
        for name in self._given.keys() - {*_FOR_ALL, *outcome.scenario_fields, *own}:
            raise ProtocolError(
                name,
                f"does not apply to this outcome ({outcome.tag and outcome.tag[1]}). Remove it.",
            )
        covariate_distribution = self._population(model, covariates, categories)
        self._check(model)
        means = varying_truths.between_doses(model, self.truth)
        if self.sequence:
            means, fields = dict.fromkeys(model.names, 0.0), {"sd": 1.0}
        truth = outcome.truth(
            ScenarioInputs(model.names, reference, means, fields, covariate_distribution)
        )
        if self.sequence:
            return inside("sequence", varying_truths.as_set, model, truth, self.sequence, size)
        if self.changes:
            return inside("changes", varying_truths.changing, model, truth, self.changes, size)
        return model.structure.completed_truth(outcome, truth, self.paths or {}, self.states or {})

    def _population(
        self, model: Model, covariates: Sequence[str], categories: Categories
    ) -> CovariateDistribution:
        described = self.covariates or {}
        for name, covariate in described.items():
            for arm in (covariate.interaction or {}).keys() - set(model.names):
                hint = suggestion(arm, model.names)
                raise ProtocolError(f"covariates.{name}.interaction.{arm}", f"no such arm. {hint}")
        for name in described.keys() - set(covariates):
            hint = suggestion(name, covariates) if covariates else "Add it to [outcome] covariates."
            raise ProtocolError(f"covariates.{name}", f"the protocol has no such covariate. {hint}")
        found = {
            name: inside(
                f"covariates.{name}", _fitted, described.get(name), model, name, categories
            )
            for name in covariates
        }
        return CovariateDistribution(found)

    def _check(self, model: Model) -> None:
        given = [name for name in _SOURCES if getattr(self, name)]
        self._check_kinds(model)
        if len(given) > 1:
            raise ProtocolError(given[1], f"cannot go with {given[0]}. Remove one.")
        if self.drift_shape and not self.drift:
            raise ProtocolError("drift_shape", "needs the drift's size. Add drift.")
        loss = model.outcome.follow_up.loss_probabilities(self.arm_values("dropout", model))
        if loss is not None and loss.max() >= 1:
            raise ProtocolError(
                "dropout", "is the share of outcomes lost, so below 1. Write 0.1 for 10%."
            )
        inside("prior", design_prior.check, model, self.prior or {})
        self.arm_values("adherence", model), self.source(model)

    def _check_kinds(self, model: Model) -> None:
        given, refused = set(self._given), dict(model.structure.refused_scenario_fields)

        def refuse(problem: str, *names: str) -> None:
            for name in names:
                refused.setdefault(name, problem)

        if self.covariates:
            given.add("covariates")
        if not model.outcome.draws_sums:
            refuse("is for a binary or a normal outcome", "changes", "sequence")
        if self.sequence:
            refuse("cannot go with a sequence", "sd", "skew", "covariates", "adherence")
        if any(each.interaction for each in (self.covariates or {}).values()):
            given.add("interaction")
            refuse("cannot go with an interaction", "prior", "resample", "generator")
        for name, problem in refused.items():
            if name in given:
                raise ProtocolError(name, f"{problem}. Remove it.")

    def arm_values(self, field: str, model: Model) -> Floats | None:
        """By arm, if the scenario gives them."""
        value = getattr(self, field)
        return None if value is None else for_each_arm(field, value, model.names)

    def source(self, model: Model) -> Draw | None:
        if self.resample:
            return inside("resample", Resampler, self.resample, model.names, model.outcome)
        return self.generator

    @property
    def _given(self) -> dict[str, Any]:
        fields = {name: value for name, value in self._fields().items() if value is not None}
        unused = ["truth", "covariates", "endpoints", "correlation"]
        unused += [name for name in ("skew", "drift") if not fields[name]]
        return {name: value for name, value in fields.items() if name not in unused}

    def describe(self, truth: Truth) -> str:
        return "; ".join([self._arms_in_words(), *self.conditions(truth)])

    def _arms_in_words(self) -> str:
        return ", ".join(
            f"{arm}: {value}" if arm[-1].isdigit() else f"{arm} {value}"
            for arm, value in self.by_arm().items()
        )

    def by_arm(self) -> dict[str, str]:
        """Each arm's truth, in words."""
        sums = {
            arm: f"{np.mean(each):.3g} on average" for arm, each in (self.sequence or {}).items()
        }
        return sums or {arm: _spelled(value, nested=True) for arm, value in self.truth.items()}

    def conditions(self, truth: Truth) -> list[str]:
        """All else that it supposes, with the covariates as `truth` has completed them."""
        covariates = truth.covariate_distribution.covariates
        found = self._fields_in_words()
        found += [f"{name} is {each.describe()}" for name, each in covariates.items()]
        for name, own in (self.endpoints or {}).items():
            effects = (
                f"{covariate} with {each.describe_effect()}"
                for covariate, each in (own.covariates or {}).items()
            )
            more = ", ".join([*own._fields_in_words(), *effects])
            found.append(f"for {name}, {own._arms_in_words()}" + (f" ({more})" if more else ""))
        if self.correlation:
            found.append(describe_correlation(self.correlation))
        return found

    def _fields_in_words(self) -> list[str]:
        fields = self._given
        if self.resample:
            fields["resample"] = {arm: len(pool) for arm, pool in self.resample.items()}
        if self.sequence:
            fields["sequence"] = f"{len(next(iter(self.sequence.values()))):,}"
        if self.changes:
            each = (f"after {change.after:,}, {_spelled(change.truth)}" for change in self.changes)
            fields["changes"] = "; ".join(each)
        phrases = _PHRASES | {name: field.phrase for name, field in _families_fields().items()}
        return [phrases.get(n, f"{n} {{}}").format(_spelled(value)) for n, value in fields.items()]


def _families_fields() -> dict[str, ScenarioField]:
    """Those that the families add, by name."""
    return {field.name: field for family in OUTCOMES for field in family.own_scenario_fields}


def _fitted(given: Covariate | None, model: Model, name: str, categories: Categories) -> Covariate:
    """A covariate must be simulated as the real data will be read."""
    is_categorical, listed = name in categories, categories.get(name)
    if given is None:
        equal = {level: 1 / len(listed or "12") for level in listed or "12"}
        return Covariate(levels=equal if is_categorical else None)
    if given.has_effects_by_level and not given.levels:
        raise ProtocolError("levels", "is required where the effect is given by level.")
    if is_categorical and not given.levels:
        problem = "is categorical, so give its levels, as in levels = { 1 = 0.6, 2 = 0.4 }."
        raise ProtocolError("", problem)
    if given.levels and not listed and name in model.structure.allocation_covariates:
        raise ProtocolError("levels", unlisted(name))
    are_numbers = all(re.fullmatch(r"[\d.+-]+", level) for level in given.levels or ())
    if given.levels and are_numbers and not is_categorical:
        remedy = "Add it to [outcome] categorical."
        raise ProtocolError("levels", f"are numbers, so the data would give it one slope. {remedy}")
    for level in given.levels or ():
        if listed and level not in Codebook(listed):
            raise ProtocolError(f"levels.{level}", f"no such category. {suggestion(level, listed)}")
    return given


_SOURCES = ("drift", "prior", "resample", "generator", "changes", "sequence")  # at most one
_OF_THE_TRIAL = ("accrual", "adherence", "endpoints", "correlation")
_FOR_ALL = (*_SOURCES, "drift_shape", "accrual", "dropout", "adherence", "paths", "states")
_PHRASES = {
    "sd": "SD {}",
    "skew": "skewness {}",
    "freedom": "{} degrees of freedom",
    "shape": "Weibull shape {}",
    "drift_shape": "in the shape {}",
    "prior": "each trial's truth drawn from its prior: {}",
    "generator": "outcomes from the function {}",
    "resample": "outcomes resampled from {}",
    "changes": "{}",
    "sequence": "outcomes set in advance, in a list of {} that repeats",
    "paths": "means on these paths: {}",
    "states": "chances of the states: {}",
    "drift": "drifting by {} over the trial",
}


def _spelled(value: Any, nested: bool = False) -> str:
    if isinstance(value, str | Spec):
        return (
            value.describe() if hasattr(value, "describe") else str(getattr(value, "name", value))
        )
    if isinstance(value, Mapping):
        pairs = ((name.replace("_", " ") if nested else name, v) for name, v in value.items())
        return (" " if nested else ", ").join(f"{name} {_spelled(v, True)}" for name, v in pairs)
    if isinstance(value, tuple):
        return (" / " if nested else " to ").join(map(_spelled, value))
    return f"{value:g}"
