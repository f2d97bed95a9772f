"""A truth for each simulated trial, drawn from a design prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.base.spec import inside
from adaptrial.models.model import Model
from adaptrial.models.outcome import Outcome
from adaptrial.models.predictive import draw_belief
from adaptrial.models.priors import Mixture, NormalInverseGamma, Prior, Reference, Weak
from adaptrial.models.regression.beliefs import Belief
from adaptrial.models.scales import expit, link
from adaptrial.models.truth import Truth


def to_axis(outcome: Outcome, means: Any) -> Floats:
    """For a family whose arms' means give their levels."""
    low, high = outcome.bounds
    if outcome.axis == "log_odds":
        return link((np.asarray(means) - low) / (high - low), "odds_ratio")
    return link(np.asarray(means, dtype=float), "rate_ratio" if outcome.axis else "difference")


def from_axis(outcome: Outcome, levels: Floats) -> Floats:
    low, high = outcome.bounds
    if outcome.axis == "log_odds":
        return low + (high - low) * expit(levels)
    return np.exp(np.minimum(levels, 30)) if outcome.axis else levels


def check(model: Model, priors: Mapping[str, Prior]) -> None:
    outcome, reference = model.outcome, model.names[model.reference or 0]
    for arm, prior in priors.items():
        if arm not in model.names:
            raise ProtocolError(arm, f"no such arm. {suggestion(arm, model.names)}")
        first = prior.components[0] if isinstance(prior, Mixture) else prior
        if isinstance(first, Reference | Weak | NormalInverseGamma):
            raise ProtocolError(arm, "give a proper prior on the arm's mean, or on its effect.")
        inside(arm, outcome.check_prior, first)
        if not (prior.is_effect or outcome.means_give_levels):
            problem = f'for this outcome it is on the effect. Write on = "{outcome.effect_axis}".'
            raise ProtocolError(arm, problem)
        if prior.is_effect and arm == reference:
            raise ProtocolError(
                arm, "is what the effects are against, so it has none. Remove this."
            )


def drawn_truth(
    model: Model, truth: Any, priors: Mapping[str, Any], rng: np.random.Generator, trials: int
) -> Truth:
    """An arm without a prior keeps its stated truth."""
    outcome, reference = model.outcome, model.reference or 0
    arrays = {name: value for name, value in vars(truth).items() if isinstance(value, np.ndarray)}
    each: dict[str, Any] = {name: np.repeat(v[None], trials, axis=0) for name, v in arrays.items()}
    levels = to_axis(outcome, each["mean"]) if outcome.means_give_levels else each["level"]
    for arm in sorted(map(model.names.index, priors), key=lambda arm: (arm != reference, arm)):
        prior = priors[model.names[arm]]
        parts = (
            zip(prior.weights, prior.components, strict=True)
            if isinstance(prior, Mixture)
            else [(1.0, prior)]
        )
        choice = [(weight, Belief.stated(part, np.ones((1, 1)))) for weight, part in parts]
        levels[:, arm] = draw_belief(choice, rng, trials)[0, :, 0]
        levels[:, arm] += levels[:, reference] if prior.is_effect else 0
        each["mean"][:, arm] = (
            from_axis(outcome, levels[:, arm]) if outcome.means_give_levels else np.nan
        )
    return replace(truth, **each)
