"""What an outcome family provides: a likelihood, a way to simulate, and measures to estimate.

A new family is a subclass of `Outcome` in a file of `families/`, and an entry in `models.OUTCOMES`.
It must give `tag`, `regression` and `expects`, and the abstract methods: `describe`, `is_valid`,
`likelihood`, `truth`, `fit_truth` and `draw_outcomes`. All else has a default, which suits an
unbounded measurement that is compared by its mean. No other module tests which family it has.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, bisect
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import spec
from adaptrial.models.frequentist.two_sample import TwoSampleTest
from adaptrial.models.outcome.coding import OutcomeCoding
from adaptrial.models.outcome.conjugate import ConjugateAnalysis
from adaptrial.models.outcome.follow_up import FixedFollowUp, FollowUp
from adaptrial.models.outcome.links import IDENTITY, Link
from adaptrial.models.outcome.measure import Measure
from adaptrial.models.outcome.scenarios import ScenarioBuilder, ScenarioField
from adaptrial.models.outcome.settings import EndpointSettings, ModelSettings
from adaptrial.models.priors import AxisName, Mixture, NormalPrior, Prior, StudentPrior, Weak
from adaptrial.models.regression.likelihood import Likelihood
from adaptrial.models.rows import Rows
from adaptrial.models.truth.covariates import CovariateDistribution
from adaptrial.models.truth.scenario import ScenarioInputs, Truth

# Methods that rest on one distribution's theory, which a family must say that it supports.
SpecialMethod = Literal[
    "blinded_resize",  # sample size re-estimation from the pooled variance
    "early_outcomes",  # as the early outcome, or as the final one that it informs
    "enumeration",  # `exact`
    "error_bound",  # `calibrate(bound=True)`
    "neyman",  # Neyman's allocation
    "stated_confidence",  # best-arm identification
    "structured_model",  # a SMART, or the fast paths of dose curves and CARA
]


@spec
class Outcome(ModelSettings, EndpointSettings, OutcomeCoding, ConjugateAnalysis):
    """An outcome family: an endpoint's distribution, its model and its scales of comparison."""

    quantity: ClassVar[str] = "mean"  # what an arm's mean is called
    averages_outcomes: ClassVar[bool] = True  # that is the plain mean of the values in the data
    scales: ClassVar[tuple[str, ...]] = ("difference",)  # of contrasts; the first is the default
    regression: ClassVar[str]  # the model's name
    link: ClassVar[Link] = IDENTITY
    level_scale: ClassVar[str] = "difference"  # on which an effect on the link's axis is reported
    means_give_levels: ClassVar[bool] = True  # through the link alone
    own_priors: ClassVar[tuple[type[Prior], ...]] = (Weak,)  # besides normal and t priors
    predictive_statistics: ClassVar[tuple[str, ...]] = ("mean",)  # as `compare` names them
    follow_up: ClassVar[FollowUp] = FixedFollowUp()
    scenario_fields: ClassVar[tuple[str, ...]] = ()  # those of `Scenario` that apply, such as sd
    own_scenario_fields: ClassVar[tuple[ScenarioField, ...]] = ()  # and those that it adds
    scenario_builder: ClassVar[type[ScenarioBuilder[Any, Any]]] = ScenarioBuilder
    special_methods: ClassVar[tuple[SpecialMethod, ...]] = ()
    defining_fields: ClassVar[tuple[str, ...]] = ()  # its own that no amendment may change
    primary_analysis_notes: ClassVar[tuple[str, ...]] = ()  # how that differs from the posterior
    draws_sums: ClassVar[bool] = False  # its conjugate model needs no rows, even to simulate

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nuisance_prior and not self.nuisance:
            raise ProtocolError("nuisance_prior", "this model has no such parameter. Remove it.")

    @property
    def bounds(self) -> tuple[float, float]:
        """Of an arm's mean."""
        return -np.inf, np.inf

    @property
    def has_range(self) -> bool:
        """Whether each outcome lies between two finite bounds."""
        return bool(np.isfinite(self.bounds).all())

    def example_data(self, arms: int, stretch: float) -> tuple[Floats, Floats]:
        """Valid outcomes and exposures, six to an arm, whose level and spread follow `stretch`."""
        values = np.array([1.0, 2.0, 4.0] * 2) * stretch
        if self.has_range:
            values = np.where(np.arange(6) < stretch, self.bounds[1], self.bounds[0])
        return np.tile(values, arms), np.ones(6 * arms)

    def supports(self, method: SpecialMethod) -> bool:
        return method in self.special_methods

    @property
    def is_proportion(self) -> bool:
        """Whether an arm's mean is the proportion of its participants who have an event."""
        return self.is_indicator and self.means_give_levels

    @property
    def sums_to_events(self) -> bool:
        """Whether the sum of the outcomes is a number of events."""
        return self.is_indicator or self.link.counts_events

    # The regression's axis

    @property
    def slope_of_mean(self) -> int:
        """1 if the mean rises with the linear predictor, and -1 if it falls, as with a hazard."""
        return self.direction * self.direction_on(self.level_scale)

    @property
    def axis(self) -> AxisName | None:
        return self.link.axis

    @property
    def effect_axis(self) -> AxisName:
        return self.link.effect_axis

    def to_axis(self, means: Any) -> Floats:
        """The levels that give these means, for a family whose means give its levels."""
        return self.link.to_axis(np.asarray(means, dtype=float), self.bounds)

    def from_axis(self, levels: Floats) -> Floats:
        return self.link.from_axis(levels, self.bounds)

    # Wording

    @abstractmethod
    def describe(self) -> str:
        """The outcome and its model, in a sentence or two."""

    @property
    def named_quantity(self) -> str:
        """What an arm's mean is called, by the endpoint's label if it has one."""
        if not self.label or self.is_proportion:
            return self.label or self.quantity
        joint = " " if self.quantity.endswith("mean") else " for "
        return self.quantity + joint + self.label

    @property
    def compared(self) -> str:
        """Completes 'The trial compares ...'."""
        return f"the {self.quantity}"

    def needs(self, exact: bool) -> str:
        """What an arm needs before it has a posterior."""
        return "an outcome"

    def notes(self) -> Iterator[str]:
        """What is allowed, but may not be what the protocol's author expects."""
        yield from ()

    @property
    def why_no_normal_theory(self) -> str | None:
        """Why its posterior probabilities are not close to one minus a p-value, if they are not."""
        return None

    def fit_warnings(self, read_rows: Callable[[], Rows]) -> Iterator[str]:
        """Where one trial's data cannot bear what the model says of the arms' means."""
        yield from ()

    # Priors

    @property
    def default_prior(self) -> Prior:
        return Weak()

    @property
    def prior_unit(self) -> str:
        """What a prior's effective sample size counts, unless that is events."""
        return "participant"

    def resolve_prior(self, prior: Any) -> Prior:
        """The default for None; otherwise the prior itself, if it suits this family."""
        if prior is None:
            return self.default_prior
        for part in prior.parts:
            self.check_prior(part)
        return prior.simplified() if isinstance(prior, Mixture) else prior

    def check_prior(self, prior: Prior) -> None:
        if not isinstance(prior, NormalPrior | StudentPrior):
            if not isinstance(prior, self.own_priors):
                families = ", ".join(kind.tag[1] for kind in self.own_priors if kind.tag)
                problem = f"this outcome takes a {families}, normal or student_t prior."
                raise ProtocolError("", problem)
        elif prior.on not in (self.axis, self.effect_axis):
            own = f'"{self.axis}"' if self.axis else "nothing"
            problem = (
                f"say what the prior is on: {own} for the arm itself, or "
                f'"{self.effect_axis}" for its effect against the control.'
            )
            raise ProtocolError("on", problem)

    # The posterior

    @abstractmethod
    def likelihood(self, rows: Rows, columns: Floats) -> Likelihood:
        """`columns` counts each trial's covariate columns, as (trials, 1)."""

    @property
    def known_sd(self) -> float | None:
        return None

    @property
    def nuisance(self) -> str:
        """What the model's own parameters are, if it has any."""
        return ""

    def simplest(self) -> "Outcome | None":
        """A conjugate model that ranks the arms much faster than this one, if it has one."""
        return None

    @property
    def for_imputation(self) -> "Outcome":
        """With a model whose draws vary as real outcomes do, whichever the protocol fits."""
        return self

    # Estimation

    @property
    def measures(self) -> Sequence[Measure]:
        """The first gives each arm's own mean."""
        return [Measure(("mean", *self.scales), self.bounds, known_sd=self.known_sd)]

    def measure(self, scale: str) -> Measure:
        return next(measure for measure in self.measures if scale in measure.scales)

    def check_scale(self, scale: str) -> None:
        """Raise a `ProtocolError` if a rule cannot state a value on this scale."""

    @property
    def stated_horizon(self) -> float | None:
        """The time up to which an arm's mean runs, if it has one and the protocol states it."""
        return None

    @property
    def component(self) -> str | None:
        """The endpoint whose event is also an event of this one, if any."""
        return None

    def alone(self) -> Self:
        """As a trial's only endpoint, and so with no component."""
        return self

    @property
    def horizon_follows_data(self) -> bool:
        """If so, a scenario gives no arm's true mean."""
        return False

    def with_horizon(self, rows: Rows) -> Self:
        """With the horizon stated that follows from one trial's data."""
        return self

    @property
    def two_sample_test(self) -> TwoSampleTest | None:
        """The classical test, for alpha spending."""
        return None

    # Simulation

    @abstractmethod
    def truth(self, inputs: ScenarioInputs) -> Truth:
        """A scenario's values, checked and completed."""

    @abstractmethod
    def fit_truth(self, rows: Rows) -> Truth:
        """For each trial, a truth without covariates that is near its data and has room to vary."""

    def true_levels(self, truth: Truth, drift: Floats | float = 0.0) -> Floats:
        """Each arm's true level on the regression's axis, once the drift is added."""
        covariates = truth.covariate_distribution
        return self.link.marginal_levels(truth.mean + drift, self.bounds, covariates)

    def expected_outcomes(self, truth: Any, eta: Floats) -> Floats:
        """Of participants with these linear predictors, which are (arms, trials, participants)."""
        return self.from_axis(eta)

    def interaction_offsets(self, truth: Truth, arms: Sequence[str]) -> Floats:
        """What to add to each arm's level, so that interactions leave its population mean as it is.

        Where a scenario states the means, `true_levels` has allowed for them already.
        """
        if self.means_give_levels:
            return np.zeros(len(arms))
        levels, common = self.true_levels(truth)[:, None, None], truth.covariate_distribution

        def population_mean(arm: int, offset: Floats, covariates: CovariateDistribution) -> Floats:
            effects, weights = covariates.points
            return self.expected_outcomes(truth, levels + offset + effects)[arm] @ weights

        sign = self.slope_of_mean

        def offset(arm: int, own: CovariateDistribution) -> Floats:
            target = population_mean(arm, np.zeros(1), common)
            reach = np.full(1, np.ptp(own.points[0]) + np.ptp(common.points[0]))
            return bisect(
                lambda x: sign * population_mean(arm, x, own) < sign * target, -reach, reach
            )

        return np.concatenate([offset(*each) for each in enumerate(common.by_arm(arms))])

    @abstractmethod
    def draw_outcomes(
        self, rng: np.random.Generator, truth: Any, arm: Integers, eta: Floats
    ) -> tuple[Floats, Floats | float]:
        """Outcomes and exposures, for participants with these arms and values on that axis."""

    def quantiles(
        self, rng: np.random.Generator, truth: Any, arm: Integers, eta: Floats, latent: Floats
    ) -> tuple[Floats, Floats | float]:
        """The same at the quantiles of standard normal values, so that endpoints can be correlated.

        An outcome, or a time to an event, rises with its `latent` value. None is censored.
        """
        raise NotImplementedError

    @property
    def has_quantiles(self) -> bool:
        """Those that it inherits do not count, if it draws from a distribution of its own."""
        for family in type(self).__mro__:
            if vars(family).keys() & {"quantiles", "draw_outcomes"}:
                break
        return family is not Outcome and "quantiles" in vars(family)
