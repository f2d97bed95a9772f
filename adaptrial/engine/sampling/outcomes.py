"""Drawing one endpoint's outcomes, for participants whose treatments are known."""

from typing import Any, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.spec import inside
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.models.rows import Variable
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol.scenarios.generators import GeneratorInput, checked_outcomes

Drawn = tuple[Floats, Floats | float]  # outcomes, and their exposures or times


class Treated(NamedTuple):
    """Some places in some trials. The last three are (trials, places)."""

    trials: Integers
    places: slice
    assigned: Integers
    taken: Integers  # the arm whose outcomes each has, given adherence
    path: Integers  # that arm, with any later randomizations


class OutcomeSampler:
    """For one batch. `covariates` are its table's, as (trials, variables, participants)."""

    def __init__(
        self, setup: SimulationSetup, covariates: Floats, variables: tuple[Variable, ...]
    ) -> None:
        self.setup, self.outcome = setup, setup.protocol.outcome
        self.covariates, self.variables = covariates, variables
        has_covariates = setup.truth.covariate_distribution.covariates
        by_arm = setup.covariate_distributions if has_covariates else []
        # For each arm, or for all.
        self.effects = np.zeros((len(by_arm), len(covariates), covariates.shape[2]))
        for own, effects in zip(by_arm, self.effects, strict=True):
            own.add_effects(covariates, effects)

    def draw(self, rng: np.random.Generator, who: Treated) -> Drawn:
        """As they are observed, whatever any other endpoint shows."""
        return self.after_dropout(rng, who, self.complete(rng, who))

    def complete(
        self, rng: np.random.Generator, who: Treated, latent: Floats | None = None
    ) -> Drawn:
        """As if nobody dropped out. With standard normal `latent` values, at their quantiles."""
        if self.setup.generator:
            return self._generated(rng, who)
        truth, eta = self.truth(who), self.eta(who)
        if latent is None:
            return self.outcome.draw_outcomes(rng, truth.without_dropout(), who.taken, eta)
        return self.outcome.quantiles(rng, truth, who.taken, eta, latent)

    def after_dropout(self, rng: np.random.Generator, who: Treated, drawn: Drawn) -> Drawn:
        """That of the endpoint's own scenario."""
        values, exposure = self.truth(who).censored(rng, who.taken, drawn[0], np.asarray(drawn[1]))
        if (loss := self.setup.loss) is not None:
            values = np.where(rng.random(values.shape) < loss[who.assigned], np.nan, values)
        return values, exposure

    def truth(self, who: Treated) -> Truth:
        return self.setup.truth.of(who.trials)

    def eta_on_each_arm(self, trials: Any, places: slice) -> Floats:
        """On the regression's axis, as (arms, trials or 1, participants or 1)."""
        levels = self.setup.levels
        levels = levels[trials] if len(levels) > 1 else levels
        eta = np.moveaxis(levels[:, places] if levels.shape[1] > 1 else levels, 2, 0)
        return eta + self.effects[:, trials, places] if len(self.effects) else eta

    def eta(self, who: Treated) -> Floats:
        """The same, on each participant's own path."""
        levels, trial, path = self.setup.levels, who.trials[:, None], who.path
        places = np.arange(who.places.start, who.places.stop)
        where = (trial if len(levels) > 1 else 0), (places if levels.shape[1] > 1 else 0)
        eta = levels[*where, path] if levels.size > levels.shape[2] else levels.ravel()[path]
        if len(self.effects) > 1:
            cells = path * self.effects[0].size + (trial * self.setup.size + places)
            return eta + self.effects.take(cells)
        return eta + self.effects[0, who.trials, who.places] if len(self.effects) else eta

    def _generated(self, rng: np.random.Generator, who: Treated) -> Drawn:
        assert self.setup.generator is not None
        columns, arm = self.covariates[who.trials, :, who.places], who.taken
        covariates = {each.name: columns[:, i] for i, each in enumerate(self.variables)}
        places = np.arange(who.places.start, who.places.stop) + 0 * arm
        drawn = self.setup.generator(rng, GeneratorInput(arm.copy(), places, covariates))
        return inside("generator", checked_outcomes, self.outcome, drawn, arm.shape)
