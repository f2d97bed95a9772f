"""The power of one arm on co-primary endpoints, each of which must cross its own bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.decisions import GroupSequential
from adaptrial.design.theory.information import Expectation
from adaptrial.design.theory.several_arms import standardized_motions
from adaptrial.models import Outcome
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.multiplicity.hypotheses import has_joint_spending
from adaptrial.protocol.scenarios.correlation import Copula


def has_joint_theory(protocol: Protocol, scenario: Scenario) -> bool:
    """Whether its co-primary endpoints are all assessed on the same participants at each look."""
    if not has_joint_spending(protocol) or len(protocol.contrasts) > 1:
        return False
    waits = {protocol.for_endpoint(name).wait for name in protocol.primary_endpoints}
    has_own_losses = any(scenario.for_endpoint(n).dropout for n in protocol.primary_endpoints[1:])
    return len(waits) == 1 and not (None in waits or has_own_losses)


def correlation_of(protocol: Protocol, scenario: Scenario) -> Floats:
    """Of the co-primary endpoints' latent variables, each in its direction of benefit."""
    names, every = protocol.primary_endpoints, protocol.endpoint_names
    places = [every.index(name) for name in names]
    signs = np.array([protocol.outcomes[name].direction_on("difference") for name in names])
    return Copula.of(protocol, scenario).among(every)[np.ix_(places, places)] * np.outer(
        signs, signs
    )


def has_known_correlation(protocol: Protocol, scenario: Scenario) -> bool:
    """Whether that is the correlation of their z statistics too."""
    is_correlated = np.count_nonzero(correlation_of(protocol, scenario), axis=0) > 1
    stated = [scenario.for_endpoint(name) for name in protocol.primary_endpoints]
    has_effects = any(each.effect for own in stated for each in (own.covariates or {}).values())
    are_normal = [
        _is_normal(protocol.outcomes[name]) and not own.skew
        for name, own in zip(protocol.primary_endpoints, stated, strict=True)
    ]
    return not has_effects and bool(np.array(are_normal)[is_correlated].all())


def _is_normal(outcome: Outcome) -> bool:
    return outcome.draws_sums and not outcome.is_proportion


@dataclass(frozen=True)
class CoPrimaryPaths:
    """Each endpoint's z at each look. Bounds are (endpoints, looks)."""

    fractions: Floats
    correlation: Floats
    at_any_look: bool  # whether the endpoints may pass at different looks

    @classmethod
    def of(cls, expected: Sequence[Expectation]) -> "CoPrimaryPaths":
        first, rule = expected[0], expected[0].protocol.decisions.superiority
        assert isinstance(rule, GroupSequential)
        correlation = correlation_of(first.protocol, first.scenario)
        return cls(first.counts / first.counts[-1], correlation, rule.co_primary == "any_look")

    @cached_property
    def _noise(self) -> Floats:
        motions = standardized_motions(self.fractions, len(self.correlation))
        return np.linalg.cholesky(self.correlation) @ motions

    def power(self, drifts: Floats, upper: Floats, lower: Floats) -> float:
        """A lower bound that any endpoint crosses ends the trial."""
        if upper.shape == (2, 1):
            from scipy.stats import multivariate_normal

            return float(multivariate_normal.cdf(drifts - upper[:, 0], cov=self.correlation))
        z = self._noise + np.sqrt(self.fractions)[:, None, None] * drifts[:, None]
        crosses = z > upper.T[..., None]
        if self.at_any_look:
            crosses = np.logical_or.accumulate(crosses)
        has_stopped = np.logical_or.accumulate((z < lower.T[..., None]).any(axis=1))
        is_open = np.r_[np.ones_like(has_stopped[:1]), ~has_stopped[:-1]]
        return float((crosses.all(axis=1) & is_open).any(axis=0).mean())
