"""The result of `Simulation.evaluate`: all that a design report shows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import pandas as pd

from adaptrial.analysis.summaries.decision_plan import DecisionPlan
from adaptrial.base.arrays import Floats
from adaptrial.base.spec import inside, pick
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.simulation.characteristics.metrics import ending_metrics
from adaptrial.simulation.characteristics.regret import METRICS as REGRET_METRICS
from adaptrial.simulation.evaluation.endpoints import EndpointEvaluation, correlations
from adaptrial.simulation.result import Simulation

THIS_DESIGN, FIXED_DESIGN = "This design", "Fixed design"


class Claim(NamedTuple):
    """What a design sets out to show of an arm, if anything, and the metrics that go with that."""

    conclusion: str
    error: str
    power: str

    @classmethod
    def of(cls, protocol: Protocol) -> Self:
        if protocol.decisions.equivalence and not protocol.claims_superiority:
            return cls("equivalent", "p_false_equivalence", "power_equivalence")
        conclusion = protocol.in_words("superior") if protocol.claims_superiority else ""
        return cls(conclusion, "p_false_superiority", "power_any")


@dataclass(frozen=True, repr=False, eq=False)
class DesignEvaluation:
    """All that a design report shows, as tables. `Simulation.evaluate` returns it.

    The design is set beside a fixed design with the same arms, model and maximum sample size, equal
    allocation and one analysis. In the tables, each metric has its Monte Carlo standard error in a
    column that ends in `_mcse`.

    Attributes
    ----------
    simulation : Simulation
        Of the design itself.
    claim : tuple
        The `conclusion` that the design sets out to show of an arm, such as "superior", and the
        names of its `error` and `power` metrics.
    nulls : tuple of str
        The scenarios in which that conclusion is true of no arm.
    fixed : Simulation or None
        Of the fixed design. None if the design is that simple already, or its posteriors are
        sampled.
    matched_on : str or None
        The null scenario in which the fixed design's threshold was set to give this design's type I
        error.
    accuracy : Simulation or None
        Of the design, with estimators. None if its posteriors are sampled and it had no
        `estimators`.
    fixed_accuracy : Simulation or None
        The same of the fixed design.

    References
    ----------
    - US Food and Drug Administration (2019). *Adaptive Designs for Clinical Trials of Drugs and
      Biologics: Guidance for Industry*.

    Examples
    --------
    >>> import adaptrial as at
    >>> evaluation = at.simulate(at.ready_protocol("starter"), trials=20, seed=1).evaluate()
    >>> evaluation.nulls
    ('null',)
    >>> evaluation.characteristics["design"].unique().tolist()
    ['This design', 'Fixed design']
    """

    simulation: Simulation
    claim: Claim
    nulls: tuple[str, ...]
    fixed: Simulation | None
    matched_on: str | None
    accuracy: Simulation | None
    fixed_accuracy: Simulation | None
    _examples: pd.DataFrame

    @property
    def protocol(self) -> Protocol:
        return self.simulation.protocol

    @property
    def plan(self) -> DecisionPlan:
        """The decision rules and their thresholds.

        Returns
        -------
        DecisionPlan
        """
        return DecisionPlan(self.protocol)

    @property
    def designs(self) -> dict[str, Simulation]:
        """The simulations that are compared, by the names in the tables' `design` column."""
        return _by_design(self.simulation, self.fixed)

    @property
    def characteristics(self) -> pd.DataFrame:
        """The type I error, power, sample size and other metrics of the whole trial.

        Returns
        -------
        pandas.DataFrame
            A row for each `scenario` and `design`.
        """
        frame = self._summaries
        frame = frame[frame["arm"].isna()].dropna(axis=1, how="all").reset_index(drop=True)
        for reason, name in ending_metrics(self.protocol).items():
            for suffix in ("", "_mcse"):  # a fixed design that succeeds ends for superiority
                frame[name + suffix] = frame[name + suffix].fillna(frame[f"p_{reason}{suffix}"])
        return frame

    @property
    def allocation(self) -> pd.DataFrame:
        """Each arm's expected sample size, and the probability of each decision about it.

        Returns
        -------
        pandas.DataFrame
            A row for each `scenario` and `arm`.
        """
        frame = self._summaries
        frame = frame[frame["arm"].notna() & (frame["design"] == THIS_DESIGN)]
        return frame.dropna(axis=1, how="all").drop(columns="design").reset_index(drop=True)

    @property
    def stopping(self) -> pd.DataFrame:
        """The probability of stopping at each look, by reason.

        Returns
        -------
        pandas.DataFrame
            A row for each `scenario` and `look`.
        """
        return _widened(self.simulation.by_look())

    @property
    def estimates(self) -> pd.DataFrame:
        """The estimators' bias, root mean squared error, coverage and interval width.

        Returns
        -------
        pandas.DataFrame
            A row for each scenario, contrast, endpoint, method and design. It is empty without
            `accuracy`.
        """
        if self.accuracy is None:
            return pd.DataFrame()
        designs = _by_design(self.accuracy, self.fixed_accuracy).items()
        frame = pd.concat(_widened(each.estimates()).assign(design=name) for name, each in designs)
        frame = frame.dropna(subset="versus")
        return self._by_scenario(frame[["arm", "versus"]].drop_duplicates().merge(frame))

    @property
    def regret(self) -> pd.DataFrame:
        """Cumulative regret, simple regret and the proportion of participants on the best arm.

        Returns
        -------
        pandas.DataFrame
            A row for each design, in each scenario in which some arm is worse than another.
        """
        frame = self._summaries
        frame = frame[frame["arm"].isna() & (frame["regret"].abs() > 0)]
        metrics = [name + suffix for name in REGRET_METRICS for suffix in ("", "_mcse")]
        frame = frame.sort_values("scenario", kind="stable", ignore_index=True)
        return frame[["scenario", "design", *metrics]]

    @property
    def examples(self) -> pd.DataFrame:
        """The allocation probabilities in the first three trials of a null scenario and of another.

        Returns
        -------
        pandas.DataFrame
            A row for each trial, arm and stretch of participants from `first` to `last`.
        """
        return self._examples.copy()

    @property
    def truths(self) -> pd.DataFrame:
        """Each scenario's true values, as text.

        Returns
        -------
        pandas.DataFrame
            A row for each scenario and arm or, in a SMART, each treatment regime.
        """
        return self.for_endpoint(PRIMARY_ENDPOINT).truths

    @property
    def correlations(self) -> pd.DataFrame:
        """The correlation of each two endpoints' latent normal variables.

        Returns
        -------
        pandas.DataFrame
            With `scenario`, `endpoint`, the `other` and their `correlation`.
        """
        return correlations(self.simulation)

    def for_endpoint(self, name: str) -> EndpointEvaluation:
        """What the scenarios and the priors suppose of one endpoint.

        Parameters
        ----------
        name : str
            That of a further endpoint, or "outcome" for the primary one.

        Returns
        -------
        object
            With its own `truths`, `conditions`, `outcome_sd`, `priors()` and `induced_priors()`.
            Those of the whole evaluation are the primary endpoint's.
        """
        known = inside("name", pick, name, self.protocol.endpoint_names)
        return EndpointEvaluation(self.simulation, known)

    @property
    def conditions(self) -> dict[str, list[str]]:
        """What else each scenario assumes, such as drift or dropout, in words."""
        return self.for_endpoint(PRIMARY_ENDPOINT).conditions

    @property
    def outcome_sd(self) -> float | None:
        """The standard deviation of one measurement in the first scenario, if it has one."""
        return self.for_endpoint(PRIMARY_ENDPOINT).outcome_sd

    def priors(self) -> pd.DataFrame:
        """Each prior, and its effective sample size.

        Returns
        -------
        pandas.DataFrame
            With `arms`, `prior`, `effective_size` and its `unit`.
        """
        return self.for_endpoint(PRIMARY_ENDPOINT).priors()

    def induced_priors(self) -> tuple[pd.DataFrame, dict[str, Floats]]:
        """The prior that the arms' priors induce on each contrast.

        Returns
        -------
        pandas.DataFrame
            Its `median`, its central 95% from `lower` to `upper`, and `p_benefit`.
        dict of str to ndarray
            Its draws by contrast, on the log scale for a ratio.
        """
        return self.for_endpoint(PRIMARY_ENDPOINT).induced_priors()

    def monte_carlo_error(self, probability: float) -> float:
        """The standard error with which the simulation estimates a probability of this size."""
        return math.sqrt(probability * (1 - probability) / min(self.trials.values()))

    @property
    def trials(self) -> dict[str, int]:
        """The number of trials by scenario. A study's report takes some from the study."""
        return {name: self.simulation.trials_of(name) for name in self.simulation.scenarios}

    @cached_property
    def _summaries(self) -> pd.DataFrame:
        frames = (_widened(s.summary()).assign(design=name) for name, s in self.designs.items())
        return self._by_scenario(pd.concat(frames))

    def _by_scenario(self, frame: pd.DataFrame) -> pd.DataFrame:
        order = {name: place for place, name in enumerate(self.simulation.scenarios)}
        return frame.sort_values(
            "scenario", key=lambda names: names.map(order), kind="stable", ignore_index=True
        )


def _by_design(adaptive: Simulation, fixed: Simulation | None) -> dict[str, Simulation]:
    return {THIS_DESIGN: adaptive, FIXED_DESIGN: fixed} if fixed else {THIS_DESIGN: adaptive}


def _widened(frame: pd.DataFrame) -> pd.DataFrame:
    """A simulation's table, with a column for each metric and one for its error."""
    keys = [name for name in frame if name not in ("figure", "value", "mcse")]
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for record in frame.to_dict("records"):
        place = tuple(None if pd.isna(record[key]) else record[key] for key in keys)
        row = rows.setdefault(place, dict(zip(keys, place, strict=True)))
        row[record["figure"]], row[f"{record['figure']}_mcse"] = record["value"], record["mcse"]
    return pd.DataFrame(rows.values())
