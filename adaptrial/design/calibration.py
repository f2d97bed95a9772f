"""`calibrate`: the thresholds that control a design's type I error."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from adaptrial.base.docstrings import parameters_from
from adaptrial.base.document import Table
from adaptrial.base.prose import counted, percent, probability, with_error
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import inside, pick
from adaptrial.decisions import Inferiority, Superiority
from adaptrial.design import alternatives
from adaptrial.design.alternatives import CALIBRATED, SPENDING, WITHOUT_DRIFT, Alternative
from adaptrial.design.error_bound import ErrorBound
from adaptrial.design.joint_nulls import all_nulls, null_spaces, surrogates
from adaptrial.design.null_space import (
    NullScenario,
    NullSpace,
    is_alternative,
    least_favorable,
    non_binding_rules,
    scenario_builder,
)
from adaptrial.design.powers import Powers, in_prose
from adaptrial.design.search import CONFIDENCE, FINALISTS, SCREENING, SHOWING, FalseClaims, Search
from adaptrial.design.study import SimulationRunner, Study, read_alpha, read_between, read_effort
from adaptrial.design.thresholds import Shape, Thresholds, with_testing_order_at
from adaptrial.design.time_trends import TimeTrends, read_drift
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.simulation.characteristics.claims import has_doubtful_null
from adaptrial.simulation.characteristics.hypotheses import has_doubtful_hypothesis
from adaptrial.simulation.characteristics.metrics import Metric
from adaptrial.simulation.runner import simulate
from adaptrial.simulation.workers import ScenarioRun

if TYPE_CHECKING:
    import pandas as pd

FALSE_CLAIMS, FEWER_FALSE_CLAIMS = 2000, 250  # that a null at alpha should give, by default
BETWEEN_POINTS, WORST_NULL, SHOWN = "between the points", "worst_null", 8


@parameters_from(simulate)
def calibrate(
    protocol: Protocol,
    alpha: float = 0.025,
    *,
    shape: str = "protocol",
    between: Sequence[float] | None = None,
    drift: float | None = None,
    bound: bool = False,
    trials: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    approximation: str | None = None,
    progress: bool = True,
) -> "Calibration":
    """Find the superiority thresholds that control the one-sided familywise type I error.

    The error is that of the least favorable of many null scenarios: global and partial nulls, over
    a grid of the control's mean, with non-binding rules off. Under response-adaptive
    randomization they also have a rising and a falling time trend.

    With several endpoints, each one's nulls are searched with the others at their least favorable,
    over a range of correlations. The error then counts the hypotheses of a testing order too.

    Parameters
    ----------
    alpha : float, default 0.025
        The one-sided familywise type I error to control.
    shape : "protocol", "constant" or "obrien_fleming", default "protocol"
        How the threshold runs over the looks. "protocol" keeps the proportions of its thresholds'
        normal scores.
    between : pair of float, optional
        The range of the control's mean on the primary endpoint or, for a time to an event, its
        median. By default 0.05 to 0.95 for an event rate, and otherwise a range about the first
        scenario's.
    drift : float, optional
        The linear time trend to allow for, in standard deviations of an outcome from the first
        participant to the last. By default 0.2 if allocation adapts, and otherwise none. 0 turns it
        off.
    bound : bool, default False
        For a binary outcome, whether to control the error at every common rate in that range, and
        not only at those simulated.
    trials : int, optional
        The most that one null scenario gets. With more, the error comes nearer to `alpha`. By
        default 2,000 / alpha, or an eighth of that if each participant is drawn.

    Returns
    -------
    Calibration

    Notes
    -----
    The threshold is found by a search, and confirmed on new random numbers: each null scenario's
    one-sided 95% Clopper–Pearson upper limit must be at most `alpha`. If it is not, the threshold
    is made stricter and confirmed again.

    References
    ----------
    - US Food and Drug Administration (2019). *Adaptive Designs for Clinical Trials of Drugs and
      Biologics: Guidance for Industry*.
    - Clopper, C. J. and Pearson, E. S. (1934). The use of confidence or fiducial limits illustrated
      in the case of the binomial. *Biometrika*.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("non_inferiority")
    >>> found = at.calibrate(protocol, 0.05, between=[0.7, 0.8], trials=2000, seed=1)
    >>> found.error < found.upper <= 0.05
    True
    """
    protocol, alpha, between = Protocol.given(protocol), read_alpha(alpha), read_between(between)
    shape, drift = inside("shape", pick, shape, get_args(Shape)), read_drift(drift, protocol)
    with SimulationRunner.opened(
        "Calibrating", seed, workers, executor, approximation, progress
    ) as runner:
        thresholds = Thresholds(protocol, shape)
        calibrator = Calibrator(thresholds, alpha, between, drift, trials, runner, bound)
        aims = {"alpha": alpha, "shape": shape, "between": between, "drift": drift, "bound": bound}
        recipe = Recipe("calibrate", protocol, runner.options(**aims, trials=trials))
        found = calibrator.confirmed(calibrator.find(), recipe)
        return calibrator.with_alternatives(found, calibrator.powers_of(found.protocol))


class Calibrator:
    def __init__(
        self,
        thresholds: Thresholds,
        alpha: float,
        between: Any,
        drift: float,
        trials: int | None,
        runner: SimulationRunner,
        bound: bool = False,
        stage: str = "",
    ) -> None:
        if (test := thresholds.protocol.multiple_test) and test.procedure.alpha > alpha:
            _ = thresholds.rule  # which refuses a spending test
            stricter = with_testing_order_at(thresholds.protocol, alpha)
            thresholds = replace(thresholds, protocol=stricter)
        protocol = thresholds.at(thresholds.guess(alpha))
        null_space = NullSpace(thresholds.protocol)
        is_costly = runner.setups(protocol, {"first": null_space.base})["first"].is_costly
        usual = math.ceil((FEWER_FALSE_CLAIMS if is_costly else FALSE_CLAIMS) / alpha)
        self.alpha = alpha
        self.effort = read_effort(trials, usual)
        self.nulls = all_nulls(null_spaces(thresholds.protocol), between, is_costly)
        self.trends = TimeTrends(dict(self.nulls), drift)
        self.steady_z = math.inf  # the threshold that the nulls need without those
        self.worst, self.costs_nothing = "", True  # once a threshold is confirmed
        self.own: dict[str, str] = {}  # the names of the protocol's own nulls, by their labels
        for name, scenario in protocol.scenarios.items():
            truths = protocol.truths(scenario)
            is_doubtful = has_doubtful_null(protocol, truths) or bool(
                protocol.multiple_test and has_doubtful_hypothesis(protocol, truths)
            )
            if name != WORST_NULL and not (is_doubtful or is_alternative(protocol, scenario)):
                label = f"scenario {name}"
                self.nulls[label], self.own[label] = NullScenario(label, math.nan, scenario), name
        self.tiles = ErrorBound.of(null_space, null_space.span(between)) if bound else None
        self.at_points = {
            f"point {number}": NullScenario(
                BETWEEN_POINTS,
                null_space.nuisance(level),
                null_space.at(level, [0.0] * len(protocol.arms)),
            )
            for number, level in enumerate(self.tiles.points if self.tiles else ())
        }
        scenarios = {name: null.scenario for name, null in self.nulls.items()}
        self.search = Search(thresholds, scenarios, alpha, self.effort, runner, stage)

    def find(self, z: float | None = None) -> float:
        self.steady_z = z = self._with_bound(self.search.find(z))

        def errors_of(nulls: dict[str, NullScenario]) -> dict[str, float]:
            self._add(nulls)
            found = self.search.sample(z, nulls, SCREENING, "drifting")
            return {name: tally.error for name, tally in found.items()}

        if not self.trends.screened(self.search.expected(z), errors_of):
            return z
        worst = self.search.worst(z, 2 * FINALISTS)
        drifting = [name for name in worst if name in self.trends]
        return max(z, self.search.refine(z, drifting, "refining with drift")) if drifting else z

    def find_among(self, z: float, names: list[str]) -> float:
        """Roughly, from the worst nulls of a design that is nearly the same."""
        self._add({name: self.trends[name] for name in names if name in self.trends})
        return self.search.find(z, [name for name in names if name in self.nulls])

    def _add(self, nulls: Mapping[str, NullScenario]) -> None:
        self.nulls |= nulls
        self.search.nulls |= {name: null.scenario for name, null in nulls.items()}

    def _with_bound(self, z: float) -> float:
        if self.tiles is None:
            return z
        # Every point has to pass, so the aim lies lower than it would for one.
        allowed, search = self.tiles.allowed(self.alpha), self.search
        points = list(self.at_points.items())[:: max(len(self.at_points) // 20, 1)]
        scenarios = {name: null.scenario for name, null in points}
        at_points = Search(
            search.thresholds, scenarios, allowed, self.effort // 4, search.runner, "points"
        )
        return max(z, at_points.find(z))

    def confirmed(self, z: float, recipe: Recipe) -> "Calibration":
        import pandas as pd

        search, nulls = self.search, self.nulls | self.at_points
        search.nulls = {name: null.scenario for name, null in nulls.items()}
        allowed = self.tiles.allowed(self.alpha) if self.tiles else self.alpha
        for_points = dict.fromkeys(self.at_points, (self.effort // 2, allowed))
        is_steady = z <= self.steady_z
        z, found, attempts = search.confirm(z, for_points, self.own)
        protocol = search.thresholds.at(z)
        ranked = sorted(self.nulls, key=lambda name: found[name].error, reverse=True)
        followed: dict[str, FalseClaims] = {}
        if protocol not in least_favorable(protocol):
            counts = dict.fromkeys(ranked[:FINALISTS], self.effort // 4)
            counts[ranked[0]] = found[ranked[0]].trials
            followed = search.measure(z, counts, "with futility", is_strict=False)
        rows = [
            {
                "pattern": nulls[name].labeled_pattern,
                "nuisance": nulls[name].nuisance,
                "trials": found[name].trials,
                "error": found[name].error,
                "mcse": found[name].mcse,
                "upper": found[name].upper,
                "with_futility": followed[name].error if name in followed else math.nan,
                "with_futility_mcse": followed[name].mcse if name in followed else math.nan,
            }
            for name in [*ranked, *self.at_points]
        ]
        table = pd.DataFrame(rows).assign(bound=np.nan)
        if protocol.endpoints:
            table["endpoint"] = [nulls[name].endpoint for name in ranked]
        if self.tiles:
            points = table["pattern"] == BETWEEN_POINTS
            table.loc[points, "bound"] = self.tiles.bounds(table["upper"][points].to_numpy())
        scenarios = {**protocol.scenarios, WORST_NULL: nulls[ranked[0]].scenario}
        protocol, worst = protocol.replace(scenarios=scenarios), found[ranked[0]]
        self.worst, self.costs_nothing = (
            ranked[0],
            is_steady and not (attempts > 1 and ranked[0] in self.trends),
        )
        runs = {self.own[n]: run for n, run in search.last_runs.items() if n in self.own}
        return Calibration(
            *(protocol, recipe, self.alpha, self.trends.sds, attempts, table),
            {CALIBRATED: Alternative(protocol, Metric(worst.error, worst.mcse), None)},
            {**runs, WORST_NULL: search.last_runs[ranked[0]]},
        )

    def powers_of(self, protocol: Protocol, like: Powers | None = None) -> Powers | None:
        """Under the scenario of another's, or else under the first that has a superior arm."""
        own = (pair for pair in protocol.scenarios.items() if is_alternative(protocol, pair[1]))
        pair = (like.name, like.scenario) if like else next(own, None)
        if pair is None:
            return None
        runner, trials = self.search.runner, math.ceil(SHOWING * self.effort)
        return Powers.measured(runner, protocol, *pair, trials).analyzed(runner, protocol)

    def with_alternatives(self, found: "Calibration", powers: Powers | None) -> "Calibration":
        """`found` is what `confirmed` gave, and `powers` are its own."""
        others: dict[str, Protocol | None] = {}
        if self.trends.sds:
            steady = None if self.costs_nothing else self.search.thresholds.at(self.steady_z)
            spending = alternatives.with_spending_test(found.protocol, self.alpha)
            others = {WITHOUT_DRIFT: steady, SPENDING: spending}
        rows = {CALIBRATED: found._alternatives[CALIBRATED]._replace(powers=powers)}
        for name, protocol in others.items():
            if protocol:
                trials = {self.worst: math.ceil(SHOWING * self.effort)}
                tally = self.search.measure_design(protocol, trials, name)[self.worst]
                own = powers and self.powers_of(protocol, powers)
                rows[name] = Alternative(protocol, Metric(tally.error, tally.mcse), own)
        runs = {**found.runs, powers.name: powers.run} if powers else found.runs
        return replace(found, _alternatives=rows, _runs=runs)


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Study):
    """Thresholds that control the type I error, with the evidence for that. `calibrate` returns it.

    Attributes
    ----------
    protocol : Protocol
        The calibrated design. Its scenarios are as before, with "worst_null" added.
    alpha : float
        The type I error that was to be controlled.
    drift : float
        The time trend that it allows for, in standard deviations of an outcome.
    attempts : int
        The number of confirmations that it took.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("non_inferiority")
    >>> found = at.calibrate(protocol, 0.05, between=[0.7, 0.8], trials=2000, seed=1)
    >>> len(found.thresholds), "worst_null" in found.protocol.scenarios
    (3, True)
    """

    alpha: float
    drift: float
    attempts: int
    _table: "pd.DataFrame"
    _alternatives: Mapping[str, Alternative]
    _runs: Mapping[str, ScenarioRun]

    name, title = "calibration", "Calibration"
    caption = "The nulls with the highest type I error, in the confirming trials."

    @property
    def table(self) -> "pd.DataFrame":
        """The type I error in each null scenario, with the least favorable first.

        Returns
        -------
        pandas.DataFrame
            With its `pattern`, the control's mean as `nuisance`, `trials`, `error`, `mcse`, the
            `upper` confidence limit, and the error `with_futility` followed. With several
            endpoints, `endpoint` is that of the `nuisance`.
        """
        return self._table.copy()

    @property
    def alternatives(self) -> "pd.DataFrame":
        """The calibrated design's power, beside that without drift and that of a spending test.

        Power is under the first scenario in which an arm is superior. The rows for the two others
        are there if the calibration allowed for drift, and each is another design that is possible.

        Returns
        -------
        pandas.DataFrame
            A row for each `design`, with its last `threshold`, its `error` in the least favorable
            null, `power`, `power_reported`, `share_unconfirmed` and `mean_size`.
        """
        import pandas as pd

        return pd.DataFrame({"design": n, **a.to_row()} for n, a in self._alternatives.items())

    @property
    def runs(self) -> Mapping[str, ScenarioRun]:
        return self._runs

    @property
    def thresholds(self) -> list[float | None]:
        """The superiority threshold at each look. Of several rules, it is the primary endpoint's.

        Returns
        -------
        list
            With None where the rule is off.
        """
        return self.protocol.thresholds(Thresholds(self.protocol, "protocol").rule)

    @property
    def thresholds_by_rule(self) -> dict[str, list[float | None]]:
        """The same for each part of a co-primary or a combined superiority rule.

        Returns
        -------
        dict of str to list
            By names such as "superiority (pain)".
        """
        rules = self.protocol.decisions.named_rules.items()
        return {n: self.protocol.thresholds(r) for n, r in rules if isinstance(r, Superiority)}

    @property
    def error(self) -> float:
        """The estimated type I error in the least favorable null scenario.

        Returns
        -------
        float
        """
        return float(self._table["error"].iloc[0])

    @property
    def upper(self) -> float:
        """The largest upper confidence limit of the type I error.

        Returns
        -------
        float
        """
        return float(self._table["upper"].max())

    @property
    def bound(self) -> float | None:
        """The bound on the type I error at any rate that all arms have in common.

        Returns
        -------
        float or None
            None unless `bound` was asked for.
        """
        return None if self._table["bound"].isna().all() else float(self._table["bound"].max())

    def findings(self) -> dict[str, Any]:
        names = ("alpha", "drift", "thresholds", "error", "upper", "bound", "attempts")
        found = {name: getattr(self, name) for name in names}
        if not self.protocol.decisions.has_plain_superiority:
            found["thresholds_by_rule"] = self.thresholds_by_rule
        return {**found, "alternatives": self.alternatives.to_dict("records")}

    def further_tables(self) -> Iterator[tuple[str, "pd.DataFrame", Table]]:
        if len(self._alternatives) > 1:
            yield "alternatives", self.alternatives, alternatives.shown(self._alternatives)

    def about_drift(self) -> list[str]:
        """What it allows for, and what that costs."""
        if not self.drift:
            risk = "Drift was turned off. Under this allocation, a time trend can raise the error."
            return [risk] if self.protocol.allocation.adaptive else []
        allowed = (
            f"The nulls include a rising and a falling drift of {self.drift:g} standard deviations "
            "of an outcome. A larger one can raise the error further."
        )
        return [allowed, *alternatives.sentences(self._alternatives)]

    def _condition(self) -> str:
        protocol = self.protocol
        if protocol.decisions.has_plain_superiority:
            rule = Thresholds(protocol, "protocol").rule
            return f"its probability is {rule.describe_thresholds()}"
        claim = protocol.decisions.criterion(Superiority)
        assert claim is not None
        return protocol.rule_prose.condition(claim)

    def _about_the_endpoints(self) -> Iterator[str]:
        protocol = self.protocol
        if protocol.endpoints:
            yield (
                "Each endpoint of the claim was null in turn, with the others that the design "
                "reads at their least favorable."
            )
        if surrogates(protocol):
            yield "The nulls include a benefit on the early outcomes that the final one lacks."
        if test := protocol.multiple_test:
            yield (
                "The error counts every hypothesis of the testing order. Where the claims are "
                f"true, that order controls it by itself, at a one-sided {test.procedure.alpha:g}."
            )

    def _about_the_reported_level(self) -> Iterator[str]:
        """If it is not this α."""
        two_sided = 1 - self.protocol.analysis.level
        if not self.protocol.against_control:
            if not math.isclose(two_sided, self.alpha):
                yield (
                    "For the claim that an arm is best, the reported test has a level of "
                    f"{two_sided:.6g}, as either of two equal arms may be shown to lead."
                )
        elif not math.isclose(two_sided / 2, self.alpha):
            yield (
                f"The reported test has a one-sided level of {two_sided / 2:.6g}. To give it this "
                f"α, set level = {1 - 2 * self.alpha:.6g} in [analysis]."
            )

    @property
    def nuisance_name(self) -> str:
        """The quantity in the column `nuisance`, such as the event rate or the median time."""
        return scenario_builder(self.protocol).nuisance_name

    def sentences(self) -> list[str]:
        protocol, table = self.protocol, self._table[self._table["pattern"] != BETWEEN_POINTS]
        own = table[table["endpoint"] == PRIMARY_ENDPOINT] if protocol.endpoints else table
        worst, low, high = table.iloc[0], own["nuisance"].min(), own["nuisance"].max()
        quantity = self.nuisance_name
        whose = "the control's" if protocol.is_control.any() else "an arm's"
        span = f", with {whose} {quantity} from {low:.3g} to {high:.3g}" if low < high else ""
        powers, again = self._alternatives[CALIBRATED].powers, ""
        if self.attempts > 1:
            again = f" That took {self.attempts} attempts, each stricter than the last."
        said = [
            f"To control the type I error at {self.alpha:g}, an arm is "
            f"{protocol.in_words('superior')} when {self._condition()}. The worst null then has "
            f"an error of {probability(self.error)}, and no {percent(CONFIDENCE)} upper limit is "
            f"above {probability(self.upper)}.",
            f"The threshold was searched for under {counted(len(table), 'null')}{span}, and "
            f"confirmed on new trials.{again} The error is one-sided and familywise. Monte Carlo "
            "standard errors are in parentheses.",
        ]
        if powers:
            said.append(
                f'Under "{powers.name}", the {powers.measure} is {in_prose(powers.rule)}. '
                f"{powers.about_the_reported_test()}".rstrip()
            )
        said.extend(self._about_the_endpoints())
        said.extend(self._about_the_reported_level())
        loose = non_binding_rules(protocol).capitalize()
        if len(least_favorable(protocol)) > 1:
            said.append(
                f"{loose} does not bind, and following it lets more arms open. So each error is "
                "the larger of those with the rule off and on."
            )
        if not math.isnan(worst.with_futility):
            said.append(
                f"{loose} does not bind, so it was off. If it is followed, the worst null's error "
                f"is {with_error(worst.with_futility, worst.with_futility_mcse)}."
            )
        if not protocol.against_control and (inferiority := protocol.decisions.rule(Inferiority)):
            said.append(f"An arm is now dropped as inferior {inferiority.describe_thresholds()}.")
        if self.bound is not None:
            said.append(
                f"At any rate in that range that all arms share, simulated or not, the error is at "
                f"most {probability(self.bound)}, with {percent(CONFIDENCE)} confidence. Partial "
                f"nulls{' and drift' if self.drift else ''} were checked only where they were "
                "simulated."
            )
        return [*said, *self.about_drift()]

    def shown(self) -> Table:
        table = self._table[self._table["pattern"] != BETWEEN_POINTS].head(SHOWN)
        rows = [
            [
                row.pattern,
                "–" if math.isnan(row.nuisance) else f"{row.nuisance:.3g}",
                f"{row.trials:,}",
                with_error(row.error, row.mcse),
                probability(row.upper),
                with_error(row.with_futility, row.with_futility_mcse),
            ]
            for row in table.itertuples()
        ]
        followed = f"With {non_binding_rules(self.protocol)}"
        columns = ["Null", "Baseline", "Trials", "Type I error", "Upper limit", followed]
        count = len(columns) - bool(table["with_futility"].isna().all())
        return Table(columns[:count], [row[:count] for row in rows])
