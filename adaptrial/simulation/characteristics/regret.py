"""Regret: how much worse the participants are expected to fare than on the best arm."""

import math
from typing import Any, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, index_of, ratio, some
from adaptrial.decisions.status import ArmStatus
from adaptrial.engine.driver import Period
from adaptrial.engine.sampling.individual import RowSampler
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.source import Source
from adaptrial.engine.step import Step
from adaptrial.engine.table.participant_table import ParticipantTable
from adaptrial.engine.table_source import TableSource
from adaptrial.simulation.characteristics.metrics import Metric
from adaptrial.simulation.characteristics.records import TrialRecords
from adaptrial.simulation.characteristics.running_moments import RunningMoments, as_metrics

POINTS = 30  # of the curve: so many evenly spaced events, and so many more on a log scale
# On so many a trial's simple regret is measured, where it depends on the participant.
NEW_PARTICIPANTS = 50
KEY, METRICS = "regret", ("regret", "simple_regret", "share_on_best")


def marked_events(setup: SimulationSetup) -> Integers:
    count = len(setup.events)
    places = np.r_[np.linspace(1, count, POINTS), np.geomspace(1, count, POINTS)]
    return np.unique(places.round().astype(int)) - 1


class _Offer(NamedTuple):
    """What one period's participants could have had, as (arms or paths, trials, groups)."""

    benefits: Floats  # NaN for an arm that they could not get
    own: Floats  # the benefits that they got
    counts: Floats  # how many got each of those
    arm: Integers  # on which they got it


class Regret:
    """Follows a batch's periods. A trial that has ended adds no more."""

    def __init__(self, setup: SimulationSetup, source: Source) -> None:
        self.setup, self.source, self.index = setup, source, 0
        truth, protocol, trials = setup.truth, setup.protocol, source.trials
        self.direction, self.marks = protocol.outcome.direction, marked_events(setup).tolist()
        self.structure = protocol.model.structure
        has_criteria = self.structure.has_criteria
        self.is_per_participant = truth.covariate_distribution.has_interactions or has_criteria
        self.varies = (
            self.is_per_participant or protocol.is_platform or truth.time_varying or truth.process
        )
        self.is_off = protocol.allocation.switched_off(protocol.arm_names)
        benefits = self._never_best((self.direction * truth.mean).T).T
        self.benefits = np.broadcast_to(benefits, (trials, len(protocol.arms)))
        self.gaps = gaps_among(self.benefits.T).T
        self.lost, self.on_best, self.size, self.simple = np.zeros((4, trials))
        self.offered = np.zeros(self.gaps.T.shape)  # by each arm alone, where outcomes are set
        self.curve: list[tuple[Floats, Floats]] = []

    def add(self, period: Period, records: TrialRecords) -> None:
        randomized, is_marked = period.randomized, self.index in self.marks
        trials = index_of(period.step.before.trials, len(self.lost))
        if self.varies:
            self._add(trials, self._offer(period, trials))
        if is_marked or period.ended is not None:
            self.size[trials] = randomized.sum(axis=1)
            if not self.varies:
                gaps = self.gaps[0] if self.setup.truth.mean.ndim == 1 else self.gaps[trials]
                self.lost[trials] = (randomized * gaps).sum(axis=1)
                self.on_best[trials] = (randomized * (gaps == 0)).sum(axis=1)
        if period.ended is not None:
            done = period.ended.trials
            self.simple[done] = self._simple(period.step, done, records.selected[done])
        if is_marked:
            self.curve.append((self.lost.copy(), self.size.copy()))
        self.index += 1

    def sums(self, wanted: int) -> RunningMoments:
        curve = self.curve[: len(self.marks) - 1]  # the last is the end, however many events came
        curve += [(self.lost, self.size)] * (len(self.marks) - len(curve))
        lost, size = np.array(curve)[..., :wanted].swapaxes(0, 1)
        sums, metrics = RunningMoments(), (self.lost, self.simple, ratio(self.on_best, self.size))
        if np.isnan(self.setup.truth.mean).any():  # as for survival with no horizon
            lost, metrics = lost * np.nan, (self.lost * np.nan, self.simple * np.nan, metrics[2])
        sums.add(KEY, "figures", np.array(metrics)[:, :wanted])
        sums.add(KEY, "curve", lost)
        sums.add(KEY, "randomized", np.where(np.diff(size, axis=0, prepend=0) > 0, size, np.nan))
        return sums

    def _offer(self, period: Period, trials: Any) -> _Offer:
        source = self.source
        if not isinstance(source, TableSource):
            means = [truth.mean for *_, truth in self.setup.cohorts[self.index]]
            shape = len(means), len(period.step.before.trials), self.gaps.shape[1]
            counts = np.reshape([cohort.count for cohort in period.cohorts], shape).T
            benefits = self.direction * np.reshape(means, (shape[0], 1, shape[2])).T
            benefits = self._never_best(benefits)
            return _Offer(benefits, benefits, counts, np.arange(shape[2])[:, None, None])
        places, arm, _ = source.newest
        benefits = self._benefits(trials, places)
        if self.structure.later_variables:
            arm = self.structure.paths(arm, source.table.covariates[trials, :, places])
        # One flat index is several times as fast as `take_along_axis`.
        cells = np.arange(benefits[0].size).reshape(benefits.shape[1:])
        own = benefits.take(arm * cells.size + cells)
        benefits = self._if_opened(benefits, period.step.before.trial_status.arms)
        return _Offer(benefits, own[None], source.newest.counts[None], arm[None])

    def _never_best(self, benefits: Floats) -> Floats:
        """Nobody can get an arm that is switched off, so it counts as the worst of axis 0."""
        if not self.is_off.any():
            return benefits
        return np.where(self.is_off, np.fmin.reduce(benefits).T[..., None], benefits.T).T

    def _if_opened(self, benefits: Floats, status: Integers) -> Floats:
        benefits = self._never_best(benefits)
        if not self.setup.protocol.is_platform:
            return benefits
        return np.where((status == ArmStatus.WAITING).T[:, :, None], np.nan, benefits)

    def _benefits(self, trials: Any, places: slice) -> Floats:
        """(arms or paths, trials or 1, participants or 1). An arm that one may not get has none."""
        source, truth, protocol = self.source, self.setup.truth, self.setup.protocol
        assert isinstance(source, RowSampler)
        if not self.is_per_participant:
            if truth.time_varying:
                means = truth.time_varying.at(np.arange(places.start, places.stop))
                return self.direction * means.T[:, None]
            return self.benefits[trials].T[:, :, None]
        eta = source.outcomes.endpoints.primary.eta_on_each_arm(trials, places)
        means = protocol.outcome.expected_outcomes(truth, eta)
        benefits = means if self.direction > 0 else -means
        if not self.structure.has_criteria:
            return benefits
        covariates = source.table.covariates[trials, :, places]
        eligible = self.structure.eligible(covariates, source.table.variables)
        return np.where(eligible.swapaxes(0, 1), benefits, np.nan)

    def _add(self, trials: Any, offer: _Offer) -> None:
        def total(values: Floats) -> Floats:
            return np.einsum("...g,...g->...", offer.counts, values).sum(axis=0)

        time_varying = self.setup.truth.time_varying
        if time_varying and time_varying.is_set:  # against the best single arm so far
            before, counts = self.offered[:, trials].max(axis=0), offer.counts.sum(axis=0)
            benefits = np.where(np.isnan(offer.benefits), offer.own, offer.benefits)
            self.offered[:, trials] += (counts * benefits).sum(axis=2)
            gained = self.offered[:, trials].max(axis=0) - before
            self.lost[trials] += gained - total(offer.own)
            self.on_best[trials] += total(self.gaps[0][offer.arm] == 0)
        else:
            gaps = np.fmax(gaps_among(offer.benefits, offer.own), 0)
            self.lost[trials] += total(gaps)
            self.on_best[trials] += total(gaps == 0)

    def _simple(self, step: Step, done: Integers, selected: Mask) -> Floats:
        """What one more participant would lose by what these trials have learned."""
        if self.is_per_participant:
            return self._by_participant(step, done, selected.T[:, :, None] * 1.0)
        time_varying, benefits = self.setup.truth.time_varying, self.benefits[done]
        if time_varying and not time_varying.is_set:
            benefits = self.direction * time_varying.at(self.size[done].astype(int) - 1)
        benefits = self._if_opened(benefits.T[:, :, None], _status_of_ended(step))
        gaps = np.fmax(gaps_among(benefits), 0)[..., 0].T
        return np.where(some(selected), (gaps * selected).sum(axis=1), np.nan)

    @property
    def _table(self) -> ParticipantTable:
        assert isinstance(self.source, TableSource)
        return self.source.table

    def _new_participants(self, done: Integers) -> tuple[Integers, slice]:
        """The trials and places of some who are new to these trials: each next trial's first."""
        return (done + 1) % len(self.lost), slice(0, min(self.setup.size, NEW_PARTICIPANTS))

    def _by_participant(self, step: Step, done: Integers, scores: Floats) -> Floats:
        """If each newcomer gets the arm with the highest score, of those that they may get."""
        benefits = self._if_opened(
            self._benefits(*self._new_participants(done)), _status_of_ended(step)
        )
        scores = np.where(np.isnan(benefits), -np.inf, scores)
        picked = scores == scores.max(axis=0)
        lost = (np.fmax(gaps_among(benefits), 0) * picked).sum(axis=0)
        return (lost / picked.sum(axis=0)).mean(axis=1)


def _status_of_ended(step: Step) -> Integers:
    """Of the arms, before the look, in the trials that it ended."""
    return step.before.trial_status.arms[step.after.trial_status.reason > 0]


def gaps_among(benefits: Floats, own: Floats | None = None) -> Floats:
    """How far each, or `own`, is behind the best along the first axis.

    NaN stays, and a rounding error counts as none.
    """
    with np.errstate(invalid="ignore"):
        best = np.fmax.reduce(benefits)
        gaps = best - (benefits if own is None else own)
        return gaps * (gaps > 1e-12 * np.abs(best))


def regret_metrics(sums: RunningMoments) -> dict[str, Metric]:
    return dict(zip(METRICS, as_metrics(*sums.mean(KEY, "figures")), strict=True))


def regret_curve(setup: SimulationSetup, sums: RunningMoments) -> dict[str, Floats]:
    """With a 95% band for Monte Carlo error, and Lai and Robbins's bound."""
    (mean, variance), marks = sums.mean(KEY, "curve"), marked_events(setup)
    size = np.array([setup.events[mark].in_effect_from for mark in marks], float)
    if setup.has_own_counts:  # the mean over the trials that were still taking participants
        size = sums.mean(KEY, "randomized")[0]
        size, mean, variance = (x[~np.isnan(size)] for x in (size, mean, variance))
    error = np.sqrt(variance)
    band = {"lower": mean - 1.96 * error, "upper": mean + 1.96 * error}
    bound = lai_robbins(setup) * np.log(np.maximum(size, 1))
    return {"randomized": size, "regret": mean, "mcse": error, **band, "lai_robbins": bound}


def lai_robbins(setup: SimulationSetup) -> float:
    """Σ gap / KL(arm, best): in the long run, no rule that suits every truth has a regret that
    grows more slowly than this times log n. NaN unless the arms are steady and unrelated."""
    from scipy.special import rel_entr

    truth, model = setup.truth, setup.protocol.model
    is_plain = model.outcome.draws_sums and not (
        model.structure or truth.covariate_distribution.covariates
    )
    is_plain &= not setup.protocol.is_platform
    if not (is_plain and setup.has_one_truth) or setup.drift or setup.generator or truth.skew:
        return math.nan
    gaps = gaps_among(model.outcome.direction * truth.mean)
    mean, best = truth.mean, truth.mean[gaps.argmin()]
    if truth.sd is None:
        divergence = rel_entr(mean, best) + rel_entr(1 - mean, 1 - best)
    else:
        divergence = gaps**2 / (2 * truth.sd**2)
    return float((gaps[gaps > 0] / divergence[gaps > 0]).sum())
