"""`stress`: where a design breaks."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from adaptrial.base.docstrings import parameters_from
from adaptrial.base.document import Table
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing, probability, with_error
from adaptrial.decisions import GroupSequential
from adaptrial.design.endpoint_scenarios import with_fields
from adaptrial.design.joint_nulls import all_nulls, null_spaces, possible
from adaptrial.design.null_space import (
    NullScenario,
    NullSpace,
    is_alternative,
    non_binding_rules,
    without_non_binding_rules,
)
from adaptrial.design.sensitivity_scenarios import DRIFT, SensitivityScenario, sensitivity_scenarios
from adaptrial.design.study import (
    SimulationRunner,
    Study,
    power_of,
    read_alpha,
    read_effort,
    type_i_errors,
)
from adaptrial.design.time_trends import TimeTrends, read_drift
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.scenarios.joint_truth import truth_of
from adaptrial.simulation.characteristics.metrics import Metric, estimated_probability
from adaptrial.simulation.result import recipe_of
from adaptrial.simulation.runner import Scenarios, choose_scenarios, simulate

if TYPE_CHECKING:
    import pandas as pd

TRIALS, FEWER_TRIALS = 20_000, 2000
SLACK, POWER_LOSS, CLEAR = 1.25, 0.1, 2.5  # times the planned error; of power; standard errors


class StressRow(NamedTuple):
    stress: str
    what: str
    error: float
    error_mcse: float
    power: float
    power_mcse: float
    mean_size: float  # under the alternative
    breaks: str = ""  # "error", "power", both or neither


@parameters_from(simulate)
def stress(
    protocol: Protocol,
    scenarios: Scenarios = None,
    *,
    alpha: float | None = None,
    trials: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    approximation: str | None = None,
    progress: bool = True,
) -> "Stress":
    """Estimate the type I error and power where a design's assumptions fail.

    The sensitivity scenarios are other nulls, time trends, a longer lag, uneven dropout,
    non-adherence, a wrong prior and a wrong distribution. The design breaks where its error is
    above `alpha`, or it loses over ten points of power, by 2.5 Monte Carlo standard errors.

    Several endpoints add other correlations and a misleading surrogate. The null then has the other
    endpoints at their least favorable, and the error counts the hypotheses of a testing order too.

    Parameters
    ----------
    scenarios : str, sequence of str, Scenario or mapping of str to Scenario, optional
        Power is in the first of these in which an arm is superior, and the null has that scenario's
        control. By default the protocol's own.
    alpha : float, optional
        The type I error that must not be exceeded. By default a quarter more than a spending
        test's alpha, or else than the error without stress.
    trials : int, optional
        The number of simulated trials for each scenario. By default it depends on their cost.

    Returns
    -------
    Stress

    References
    ----------
    - US Food and Drug Administration (2019). *Adaptive Designs for Clinical Trials of Drugs and
      Biologics: Guidance for Industry*.

    Examples
    --------
    >>> import adaptrial as at
    >>> found = at.stress(at.ready_protocol("non_inferiority"), trials=100, seed=1)
    >>> {"error", "power"} <= set(found.table)
    True
    """
    protocol, alpha = Protocol.given(protocol), None if alpha is None else read_alpha(alpha)
    if not protocol.claims_superiority:
        raise ProtocolError("decisions.superiority", "is needed, for there to be an error. Add it.")
    given = choose_scenarios(protocol, scenarios)
    name = next((n for n, s in given.items() if is_alternative(protocol, s)), next(iter(given)))
    null_space = NullSpace(protocol.replace(scenarios={name: given[name]}))
    with SimulationRunner.opened(
        "Stressing", seed, workers, executor, approximation, progress
    ) as runner:
        is_costly = runner.setups(protocol, {name: null_space.base})[name].is_costly
        effort = read_effort(trials, FEWER_TRIALS if is_costly else TRIALS)
        options = runner.options(alpha=alpha, trials=effort)
        recipe = recipe_of("stress", protocol, {name: given[name]}, **options)
        spaces = null_spaces(null_space.protocol, with_true_claims=True)
        null = _null(spaces[0], given[name])
        pair = null, given[name]
        planned = SensitivityScenario("As planned", "", protocol, lambda scenario: scenario)
        cases = planned, *sensitivity_scenarios(null_space, [null, null_space.base])
        rows = [_measure(runner, c, pair, effort) for c in cases if c.null or c.applied_to(null)]
        rows.insert(1, _other_nulls(runner, spaces, effort, is_costly))
    stated = _stated_alpha(protocol)
    limit = alpha or SLACK * (stated or rows[0].error)
    judged = tuple(_judged(row, rows[0], limit, not (alpha or stated)) for row in rows)
    return Stress(recipe.protocol, recipe, name, limit, judged)


def _stated_alpha(protocol: Protocol) -> float | None:
    """A spending test's, which is familywise."""
    rule = protocol.decisions.superiority
    return rule.one_sided_alpha if isinstance(rule, GroupSequential) else None


def _null(null_space: NullSpace, stated: Scenario) -> Scenario:
    """With the scenario's own drift, on each endpoint whose means still leave room for it."""
    protocol, null = null_space.protocol, null_space.central_null()
    for name in protocol.endpoint_names:
        own = visits.completed(protocol, stated).for_endpoint(name)
        changed = with_fields(null, name, drift=own.drift, drift_shape=own.drift_shape)
        with suppress(ProtocolError):
            truth_of(protocol, changed, name)
            null = changed
    return possible(protocol, null, null_space.endpoint)


def _measure(
    runner: SimulationRunner,
    case: SensitivityScenario,
    pair: tuple[Scenario, Scenario],
    effort: int,
) -> StressRow:
    """The error is with non-binding futility off, and the power with it on."""
    null, other = case.null or case.change(pair[0]), case.applied_to(pair[1])
    strict = without_non_binding_rules(case.protocol)
    under_null = runner.run(strict, {"null": null}, effort, case.name)["null"]
    error = estimated_probability(type_i_errors(under_null))
    power, size = Metric(math.nan, math.nan), math.nan
    if other and is_alternative(case.protocol, pair[1]):
        records = runner.run(case.protocol, {"other": other}, effort, case.name)["other"]
        power = power_of(records, other)
        size = float(records.size.sum(axis=1).mean())
    return StressRow(case.name, case.what, *error, *power, size)


def _other_nulls(
    runner: SimulationRunner, spaces: list[NullSpace], effort: int, is_costly: bool
) -> StressRow:
    """The worst is measured again, as the largest of many estimates is too large."""
    strict = without_non_binding_rules(spaces[0].protocol)
    nulls, errors = all_nulls(spaces, None, is_costly), dict[str, float]()

    def errors_of(some: dict[str, NullScenario]) -> dict[str, float]:
        scenarios = {name: null.scenario for name, null in some.items()}
        records = runner.run(strict, scenarios, effort // 4, "screening").items()
        errors.update({name: float(type_i_errors(each).mean()) for name, each in records})
        return errors

    trends = TimeTrends(dict(nulls), read_drift(None, strict))
    nulls |= trends.screened(errors_of(nulls), errors_of)
    worst = max(errors, key=errors.__getitem__)
    again = runner.run(strict, {worst: nulls[worst].scenario}, effort, "worst")[worst]
    error = estimated_probability(type_i_errors(again))
    return StressRow(
        "Other nulls", f"the worst of {len(nulls)}: {worst}", *error, math.nan, math.nan, math.nan
    )


def _judged(row: StressRow, planned: StressRow, limit: float, is_relative: bool) -> StressRow:
    margin_of_error = math.hypot(row.error_mcse, SLACK * planned.error_mcse * is_relative)
    loss = planned.power - row.power - CLEAR * math.hypot(planned.power_mcse, row.power_mcse)
    broken = {"error": row.error - CLEAR * margin_of_error > limit, "power": loss > POWER_LOSS}
    return row._replace(breaks=" and ".join(filter(broken.get, broken)))


@dataclass(frozen=True, repr=False, eq=False)
class Stress(Study):
    """The type I error and power in each sensitivity scenario. `stress` returns it.

    Attributes
    ----------
    protocol : Protocol
        The design.
    scenario : str
        The name of the scenario in which power was estimated.
    limit : float
        The type I error above which the design breaks.

    Examples
    --------
    >>> import adaptrial as at
    >>> found = at.stress(at.ready_protocol("non_inferiority"), alpha=0.05, trials=100, seed=1)
    >>> found.limit
    0.05
    """

    scenario: str
    limit: float
    _rows: tuple[StressRow, ...]

    name, title, caption = "stress", "Stress tests", "Type I error and power under each stress."

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each sensitivity scenario.

        Returns
        -------
        pandas.DataFrame
            With `stress`, `what` it is, `error` and `power` with their Monte Carlo standard errors,
            `mean_size`, and what `breaks`.
        """
        import pandas as pd

        return pd.DataFrame(self._rows)

    @property
    def breaks(self) -> list[str]:
        """The sensitivity scenarios in which the design breaks.

        Returns
        -------
        list of str
        """
        return [row.stress for row in self._rows if row.breaks]

    def findings(self) -> dict[str, Any]:
        return {"scenario": self.scenario, "limit": self.limit, "breaks": self.breaks}

    def sentences(self) -> list[str]:
        def under(kind: str) -> str:
            return listing(row.stress.lower() for row in self._rows if kind in row.breaks)

        said = []
        if stresses := under("error"):
            said.append(f"Its type I error is above {probability(self.limit)} with: {stresses}.")
        if stresses := under("power"):
            said.append(f"It loses over {100 * POWER_LOSS:g} points of power with: {stresses}.")
        conclusion = " ".join(["The design breaks.", *said])
        has_power = not math.isnan(self._rows[0].power)
        keeps = f", and no loss of power is clearly over {100 * POWER_LOSS:g} points"
        if not has_power:
            keeps = ""
        reassurance = (
            f"The design does not clearly break under any of {len(self._rows) - 1} stresses: no "
            f"type I error is clearly above {probability(self.limit)}{keeps}."
        )
        trends = []
        if calibrated := read_drift(None, self.protocol):
            trends.append(
                f"The other nulls are those of calibration, with its drift of {calibrated:g} "
                f"standard deviations of an outcome. The four time trends are of {DRIFT:g}, so a "
                "calibrated design may break under them."
            )
        return [
            " ".join([conclusion if self.breaks else reassurance, *self._undecided()]),
            f"Each figure is from {counted(self.recipe.given['trials'], 'trial')}, with its Monte "
            "Carlo standard error in parentheses. The error is with any non-binding "
            f"{non_binding_rules(self.protocol)} off. "
            + (
                f'Power is under "{self.scenario}", where that can take the stress.'
                if has_power
                else "No scenario has a superior arm, so power was not measured."
            ),
            *trends,
            *self._about_the_endpoints(),
        ]

    def _undecided(self) -> Iterator[str]:
        """On estimates that are beyond a limit, but not clearly."""
        rows, least = self._rows, self._rows[0].power - POWER_LOSS
        above = [row for row in rows if row.error > self.limit and "error" not in row.breaks]
        weak = [row for row in rows if row.power < least and "power" not in row.breaks]
        if above:
            yield (
                f"The estimated error is above {probability(self.limit)} in "
                f"{counted(len(above), 'row')}, up to {probability(max(r.error for r in above))}, "
                "but that may be Monte Carlo error."
            )
        if weak:
            stresses = listing(row.stress.lower() for row in weak)
            yield (
                f"The estimated loss of power is over {100 * POWER_LOSS:g} points, but not "
                f"clearly, with: {stresses}."
            )
        if above or weak:
            yield "More trials may tell."

    def _about_the_endpoints(self) -> Iterator[str]:
        if self.protocol.endpoints:
            yield (
                "The null is that of the claim's first endpoint, with the others at their least "
                "favorable, unless a stress names another. The error counts any testing order's "
                "hypotheses too."
            )

    def shown(self) -> Table:
        rows = [
            [
                r.stress,
                r.what,
                r.breaks,
                with_error(r.error, r.error_mcse),
                with_error(r.power, r.power_mcse),
            ]
            for r in self._rows
        ]
        return Table(["Stress", "Which is", "Breaks", "Type I error", "Power"], rows, 3)
