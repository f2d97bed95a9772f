"""Propensities that depend on the participant, through covariates or through the path so far.

An update leaves a `policy` in the state: each arm's regression, or a table of the later stages. The
protocol's own rule and limits are applied to it, with each choice as a trial of its own.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats, Integers, normalized
from adaptrial.decisions.standing import Standing
from adaptrial.engine.state import State
from adaptrial.models.families.normal import NORMAL_FREEDOM, StudentPosterior
from adaptrial.models.rows import Variable
from adaptrial.models.structured.personal import ArmFits, Personal
from adaptrial.models.structured.stages import Tree
from adaptrial.protocol import Protocol


def chances(
    protocol: Protocol,
    standing: Standing,
    fits: ArmFits | None,
    covariates: Floats,
    variables: Sequence[Variable],
) -> Floats:
    """(trials, participants, arms), for covariates that are (trials, variables, participants)."""
    structure, allocator = protocol.model.structure, protocol.allocator
    assert isinstance(structure, Personal)
    trials, _, people = covariates.shape

    def flat(values: Any) -> Any:
        """From (trials, arms, participants or 1), to a row for each participant."""
        values = np.broadcast_to(values, (trials, len(protocol.arms), people))
        return values.transpose(1, 0, 2).reshape(len(protocol.arms), -1).T

    eligible = structure.eligible(covariates, variables) if any(structure.criteria) else True
    active, control = (
        flat(standing.active[:, :, None] & eligible),
        flat(standing.control[:, :, None]),
    )
    if fits:
        mean, variance = fits.at(fits.recoded(covariates, variables))
        freedom = (fits.unit > 0)[:, None, None] * NORMAL_FREEDOM
        parts = map(flat, (mean, np.sqrt(variance), freedom, fits.count[:, :, None]))
        posterior = StudentPosterior(*parts, higher=protocol.outcome.direction > 0)  # type: ignore[misc]
        found = allocator.update(
            posterior, active, control, None, np.repeat(fits.randomized, people)[:, None]
        )[0]
    else:
        found = allocator.start(active, control)
    return found.reshape(trials, people, len(protocol.arms))


def later_policy(protocol: Protocol, posterior: Any, randomized: Floats) -> Floats:
    """(trials, choices): each later stage's table of `later_tables`, laid end to end."""
    parts = []
    for some, posteriors in posterior.later():
        tables = []
        stages = zip(protocol.stages or (), protocol.later_allocators, posteriors, strict=True)
        for stage, allocator, own in stages:
            active = np.tile(stage.allowed, (len(own.count) // len(stage.allowed), 1))
            total = np.repeat(randomized[some.start : some.stop], len(active) // len(some), axis=0)
            found = allocator.update(own, np.asfortranarray(active), active & False, None, total)[0]
            tables.append(found.reshape(len(some), -1))
        parts.append(np.concatenate(tables, axis=1))
    return np.concatenate(parts)


def later_tables(tree: Tree, policy: Floats | None, trials: int) -> list[Floats]:
    """For each later stage: its treatments' chances, by trial and by the path up to its state."""
    tables, first = [], 0
    for index, stage in enumerate(tree.stages):
        shape = (trials, *tree.shape[: 2 * index + 3])
        if policy is None:
            tables.append(np.broadcast_to(normalized(stage.allowed * 1.0), shape))
        else:
            tables.append(policy[:, first : (first := first + math.prod(shape[1:]))].reshape(shape))
    return tables


def later_chances(tree: Tree, state: State, arm: Integers, covariates: Floats) -> Floats:
    """(trials, participants, later stages): the chance of the treatment that each got there."""
    steps, trial = tree.steps(arm, covariates), np.arange(len(arm))[:, None]
    tables = later_tables(tree, state.policy, len(arm))
    return np.stack([table[trial, *steps[: table.ndim - 1]] for table in tables], axis=2)
