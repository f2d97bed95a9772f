"""How well each estimator does under a design: bias, error, coverage and width."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, pieces
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.estimators import BiasCorrected, ConcurrentIpw, PosteriorSummary
from adaptrial.estimators.estimator import Design, Estimator, Sample
from adaptrial.estimators.intervals.wald import contrast
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.scales import relink
from adaptrial.models.terms import DoseResponse
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.visits import estimated_endpoints
from adaptrial.simulation.characteristics.claims import has_unstated_contrast
from adaptrial.simulation.characteristics.estimator_inputs import EstimatorInputs
from adaptrial.simulation.characteristics.metrics import Metric
from adaptrial.simulation.characteristics.running_moments import RunningMoments, as_metrics

AT_ONCE = 20  # trials whose bootstrap replicates run side by side
METRICS = ("bias", "rmse", "coverage", "width", "p_no_estimate", "p_no_interval")


@dataclass(frozen=True)
class Request:
    methods: tuple[str, ...]
    resimulate: int  # how many of each scenario's first trials get their bias corrected


class Estimand(NamedTuple):
    method: str
    arm: str
    versus: str | None
    scale: str
    endpoint: str


def by_target(
    protocol: Protocol, sums: RunningMoments, method: str, endpoint: str
) -> list[tuple[Estimand, dict[str, Metric]]]:
    if endpoint not in estimated_endpoints(protocol):
        return []
    names, targets = protocol.arm_names, list[Estimand]()
    own: list[tuple[str, str | None]] = [(name, None) for name in names]
    pairs: list[tuple[str, str | None]] = [(names[a], names[b]) for a, b in protocol.contrasts]
    for scale in _scales(protocol.for_endpoint(endpoint), method):
        each = own if scale == "mean" else pairs
        targets += [Estimand(method, *arms, scale, endpoint) for arms in each]
    if not targets:
        return []
    return list(zip(targets, _metrics(sums, _subject(method, endpoint)), strict=True))


def _subject(method: str, endpoint: str) -> str:
    """Under which the sums are kept, and saved."""
    return method if endpoint == PRIMARY_ENDPOINT else f"{method} of {endpoint}"


def _metrics(sums: RunningMoments, method: str) -> list[dict[str, Metric]]:
    """For each target."""
    found = {name: _corrected_mean(sums, method, name) for name in METRICS}
    squared, variance = found["rmse"]
    with np.errstate(divide="ignore", invalid="ignore"):
        found["rmse"] = np.sqrt(squared), variance / (4 * squared)
    columns = [as_metrics(*each) for each in found.values()]
    return [dict(zip(found, row, strict=True)) for row in zip(*columns, strict=True)]


def _corrected_mean(sums: RunningMoments, method: str, quantity: str) -> tuple[Floats, Floats]:
    """With the mean change that the bias correction made in a subsample, if there is one."""
    keys = [key for key in (quantity, f"{quantity} change") if (method, key) in sums.parts]
    mean, variance = np.sum([sums.mean(method, key) for key in keys], axis=0)
    return mean, variance


def has_subsample(sums: RunningMoments) -> bool:
    return any(quantity.endswith("change") for _, quantity in sums.parts)


def _scales(protocol: Protocol, method: str) -> list[str]:
    """With no horizon, a restricted mean's would move with the data, so none is measured."""
    kind, outcome = protocol.analysis.estimator(method), protocol.outcome
    if not kind.has_means:
        return kind.scales(outcome)[:1]
    return [protocol.scale] if outcome.horizon_follows_data else ["mean", protocol.scale]


def assess(
    setup: SimulationSetup,
    request: Request,
    inputs: EstimatorInputs,
    trials: int,
    cancelled: Callable[[], bool],
) -> RunningMoments:
    """On a batch's first `trials`. Here `request.resimulate` counts this batch's too."""
    sums, protocol, setups = RunningMoments(), setup.protocol, setup.by_endpoint
    setups = ByEndpoint({name: setups[name] for name in estimated_endpoints(protocol)})
    given = inputs.by_endpoint(slice(trials), setups)
    for method in request.methods:
        kind = protocol.analysis.estimator(method)
        corrects = kind is BiasCorrected and given.primary[1].bootstrap is not None
        targets = {
            name: _Targets(own, method, name)
            for name, own in setups.items()
            if _scales(own.protocol, method)
        }
        errors = {
            name: each.add(sums, ConcurrentIpw if corrects else kind, *given[name])
            for name, each in targets.items()
        }
        # The correction is small beside the error, so a subsample measures its effect well.
        at_once = 1 if setup.by_row or protocol.model.term(DoseResponse) else AT_ONCE
        for piece in pieces(request.resimulate if corrects else 0, 1, at_once):
            if cancelled():
                break
            for name, own in inputs.by_endpoint(piece, setups).items():
                targets[name].add_correction(sums, errors[name][:, piece], *own)
    return sums


class _Targets:
    """What one method estimates of one endpoint."""

    def __init__(self, setup: SimulationSetup, method: str, endpoint: str) -> None:
        self.protocol, self.subject = setup.protocol, _subject(method, endpoint)
        kind, self.scales = self.protocol.analysis.estimator(method), _scales(self.protocol, method)
        truth = np.concatenate([_truth(setup, kind, scale) for scale in self.scales])[:, None]
        self.truth = truth if setup.has_one_truth else truth * np.nan

    def add(
        self, sums: RunningMoments, kind: type[Estimator], sample: Sample, design: Design
    ) -> Floats:
        """Returns the errors."""
        with np.errstate(invalid="ignore"):
            error, lower, upper = self._less_truth(kind, sample, design)
            width = upper - lower
        unknown = np.where(np.isnan(self.truth), np.nan, 0)  # the scenario has no one true value
        add = partial(sums.add, self.subject)
        add("bias", error)
        add("rmse", error**2)
        add("coverage", np.where(np.isnan(lower), np.nan, (lower <= 0) & (upper >= 0)))
        add("width", width)
        add("p_no_estimate", ~np.isfinite(error) + unknown)
        add("p_no_interval", np.isnan(lower) + unknown)
        return error

    def add_correction(
        self, sums: RunningMoments, error: Floats, sample: Sample, design: Design
    ) -> None:
        with np.errstate(invalid="ignore"):
            better = self._less_truth(BiasCorrected, sample, design)[0]
            sums.add(self.subject, "bias change", better - error)
            sums.add(self.subject, "rmse change", better**2 - error**2)

    def _less_truth(self, kind: type[Estimator], sample: Sample, design: Design) -> Floats:
        return estimates_and_limits(self.protocol, kind, sample, design, self.scales) - self.truth


def _truth(setup: SimulationSetup, kind: type[Estimator], scale: str) -> Floats:
    """Of the arms' means, or of their contrasts on the linked axis."""
    outcome, (arm, versus) = setup.protocol.outcome, np.array(setup.protocol.contrasts).T
    truth, structure = setup.truth, setup.protocol.model.structure
    if kind is not PosteriorSummary:
        truth = replace(truth, mean=structure.estimand_means(truth))
    if structure.has_criteria:
        means = setup.means_among_eligible
        means = np.tile(means[-1], (len(means), 1)) if kind is PosteriorSummary else means
        if scale == "mean":
            return means.diagonal()
        if scale == outcome.level_scale and not outcome.means_give_levels:
            return np.full(len(arm), np.nan)
        return contrast(means[versus, arm], means[arm, versus], scale)
    if scale == "mean":
        return truth.mean
    is_unstated = has_unstated_contrast(setup.protocol, truth)[arm, versus]
    is_unstated |= ~truth.has_one_ratio(arm, versus)
    is_unstated &= scale == outcome.level_scale
    is_conditional = kind is PosteriorSummary and setup.protocol.model.is_conditional
    if is_conditional and scale == outcome.level_scale:
        levels = outcome.true_levels(truth)
        return np.where(is_unstated, np.nan, levels[arm] - levels[versus])
    measure = outcome.measure(scale)
    values = measure.truth(truth)
    return np.where(
        is_unstated, np.nan, contrast(values[arm], values[versus], measure.plain(scale))
    )


def estimates_and_limits(
    protocol: Protocol, kind: type[Estimator], sample: Sample, design: Design, scales: list[str]
) -> Floats:
    """Estimates and limits as (3, targets, trials), with ratios as their logs."""
    estimator_of, parts = cache(partial(kind.of, sample, design)), []
    for scale in scales:
        estimator = estimator_of(protocol.outcome.measure(scale))
        parts.append(
            relink(estimator.inference(scale).summarize(1 - protocol.analysis.level), scale)
        )
    return np.concatenate(parts, axis=1)
