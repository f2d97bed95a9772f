"""The covariates of simulated participants."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key, listing, percent, suggestion
from adaptrial.base.spec import (
    Frozen,
    Name,
    Number,
    Positive,
    Probability,
    Spec,
    inside,
    parse,
    spec,
)
from adaptrial.models.rows import Variable

NORMAL_POINTS, MOST_POINTS = 24, 400


def _effect(value: Any) -> float | Mapping[str, float]:
    by_level = Annotated[Mapping[Name, Number], Frozen]
    return parse(by_level if isinstance(value, Mapping) else Number, value)


Effect = Annotated[float | Mapping[str, float], PlainValidator(_effect)]


@spec
class Covariate(Spec):
    """A baseline covariate's distribution and true effect, for a scenario.

    It is normal or categorical, and independent of the others.

    Parameters
    ----------
    mean : float, optional
        Of a normal covariate. By default 0.
    sd : float, optional
        Of a normal covariate. By default 1.
    levels : mapping of str to float, optional
        The probability of each level of a categorical covariate.
    effect : float or mapping, optional
        On the model's scale, such as the log odds: for one unit, or by level. By default there is
        none.
    interaction : mapping, optional
        By arm, what is added to `effect` on that arm.

    Examples
    --------
    >>> import adaptrial as at
    >>> severity = at.Covariate(levels={"mild": 0.7, "severe": 0.3}, effect={"severe": 1.1})
    >>> list(at.Scenario({"A": 0.3, "B": 0.2}, covariates={"severity": severity}).covariates)
    ['severity']
    """

    _: KW_ONLY
    mean: Number | None = None
    sd: Positive | None = None
    levels: Annotated[Mapping[Name, Probability], Frozen] | None = None
    effect: Effect | None = None
    interaction: Annotated[Mapping[Name, Effect], Frozen] | None = None

    def __post_init__(self) -> None:
        for arm, effect in (self.interaction or {}).items():
            try:
                self.replace(effect=effect, interaction=None)
            except ProtocolError as error:
                problem = error.problem.replace("effect =", f"{arm} =")
                raise ProtocolError(f"interaction.{arm}", problem) from None
        if self.levels is None:
            return
        if self.mean is not None or self.sd is not None:
            raise ProtocolError("levels", "makes it categorical. Remove them, or mean and sd.")
        if abs(sum(self.levels.values()) - 1) > 1e-6:
            raise ProtocolError("levels", "the probabilities must add up to 1.")
        if len(set(map(key, self.levels))) < len(self.levels):
            raise ProtocolError("levels", "two differ in letter case alone. Rename one.")
        if isinstance(self.effect, float):
            example = f"{{ {list(self.levels)[-1]} = {self.effect:g} }}"
            raise ProtocolError("effect", f"give it by level, as in effect = {example}.")
        for level in self.effect or ():
            if level not in self.levels:
                hint = suggestion(level, self.levels)
                raise ProtocolError(f"effect.{level}", f"no such level. {hint}")

    @property
    def has_effects_by_level(self) -> bool:
        effects = (self.effect, *(self.interaction or {}).values())
        return any(isinstance(effect, Mapping) for effect in effects)

    def on(self, arm: str) -> "Covariate":
        """With the whole of its effect on one arm."""
        more: Any = (self.interaction or {}).get(arm)
        if more is None:
            return self.replace(interaction=None)
        if self.levels is None:
            return self.replace(effect=self._slope + more, interaction=None)
        effect = {level: self._by_level.get(level, 0) + more.get(level, 0) for level in self.levels}
        return self.replace(effect=effect, interaction=None)

    @property
    def points(self) -> tuple[Floats, Floats]:
        """Its effect on a participant, centered: the possible values and their probabilities."""
        if self.levels is None:
            nodes, weights = np.polynomial.hermite_e.hermegauss(NORMAL_POINTS)  # type: ignore[no-untyped-call, unused-ignore]
            return nodes * (self.sd or 1) * self._slope, weights / weights.sum()
        effects = np.array([self._by_level.get(level, 0.0) for level in self.levels])
        probabilities = np.array(list(self.levels.values())) / sum(self.levels.values())
        return effects - probabilities @ effects, probabilities

    @property
    def _slope(self) -> float:
        return self.effect if isinstance(self.effect, float) else 0.0

    @property
    def _by_level(self) -> Mapping[str, float]:
        return self.effect if isinstance(self.effect, Mapping) else {}

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        if self.levels is None:
            return rng.normal(self.mean or 0, self.sd or 1, shape)
        return rng.choice(len(self.levels), shape, p=self.points[1])

    def effects(self, values: Floats) -> Floats:
        if self.levels is None:
            return self._slope * (values - (self.mean or 0))
        return self.points[0][values.astype(int)]

    def describe(self) -> str:
        return self._describe_common() + self._describe_interaction()

    def describe_effect(self) -> str:
        effect = f"an effect of {_in_words(self.effect)}" if self.effect else "no effect"
        return effect + self._describe_interaction()

    def _describe_interaction(self) -> str:
        pairs = (self.interaction or {}).items()
        return "".join(f" (on {arm}, add {_in_words(effect)})" for arm, effect in pairs)

    def _describe_common(self) -> str:
        if self.levels is None:
            effect = f"an effect of {self._slope:g} a unit" if self._slope else "no effect"
            return f"normal with mean {self.mean or 0:g} and SD {self.sd or 1:g}, with {effect}"
        return ", ".join(
            f"{percent(probability)} {level}"
            + (f" (effect {self._by_level[level]:g})" if level in self._by_level else "")
            for level, probability in self.levels.items()
        )


def _in_words(effect: float | Mapping[str, float]) -> str:
    if isinstance(effect, Mapping):
        return listing(f"{each:g} for {level}" for level, each in effect.items())
    return f"{effect:g} a unit"


def with_effects(
    of_trial: Mapping[str, Covariate], of_endpoint: Mapping[str, Covariate]
) -> dict[str, Covariate]:
    """A trial's covariates, with their effects on a further endpoint."""
    found = {}
    for name in {**of_trial, **of_endpoint}:
        shared, own = of_trial.get(name, Covariate()), of_endpoint.get(name, Covariate())
        for part in ("mean", "sd", "levels"):
            if getattr(own, part) not in (None, getattr(shared, part)):
                problem = "is for the whole trial. State it in the scenario's own covariates."
                raise ProtocolError(f"covariates.{name}.{part}", problem)
        change = partial(shared.replace, effect=own.effect, interaction=own.interaction)
        found[name] = inside(f"covariates.{name}", change)
    return found


@dataclass(frozen=True)
class CovariateDistribution:
    """Independent covariates, by name."""

    covariates: Mapping[str, Covariate] = field(default_factory=dict)

    @property
    def variables(self) -> tuple[Variable, ...]:
        pairs = self.covariates.items()
        return tuple(Variable(name, (c.levels and tuple(c.levels)) or None) for name, c in pairs)

    @property
    def has_effects(self) -> bool:
        return bool(self.points[0].any()) or self.has_interactions

    @cached_property
    def points(self) -> tuple[Floats, Floats]:
        """The distribution of the covariates' joint effect, as values and their probabilities."""
        joint: tuple[Floats, Floats] = np.zeros(1), np.ones(1)
        for effects, weights in (covariate.points for covariate in self.covariates.values()):
            values = np.add.outer(joint[0], effects).ravel()
            probabilities = np.outer(joint[1], weights).ravel()
            places = (values - values.min()) / (np.ptp(values) or 1) * MOST_POINTS
            bins = np.unique(np.rint(places), return_inverse=True)[1]
            mass = np.bincount(bins, probabilities)
            joint = np.bincount(bins, probabilities * values) / mass, mass
        return joint

    @property
    def has_interactions(self) -> bool:
        return any(covariate.interaction for covariate in self.covariates.values())

    def by_arm(self, arms: Sequence[str]) -> list["CovariateDistribution"]:
        """As each arm finds it. There is one for all if they find it alike."""
        if not self.has_interactions:
            return [self]
        return [
            CovariateDistribution({n: c.on(arm) for n, c in self.covariates.items()})
            for arm in arms
        ]

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        """(trials, variables, participants)."""
        values = np.empty((shape[0], len(self.covariates), shape[1]))
        for index, covariate in enumerate(self.covariates.values()):
            values[:, index] = covariate.draw(rng, shape)
        return values

    def add_effects(self, values: Floats, total: Floats) -> Floats:
        """Adds their joint effect to `total`, which is (trials, participants), and returns it."""
        for index, covariate in enumerate(self.covariates.values()):
            if covariate.effect:
                total += covariate.effects(values[:, index])
        return total
