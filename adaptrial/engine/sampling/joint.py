"""Drawing all of a participant's endpoints together."""

import math
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.engine.sampling.outcomes import Drawn, OutcomeSampler, Treated
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.rows import Variable
from adaptrial.models.truth.illness_death import Hazards, composite_times
from adaptrial.models.truth.survival import censored_at
from adaptrial.protocol.endpoints.composites import inclusions


class JointSampler:
    """The outcomes follow a Gaussian copula, given the treatment and the covariates."""

    def __init__(
        self, setup: SimulationSetup, covariates: Floats, variables: tuple[Variable, ...]
    ) -> None:
        self.setup, self.inclusions = setup, inclusions(setup.protocol)
        self.endpoints = setup.by_endpoint.map(
            lambda each: OutcomeSampler(each, covariates, variables)
        )

    def draw(self, rng: np.random.Generator, who: Treated) -> ByEndpoint[Drawn]:
        if not self.setup.further:
            return ByEndpoint.of(self.endpoints.primary.draw(rng, who))
        drawn = self._complete(rng, who)
        for name in self.setup.further:  # the primary endpoint's dropout is that of the trial
            drawn[name] = self.endpoints[name].after_dropout(rng, who, drawn[name])
        for composite, component in self.inclusions.items():
            drawn[composite] = censored_at(drawn[component][1], *drawn[composite])
        if (dropout := self.setup.dropout) is not None:
            leaves = dropout.times(rng, who.assigned)
            for name, each in drawn.items():
                drawn[name] = dropout.cut_short(name, leaves, *each)
        return drawn

    def _complete(self, rng: np.random.Generator, who: Treated) -> ByEndpoint[Drawn]:
        copula = self.setup.copula
        latent, drawn = copula.draw(rng, who.taken.shape), ByEndpoint[Drawn]()
        for name, sampler in self.endpoints.items():
            if name not in self.inclusions:
                drawn[name] = sampler.complete(rng, who, latent.get(name))
        for composite, component in self.inclusions.items():
            correlation, (events, times) = copula.between(composite, component), drawn[component]
            residual = latent[composite] - correlation * latent[component]
            residual /= math.sqrt(1 - correlation**2)
            hazards = self._hazards(composite, who), self._hazards(component, who)
            times = composite_times(*hazards, np.asarray(times), residual, correlation)
            drawn[composite] = events, times
        return drawn

    def _hazards(self, endpoint: str, who: Treated) -> Hazards:
        sampler = self.endpoints[endpoint]
        truth: Any = sampler.truth(who)
        return Hazards(truth, who.taken, np.exp(sampler.eta(who)))
