"""`exact`: operating characteristics with no Monte Carlo error, for two binary arms."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.docstrings import parameters_from
from adaptrial.base.document import Table
from adaptrial.base.errors import InputError
from adaptrial.base.prose import probability, uncertain
from adaptrial.base.recipe import Recipe
from adaptrial.decisions.status import REASONS
from adaptrial.design.study import Study
from adaptrial.engine.scheduler import Scheduler
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol
from adaptrial.simulation.characteristics.claims import truly_superior
from adaptrial.simulation.progress import progress_bar
from adaptrial.simulation.runner import read_worker_pool, simulate
from adaptrial.simulation.workers import cores

if TYPE_CHECKING:
    import pandas as pd

MOST_PARTICIPANTS, MOST_STATES = 500, 500_000_000
GRID = np.arange(101) / 100


@parameters_from(simulate)
def exact(protocol: Protocol, *, workers: int | None = None, progress: bool = True) -> "Exact":
    """Compute the exact operating characteristics of a trial with two binary arms.

    It enumerates every course that the trial can take, through the protocol's own decisions and
    allocation, futility included. It supports beta priors and up to 500 participants, with no lag.

    Returns
    -------
    Exact

    Notes
    -----
    A state is each arm's participants n and events y. Its probability at the event rates p is

        weight × Π p^y (1 − p)^(n − y), over the two arms,

    where the weight is free of the rates. So one pass serves every pair of rates, in steps of 0.01.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.Protocol(
    ...     arms=[at.Arm("placebo", control=True), "drug"],
    ...     outcome=at.Binary(better="higher"),
    ...     schedule=at.Schedule([20, 40]),
    ...     decisions=at.Decisions(superiority=0.975),
    ... )
    >>> at.exact(protocol).error > 0.025  # two looks inflate the type I error
    True
    """
    from adaptrial.design.recursion import MARKS, endings

    protocol = Protocol.given(protocol)
    if problem := _obstacle(protocol):
        raise InputError(f"exact: {problem}. Simulate this design.")
    plain = {n: s for n, s in protocol.scenarios.items() if not s.conditions(protocol.truth(s))}
    truths = {name: protocol.truth(scenario).mean for name, scenario in plain.items()}
    rates = np.unique(np.r_[GRID, np.ravel(list(truths.values()))])

    @cache
    def powers(count: int) -> Floats:
        events = np.arange(count + 1)
        return rates[:, None] ** events * (1 - rates[:, None]) ** (count - events)

    totals = {name: np.zeros((len(rates), len(rates))) for name in (*MARKS, "first", "second")}
    steps = len(Scheduler.of(protocol).planned_events())
    with progress_bar(steps, progress, "Enumerating") as advance:
        threads = read_worker_pool(workers, None).workers or cores()
        for ending in endings(protocol, threads, advance):
            for mark, weights in ending.weights.items():
                probabilities = powers(ending.counts[0]) @ weights @ powers(ending.counts[1]).T
                totals[mark] += probabilities
                for name, count in zip(("first", "second"), ending.counts, strict=True):
                    totals[name] += probabilities * count * (mark in REASONS)
    surface = _surface(protocol, rates, totals)
    places = {
        name: int(np.ravel_multi_index(np.searchsorted(rates, means), (len(rates),) * 2))
        for name, means in truths.items()
    }
    return Exact(protocol, Recipe("exact", protocol, {}), surface, places)


def _obstacle(protocol: Protocol) -> str | None:
    schedule, rule = protocol.schedule, protocol.allocation
    is_plain = protocol.outcome.supports("enumeration") and protocol.model.is_conjugate
    if len(protocol.arms) != 2 or not is_plain or protocol.model.stated_method:
        return "is for two arms with a binary outcome and Beta priors"
    if protocol.endpoints:
        return "is not supported with several endpoints"
    if schedule.lag or schedule.delay or schedule.is_uneven:
        return "needs each outcome at once, with no lag, delay or looks by time"
    if schedule.has_decision_delay:
        return "is not supported with a delay between a data cut and its decision"
    if rule.max_step or protocol.restrictions or schedule.resize:
        return "cannot follow max_step, blocks, minimization or re-estimation"
    if protocol.combination or protocol.analysis.testing_order:
        return "cannot follow a combination test or a testing order"
    if rule.discounting:
        return "cannot follow a rule that forgets, or weighs outcomes by their propensities"
    if rule.adaptive and protocol.decisions.reads_primary_score:
        return "cannot follow a test that weights outcomes by an allocation that adapts"
    if schedule.size > MOST_PARTICIPANTS:
        return f"is for at most {MOST_PARTICIPANTS} participants"
    states = sum(event.randomized**3 // 6 for event in Scheduler.of(protocol).planned_events())
    return "the looks and updates have too many states" if states > MOST_STATES else None


def _surface(protocol: Protocol, rates: Floats, totals: dict[str, Floats]) -> "pd.DataFrame":
    import pandas as pd

    truth = np.array(np.meshgrid(rates, rates, indexing="ij")).reshape(2, -1).T
    flat = {name: total.ravel() for name, total in totals.items()}
    superior = np.array([flat["superior_first"], flat["superior_second"]]).T.clip(0, 1)
    is_truly_superior = truly_superior(protocol, ByEndpoint.of(Truth(truth)))
    columns = {
        "rate_first": truth[:, 0],
        "rate_second": truth[:, 1],
        "is_null": ~is_truly_superior.any(axis=1),
        "p_false_superiority": (superior * ~is_truly_superior).sum(axis=1),
        "power": np.where(
            is_truly_superior.any(axis=1), (superior * is_truly_superior).sum(axis=1), np.nan
        ),
        "p_any_superior": superior.sum(axis=1),
        **{f"p_{reason}": flat[reason].clip(0, 1) for reason in protocol.reasons},
        "mean_size": flat["first"] + flat["second"],
        "mean_size_first": flat["first"],
        "mean_size_second": flat["second"],
    }
    return pd.DataFrame(columns)


@dataclass(frozen=True, repr=False, eq=False)
class Exact(Study):
    """The exact operating characteristics of a trial with two binary arms. `exact` returns it.

    Attributes
    ----------
    protocol : Protocol
        The design.

    Examples
    --------
    >>> import adaptrial as at
    >>> outcome, schedule = at.Binary(better="higher"), at.Schedule([20])
    >>> surface = at.exact(at.Protocol(arms=["A", "B"], outcome=outcome, schedule=schedule)).surface
    >>> surface["mean_size"].round().unique().tolist()
    [20.0]
    """

    _surface: "pd.DataFrame"
    _places: dict[str, int]  # of the scenarios' rows

    name, title = "exact", "Exact operating characteristics"
    caption = "The worst null, and each scenario that states rates alone."

    @property
    def surface(self) -> "pd.DataFrame":
        """The operating characteristics at each pair of event rates.

        Returns
        -------
        pandas.DataFrame
            With `rate_first` and `rate_second`, of the protocol's two arms, `p_false_superiority`,
            `power`, the probability of each reason for stopping, and the expected sample sizes.
        """
        return self._surface.copy()

    @property
    def table(self) -> "pd.DataFrame":
        """The rows of `surface` for the least favorable null, and for each scenario of rates.

        Returns
        -------
        pandas.DataFrame
        """
        worst = int(self._surface["p_false_superiority"].round(12).idxmax())
        places = {"The worst null": worst, **self._places}
        rows = self._surface.iloc[list(places.values())].reset_index(drop=True)
        rows.insert(0, "scenario", list(places))
        return rows

    @property
    def error(self) -> float:
        """The largest type I error on the grid.

        Returns
        -------
        float
        """
        return float(self._surface["p_false_superiority"].max())

    def findings(self) -> dict[str, Any]:
        return {"error": self.error}

    def sentences(self) -> list[str]:
        worst, (first, second) = self.table.iloc[0], self.protocol.arm_names
        return [
            f"The type I error is at most {probability(self.error, 5)}, which it is at rates of "
            f"{worst.rate_first:g} on {first} and {worst.rate_second:g} on {second}.",
            "That is over all pairs of rates in steps of 0.01, with futility followed. Every "
            "course of the trial was enumerated, so there is no Monte Carlo error.",
        ]

    def shown(self) -> Table:
        rows = [
            [
                r.scenario,
                f"{r.rate_first:g}",
                f"{r.rate_second:g}",
                uncertain(r.p_false_superiority, 5),
                "–" if r.is_null else uncertain(r.power, 5),
                f"{r.mean_size:,.2f}",
            ]
            for r in self.table.itertuples()
        ]
        return Table(
            ["Scenario", *self.protocol.arm_names, "Type I error", "Power", "Expected size"], rows
        )
