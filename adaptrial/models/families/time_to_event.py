"""Times to an event, which may be censored on the right."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing
from adaptrial.base.spec import FrozenMap, Name, Positive, one_of, spec
from adaptrial.models.adjustment import Adjustment
from adaptrial.models.families.rates import RateOutcome
from adaptrial.models.frequentist.cox import CoxComparisons, CoxModel
from adaptrial.models.frequentist.survival import baseline_exposure, restricted_means
from adaptrial.models.frequentist.two_sample import LogRankTest
from adaptrial.models.likelihoods import hazards
from adaptrial.models.likelihoods.semiparametric import Semiparametric
from adaptrial.models.outcome.asymptotics import (
    Contributions,
    PlannedContrast,
    RiskSets,
    of_log_rank,
    of_restricted_means,
)
from adaptrial.models.outcome.coding import YES_OR_NO
from adaptrial.models.outcome.follow_up import EventFollowUp
from adaptrial.models.outcome.links import LOG_HAZARD
from adaptrial.models.outcome.measure import Measure, ModelMeasure, Variance, rate_values
from adaptrial.models.outcome.scenarios import (
    WRONG_DISTRIBUTION,
    Fields,
    Misspecification,
    RatioScenarios,
    rounded,
)
from adaptrial.models.posteriors.exponential import ExponentialPosterior, Followed
from adaptrial.models.posteriors.gamma import Exposed
from adaptrial.models.rows import Rows
from adaptrial.models.truth.scenario import ScenarioInputs
from adaptrial.models.truth.survival import Steps, SurvivalTruth, stated_hazards

Better = Literal["longer", "shorter"]
Baseline = Literal["semiparametric", "piecewise", "weibull", "exponential"]

MOST_CUTS = 50
MOST_MINIMIZED_STRATA = 2  # factors
HEAVY_TIES = 0.1  # the proportion of the events that may fall at one time
_LIKELIHOODS = {
    "semiparametric": Semiparametric,
    "piecewise": hazards.Piecewise,
    "weibull": hazards.Weibull,
    "exponential": hazards.Exponential,
}


@dataclass(frozen=True, kw_only=True)
class RestrictedMean(Measure):
    outcome: "TimeToEvent"

    compares = "areas under the Kaplan–Meier curves"
    why_none = "follow-up on an arm does not reach the horizon"
    is_fitted = True

    def _of(self, rows: Rows) -> tuple[Floats, Floats]:
        horizon = self.outcome.horizon_of(rows)
        areas, influence = restricted_means(rows, horizon)
        complete = rows.average(np.minimum(rows.exposure, horizon)) / np.where(areas > 0, areas, 1)
        return rows.own(areas) + influence, complete


def _for_log_rank(adjustment: Adjustment) -> Adjustment:
    """Minimization over many factors leaves their combinations small and unbalanced, and as strata
    those would lose much of the information. So there they are covariates."""
    if adjustment.is_minimized and len(adjustment.strata) > MOST_MINIMIZED_STRATA:
        return Adjustment(adjustment.names)
    return adjustment


@dataclass(frozen=True)
class Hazard(ModelMeasure):
    compares = "hazards under Cox's model"
    why_infinite = (
        "the likelihood has no finite maximum, as an arm has no event while someone on the other "
        "is at risk, in the same stratum if there are strata"
    )
    is_standardized = False  # its comparisons adjust themselves

    def test_name(self, adjustment: Adjustment) -> str:
        used = _for_log_rank(adjustment)
        parts = {"stratified by": used.strata, "adjusted for": used.covariates}
        done = [f"{how} {listing(names, most=100)}" for how, names in parts.items() if names]
        return f"the log-rank test, {' and '.join(done)}" if done else "the log-rank test"

    def describe_adjustment(self, adjustment: Adjustment) -> str:
        used = _for_log_rank(adjustment)
        kinds = {
            "conditional on the strata": used.strata,
            "marginal over the covariates": used.covariates,
        }
        ratio = [kind for kind, names in kinds.items() if names]
        return f"The hazard ratio is {listing(ratio)}."

    def model(self, rows: Rows) -> CoxModel:
        return self.comparisons(rows)((0, 1))

    def comparisons(self, rows: Rows, adjustment: Adjustment | None = None) -> CoxComparisons:
        return CoxComparisons(rows, _for_log_rank(adjustment or Adjustment()))

    def _of(self, rows: Rows) -> tuple[Floats, Floats]:
        return rate_values(rows, baseline_exposure(rows))

    def truth(self, truth: Any) -> Floats:
        return np.exp(truth.level) + (np.nan if truth.covariate_distribution.has_effects else 0)


class SurvivalScenarios(RatioScenarios["TimeToEvent", SurvivalTruth]):
    nuisance_name = "median time"

    def reference_table(self, truth: SurvivalTruth, level: float) -> Mapping[str, Any]:
        if self._has_steps(truth):
            rates = rounded(math.exp(level) * truth.steps.multipliers[self.reference])
            return {"hazards": rates, "cuts": truth.cuts}
        return {"median": rounded([self.nuisance_at(truth, level)])[0]}

    def _has_steps(self, truth: SurvivalTruth) -> bool:
        """Whether the reference arm's hazard has."""
        return bool(np.ptp(truth.steps.multipliers[self.reference]))

    def sd(self, truth: SurvivalTruth, level: float) -> float:
        return 1.0

    def nuisance_at(self, truth: SurvivalTruth, level: float) -> float:
        return truth.median_at(self.reference, level)

    def levels_for(self, truth: SurvivalTruth, nuisance: Floats) -> Floats | None:
        is_inside = ((nuisance > 0) & (nuisance < np.inf)).all()
        if not is_inside:
            return None
        return np.log(np.log(2) / truth.steps.cumulative(self.reference, nuisance**truth.shape))

    def contributions(self, truth: SurvivalTruth, contrast: PlannedContrast) -> Contributions:
        probabilities = truth.covariate_distribution.points[1]
        if contrast.scale == self.outcome.level_scale:
            return of_log_rank(contrast, RiskSets.of(contrast, truth), probabilities)
        horizon = self.outcome.horizon or math.inf
        if horizon > contrast.longest:  # then the areas have no estimate
            return Contributions(*np.full((2, 2, len(probabilities)), np.nan))
        sets = RiskSets.of(contrast._replace(longest=horizon), truth)
        return of_restricted_means(contrast, sets, probabilities)

    def events(self, truth: SurvivalTruth, contrast: PlannedContrast) -> Floats:
        events = RiskSets.of(contrast, truth).events.sum(axis=2)
        return events @ truth.covariate_distribution.points[1]

    def misspecifications(
        self, truth: SurvivalTruth, first: SurvivalTruth
    ) -> Iterator[Misspecification]:
        if self._has_steps(truth):
            return
        for name, shape in ((WRONG_DISTRIBUTION, 0.6), ("Rising hazard", 2.0)):
            description = f"Weibull times of shape {shape:g}"
            yield Misspecification(name, description, {"shape": shape}, self._for_any_shape)

    def _for_any_shape(self, truth: SurvivalTruth) -> Mapping[str, Any]:
        """As hazard ratios and the reference arm's median, which a new shape leaves as they are."""
        level, multipliers = truth.level[self.reference], truth.steps.multipliers
        ratios = np.exp(truth.level - level)[:, None] * multipliers / multipliers[self.reference]
        tables: list[Mapping[str, Any]] = [
            {"hazard_ratios": each, "cuts": truth.cuts} if truth.cuts else {"hazard_ratio": each[0]}
            for each in ratios.tolist()
        ]
        median = {"median": self.nuisance_at(truth, level)}
        has_steps = self._has_steps(truth)  # which no other shape can have, so it is refused
        tables[self.reference] = self.reference_table(truth, level) if has_steps else median
        return self.by_arm(tables)

    def resampled(self, samples: Mapping[str, Floats], pooled: Floats) -> Fields:
        uncensored = {arm: _uncensored(sample) for arm, sample in samples.items()}
        return {**super().resampled(samples, pooled), "resample": uncensored}

    def sample_truth(self, sample: Floats) -> Mapping[str, Any]:
        return {"hazard": _mean_hazard(sample)}


def _mean_hazard(sample: Floats) -> float:
    return float(max(sample[:, 0].sum(), 1e-9) / max(sample[:, 1].sum(), 1e-9))


def _uncensored(sample: Floats) -> Floats:
    """Evenly spaced quantiles of the Kaplan–Meier curve, which goes on at the mean hazard.

    The past trial's censoring came mostly from its own end, which the new one will not share.
    """
    size = len(sample)
    event, time = sample[np.lexsort((-sample[:, 0], sample[:, 1]))].T
    survival = np.cumprod(1 - event / np.arange(size, 0, -1))
    levels = 1 - (np.arange(size) + 0.5) / size
    place = np.searchsorted(-survival, -levels)
    beyond = time[-1] + np.log(np.maximum(survival[-1] / levels, 1)) / _mean_hazard(sample)
    return np.c_[np.ones(size), np.where(place < size, time[place.clip(max=size - 1)], beyond)]


@spec
class TimeToEvent(RateOutcome):
    """A time to an event with right censoring, under proportional hazards.

    The data have `time` and `event`. An arm's mean is its restricted mean survival time (RMST).
    Contrasts are on the scale "hazard_ratio" (the default) or "rmst_difference".

    Parameters
    ----------
    better : "longer" or "shorter"
        Whether a longer or a shorter time is a benefit.
    model : "semiparametric", "piecewise", "weibull" or "exponential", default "semiparametric"
        The baseline hazard. The first compares the arms by the order of their events, as Cox's
        model does. The last has an exact gamma posterior.
    horizon : float, optional
        The time up to which the RMST runs. A decision rule on that scale needs it. By default it is
        the longest follow-up that every arm has reached.
    cuts : sequence of float, optional
        The times at which the level of a semiparametric or piecewise hazard may change. By default,
        after each eighth of the events so far.
    includes : str, optional
        Another time-to-event endpoint whose event is also an event of this one, as a death ends
        progression-free survival. Simulated times and data files are held to that.

    Notes
    -----
    With covariates x and the survival function S,

        hazard(t) = baseline(t) exp(level[arm] + x'slopes), and RMST = ∫ S(t) dt from 0 to horizon.

    References
    ----------
    - Cox, D. R. (1972). Regression models and life-tables. *Journal of the Royal Statistical
      Society, Series B*.
    - Royston, P. and Parmar, M. K. B. (2013). Restricted mean survival time: an alternative to the
      hazard ratio for the design and analysis of randomized trials with a time-to-event outcome.
      *BMC Medical Research Methodology*.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.TimeToEvent(better="longer", unit="months", horizon=24).model
    'semiparametric'
    """

    _: KW_ONLY
    better: Annotated[Better, one_of(Better)]  # type: ignore[assignment]
    model: Annotated[Baseline, one_of(Baseline)] = "semiparametric"
    horizon: Positive | None = None
    cuts: (
        Annotated[
            Sequence[Positive], Field(min_length=1, max_length=MOST_CUTS), AfterValidator(tuple)
        ]
        | None
    ) = None
    includes: Name | None = None

    tag = ("type", "time_to_event")
    scales = ("hazard_ratio", "rmst_difference")
    quantity, averages_outcomes = "restricted mean survival time", False
    compared = "the time to an event"
    has_range = False  # the bounds are those of a restricted mean, and not of a time
    link, level_scale = LOG_HAZARD, "hazard_ratio"
    means_give_levels = False
    regression = "proportional-hazards regression"
    expects = "1 for an event or 0 if censored (or yes or no)"
    words = FrozenMap({**YES_OR_NO, "event": 1, "censored": 0})
    columns = ("event", "time")
    scenario_fields = ("shape", "accrual", "dropout")
    scenario_builder = SurvivalScenarios
    follow_up = EventFollowUp()
    is_indicator = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cuts and not self._has_pieces:
            problem = "only the semiparametric and piecewise models have them. Remove them."
            raise ProtocolError("cuts", problem)
        if any(later <= earlier for earlier, later in pairwise(self.cuts or ())):
            raise ProtocolError("cuts", "must rise. List the earliest first.")
        if self.pymc_model:
            self.check_scale("rmst_difference")

    @property
    def _has_pieces(self) -> bool:
        return self.model in ("semiparametric", "piecewise")

    @property
    def direction(self) -> int:
        return 1 if self.better == "longer" else -1

    def direction_on(self, scale: str) -> int:
        """A higher hazard means a shorter time."""
        return -self.direction if scale == "hazard_ratio" else self.direction

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, self.horizon or np.inf

    def example_data(self, arms: int, stretch: float) -> tuple[Floats, Floats]:
        events = np.ones(6 * arms)
        return events, stretch * events.cumsum()

    @property
    def nuisance(self) -> str:
        if self._has_pieces:
            return "the log of each later piece's hazard over the first's"
        return "the log of the shape" if self.model == "weibull" else ""

    def needs(self, exact: bool) -> str:
        return "some follow-up"

    def describe(self) -> str:
        steps = (
            f"at {listing(f'{cut:g}' for cut in self.cuts)}"
            if self.cuts
            else f"after each 1/{hazards.PIECES} of the events"
        )
        baseline = {
            "semiparametric": f"has the pooled shape, at a level that may change {steps}",
            "piecewise": f"may change {steps}",
            "weibull": "is Weibull",
            "exponential": "is constant",
        }[self.model]
        horizon = (
            f"{self.horizon:g}" if self.horizon else "the longest time that every arm has reached"
        )
        unit = f", in {self.unit}" if self.unit else ""
        return (
            f"The outcome is a time to an event{unit}, and "
            f"{self.better} is better. Hazards are taken to be proportional, and the baseline "
            f"hazard {baseline}. Restricted means run to {horizon}."
        )

    def fit_warnings(self, read_rows: Callable[[], Rows]) -> Iterator[str]:
        rows = read_rows()
        longest = rows.exposure.max(initial=0)
        if self.horizon and 0 < longest < self.horizon:
            yield (
                f"Follow-up reaches only {longest:.4g}, so the posterior's restricted means rest "
                f"on the model's extrapolation to {self.horizon:g}."
            )
        ties = np.unique(rows.exposure[rows.outcome > 0], return_counts=True)[1]
        if ties.max(initial=0) > max(HEAVY_TIES * ties.sum(), 5):
            yield (
                "Many events share a time, as when they are seen at visits. The model takes times "
                "to be continuous, so its restricted means are off. Use the weighted estimates of "
                "them."
            )

    def check_scale(self, scale: str) -> None:
        if scale != "hazard_ratio" and self.horizon is None:
            problem = (
                "a restricted mean needs a horizon. Give one in [outcome], as in horizon = 24."
            )
            raise ProtocolError("", problem)

    def is_valid(self, values: Floats) -> Mask:
        return (values == 0) | (values == 1)

    def impossible_times(self, events: Floats, times: Floats) -> Iterator[tuple[Mask, str]]:
        if self.model == "weibull":
            problem = (
                "a Weibull model has no events at time 0. Give a fraction of a unit, such as 0.5."
            )
            yield (times == 0) & (events == 1), problem

    def horizon_of(self, rows: Rows) -> Floats:
        """(trials, 1)."""
        if self.horizon:
            return np.full((rows.trials, 1), self.horizon)
        longest = np.array(
            [(rows.exposure * (rows.arm == k)).max(axis=1, initial=0) for k in range(rows.arms)]
        )
        shared = np.where(longest > 0, longest, np.inf).min(axis=0)
        return np.where(np.isinf(shared), 1.0, shared)[:, None]

    @property
    def stated_horizon(self) -> float | None:
        return self.horizon

    @property
    def component(self) -> str | None:
        return self.includes

    def alone(self) -> Self:
        return self.replace(includes=None)

    @property
    def horizon_follows_data(self) -> bool:
        return self.horizon is None

    def with_horizon(self, rows: Rows) -> Self:
        return self.replace(horizon=float(self.horizon_of(rows)[0, 0]))

    def simplest(self) -> "TimeToEvent":
        return TimeToEvent(better=self.better, model="exponential", horizon=1.0)

    @property
    def for_imputation(self) -> "TimeToEvent":
        return TimeToEvent(better=self.better, model="piecewise", horizon=1.0)

    def likelihood(self, rows: Rows, columns: Floats) -> hazards.Exponential:
        return _LIKELIHOODS[self.model](self, rows)

    def sufficient(self, rows: Rows) -> Followed:
        sums, horizon = Exposed.of(rows), self.horizon_of(rows) + 0 * rows.count
        return Followed(sums.count, sums.events, sums.exposure, horizon)

    def conjugate_posterior(
        self, priors: Sequence[Any], statistics: Followed
    ) -> ExponentialPosterior:
        return ExponentialPosterior(
            super().conjugate_posterior(priors, statistics), statistics.horizon
        )

    @property
    def measures(self) -> Sequence[Measure]:
        area = RestrictedMean(("mean", "rmst_difference"), self.bounds, outcome=self)
        return [area, Hazard(("hazard_ratio",), (0.0, np.inf), Variance.POISSON)]

    @property
    def two_sample_test(self) -> LogRankTest:
        return LogRankTest()

    def truth(self, inputs: ScenarioInputs) -> SurvivalTruth:
        shape = inputs.fields.get("shape", 1.0)
        level, steps = stated_hazards(inputs, shape)
        if "accrual" not in inputs.fields:
            problem = "is required, as the participants who enter in a unit of time: accrual = 20."
            raise ProtocolError("accrual", problem)
        truth = SurvivalTruth(
            level * np.nan,
            covariate_distribution=inputs.covariate_distribution,
            level=level,
            shape=shape,
            dropout=inputs.by_arm("dropout", 0.0),
            steps=steps,
        )
        if "prior" in inputs.fields and not truth.is_proportional:
            problem = "is not supported with a hazard ratio that changes with time. Remove one."
            raise ProtocolError("prior", problem)
        return self._with_means(truth)

    def _with_means(self, truth: SurvivalTruth) -> SurvivalTruth:
        if self.horizon is None:
            return truth
        effects, probabilities = truth.covariate_distribution.points
        areas = truth.areas(truth.level.T[..., None] + effects, self.horizon)
        return replace(truth, mean=(areas @ probabilities).T)

    def fit_truth(self, rows: Rows) -> SurvivalTruth:
        sums = Exposed(rows.count, rows.total(rows.outcome), rows.total(baseline_exposure(rows)))
        level = sums.log_rates()[1]
        np.log(
            sums.events / (sums.exposure + 1e-300), out=level, where=sums.events * sums.exposure > 0
        )
        steps = Steps.none(rows.arms)
        truth = SurvivalTruth(
            level * np.nan, level=level, shape=1.0, dropout=0 * level, steps=steps
        )
        return self._with_means(truth)

    def true_levels(self, truth: Any, drift: Floats | float = 0.0) -> Floats:
        return truth.level + drift

    def expected_outcomes(self, truth: SurvivalTruth, eta: Floats) -> Floats:
        """With no horizon there is no mean. Survival to the first arm's median then stands in."""
        if self.horizon is None:
            return truth.survival(eta, truth.median_at(0, truth.level[0]))
        return truth.areas(eta, self.horizon)

    def draw_outcomes(
        self, rng: np.random.Generator, truth: SurvivalTruth, arm: Integers, eta: Floats
    ) -> tuple[Floats, Floats]:
        time = truth.time_at(arm, eta, rng.standard_exponential(eta.shape))
        return truth.censored(rng, arm, np.ones(eta.shape), time)

    def quantiles(
        self, rng: np.random.Generator, truth: Any, arm: Integers, eta: Floats, latent: Floats
    ) -> tuple[Floats, Floats]:
        from scipy.special import log_ndtr

        return np.ones(eta.shape), truth.time_at(arm, eta, -log_ndtr(-latent))
