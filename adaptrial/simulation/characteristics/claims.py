"""Which claims about the arms are true in a scenario.

A claim that combines rules is true where the same combination of their alternatives is. So one on
co-primary endpoints is false if any of them is null.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.decisions import Superiority
from adaptrial.decisions.criteria import Criterion, assess, on_endpoints, rules_in
from adaptrial.decisions.rule import DecisionRule, MarginRule
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.scales import NO_MARGIN, Margin, link
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class TrueSuperiority:
    claim: Criterion
    # For each of its rules: whether arm i leads arm j by more than the margin, at [..., i, j].
    ahead: dict[DecisionRule, Mask]

    @classmethod
    def of(cls, protocol: Protocol, truths: ByEndpoint[Truth]) -> Self:
        claim = protocol.decisions.criterion(Superiority)
        claim = claim or on_endpoints(Superiority(0.5), protocol.roles)
        return cls(claim, {rule: _leads(protocol, truths, rule) > 0 for rule in rules_in(claim)})

    def over(self, rivals: Mask, trials: Integers | None = None) -> Mask:
        """The arms that lead every other one of `rivals`, which may differ among these trials."""
        is_exempt = ~rivals[..., None, :] | np.eye(rivals.shape[-1], dtype=bool)

        def leads_all(rule: DecisionRule) -> Mask:
            ahead = self.ahead[rule]
            ahead = ahead[trials] if trials is not None and ahead.ndim > 2 else ahead
            return np.asarray((ahead | is_exempt).all(axis=-1))

        return assess(self.claim, leads_all)

    def over_arm(self, rival: Integers, trials: Integers) -> Mask:
        """The same where each of these trials has one rival."""

        def leads(rule: DecisionRule) -> Mask:
            ahead = self.ahead[rule]
            return ahead[trials, :, rival] if ahead.ndim > 2 else ahead.T[rival]

        return assess(self.claim, leads)


def truly_superior(protocol: Protocol, truths: ByEndpoint[Truth]) -> Mask:
    """The arms that it would be right to declare superior."""
    found, is_control = TrueSuperiority.of(protocol, truths), protocol.is_control
    if protocol.against_control:
        return found.over(is_control) & ~is_control
    return found.over(np.ones_like(is_control))


def _leads(protocol: Protocol, truths: ByEndpoint[Truth], rule: DecisionRule) -> Floats:
    assert isinstance(rule, MarginRule)
    view = protocol.for_endpoint(rule.reads_endpoint)
    return true_leads(view, truths[rule.reads_endpoint], rule.benefit(view.outcome))


def true_leads(protocol: Protocol, truth: Truth, margin: Margin | None = None) -> Floats:
    """By how much arm i leads arm j beyond a margin, on its axis, at [..., i, j].

    That is on the primary endpoint, and by default the margin is the superiority rule's.
    """
    if margin is None:
        rule = protocol.decisions.rule(Superiority)
        margin = rule.benefit(protocol.outcome) if rule else NO_MARGIN
    outcome = protocol.outcome
    scale = margin.scale if margin.size else outcome.level_scale
    by_level = scale == outcome.level_scale and (
        protocol.model.is_conditional or not outcome.means_give_levels
    )
    if not (margin.size or truth.is_proportional or outcome.horizon_follows_data):
        by_level = protocol.scale == outcome.level_scale  # curves that cross may differ on it
    if not (by_level or margin.size):
        scale = "difference"
    values = outcome.direction_on(scale) * (
        outcome.true_levels(truth) if by_level else link(truth.mean, scale)
    )
    with np.errstate(invalid="ignore"):
        own, other = values[..., None], values[..., None, :]
        leads = np.where(own == other, 0.0, own - other)
    # A truth that is typed to lie on the margin may miss it by a rounding error.
    return leads - margin.size - 1e-9 * (abs(margin.size) + bool(by_level))


def contrast_modifiers(protocol: Protocol) -> set[str]:
    """The covariates whose interactions move the rules' contrasts from those a scenario states.

    An interaction keeps each arm's mean over the whole population. That fixes neither its mean
    among the eligible, nor the marginal ratio of a family whose means do not give its levels.
    """
    if not protocol.outcome.means_give_levels:
        return set(protocol.covariates)
    return {name for arm in protocol.arms for name in arm.eligible or ()}


def has_unstated_contrast(protocol: Protocol, truth: Truth) -> Mask:
    """Whether such an interaction acts on arm i or on arm j, at [i, j]."""
    covariates = truth.covariate_distribution.covariates
    modifiers = contrast_modifiers(protocol) & set(covariates)
    modified = [arm for name in modifiers for arm in covariates[name].interaction or ()]
    is_modified = np.isin(protocol.arm_names, modified)
    return (is_modified[:, None] | is_modified) & ~np.eye(len(is_modified), dtype=bool)


def has_doubtful_null(protocol: Protocol, truths: ByEndpoint[Truth]) -> bool:
    """Whether a claim that is false by the stated truths may be true of what the rules compare."""
    rivals = protocol.is_control if protocol.against_control else slice(None)
    for rule, ahead in TrueSuperiority.of(protocol, truths).ahead.items():
        name = rule.reads_endpoint
        is_doubtful = has_unstated_contrast(protocol.for_endpoint(name), truths[name]) & ~ahead
        if is_doubtful[..., rivals].any():
            return True
    return False


def truly_apart(protocol: Protocol, truths: ByEndpoint[Truth], rule: MarginRule) -> Mask:
    """Whether arms i and j differ by an equivalence rule's margin or more, at [i, j]."""
    view = protocol.for_endpoint(rule.reads_endpoint)
    margin = rule.benefit(view.outcome)
    margin = margin._replace(size=abs(margin.size) * (1 - 1e-8))
    leads = true_leads(view, truths[rule.reads_endpoint], margin)
    return (leads > 0) | (leads.T > 0)
