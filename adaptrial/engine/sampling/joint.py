"""Drawing all of a participant's endpoints together."""

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.engine.sampling.outcomes import Drawn, OutcomeSampler, Treated
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.rows import Variable


class JointSampler:
    """The outcomes follow a Gaussian copula, given the treatment and the covariates."""

    def __init__(
        self, setup: SimulationSetup, covariates: Floats, variables: tuple[Variable, ...]
    ) -> None:
        self.setup = setup
        self.endpoints = setup.by_endpoint.map(
            lambda each: OutcomeSampler(each, covariates, variables)
        )

    def draw(self, rng: np.random.Generator, who: Treated) -> ByEndpoint[Drawn]:
        if not self.setup.further:
            return ByEndpoint.of(self.endpoints.primary.draw(rng, who))
        latent = self.setup.copula.draw(rng, who.taken.shape)
        drawn = ByEndpoint[Drawn]()
        for name, sampler in self.endpoints.items():
            drawn[name] = sampler.complete(rng, who, latent.get(name))
            if name != PRIMARY_ENDPOINT:  # whose dropout is that of the whole trial
                drawn[name] = sampler.after_dropout(rng, who, drawn[name])
        if (dropout := self.setup.dropout) is not None:
            leaves = dropout.times(rng, who.assigned)
            for name, each in drawn.items():
                drawn[name] = dropout.cut_short(name, leaves, *each)
        return drawn
