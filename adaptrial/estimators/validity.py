"""Whether an interval is valid for the data at hand, and not only under their design."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Floats, Mask, ratio
from adaptrial.estimators.adjustment.missingness import is_selected
from adaptrial.estimators.estimator import Design, Estimator, Intervals
from adaptrial.estimators.intervals.deviates import critical_deviate
from adaptrial.estimators.methods.concurrent_ipw import ConcurrentIpw
from adaptrial.estimators.methods.hajek import Hajek
from adaptrial.estimators.methods.posterior import PosteriorSummary
from adaptrial.estimators.methods.sample_mean import SampleMean
from adaptrial.models.inference import Inference
from adaptrial.models.outcome.measure import Measure
from adaptrial.models.scales import relink
from adaptrial.models.terms import CovariateSlopes, PeriodEffects

# By how many standard errors a limit may fall short of the score interval's. At this, a tail of
# 2.5% has become 3.1%.
MOST_SHORTFALL = 0.1
REFUTED = 0.005  # how seldom a right standard deviation is taken to be wrong

WRONG_SD = "the outcomes vary more than the protocol's known sd allows; remove sd to estimate it"
SELECTED = (
    "outcomes are missing according to covariates that this method does not adjust for; the "
    "default analysis does, with adjust = true"
)
SELECTED_BY_VISITS = (
    "outcomes are missing according to earlier visits, which this method does not read; the mixed "
    "model does"
)
UNEQUAL_VARIANCES = (
    "the arms' variances differ, and the mixed model's one covariance matrix understates this one"
)
TOO_FEW = "the outcomes are too few or too skewed for a Wald interval"
TOO_SURE = "the credible interval falls short of the confidence interval for these data"


def objections(
    estimator: Estimator,
    scale: str,
    alpha: float,
    ordinary: Callable[[Measure], Estimator] | None = None,
) -> Iterator[tuple[str, Mask]]:
    """Each reason that the data give against an estimator's intervals, and the (targets, trials)
    that it concerns. They are only of interest where the design has none.

    The sample mean's score intervals set the standard. `ordinary` gives that estimator for a
    measure, so that they are solved only once for several methods.
    """
    design = estimator.design
    everywhere = np.ones(estimator.solved(scale, alpha)[0].estimate.shape, bool)
    for objection in design.objections:
        if objection.scales is None or scale in objection.scales:
            yield objection.reason, everywhere
    baseline = estimator.cohorts.baseline
    is_adjusted = baseline is not None and set(baseline.declared.names) <= set(
        estimator.adjusts_for
    )
    targets = [(arm,) for arm in range(len(everywhere))] if scale == "mean" else design.pairs
    if not is_adjusted:
        yield SELECTED, is_selected(estimator.cohorts, design, targets)
    if (model := estimator.cohorts.mixed_model) and isinstance(estimator, ConcurrentIpw):
        yield UNEQUAL_VARIANCES, model.pools_unequal_variances(targets)
    elif model:
        yield SELECTED_BY_VISITS, model.unadjusted.is_selected(targets)
    if design.measure.known_sd and not (is_adjusted and estimator.intervals is Intervals.SCORE):
        yield WRONG_SD, everywhere & _refute_known_sd(estimator, design.measure.known_sd)
    if estimator.intervals is Intervals.SCORE:
        return
    standard = ordinary(design.measure) if ordinary else SampleMean(estimator.cohorts, design)
    if estimator.intervals is Intervals.WALD:
        yield TOO_FEW, _are_too_few(estimator, standard, scale, alpha)
    else:
        yield TOO_SURE, _is_too_sure(estimator, standard, scale, alpha)


def _are_too_few(estimator: Estimator, ordinary: Estimator, scale: str, alpha: float) -> Mask:
    """Whether the plainest Wald interval reaches less far from its estimate than the score one.

    Without covariates, predictions only add skewed noise, so then the limits must agree too.
    """
    design = estimator.design
    hajek = Hajek(estimator.cohorts, design, estimator.sample).fit(scale)
    plain = _linked(design, scale, estimator.adjusted(hajek, scale).summarize(alpha))
    own, score = (_linked(design, scale, e.solved(scale, alpha)[1]) for e in (estimator, ordinary))
    is_plain = design.is_fixed and not design.has_predictors
    with np.errstate(invalid="ignore"):
        is_too_narrow = is_plain & _falls_short(own, score, alpha)
        return is_too_narrow | _falls_short(plain - plain[0], score - score[0], alpha)


def _is_too_sure(estimator: Estimator, ordinary: Estimator, scale: str, alpha: float) -> Mask:
    """A regression is rightly narrower, so it is judged by the same model without covariates."""
    design, model = estimator.design, estimator.design.inference.model
    plain = model.as_ordinary.without(CovariateSlopes, PeriodEffects)
    if estimator.cohorts.rows is not None and plain.terms != model.terms:
        unadjusted = replace(design, inference=Inference.of(plain).quick)
        estimator = PosteriorSummary(estimator.cohorts, unadjusted)
    own, score = (_linked(design, scale, e.solved(scale, alpha)[1]) for e in (estimator, ordinary))
    return _falls_short(own, score, alpha)


def _linked(design: Design, scale: str, summary: Floats) -> Floats:
    """Estimates and their limits, with ratios and geometric means as their logs."""
    return np.log(summary) if scale == "mean" and design.measure.is_log else relink(summary, scale)


def _falls_short(own: Floats, ordinary: Floats, alpha: float) -> Mask:
    with np.errstate(invalid="ignore"):
        shortfall = np.maximum(own[1] - ordinary[1], ordinary[2] - own[2])
        error = (ordinary[2] - ordinary[1]) / (2 * critical_deviate(alpha))
        return ~(ratio(shortfall, error) <= MOST_SHORTFALL)


def _refute_known_sd(estimator: Estimator, sd: float) -> Mask:
    from scipy.special import chdtrc

    count, _, squares = estimator.cohorts.moments()
    df = np.maximum(count - 1, 1)
    tests = np.r_[[squares.sum(axis=0)], squares], np.r_[[df.sum(axis=0)], df]
    return chdtrc(tests[1], tests[0] / sd**2).min(axis=0) < REFUTED / len(tests[0])
