"""`size`: the smallest trial that reaches a power."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args

import numpy as np
from pydantic import Field

from adaptrial.base.arrays import some
from adaptrial.base.docstrings import parameters_from
from adaptrial.base.document import Printed, Table
from adaptrial.base.errors import InputError, ProtocolError
from adaptrial.base.prose import counted, listing, percent, probability, threshold, with_error
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import Probability, inside, parse, pick
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.rules.predictive import normal_scores
from adaptrial.design.calibration import Calibration, calibrate
from adaptrial.design.endpoint_scenarios import has_design_prior
from adaptrial.design.null_space import is_alternative
from adaptrial.design.powers import Powers, in_prose
from adaptrial.design.round_sizes import RoundSizes
from adaptrial.design.size_search import OFFSET, Candidate, SizeSearch, agrees
from adaptrial.design.study import SimulationRunner, Study, read_alpha, read_between, read_effort
from adaptrial.design.theory.power import PowerCurve, Theory, size_from_theory, why_no_theory
from adaptrial.design.thresholds import Shape, last_posterior_threshold
from adaptrial.design.time_trends import read_drift
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.multiplicity.hypotheses import claim_endpoints
from adaptrial.simulation.characteristics.metrics import estimated_probability
from adaptrial.simulation.result import recipe_of
from adaptrial.simulation.runner import Scenarios, choose_scenarios
from adaptrial.simulation.workers import ScenarioRun

if TYPE_CHECKING:
    import pandas as pd

TRIALS, FEWER_TRIALS = 40_000, 4000
CURVE = 0.6, 1.4, 33  # the least and the most times the chosen size, and the points from there


class SizeEvaluation(NamedTuple):
    size: int
    threshold: float  # at the last look that has one
    power: float
    mcse: float
    mean_size: float

    @classmethod
    def of(cls, found: Candidate) -> "SizeEvaluation":
        last = last_posterior_threshold(found.protocol)
        return cls(found.size, last, found.power, found.mcse, found.powers.mean_size)


@parameters_from(calibrate)
def size(
    protocol: Protocol,
    scenarios: Scenarios = None,
    *,
    power: float = 0.9,
    alpha: float = 0.025,
    keep_thresholds: bool = False,
    shape: str = "protocol",
    between: Sequence[float] | None = None,
    drift: float | None = None,
    trials: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    approximation: str | None = None,
    progress: bool = True,
) -> "Sizing":
    """Find the smallest round sample size that reaches a power.

    A design that spends alpha is sized from large-sample theory, and a simulation confirms that.
    Where it does not, and under posterior thresholds, the size is searched for by simulation.

    The looks, burn-ins and openings of arms keep their proportions of the trial. Power is the
    probability that some truly superior arm is declared so. Under a scenario with a design `prior`
    it is the assurance: the probability that any arm is declared superior. Superiority needs every
    co-primary endpoint, but none that only a testing order tests.

    Parameters
    ----------
    scenarios : str, Scenario or mapping of str to Scenario, optional
        The scenario in which to have that power.
    power : float, default 0.9
        The power or assurance to reach.
    keep_thresholds : bool, default False
        Whether to keep the protocol's thresholds. By default they are calibrated at each size,
        unless the protocol spends alpha.
    trials : int, optional
        The number of trials that estimate the power at each size. By default it depends on their
        cost. With 0, a design that spends alpha is sized from theory alone.

    Returns
    -------
    Sizing

    Notes
    -----
    By theory, a contrast's z at the information fraction t is normal with mean θ √t, where

        θ = z_α + (m √n − z_α σ₀) / σ₁.

    For each of n participants, m is the score's mean, σ₁² its variance, and σ₀² the variance that
    the test takes it to have. Armitage's recursion then gives the power.

    References
    ----------
    - Jennison, C. and Turnbull, B. W. (2000). *Group Sequential Methods with Applications to
      Clinical Trials*. Chapman & Hall/CRC.
    - O'Hagan, A., Stevens, J. W. and Campbell, M. J. (2005). Assurance in clinical trial design.
      *Pharmaceutical Statistics*.

    Examples
    --------
    >>> import adaptrial as at
    >>> spending = at.Decisions(superiority={"spending": "obrien_fleming"})
    >>> protocol = at.ready_protocol("group_sequential").replace(decisions=spending)
    >>> at.size(protocol, "effect", power=0.9, trials=0).protocol.schedule.looks
    (245, 490, 735, 980)
    >>> protocol = at.ready_protocol("starter")
    >>> found = at.size(protocol, "one_better", power=0.8, keep_thresholds=True, trials=500, seed=1)
    >>> found.power > 0.75 and found.protocol.schedule.looks[-1] == found.size
    True
    """
    protocol, alpha, between = Protocol.given(protocol), read_alpha(alpha), read_between(between)
    power = inside("power", parse, Annotated[Probability, Field(ge=0.3, le=0.999)], power)
    shape, chosen = inside("shape", pick, shape, get_args(Shape)), _alternative(protocol, scenarios)
    calibrates = not (keep_thresholds or protocol.decisions.has_frequentist_rule)
    if drift and not calibrates:
        problem = "is for calibration, and these thresholds are not calibrated. Leave it out."
        raise InputError(f"drift: {problem}")
    drift, ((name, scenario),) = read_drift(drift, protocol) * calibrates, chosen.items()
    with SimulationRunner.opened(
        "Sizing", seed, workers, executor, approximation, progress
    ) as runner:
        aims = {"power": power, "alpha": alpha, "keep_thresholds": keep_thresholds, "shape": shape}
        options = runner.options(**aims, between=between, drift=drift, trials=trials)
        recipe = recipe_of("size", protocol, chosen, **options)
        is_costly = runner.setups(protocol, chosen)[name].is_costly
        sizes = RoundSizes(recipe.protocol)
        theory = size_from_theory(sizes, scenario, power)
        if trials == 0:
            return _from_theory_alone(recipe, sizes, name, theory)
        effort = read_effort(trials, FEWER_TRIALS if is_costly else TRIALS)
        search = SizeSearch(recipe, sizes, (name, scenario), effort, runner, calibrates)
        found = search.run(theory)
    tried = sorted(search.tried.values(), key=lambda each: each.size == found.size)
    rows = tuple(map(SizeEvaluation.of, tried))
    return Sizing(
        found.protocol, recipe, power, name, rows, found.calibration, theory, found.powers
    )


def _from_theory_alone(
    recipe: Recipe, sizes: RoundSizes, name: str, theory: Theory | None
) -> "Sizing":
    if theory is None or theory.omitted:
        why = why_no_theory(recipe.protocol) or "the theory finds no size with this power"
        if theory:
            why = f"the theory does not allow for {listing(theory.omitted, 'or')}"
        raise InputError(f"trials: {why}. Leave this out, to find the size by simulation.")
    protocol = sizes.design(theory.size)
    row = SizeEvaluation(protocol.schedule.extent, math.nan, theory.power, math.nan, math.nan)
    return Sizing(protocol, recipe, recipe.given["power"], name, (row,), None, theory, None)


def _alternative(protocol: Protocol, scenarios: Scenarios) -> dict[str, Scenario]:
    if not protocol.claims_superiority:
        raise ProtocolError("decisions.superiority", "is needed, for there to be a power. Add it.")
    given = choose_scenarios(protocol, scenarios).items()
    chosen = {n: s for n, s in given if inside(f"scenarios.{n}", is_alternative, protocol, s)}
    if len(chosen) != 1:
        choice = f"Name one of {listing(chosen, 'or')}." if chosen else "Add one."
        raise ProtocolError("scenarios", f"a size is for one in which an arm is superior. {choice}")
    return chosen


@dataclass(frozen=True, repr=False, eq=False)
class Sizing(Study):
    """The sample size that reaches a power. `size` returns it.

    Attributes
    ----------
    protocol : Protocol
        The design at that size, with its thresholds.
    target : float
        The power that was asked for.
    scenario : str
        The name of the scenario in which it was estimated.
    calibration : Calibration or None
        Of the thresholds at that size. None if they were not calibrated.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> found = at.size(protocol, "one_better", power=0.8, keep_thresholds=True, trials=500, seed=1)
    >>> found.table["size"].tolist()[-1] == found.size
    True
    """

    target: float
    scenario: str
    _evaluations: tuple[SizeEvaluation, ...]
    calibration: Calibration | None
    _theory: Theory | None
    _powers: Powers | None  # None if nothing was simulated

    name, title, caption = "sizing", "Sample size", "Each size that was tried."

    @property
    def size(self) -> int:
        """The maximum sample size or, if events set the looks, the number of events.

        Returns
        -------
        int
        """
        return self._evaluations[-1].size

    @property
    def substudies(self) -> tuple[Study, ...]:
        return (self.calibration,) if self.calibration else ()

    @property
    def power(self) -> float:
        """The simulated power, or assurance, at that size. With no trials it is the theory's.

        Returns
        -------
        float
        """
        return self._evaluations[-1].power

    @property
    def power_reported(self) -> float:
        """The same for the reported test, which is the primary analysis's.

        Returns
        -------
        float
            NaN if it was not measured.
        """
        return self._powers.reported.value if self._powers else math.nan

    @property
    def theory(self) -> dict[str, Any] | None:
        """What large-sample theory gives, for a design that spends alpha.

        Returns
        -------
        dict or None
            The `exact_size` at which the power is the target, the next round `size`, the `power`
            at that, and what the theory has `omitted` of this design and scenario.
        """
        return self._theory._asdict() if self._theory else None

    def theory_curve(self) -> "pd.DataFrame | None":
        """The power by theory at sizes about the chosen one, with its information fractions.

        Returns
        -------
        pandas.DataFrame or None
            With `size` and `power`. None unless there is a `theory`.
        """
        import pandas as pd

        if self._theory is None:
            return None
        curve = PowerCurve.of(self.protocol, self.protocol.scenarios[self.scenario])
        factors = np.linspace(*CURVE)
        return pd.DataFrame({"size": factors * self.size, "power": map(curve.power, factors)})

    @property
    def runs(self) -> Mapping[str, ScenarioRun]:
        own = {self.scenario: self._powers.run} if self._powers else {}
        return {**(self.calibration.runs if self.calibration else {}), **own}

    @property
    def table(self) -> "pd.DataFrame":
        """Each size that was tried, once, with the chosen one last.

        Returns
        -------
        pandas.DataFrame
            With `size`, `threshold`, `power`, its `mcse`, and the expected sample size `mean_size`.
        """
        import pandas as pd

        return pd.DataFrame(self._evaluations)

    @property
    def measure(self) -> str:
        return "assurance" if has_design_prior(self.protocol.scenarios[self.scenario]) else "power"

    def findings(self) -> dict[str, Any]:
        calibration = self.calibration and self.calibration.findings()
        names = ("size", "power", "target", "scenario", "theory")
        schedule, powers = self.protocol.schedule, self._powers.to_row() if self._powers else {}
        return {
            **powers,
            **{name: getattr(self, name) for name in names},
            "looks": schedule.looks,
            "participants": schedule.size,
            "calibration": calibration,
        }

    def sentences(self) -> list[str]:
        last, schedule = self._evaluations[-1], self.protocol.schedule
        events = f" and {last.size:,} events" if schedule.by == "events" else ""
        need = f"at most {schedule.size:,} participants{events}"
        if schedule.resize:
            most, unit = schedule.resize.most, schedule.resize.unit
            need = f"{schedule.extent:,} {unit}, which re-estimation may raise to {most:,}"
        found = f". By theory, its power is then {probability(last.power, 3)}."
        if self._powers:
            found = (
                f", and takes {last.mean_size:,.0f} on average. Its {self.measure} is then "
                f"{in_prose(self._powers.rule)}."
            )
        looks = listing((f"{look:,}" for look in schedule.looks), most=12)
        said = [
            f'For {percent(self.target)} {self.measure} under "{self.scenario}", the trial needs '
            f"{need}{found}",
            f"It has {counted(len(schedule.looks), 'look')}, at {looks}. {self._how_found()}",
            self._powers.about_the_reported_test() if self._powers else "",
            self._about_the_hypotheses(),
            self._about_the_error(),
        ]
        return [sentence for sentence in said if sentence]

    def _how_found(self) -> str:
        theory, last = self._theory, self._evaluations[-1]
        unit = "events" if self.protocol.schedule.by == "events" else "participants"
        low, high = normal_scores(np.clip([last.power - 2 * last.mcse, last.power], 0.01, 0.9999))
        doubt = max(2 * last.size * (high - low) / (high + OFFSET), 1)
        searched = (
            "The size is a round one that was found by simulation, and Monte Carlo error leaves "
            f"it in doubt by about {doubt:,.0f}."
        )
        if theory is None:
            return searched
        gives = f"Large-sample theory gives {theory.exact_size:,.1f} {unit}"
        if self._powers is None:
            return f"{gives}, which was rounded up. No trial was simulated to confirm that."
        if theory.omitted:
            return f"{gives}, but does not allow for {listing(theory.omitted, 'or')}. {searched}"
        if self._powers_agree:
            return (
                f"{gives}, which was rounded up. By theory its power there is "
                f"{probability(theory.power, 3)}, and "
                f"{counted(self._powers.run.done, 'simulated trial')} confirm that."
            )
        return f"{gives}, but simulation does not bear out its power. {searched}"

    @property
    def _powers_agree(self) -> bool:
        theory, last = self._theory, self._evaluations[-1]
        return bool(
            theory and len(self._evaluations) == 1 and agrees(theory, last.power, last.mcse)
        )

    def _about_the_hypotheses(self) -> str:
        protocol = self.protocol
        if protocol.analysis.graph is None:
            return ""
        labels = listing(map(protocol.label_of, claim_endpoints(protocol)))
        said = f"That {self.measure} is for {labels}, and not for the rest of the testing order."
        if self._powers is None:
            return said
        records = self._powers.run.records
        every = estimated_probability(~some((records.rejected_at == 0) & ~records.is_true_null))
        return f"{said} Every false null in it is rejected with probability {in_prose(every)}."

    def _about_the_error(self) -> str:
        rule = self.protocol.decisions.superiority
        if self.calibration:
            return self.calibration.sentences()[0]
        if isinstance(rule, GroupSequential):
            return f"The test spends the protocol's own one-sided α of {rule.one_sided_alpha:g}."
        return "The thresholds were not calibrated, so the type I error is the protocol's own."

    def elements(self) -> list[Printed]:
        """A report has the calibration's own section in place of these sentences."""
        *own, origin = super().elements()
        return [*own, *(self.calibration.about_drift() if self.calibration else ()), origin]

    def shown(self) -> Table:
        rows = [
            [
                f"{t.size:,}",
                "–" if math.isnan(t.threshold) else threshold(t.threshold),
                probability(t.power, 3) if math.isnan(t.mcse) else with_error(t.power, t.mcse),
                "–" if math.isnan(t.mean_size) else f"{t.mean_size:,.0f}",
            ]
            for t in sorted(self._evaluations)
        ]
        columns = ["Maximum size", "Last threshold", self.measure.capitalize(), "Expected size"]
        kept = [k for k in range(len(columns)) if any(row[k] != "–" for row in rows)]
        return Table([columns[k] for k in kept], [[row[k] for k in kept] for row in rows], 0)
