"""A look, held again under a skeptic's prior and an enthusiast's."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.snapshot import RuleEvaluation, Snapshot
from adaptrial.base.display import Result, as_json
from adaptrial.base.document import Printed, Table
from adaptrial.base.errors import InputError
from adaptrial.base.prose import listing, probability
from adaptrial.base.spec import Positive, inside, parse
from adaptrial.engine.scheduler import planned_size
from adaptrial.engine.step import Step, take_step
from adaptrial.models import NormalPrior
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import METHODS, Inference
from adaptrial.models.model import Model
from adaptrial.models.regression.approximations import laplace
from adaptrial.models.rows import Rows
from adaptrial.models.scales import in_words, is_ratio, unlink
from adaptrial.models.terms import Exchangeable, HierarchicalBorrowing
from adaptrial.protocol import Protocol

ONE_IN_TWENTY = 1.6449  # standard deviations
NINETY_PERCENT_POWER = 3.2415  # standard errors, at a two-sided level of 5%


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Result):
    """A look conducted again under a skeptical and an enthusiastic prior.

    `Interim.sensitivity` returns it.

    Attributes
    ----------
    protocol : Protocol
        The design.
    effect : float
        The effect on which the enthusiastic prior is centered.
    comparison : str
        The contrasts that the priors are on, in words.
    method : str
        How the posteriors under those priors were computed.
    endpoint : str
        The endpoint whose priors were changed.

    Notes
    -----
    With δ the effect on the model's scale, each prior puts 5% beyond the other's center:

        skeptical: Normal(0, (δ / 1.645)²); enthusiastic: Normal(δ, (δ / 1.645)²).

    References
    ----------
    - Spiegelhalter, D. J., Freedman, L. S. and Parmar, M. K. B. (1994). Bayesian approaches to
      randomized trials. *Journal of the Royal Statistical Society, Series A*.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> list(at.interim(protocol, data.head(150)).sensitivity(effect=1.5).decisions)
    ['protocol', 'skeptical', 'enthusiastic']
    """

    protocol: Protocol
    effect: float
    comparison: str
    method: str
    endpoint: str
    _looks: dict[str, Snapshot]

    @property
    def decisions(self) -> dict[str, str]:
        """The look's decision under each prior.

        Returns
        -------
        dict of str to str
        """
        return {prior: look.decision for prior, look in self._looks.items()}

    @property
    def arms(self) -> pd.DataFrame:
        """Each arm's posterior on the `endpoint` under each prior.

        Returns
        -------
        pandas.DataFrame
            As `Interim.arms`, with `prior`, `decision`, and the superiority rule's probability
            `p_superior`.
        """
        rows = [
            {"prior": prior, "decision": look.decision, **arm._asdict()}
            for prior, look in self._looks.items()
            for arm in look.arms
        ]
        read = {
            (prior, each.arm): each.probability
            for prior, look in self._looks.items()
            for each in look.rule_evaluations
            if each.rule == "superiority" and each.endpoint == self.endpoint
        }
        p_superior = [read.get((row["prior"], row["arm"]), math.nan) for row in rows]
        return pd.DataFrame(rows).assign(p_superior=p_superior)

    @property
    def rules(self) -> pd.DataFrame:
        """Each decision rule's probability under each prior, whichever endpoint it reads.

        Returns
        -------
        pandas.DataFrame
            As `Interim.rules`, with `prior`.
        """
        rows = [
            (prior, *each) for prior, look in self._looks.items() for each in look.rule_evaluations
        ]
        return pd.DataFrame(rows, columns=["prior", *RuleEvaluation._fields])

    @property
    def _scale(self) -> str:
        return self.protocol.outcomes[self.endpoint].level_scale

    def to_dict(self) -> dict[str, Any]:
        priors = {prior: look.to_dict() for prior, look in self._looks.items()}
        about = {"effect": self.effect, "scale": self._scale}
        about |= {"endpoint": self.endpoint} if self.protocol.endpoints else {}
        return as_json(
            {**about, "comparison": self.comparison, "approximation": self.method, "priors": priors}
        )

    def elements(self) -> list[Printed]:
        protocol = self.protocol
        rows = [
            [
                prior,
                protocol.in_words(found.decision),
                a.arm,
                protocol.in_words(a.status),
                probability(a.p_best),
                probability(a.allocation),
            ]
            for prior, found in self._looks.items()
            for a in found.arms
        ]
        columns = ["Prior", "Decision", "Arm", "Status", "P(best)", "Next"]
        return [self.describe(), Table(columns, rows, labels=4)]

    def describe(self) -> str:
        """The priors that were tried, in words.

        Returns
        -------
        str
        """
        scale = self._scale
        effect = f"expects a benefit of {self.effect:.3g}"
        if is_ratio(scale):
            effect = f"expects the {in_words(scale)} to be {self.effect:.3g}"
        which = f" for {self.protocol.label_of(self.endpoint)}" if self.protocol.endpoints else ""
        return (
            f"Look {self._looks['protocol'].look} was held again under other priors{which}, by "
            f"{METHODS[self.method]}. For {self.comparison}, the skeptic expects no effect, and "
            f"the enthusiast {effect}. Each gives the other's view a probability of 5%."
            + self._describe_others()
        )

    def _describe_others(self) -> str:
        read = {
            each.endpoint for look in self._looks.values() for each in look.rule_evaluations
        } - {self.endpoint}
        labels = [self.protocol.label_of(name) for name in self.protocol.roles if name in read]
        if not labels:
            return ""
        return f" The decision also reads {listing(labels)}, whose priors are not changed here."


def why_no_sensitivity(replay: Replay) -> str:
    """Empty if it can be had."""
    model = (replay.looks[-1] if replay.looks else replay).protocol.model
    if model.user_model:
        return "your PyMC model states its own priors. Vary them there."
    if model.structure:
        return f"the priors of {model.structure.kind} are not stated as effects. Leave this out."
    if model.burn_ins:
        return "its arms open at different times. Vary the priors in the protocol."
    if not replay.looks or not model.density(replay.rows_at(replay.looks[-1].event)).ready.all():
        return "no look has had data enough yet. Ask again after one has."
    return ""


def sensitivity(
    trial: Replay, endpoint: str, effect: float | None, is_quick: bool = False
) -> Sensitivity:
    """If it `is_quick`, the other priors get the Laplace approximation, whatever the look had."""
    replay = trial.for_endpoint(endpoint)
    if problem := why_no_sensitivity(replay):
        raise InputError(f"sensitivity: {problem}")
    protocol, model = replay.looks[-1].protocol, replay.looks[-1].protocol.model
    step, scale = replay.looks[-1], model.outcome.level_scale
    rows, direction = replay.rows_at(step.event), model.outcome.direction_on(scale)
    size = _detectable(replay, rows) if effect is None else _benefit(effect, scale, direction)
    if protocol.against_control:
        with_effects = partial(_against_control, model)
        comparison = f"each arm against {protocol.control}"
    else:  # the claim is that the leader is better than each of the others
        leader = int(step.posterior.p_best(step.before.trial_status.active).argmax())
        with_effects = partial(_among_all, model, leader)
        comparison = f"{protocol.arm_names[leader]} against each other arm"
    method = (
        "laplace" if is_quick or replay.inference.method == "exact" else replay.inference.method
    )
    looks = {"protocol": trial.looks[-1]}
    for name, mean in (("skeptical", 0.0), ("enthusiastic", direction * size)):
        inference = Inference(with_effects(mean, size / ONE_IN_TWENTY), method, True)
        looks[name] = _again(trial, endpoint, inference, rows)
    return Sensitivity(
        trial.looks[-1].protocol,
        float(unlink(np.array(direction * size), scale)) if is_ratio(scale) else size,
        comparison,
        method,
        endpoint,
        {name: _snapshot(trial, look, endpoint) for name, look in looks.items()},
    )


def _again(trial: Replay, endpoint: str, inference: Inference, rows: Rows) -> Step:
    """The latest look, with nothing changed but how one endpoint is fitted."""
    step, state = trial.looks[-1], trial.looks[-1].before
    inferences = {
        PRIMARY_ENDPOINT: trial.inference,
        **trial.further_inferences,
        endpoint: inference,
    }
    state = replace(state, endpoints=ByEndpoint({**state.endpoints, endpoint: rows}))
    if endpoint == step.protocol.allocation_endpoint:
        state = replace(state, discounted=None)
    return take_step(
        step.protocol,
        ByEndpoint({name: inferences[name] for name in step.posteriors}),
        state,
        step.event,
        overruled_arms=step.overruled_arms,
        scores=step.scores,
        further_scores=step.further_scores,
        fitted={name: own for name, own in step.posteriors.items() if name != endpoint},
    )


def _snapshot(trial: Replay, look: Step, endpoint: str) -> Snapshot:
    """With the whole look's rules and decision, and the arms' posteriors on one endpoint."""
    found = Snapshot.at_look(look)
    if endpoint == PRIMARY_ENDPOINT:
        return found
    own = replace(trial, looks=[look]).for_endpoint(endpoint).looks[-1]
    return replace(found, arms=Snapshot.at_look(own).arms)


def _benefit(effect: float, scale: str, direction: int) -> float:
    """Like a margin: a difference is a benefit, and a ratio is arm ÷ comparator."""
    effect = inside("effect", parse, Positive, effect)
    size = direction * math.log(effect) if is_ratio(scale) else effect
    if size <= 0:
        side = "above" if direction > 0 else "below"
        raise InputError(f"effect: give the {in_words(scale)} of a benefit, which is {side} 1.")
    return size


def _detectable(replay: Replay, rows: Rows) -> float:
    """The effect that the whole trial would find nine times in ten, at the precision so far."""
    protocol, step = replay.looks[-1].protocol, replay.looks[-1]
    arm, versus = np.array(protocol.contrasts).T
    covariance = laplace(protocol.model.density(rows)).posterior().levels.moments()[1][0]
    variance = np.median(
        covariance[arm, arm] + covariance[versus, versus] - 2 * covariance[arm, versus]
    )
    progress = _progress(step)
    if replay.whole is not None:  # the schedule does not count this endpoint
        progress = rows.count.sum() / planned_size(protocol.schedule)
    return NINETY_PERCENT_POWER * math.sqrt(variance * min(progress, 1))


def _progress(step: Step) -> float:
    """About what share of the last look's information this one has."""
    schedule, event = step.protocol.schedule, step.event
    if schedule.by == "time":
        return schedule.looks[event.look or 0] / schedule.looks[-1]
    if schedule.by == "events":
        return event.outcomes / schedule.looks[-1]
    if step.protocol.outcome.follow_up.outlasts(schedule.by):
        return event.randomized / schedule.looks[-1]
    kept = 1.0 if step.before.retention is None else float(step.before.retention[0])
    return event.outcomes / min(schedule.looks[-1], kept * schedule.size)


def _against_control(model: Model, mean: float, sd: float) -> Model:
    axis: Any = model.outcome.effect_axis
    priors = [
        NormalPrior(mean, sd, on=axis) if arm != model.reference else own
        for arm, own in enumerate(model.priors)
    ]
    return model.without(HierarchicalBorrowing).with_priors(priors)


def _among_all(model: Model, leader: int, mean: float, sd: float) -> Model:
    """With the leader ahead by `mean`. Priors on effects against it would shrink it the most."""
    outcome, arms = model.outcome, range(len(model.names))
    common = outcome.resolve_prior(outcome.prior)
    priors = (outcome.default_prior if common.is_effect else common,) * len(arms)
    offsets = tuple(mean if arm == leader else 0.0 for arm in arms)
    separate = model.without(HierarchicalBorrowing).with_priors(priors)
    return separate.with_terms(Exchangeable(offsets, sd))
