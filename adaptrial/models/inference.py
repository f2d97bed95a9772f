"""The ways to compute a model's posterior."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from adaptrial.base.arrays import some
from adaptrial.base.errors import FitError, FunctionError, ProtocolError
from adaptrial.base.spec import inside, pick
from adaptrial.models.early.beta_mixture import MOST_ARMS, beta_mixture_posterior
from adaptrial.models.early.evidence import EarlyEvidence
from adaptrial.models.early.rows import InformedRows
from adaptrial.models.model import Model
from adaptrial.models.outcome.settings import Method
from adaptrial.models.posteriors.draws import Draws, JointDraws, SampledPosterior
from adaptrial.models.posteriors.exact import exact_posterior
from adaptrial.models.posteriors.platform import PlatformPosterior, Subsets
from adaptrial.models.posteriors.posterior import ALL_ARMS, Posterior
from adaptrial.models.regression import approximations
from adaptrial.models.regression.design_matrix import ARM
from adaptrial.models.rows import ObservedData, Rows

METHODS = {
    "exact": "numerical integration of the exact posterior",
    "nuts": "NUTS",
    "laplace": "the Laplace approximation",
    "variational": "variational inference",
    "bootstrap": "the Bayesian bootstrap",
    "paths": "a fixed set of 2,048 quasi-random draws",
    "regressions": "a normal approximation to each arm's regression",
}


def read_method(name: Any) -> str | None:
    return None if name is None else inside("approximation", pick, name, get_args(Method))


@dataclass(frozen=True)
class Inference:
    """A model, and how its posterior is computed at a look."""

    model: Model
    method: str
    is_real: bool = False  # a fit that fails is then refused; a simulation counts it and goes on
    # One trial's draws to use in place of new ones, as `Posterior.samples` gave them.
    stored_draws: Mapping[str, Draws | None] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, model: Model, asked: str | None = None, *, is_real: bool = False) -> "Inference":
        user_model, method = model.user_model, asked or cls.usual(model, is_real=is_real)
        if user_model and method != "nuts":
            raise ProtocolError(
                "approximation", "a PyMC model of your own is fitted by nuts alone."
            )
        if model.structure and method != model.structure.method:
            problem = f"{model.structure.kind} is fitted in one way only. Leave this out."
            raise ProtocolError("approximation", problem)
        if user_model and user_model.function is None:
            raise FunctionError.at("outcome.pymc_model", user_model.name)
        return cls(model, method, is_real)

    @staticmethod
    def usual(model: Model, *, is_real: bool) -> str:
        """A simulation follows the protocol's method too, unless that is NUTS."""
        stated = model.structure.method if model.structure else model.stated_method
        if stated and (is_real or stated != "nuts"):
            return stated
        if model.is_conjugate:
            return "exact"
        return "nuts" if (is_real and not model.burn_ins) or model.user_model else "laplace"

    @property
    def is_sampled(self) -> bool:
        return self.method in ("nuts", "bootstrap")

    @property
    def reads_rows(self) -> bool:
        model = self.model
        if model.structure:
            return model.structure.reads_rows
        return self.method != "exact" or not model.outcome.draws_sums or bool(model.burn_ins)

    @property
    def quick(self) -> "Inference":
        """Without sampling, as for updates between looks, which may follow every outcome."""
        if not (self.is_sampled or self.method == "laplace") or self.model.user_model:
            return self
        return Inference(
            self.model, "exact" if self.model.is_conjugate else "laplace", self.is_real
        )

    @property
    def plain(self) -> "Inference":
        """The quickest that can rank the arms: for a time to an event, by their events a unit."""
        simplest = self.model.outcome.simplest()
        if simplest is None:
            return self.quick
        return Inference(Model.default(simplest, len(self.model.names)), "exact")

    def posterior(self, observed: ObservedData) -> Posterior:
        """Of the arms in the first domain."""
        if self.model.burn_ins:
            assert isinstance(observed, Rows)
            return PlatformPosterior.of(self, observed)
        if isinstance(observed, InformedRows):
            informed = self._informed(observed)
            informed.count = observed.count
            return informed
        if self.model.structure:
            found = self.model.structure.posterior(self.model, observed)
            self._check_convergence(found.failed is not None and bool(found.failed.any()))
            return found
        if self.method == "exact":
            return exact_posterior(self.model, observed)
        assert isinstance(observed, Rows)
        return self.posteriors(observed)[ARM]

    def _informed(self, rows: InformedRows) -> Posterior:
        outcome = self.model.outcome
        evidence = EarlyEvidence(outcome, rows, outcome.covariates or ())
        is_plain = self.method == "exact" and not self.model.structure and rows.arms <= MOST_ARMS
        if is_plain and evidence.is_two_by_two and evidence.contributors.any():
            return beta_mixture_posterior(self.model, evidence)
        return self.posterior(evidence.equivalent_sample())

    def _as_fitted(self, rows: Rows) -> Rows:
        """With any early outcomes of pending participants, as an equivalent sample."""
        if not isinstance(rows, InformedRows):
            return rows
        outcome = self.model.outcome
        return EarlyEvidence(outcome, rows, outcome.covariates or ()).equivalent_sample()

    def posteriors(self, rows: Rows) -> Mapping[str, Posterior]:
        """Of each domain, from one fit of a regression."""
        if self.is_sampled:
            return self._sampled(rows)
        approximate = {"laplace": approximations.laplace, "variational": approximations.variational}
        fit = approximate[self.method](self.model.density(rows))
        self._check_convergence(bool((fit.density.ready & ~fit.found).any()))
        return {domain: fit.posterior(domain) for domain in self.model.domains}

    def of_arms(self, arms: list[int], name: str) -> "Inference":
        """For one of a platform's fits, with any draws that are stored under its name."""
        stored = {ALL_ARMS: self.stored_draws[name]} if name in self.stored_draws else {}
        return replace(self, model=self.model.of_arms(arms), stored_draws=stored)

    def distance_of_stored(self, rows: Rows) -> float:
        """The most by which stored draws miss the Laplace approximation's contrasts, in SDs."""
        if self.model.burn_ins:
            subsets = Subsets(self, rows).deciding()
            return max(each.inference.distance_of_stored(each.rows) for each in subsets)
        if ALL_ARMS not in self.stored_draws:
            return np.inf
        draws = self.stored_draws[ALL_ARMS]
        if draws is None or draws.levels is None:
            return 0.0
        posterior = approximations.laplace(self.model.density(self._as_fitted(rows))).posterior()
        if not posterior.ready.all():
            return 0.0
        mean = posterior.levels.moments()[0][0]
        gaps = (draws.levels[:, 1:] - draws.levels[:, :1]) - (mean[1:] - mean[0])
        return float(np.abs(gaps.mean(axis=0) / gaps.std(axis=0)).max())

    def _check_convergence(self, failed: bool) -> None:
        if failed and self.is_real:
            raise FitError(f"{METHODS[self.method]} did not converge")

    def _sampled(self, rows: Rows) -> Mapping[str, Posterior]:
        model, wanted = self.model, some(rows.count > 0)
        if ALL_ARMS in self.stored_draws:
            draws = self.stored_draws[ALL_ARMS]
            wanted = np.array([draws is not None])
            return {ARM: SampledPosterior(model.outcome, [draws], rows.count, wanted)}
        counts = {ARM: rows.count}
        if not model.user_model:
            density = model.density(rows)
            wanted &= density.ready
            counts = {domain: density.contrasts(domain).count for domain in model.domains}
        joint = [self._draws(rows.single(t)) if wanted[t] else None for t in range(rows.trials)]
        self._check_convergence(any(joint[trial] is None for trial in np.flatnonzero(wanted)))
        posteriors, populations = {}, len(counts[ARM]) // max(rows.trials, 1)
        for domain, count in counts.items():
            by_cell = [
                each(domain, s) if each else None for each in joint for s in range(populations)
            ]
            posteriors[domain] = SampledPosterior(
                model.outcome, by_cell, count, np.repeat(wanted, populations)
            )
        return posteriors

    def _draws(self, rows: Rows) -> JointDraws | None:
        """One trial's. None if the fit fails."""
        if self.method == "bootstrap":
            return approximations.bootstrap(self.model.density(rows), rows.seed)
        from adaptrial.models.pymc.backend import sample

        try:
            return sample(self.model, rows)
        except FitError:
            if self.is_real:
                raise
        return None
