"""The randomization test of one pair of arms, whatever the others do.

Its null says nothing of an outcome on a third arm, so it conditions on who got each of the other
arms, and on when those closed. Under an adaptive rule the pair's assignments bear on both, so each
draw is weighted by the probability that it gives them. The real trial counts as a draw, with its
own weight, which keeps the test valid however few of the draws are effective.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.randomization.conditional import ConditionalDraws, stretches_of
from adaptrial.analysis.randomization.rerandomized import TIE, Rerandomized
from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.decisions.status import ArmStatus, Reason, TrialStatus
from adaptrial.engine.driver import Period
from adaptrial.engine.step import Step

GROUPS = 50  # of draws, for the jackknife


class Estimate(NamedTuple):
    p_value: float
    mcse: float
    effective_draws: float


@dataclass(frozen=True)
class _Courses:
    """Arrays are (stages, trials), and the first trial is the real one.

    A stage is a look, or the last event. A trial has no weight after the stage at which it ends the
    pair's comparison, or otherwise departs from the real course.
    """

    log_weight: Floats
    verdict: Integers  # 1 if a rule found that the pair differs, and -1 that it does not
    agrees: Mask  # with the real trial, on which arms are open and on whether it goes on
    is_as_extreme: Mask  # (trials,), by the statistic at the last stage

    def p_value(self, among: Mask) -> tuple[float, float, Floats]:
        """By the stage-wise ordering. A stage's probabilities are given what was held by then.

        It also gives the most that the last stage could add, and each trial's share in that.
        """
        before, remaining = 0.0, 1.0
        for logs, verdict, agrees in zip(self.log_weight, self.verdict, self.agrees, strict=True):
            weight = _shares(logs, among)
            before += remaining * weight[verdict > verdict[0]].sum()
            is_alike = verdict == verdict[0]
            remaining *= weight[is_alike].sum()
            # Whatever else happened at this stage is conditioned on.
            compared = is_alike & (agrees | (verdict != 0))
        shares = _shares(logs, among & compared)
        return min(before + remaining * shares[self.is_as_extreme].sum(), 1.0), remaining, shares

    def estimate(self) -> Estimate:
        """The real trial's own share counts as error, since more draws would shrink it."""
        trials = np.arange(len(self.is_as_extreme))
        p_value, remaining, shares = self.p_value(trials >= 0)
        groups = min(GROUPS, draws := len(trials) - 1)
        without = [self.p_value((trials % groups != g) | (trials == 0))[0] for g in range(groups)]
        variance = max((groups - 1) * np.var(without), p_value * (1 - p_value) / draws)
        mcse = np.sqrt(variance + (remaining * shares[0] * (1 - p_value)) ** 2)
        effective = min(1 / (shares**2).sum(), draws)
        return Estimate(float(p_value), float(min(mcse, 0.5)), float(effective))


def pairwise_test(
    trial: Rerandomized,
    steps: Sequence[Step],
    pair: tuple[int, int],
    draws: int,
    rng: np.random.Generator,
) -> Estimate | None:
    """`steps` are the real trial's. None if the protocol could not have given its assignments."""
    ends = (i for i, step in enumerate(steps) if _has_ended(step.after.trial_status, pair)[0])
    steps = steps[: next(ends, len(steps)) + 1]
    design, events = replace(trial.design, pairs=[pair]), trial.events[: len(steps)]
    trial = replace(trial, design=design, events=events)
    each = [_run(trial, steps, pair, count, rng) for count in trial.batches(draws)]
    joined = (
        np.concatenate([first, *(part[..., 1:] for part in rest)], axis=-1)
        for first, *rest in zip(*each, strict=True)
    )
    courses = _Courses(*joined)
    return courses.estimate() if np.isfinite(courses.log_weight[:, 0]).all() else None


def _run(
    trial: Rerandomized,
    steps: Sequence[Step],
    pair: tuple[int, int],
    draws: int,
    rng: np.random.Generator,
) -> tuple[Floats, Integers, Mask, Mask]:
    """The fields of `_Courses`, for the real trial and so many draws."""
    protocol, stages = trial.replay.protocol, [s.event.look is not None for s in steps[:-1]]
    stretches, shape = stretches_of(protocol, steps), (sum(stages) + 1, draws + 1)
    conditional = ConditionalDraws(protocol, trial.replay.table, stretches, pair, draws + 1, rng)
    log_weight, verdict, agrees = (
        np.full(shape, -np.inf),
        np.zeros(shape, int),
        np.ones(shape, bool),
    )

    def follow(index: int, period: Period) -> None:
        look, after, real = period.step.event.look, period.step.after, steps[index].after
        if look is None and index < len(stages):
            return
        stage, trials, status = sum(stages[:index]), after.trials, after.trial_status
        log_weight[stage, trials] = conditional.log_weight[trials]
        if look == protocol.schedule.last_look:  # which every trial ends at, so no rule matters
            return
        verdict[stage, trials] = found = _verdict(status, pair)
        same = (status.open == real.trial_status.open).all(axis=1)
        agrees[stage, trials] = same = same & (
            (status.reason > 0) == (real.trial_status.reason > 0)
        )
        conditional.log_weight[trials[~same | (found != 0)]] = -np.inf

    statistic = trial.statistic(trial.copies(draws + 1, rng, conditional), follow)
    return log_weight, verdict, agrees, statistic >= statistic[0] - TIE


def _verdict(status: TrialStatus, pair: tuple[int, int]) -> Integers:
    arm, is_against_control = status.arms[:, pair[0]], status.control[:, pair[1]]
    differs = status.superior[:, pair].any(axis=1)
    differs |= is_against_control & np.isin(arm, (ArmStatus.INFERIOR, ArmStatus.HARMFUL))
    is_alike = is_against_control & np.isin(arm, (ArmStatus.FUTILE, ArmStatus.EQUIVALENT))
    return np.where(differs, 1, -1 * (is_alike | (status.reason == Reason.EQUIVALENCE)))


def _has_ended(status: TrialStatus, pair: tuple[int, int]) -> Mask:
    may_enroll = status.open | (status.arms == ArmStatus.WAITING)
    return ~may_enroll[:, pair].all(axis=1) | (status.reason > 0) | (_verdict(status, pair) != 0)


def _shares(logs: Floats, among: Mask) -> Floats:
    weights = np.exp(np.where(among, logs, -np.inf) - logs[among].max())
    return weights / weights.sum()
