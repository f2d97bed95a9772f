"""Tests of interaction and landmark differences, on trials that share no code with the simulator.

Writes its rows of `docs/validation.md`.
"""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit, ndtr

import adaptrial as at
from adaptrial.analysis.estimation.subset import subset_estimator
from adaptrial.analysis.survival.landmarks import rate_difference
from adaptrial.engine.estimation.cohort_builder import CohortAllocation
from adaptrial.engine.estimation.look_analysis import single_look_design
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.estimators.heterogeneity import heterogeneity
from adaptrial.models.frequentist.kaplan_meier import KaplanMeier
from adaptrial.models.inference import Inference
from adaptrial.models.rows import Rows, Variable
from tests.helpers import with_control, write_row

pytestmark = pytest.mark.validation

TRIALS, COHORTS, Z = 2000, 5, 1.959964


def binary(rng, level, treated):
    return 1.0 * (rng.random(level.shape) < expit(level - 0.8 + 0.9 * treated)), 1.0


def rare(rng, level, treated):
    return 1.0 * (rng.random(level.shape) < 0.04 * np.exp(level + 0.7 * treated)), 1.0


def additive(rng, level, treated):
    return 1.0 * (rng.random(level.shape) < 0.3 + 0.15 * level + 0.2 * treated), 1.0


def normal(rng, level, treated):
    return level + 0.6 * treated + np.exp(level / 2) * rng.normal(size=level.shape), 1.0


def count(rng, level, treated):
    return 1.0 * rng.poisson(
        2 * np.exp(level + 0.5 * treated) * rng.gamma(2, 0.5, level.shape)
    ), 1.0


def ordinal(rng, level, treated):
    latent = level + 0.8 * treated + rng.logistic(size=level.shape)
    return 1.0 + np.digitize(latent, [-1, 0, 1, 2]), 1.0


def survival(rng, level, treated):
    time = rng.exponential(size=level.shape) * np.exp(level + 0.5 * treated)
    end = rng.uniform(1, 4, level.shape)
    return 1.0 * (time <= end), np.minimum(time, end)


# Each has a real effect that is the same in all levels, on its scale.
FAMILIES = {
    "Odds ratio 2.5": (binary, at.Binary(better="higher"), "odds_ratio"),
    "Risk ratio 2, on a risk of 4%": (rare, at.Binary(better="higher"), "risk_ratio"),
    "Risk difference 0.2": (additive, at.Binary(better="higher"), "difference"),
    "Mean difference 0.6, unequal variances": (normal, at.Normal(better="higher"), "difference"),
    "Rate ratio 1.6, overdispersed": (count, at.Count(better="higher"), "rate_ratio"),
    "Ordinal odds ratio 2.2": (
        ordinal,
        at.Ordinal(better="higher", levels=[1, 2, 3, 4, 5]),
        "odds_ratio",
    ),
    "Hazard ratio 0.6": (survival, at.TimeToEvent(better="longer"), "hazard_ratio"),
}


class Setting(NamedTuple):
    sizes: tuple[int, ...]  # of the levels
    adapts: bool = False  # and then outcomes drift
    adjusts: bool = False


SETTINGS = [
    Setting((200, 200)),
    Setting((150, 30, 20)),
    Setting((20,) * 10),
    Setting((150, 30, 20), adjusts=True),
    Setting((200, 200), adapts=True),
    Setting((150, 30, 20), adapts=True),
]


def randomize(rng, draw, level, score):
    """Five cohorts, each allocated by the normal probability that B's `score` is ahead."""
    shape = level.shape
    arm, (outcome, exposure) = np.zeros(shape, int), np.zeros((2, *shape))
    cohort, chance = np.arange(shape[1]) * COHORTS // shape[1], np.full((shape[0], COHORTS), 0.5)
    for index in range(COHORTS):
        now, past = cohort == index, cohort < index
        if index and score:
            values, on_b = score(outcome, exposure)[:, past], arm[:, past] - chance[:, cohort[past]]
            scores = on_b * (values - values.mean(axis=1, keepdims=True))
            z = scores.sum(axis=1) / np.sqrt((scores**2).sum(axis=1) + 1e-9)
            chance[:, index] = ndtr(z).clip(0.1, 0.9)
        arm[:, now] = rng.random((shape[0], now.sum())) < chance[:, [index]]
        outcome[:, now], exposure[:, now] = draw(rng, level[:, now], arm[:, now])
    return arm, outcome, exposure, cohort, np.stack([1 - chance, chance], axis=2)


def false_interactions(family, setting, rng):
    draw, outcome, scale = FAMILIES[family]
    group = rng.permutation(np.repeat(np.arange(len(setting.sizes)), setting.sizes))
    size, x = len(group), rng.normal(size=(TRIALS, len(group))).clip(-2, 2)
    level = np.where(group % 2, -0.3, 0.3) + 0 * x
    if setting.adapts:
        level += np.linspace(-0.5, 0.5, size)
    if setting.adjusts:
        level += 0.3 * x
    score = (lambda y, time: time if draw is survival else y) if setting.adapts else None
    arm, values, exposure, cohort, chances = randomize(rng, draw, level, score)
    protocol = at.Protocol(
        arms=with_control("AB"),
        outcome=outcome,
        allocation=at.Thompson(floor=0.1) if setting.adapts else at.Fixed(),
        schedule=at.Schedule([size]),
        analysis=at.Analysis(scale=scale, covariates=["x"] if setting.adjusts else None),
    )
    ones = np.ones(arm.shape)
    groups = ParticipantGroups(
        protocol=protocol,
        rows=Rows(arm, values, exposure, ones, ones, x[:, None], (Variable("x"),), 2),
        keeps_rows=False,
        cohort=np.broadcast_to(cohort, arm.shape),
        allocation=CohortAllocation.of(chances),
        known_from=np.full(arm.shape, size),
        is_per_participant=False,
    )
    design = single_look_design(protocol, Inference.of(protocol.model))
    levels = (subset_estimator(groups, design, group == each) for each in np.unique(group))
    fits, sizes = [each.inference(scale) for each in levels], np.reshape(setting.sizes, (-1, 1, 1))
    return (heterogeneity(fits, sizes, scale).p_value < 0.05).mean()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_type_one_error_of_the_test_of_interaction(family):
    rng = np.random.default_rng(1)
    errors = [false_interactions(family, setting, rng) for setting in SETTINGS]
    cells = [family, *(f"{each:.3f}" for each in errors)]
    write_row("interactions", str(list(FAMILIES).index(family)), cells)
    assert max(errors) < 0.05 + 3 * np.sqrt(0.05 * 0.95 / TRIALS)
    assert errors[0] > 0.05 - 4 * np.sqrt(0.05 * 0.95 / TRIALS)


@pytest.mark.parametrize(("size", "adapts"), [(40, False), (300, False), (100, True), (300, True)])
def test_the_coverage_of_a_landmark_difference(size, adapts):
    """An exponential risk of 63% at the landmark, with a difference of 0.2 whatever the drift."""

    def draw(rng, level, treated):
        time = rng.exponential(size=level.shape) / -np.log(0.37 + level + 0.2 * treated)
        end = rng.uniform(0.5, 4, level.shape)
        return 1.0 * (time <= end), np.minimum(time, end)

    rng, level = np.random.default_rng(2), np.tile(np.linspace(-0.25, 0.25, size), (TRIALS, 1))
    score = (lambda _, time: time) if adapts else None
    arms, events, times, cohort, chances = randomize(rng, draw, level * adapts, score)
    covers = np.zeros((2, TRIALS))
    for trial, (arm, event, time) in enumerate(zip(arms, events > 0, times, strict=True)):
        e = chances[trial, cohort]
        concurrent = np.sqrt(e.prod(axis=1)) / e[np.arange(size), arm]
        for index, weights in enumerate((concurrent, np.ones(size))):
            curves = (
                KaplanMeier(time[own], event[own], weights[own]) for own in (arm > 0, arm < 1)
            )
            _, _, lower, upper = rate_difference(*curves, 1.0, Z)
            covers[index, trial] = lower <= 0.2 <= upper
    weighted, plain = covers.mean(axis=1)
    write_row("landmarks", f"{adapts}{size:03}", [size, adapts, f"{weighted:.3f}", f"{plain:.3f}"])
    assert weighted > 0.95 - 3 * np.sqrt(0.05 * 0.95 / TRIALS)
