"""How a result's posterior was computed, and the checks that can be made of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers
from adaptrial.base.document import Table
from adaptrial.base.errors import FitError, InputError
from adaptrial.base.prose import decimals_for, listing, number, probability
from adaptrial.engine.step import Step
from adaptrial.estimators.closed_arms import enrolled_by, on_same_horizon, until_closure
from adaptrial.estimators.estimator import Fit
from adaptrial.estimators.methods.posterior import ContrastFit
from adaptrial.models import Outcome, Posterior
from adaptrial.models.checks.predictive import REPLICATES, predictive_checks
from adaptrial.models.early.rows import InformedRows
from adaptrial.models.inference import METHODS, Inference
from adaptrial.models.posteriors.convergence import Run
from adaptrial.models.rows import ObservedData, Rows
from adaptrial.protocol import Protocol

SURPRISING = 0.01  # a predictive p-value below this is marked
ERROR_OF_A_LIMIT = 2.67  # √(p (1 − p)) / φ(z), at p = 0.025
CHECKS_ERROR = (  # √(p (2 − p) / replicates), as a p-value is twice a tail
    f"A predictive p-value's Monte Carlo error is {(0.0199 / REPLICATES) ** 0.5:.3f} at 0.01, and "
    f"at most {REPLICATES**-0.5:.3f}."
)


@dataclass(frozen=True)
class FittedModel:
    inference: Inference
    known: ObservedData
    posterior: Posterior
    rows: Callable[[], Rows]  # those that it saw
    failure: FitError | None = None  # of an endpoint that no decision reads. It has no posterior

    @property
    def run(self) -> Run | None:
        return None if self.failure else self.posterior.run

    def inference_data(self) -> Any:
        if self.run is None:
            problem = 'this posterior was not sampled. Pass approximation="nuts" to have it so.'
            raise InputError(f"inference_data: {problem}")
        return self.run.inference_data()

    def contrasts(self, protocol: Protocol, closed_at: Integers | None) -> pd.DataFrame:
        outcome, names, scale = protocol.outcome, np.array(protocol.arm_names), protocol.scale
        if protocol.model.user_model and not outcome.means_give_levels:
            scale = outcome.scales[1]
        arm, versus = np.array(protocol.contrasts).T
        inference = replace(self.inference, model=protocol.model)

        def fit_to(randomized: Integers | None, arm: Integers, versus: Integers) -> Fit:
            if randomized is None:
                return ContrastFit(inference, self.known, self.posterior, arm, versus, scale)
            own = on_same_horizon(inference, self.rows(), scale)
            seen = self.known if isinstance(self.known, InformedRows) else self.rows()
            rows = enrolled_by(seen, randomized)
            known = rows if own.reads_rows or seen is self.known else outcome.summed(rows)
            return ContrastFit(own, known, own.posterior(known), arm, versus, scale)

        values = (np.full((len(arm), 1), np.nan),) * 3
        if not self.failure:
            fit = until_closure(fit_to, protocol.contrasts, closed_at)
            values = (fit.estimate, *fit.interval(1 - protocol.analysis.level))
        columns = dict(zip(("estimate", "lower", "upper"), (x[:, 0] for x in values), strict=True))
        return pd.DataFrame({"arm": names[arm], "versus": names[versus], "scale": scale, **columns})

    def horizon(self, outcome: Outcome) -> float | None:
        if outcome.horizon_follows_data:
            outcome = outcome.with_horizon(self.rows())
        return outcome.stated_horizon

    def about(self, outcome: Outcome) -> Iterator[str]:
        """What an arm's figure is, unless it is a plain mean, and how it was computed."""
        if horizon := self.horizon(outcome):
            yield f"An arm's mean is its restricted mean survival time, up to {horizon:.6g}."
        elif not outcome.averages_outcomes:
            yield f"An arm's figure is its {outcome.named_quantity}."
        yield from self.describe()

    def to_dict(self) -> dict[str, Any]:
        sampling = self.run and self.run.convergence._asdict()
        return {"approximation": self.inference.method, "sampling": sampling}

    def describe(self) -> Iterator[str]:
        if self.inference.method == "exact" or self.failure:
            return
        yield f"The posterior is by {METHODS[self.inference.method]}."
        if self.run:
            found = self.run.convergence
            yield (
                f"It has {found.draws:,} draws and no divergence; R-hat is at most "
                f"{found.r_hat:.3f} and the effective sample size at least "
                f"{min(found.bulk_ess, found.tail_ess):,.0f}."
                + (f" That took {found.attempt} attempts." if found.attempt > 1 else "")
            )
        if draws := self.posterior.monte_carlo_size:
            yield _monte_carlo_error(draws)
        if names := self.inference.model.outcome.covariates:
            variables = {each.name: each for each in self.rows().variables}
            yield f"It reads {listing(variables[name].describe() for name in names)}."

    def predictive_checks(self) -> pd.DataFrame:
        model, records = self.inference.model, []
        if self.failure:
            raise self.failure
        if model.structure:
            raise InputError(f"predictive_checks: there are none for {model.structure.kind}.")
        for kind, check in predictive_checks(model, self.rows(), self.run):
            low, high = np.quantile(check.replicated, [0.025, 0.975], axis=0, method="inverted_cdf")
            tails = [
                (side * (check.replicated - check.observed) >= 0).sum(axis=0) for side in (1, -1)
            ]
            p_values = np.minimum(2 * (np.min(tails, axis=0) + 1) / (len(check.replicated) + 1), 1)
            values = zip(model.names, check.observed, low, high, p_values, strict=True)
            records += [(kind, check.statistic, *row) for row in values if not np.isnan(row[1])]
        columns = ["kind", "statistic", "arm", "observed", "lower", "upper", "p_value"]
        return pd.DataFrame(records, columns=columns)


def _monte_carlo_error(draws: float) -> str:
    """Of so many independent draws, from a posterior that is nearly normal."""
    chance, mean, limit = (f"{each / draws**0.5:.2g}" for each in (0.5, 1.0, ERROR_OF_A_LIMIT))
    return (
        f"Its Monte Carlo error is up to about {chance} in a probability, {mean} "
        f"standard deviations in a mean, and {limit} in a 95% credible limit."
    )


def checks_table(checks: pd.DataFrame) -> Iterator[Table | str]:
    def cells(check: Any) -> list[str]:
        decimals = decimals_for(check.upper - check.lower)
        observed, low, high = (
            number(x, decimals) if abs(x) < 1e9 else f"{x:.3g}"
            for x in (check.observed, check.lower, check.upper)
        )
        mark = "misfit" if check.p_value < SURPRISING else ""
        return [
            check.kind,
            check.statistic,
            check.arm,
            observed,
            f"{low} to {high}",
            probability(check.p_value),
            mark,
        ]

    if len(checks):
        columns = ["Predictive check", "Statistic", "Arm", "Observed", "95% of new data", "p", ""]
        yield Table(columns, [cells(check) for check in checks.itertuples()], labels=3)
        yield CHECKS_ERROR
    if "prior" not in set(checks["kind"]):
        yield "There is no prior predictive check, as no data can be drawn from this prior."


def fit_warnings(protocol: Protocol, looks: list[Step]) -> Iterator[str]:
    """The verdicts that more draws than the plan allows might have turned."""
    for step in looks:
        found = {
            f"{rule_result.rule.name} for {protocol.arm_names[arm]} "
            f"({rule_result.probabilities[0, arm]:.4f} against "
            f"{rule_result.threshold[0, arm]:g})": None
            for rule_result in step.rule_results
            if (doubt := rule_result.within_error(step.posteriors[rule_result.endpoint]))
            is not None
            for arm in np.flatnonzero(doubt[0])
        }
        if found:
            yield (
                f"At look {step.event.number}, the verdict on {listing(found)} is within "
                "Monte Carlo error of its threshold, even with the most draws. It stands, as the "
                "seed follows from the data, but another seed could turn it."
            )
