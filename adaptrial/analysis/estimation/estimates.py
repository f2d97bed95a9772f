"""The table of estimates: a row for each method, target and scale."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.base.arrays import Floats
from adaptrial.estimators import BiasCorrected, ConcurrentIpw, SampleMean
from adaptrial.estimators.estimator import Estimator, Fit, Sample
from adaptrial.estimators.validity import objections
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.frequentist.armitage import upper_tail
from adaptrial.models.outcome.measure import Measure
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Protocol

NEEDS_EVERY_ARM = (
    "it needs every arm's propensity, and the logged ones are not those of the protocol; add a "
    "column propensity_<arm> for each arm, or use the method confidence_sequence"
)
NO_OUTCOME = "no outcome is known yet"


class Row(NamedTuple):
    method: str
    arm: str
    versus: str | None
    scale: str
    estimate: float
    lower: float
    upper: float
    level: float
    p_value: float
    valid: bool  # whether the interval has its nominal coverage, under this design and these data
    simultaneous_lower: float  # these hold for all the arms, or all the contrasts, at once
    simultaneous_upper: float
    adjusted_p_value: float
    note: str | None  # why a figure is missing, or not as usual
    mcse: float = 0.0  # the Monte Carlo standard error of an estimate that rests on simulation
    interval: str | None = None  # its kind, such as "stage-wise"
    # One-sided, for the hypothesis that the benefit is at most the margin of the rule or test.
    margin_p_value: float | None = None
    adjusted_margin_p_value: float | None = None
    endpoint: str = PRIMARY_ENDPOINT


_UNSET = None, None, PRIMARY_ENDPOINT  # its last fields, which later steps may fill in
Target = tuple[str, str | None]  # an arm, and the one that it is compared with


def estimate_rows(
    inputs: AnalysisInputs, methods: Iterable[str], sample: Sample | None = None
) -> tuple[Row, ...]:
    """Of one endpoint: from all its data, unless another `sample` is given."""
    run = inputs.replay
    if run.participants.has_outcome.any():
        rows = _estimated(inputs, methods, sample or inputs.groups.cohorts)
    else:
        rows = (
            absent(method, *target, scale, run.protocol.analysis.level, NO_OUTCOME)
            for method in methods
            for scale in _scales(run.protocol, method)
            for target in _targets(run.protocol, scale)
        )
    return tuple(row._replace(endpoint=run.endpoint) for row in rows)


def _targets(protocol: Protocol, scale: str) -> list[Target]:
    names = protocol.arm_names
    if scale == "mean":
        return [(name, None) for name in names]
    return [(names[arm], names[versus]) for arm, versus in protocol.contrasts]


def _estimated(inputs: AnalysisInputs, methods: Iterable[str], sample: Sample) -> Iterator[Row]:
    protocol, design, known = inputs.replay.protocol, inputs.design, inputs.weighting.known
    plan, outcome, margin = protocol.analysis, protocol.outcome, inputs.hypothesis
    # These two serve other methods as well, so their intervals are kept.
    shared: dict[type[Estimator], Callable[[Measure], Estimator]] = {
        kind: cache(partial(kind.of, sample, design)) for kind in (SampleMean, ConcurrentIpw)
    }
    if design.bootstrap is None and design.stages is None:
        shared[BiasCorrected] = shared[ConcurrentIpw]
    for method in methods:
        kind = plan.estimator(method)
        estimator_of = shared.get(kind) or cache(partial(kind.of, sample, design))
        for scale in _scales(protocol, method):
            targets = _targets(protocol, scale)
            if kind.needs > known:
                yield from (absent(method, *t, scale, plan.level, NEEDS_EVERY_ARM) for t in targets)
            else:
                estimator = estimator_of(protocol.outcome.measure(scale))
                rows = rows_of(protocol, method, estimator, scale, targets, shared[SampleMean])
                tested = scale if method != "primary" or scale == "mean" else margin.scale
                if margin.value is not None and tested == margin.scale in kind.scales(outcome):
                    rows = with_margin(inputs, rows, estimator_of(outcome.measure(tested)))
                yield from rows


def with_margin(inputs: AnalysisInputs, rows: Iterable[Row], estimator: Estimator) -> Iterator[Row]:
    protocol, margin, count = inputs.replay.protocol, inputs.hypothesis, len(estimator.design.pairs)
    alone = upper_tail(margin.z(estimator.inference(margin.scale)))[:, 0]
    together = np.full(count, np.nan)
    if comparisons := protocol.analysis.adjusting_for(count):
        z = margin.z(estimator.inference(margin.scale, comparisons))
        together = np.maximum(upper_tail(z)[:, 0], alone)
    for row, own, adjusted in zip(rows, alone.tolist(), together.tolist(), strict=True):
        yield row._replace(margin_p_value=own, adjusted_margin_p_value=adjusted)


def _scales(protocol: Protocol, method: str) -> list[str]:
    """The arms' means come first, and then the primary scale."""
    kind = protocol.analysis.estimator(method)
    scales = sorted(kind.scales(protocol.outcome), key=lambda scale: scale != protocol.scale)
    if method == "primary":
        scales = [protocol.scale]
    return ["mean", *scales] if kind.has_means else scales


def rows_of(
    protocol: Protocol,
    method: str,
    estimator: Estimator,
    scale: str,
    targets: Sequence[Target],
    ordinary: Callable[[Measure], Estimator] | None = None,
) -> Iterator[Row]:
    """`ordinary` is as `objections` takes it."""
    plan = protocol.analysis
    fit, alone = estimator.solved(scale, 1 - plan.level)

    def p_values(fit: Fit) -> Floats:
        return np.full_like(fit.estimate, np.nan) if scale == "mean" else fit.p_value()

    p_value, comparisons = p_values(fit), plan.adjusting_for(len(targets))
    together = np.array([*alone[1:], p_value])
    if comparisons is None:
        together[:] = np.nan
    elif len(targets) > 1:
        familywise = estimator.inference(scale, comparisons)
        together = np.array([*familywise.interval(1 - plan.level), p_values(familywise)])
    kinds = fit.kinds()[:, 0].tolist()
    by_target = np.array([*alone, p_value, *together])[:, :, 0].T.tolist()
    is_valid, errors = estimator.is_valid(), fit.monte_carlo_error()[:, 0].tolist()
    against = list(objections(estimator, scale, 1 - plan.level, ordinary)) if is_valid else []
    for index, (arm, versus) in enumerate(targets):
        value, lower, upper, p, *simultaneous = by_target[index]
        objection = next((why for why, where in against if where[index, 0]), None)
        valid = is_valid and not objection and not math.isnan(lower)
        note = _note(estimator, fit, scale, alone[:, index, 0]) or fit.remark(index)
        note = note or _moved(float(fit.estimate[index, 0]), lower, upper)
        if objection and not math.isnan(lower):
            note = f"not valid, as {objection}"
        cells = value, lower, upper, plan.level, p, valid, *simultaneous, note
        kind = None if math.isnan(lower) else kinds[index]
        yield Row._make((method, arm, versus, scale, *cells, errors[index], kind, *_UNSET))


def _note(estimator: Estimator, fit: Fit, scale: str, summary: Floats) -> str | None:
    (value, lower, upper), ratio = summary, is_ratio(scale)
    if math.isinf(value) or (math.isnan(value) and not math.isnan(lower)):
        return estimator.design.measure.why_infinite
    if math.isnan(value) and (reason := estimator.why_missing(ratio)):
        return reason
    if math.isnan(value):
        return estimator.why_no_estimate + (", or the ratio divides by zero" if ratio else "")
    if math.isnan(lower):
        return f"no interval, as {fit.why_no_interval}"
    return "the data set no upper limit" if math.isinf(upper) else None


def _moved(estimate: float, lower: float, upper: float) -> str | None:
    """A stage-wise interval can leave out the estimate, if the stages differ greatly."""
    if max(lower - estimate, estimate - upper) > 1e-6 * (upper - lower):
        return (
            f"the estimate of {estimate:.3g} is outside the interval, so the nearer limit is given"
        )
    return None


def absent(method: str, arm: str, versus: str | None, scale: str, level: float, why: str) -> Row:
    nan = math.nan
    return Row(method, arm, versus, scale, nan, nan, nan, level, nan, False, nan, nan, nan, why)
