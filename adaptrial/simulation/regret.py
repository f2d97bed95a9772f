"""Regret: how much worse the participants are expected to fare than on the best arm."""

import math
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, ratio, some
from adaptrial.engine.driver import Period, Source
from adaptrial.engine.plan import Plan
from adaptrial.engine.row_sampler import RowSampler
from adaptrial.engine.step import Step
from adaptrial.models.design_prior import from_axis
from adaptrial.models.structured.personal import Personal
from adaptrial.simulation.accuracy import Sums
from adaptrial.simulation.figures import Figure
from adaptrial.simulation.tally import TrialRecords

POINTS = 30  # of the curve: so many evenly spaced events, and so many more on a log scale
NEWCOMERS = 50  # on whom a trial's simple regret is measured, where it depends on the participant
KEY, FIGURES = "regret", ("regret", "simple_regret", "share_on_best")


def marked_events(plan: Plan) -> Integers:
    count = len(plan.events)
    places = np.r_[np.linspace(1, count, POINTS), np.geomspace(1, count, POINTS)]
    return np.unique(places.round().astype(int)) - 1


class Regret:
    """Follows a block's periods. A trial that has ended adds no more."""

    def __init__(self, plan: Plan, source: Source) -> None:
        self.plan, self.source, self.index = plan, source, 0
        truth, protocol, trials = plan.truth, plan.protocol, source.trials
        self.direction, self.marks = protocol.outcome.direction, marked_events(plan).tolist()
        self.is_personal = truth.population.has_interactions or any(
            a.eligible for a in protocol.arms
        )
        self.varies = bool(self.is_personal or truth.course or truth.process)
        self.gaps = np.broadcast_to(
            _gaps(self.direction * truth.mean), (trials, len(protocol.arms))
        )
        self.lost, self.on_best, self.size, self.simple = np.zeros((4, trials))
        self.offered = np.zeros(self.gaps.shape)  # by each arm alone, where outcomes are set
        self.curve: list[tuple[Floats, Floats]] = []

    def add(self, period: Period, records: TrialRecords) -> None:
        state, is_marked = period.step.before, self.index in self.marks
        if self.varies:
            self._add_entrants(state.trials, *self._entrants(period))
        if is_marked or period.ended is not None:
            trials, counts = state.trials, state.randomized
            self.size[trials] = counts.sum(axis=1)
            if not self.varies:
                gaps = self.gaps[0] if self.plan.truth.mean.ndim == 1 else self.gaps[trials]
                self.lost[trials] = (counts * gaps).sum(axis=1)
                self.on_best[trials] = (counts * (gaps == 0)).sum(axis=1)
        if period.ended is not None:
            done = period.ended.trials
            self.simple[done] = self._simple(period.step, done, records.selected[done])
        if is_marked:
            self.curve.append((self.lost.copy(), self.size.copy()))
        self.index += 1

    def sums(self, wanted: int) -> Sums:
        curve = self.curve + [(self.lost, self.size)] * (len(self.marks) - len(self.curve))
        lost, size = np.array(curve)[..., :wanted].swapaxes(0, 1)
        sums, figures = Sums(), (self.lost, self.simple, ratio(self.on_best, self.size))
        sums.add(KEY, "figures", np.array(figures)[:, :wanted])
        sums.add(KEY, "curve", lost)
        sums.add(KEY, "randomized", size)
        return sums

    def _entrants(self, period: Period) -> tuple[Floats, Floats]:
        """Counts and true benefits, as (trials, groups of alike participants, arms or paths)."""
        source, trials = self.source, period.step.before.trials
        if not isinstance(source, RowSampler):
            means = [truth.mean for *_, truth in self.plan.cohorts[self.index]]
            shape = len(means), len(trials), self.gaps.shape[1]
            counts = np.reshape([cohort.count for cohort in period.cohorts], shape).swapaxes(0, 1)
            return counts, self.direction * np.reshape(means, (1, *shape[::2]))
        (places, is_new), tree = source.newest, self.plan.protocol.tree
        got, benefits = source.roster.arm[trials[:, None], places], self._benefits(trials, places)
        if tree:
            steps = tree.steps(got, source.roster.covariates[trials][:, :, places])
            got = np.ravel_multi_index(steps, tree.shape)
        return _arms_last(is_new & (got == np.arange(benefits.shape[2])[:, None, None])), benefits

    def _benefits(self, trials: Integers, places: Integers) -> Floats:
        """Of each arm for each participant. One that they may not get has none."""
        source, truth, protocol = self.source, self.plan.truth, self.plan.protocol
        assert isinstance(source, RowSampler)
        if protocol.tree:
            assert truth.process is not None
            return -protocol.tree.shortfalls(truth.process, self.direction).reshape(1, 1, -1)
        if truth.course and not self.is_personal:
            return self.direction * truth.course.at(places)[None]
        arms = np.arange(len(protocol.arms))[:, None, None]
        eta = _arms_last(source.eta(trials, places, arms))
        benefits, structure = (
            self.direction * from_axis(protocol.outcome, eta),
            protocol.model.structure,
        )
        if not (isinstance(structure, Personal) and any(structure.criteria)):
            return benefits
        people = source.roster.covariates[trials][:, :, places], source.roster.variables
        return np.where(structure.eligible(*people).mT, benefits, np.nan)

    def _add_entrants(self, trials: Integers, counts: Floats, benefits: Floats) -> None:
        course = self.plan.truth.course
        if course and course.is_set:  # against the one arm that would have done best so far
            benefits, before = np.nan_to_num(benefits), self.offered[trials].max(axis=1)
            self.offered[trials] += (counts.sum(axis=2, keepdims=True) * benefits).sum(axis=1)
            gained = self.offered[trials].max(axis=1) - before
            self.lost[trials] += gained - (counts * benefits).sum(axis=(1, 2))
            self.on_best[trials] += (counts * (self.gaps[0] == 0)).sum(axis=(1, 2))
        else:
            gaps = np.fmax(_gaps(benefits), 0)
            self.lost[trials] += (counts * gaps).sum(axis=(1, 2))
            self.on_best[trials] += (counts * (gaps == 0)).sum(axis=(1, 2))

    def _simple(self, step: Step, done: Integers, selected: Mask) -> Floats:
        """What one more participant would lose by what these trials have learned."""
        course, gaps = self.plan.truth.course, self.gaps[done]
        if self.plan.protocol.tree:
            gaps = self._after_each_arm(step, done)
        elif self.is_personal or self.plan.protocol.allocation.personalized:
            return self._by_participant(step, done, selected)
        elif course and not course.is_set:
            gaps = _gaps(self.direction * course.at(self.size[done].astype(int) - 1))
        return np.where(some(selected), (gaps * selected).sum(axis=1), np.nan)

    def _after_each_arm(self, step: Step, done: Integers) -> Floats:
        """If the treatments with the best posterior means follow it."""
        tree, truth = self.plan.protocol.tree, self.plan.truth
        assert tree is not None
        assert truth.process is not None
        posterior: Any = step.posterior
        rules = posterior.continuations()[step.after.standing.reason > 0]
        worth = self.direction * tree.worth(truth.process, rules)[..., 0]
        return np.maximum((self.direction * truth.mean).max() - worth, 0).round(12)

    def _by_participant(self, step: Step, done: Integers, selected: Mask) -> Floats:
        """Over the next trial's participants, who are new to this one. A personalized trial gives
        each the arm that looks best for them."""
        model, places = self.plan.protocol.model, np.arange(min(self.plan.size, NEWCOMERS))
        others = (done + 1) % len(self.lost)
        benefits, scores = self._benefits(others, places), selected[:, None] * 1.0
        if isinstance(model.structure, Personal):
            ended = np.flatnonzero(step.after.standing.reason)
            fits = model.structure.fit(model, step.before.known.take(ended))
            scores = (
                self.direction
                * fits.at(vars(self.source)["roster"].covariates[others, :, :NEWCOMERS])[0].mT
            )
        scores = np.where(np.isnan(benefits), -np.inf, scores)
        picked = scores == scores.max(axis=2, keepdims=True)
        return ((np.nan_to_num(_gaps(benefits)) * picked).sum(axis=2) / picked.sum(axis=2)).mean(
            axis=1
        )


def _arms_last(table: Any) -> Any:
    """From (arms, trials, participants). They stay first in memory, where sums are fast."""
    return np.moveaxis(table, 0, 2)


def _gaps(benefits: Floats) -> Floats:
    """Behind the best along the last axis. NaN stays, and a rounding error counts as none."""
    with np.errstate(invalid="ignore"):
        best = np.fmax.reduce(benefits, axis=-1, keepdims=True)
        return (best - benefits) * (best - benefits > 1e-12 * np.abs(best))


def figures(sums: Sums) -> dict[str, Figure]:
    found = zip(FIGURES, *sums.mean(KEY, "figures"), strict=True)
    return {name: Figure(float(mean), math.sqrt(variance)) for name, mean, variance in found}


def curve(plan: Plan, sums: Sums) -> dict[str, Floats]:
    """With a 95% band for Monte Carlo error, and Lai and Robbins's bound."""
    (mean, variance), marks = sums.mean(KEY, "curve"), marked_events(plan)
    size = np.array([plan.events[mark].randomized for mark in marks], float)
    size = sums.mean(KEY, "randomized")[0] if plan.has_own_counts else size
    error = np.sqrt(variance)
    band = {"lower": mean - 1.96 * error, "upper": mean + 1.96 * error}
    bound = lai_robbins(plan) * np.log(np.maximum(size, 1))
    return {"randomized": size, "regret": mean, "mcse": error, **band, "lai_robbins": bound}


def lai_robbins(plan: Plan) -> float:
    """Σ gap / KL(arm, best): in the long run, no rule that suits every truth has a regret that
    grows more slowly than this times log n. NaN unless the arms are steady and unrelated."""
    from scipy.special import rel_entr

    truth, model = plan.truth, plan.protocol.model
    is_plain = model.outcome.draws_sums and not (model.structure or truth.population.covariates)
    is_plain &= not plan.protocol.is_platform
    if not (is_plain and plan.has_one_truth) or plan.drift or plan.generator or truth.skew:
        return math.nan
    gaps = _gaps(model.outcome.direction * truth.mean)
    mean, best = truth.mean, truth.mean[gaps.argmin()]
    if truth.sd is None:
        divergence = rel_entr(mean, best) + rel_entr(1 - mean, 1 - best)
    else:
        divergence = gaps**2 / (2 * truth.sd**2)
    return float((gaps[gaps > 0] / divergence[gaps > 0]).sum())
