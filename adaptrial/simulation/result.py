"""The result of `simulate`."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field

from adaptrial.base.display import Result, as_json, versions
from adaptrial.base.document import Printed
from adaptrial.base.errors import InputError
from adaptrial.base.files import check_output
from adaptrial.base.prose import suggestion
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import FrozenMap, Whole, inside, parse
from adaptrial.decisions.status import REASONS, STATUSES
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation import batch, printing
from adaptrial.simulation.characteristics.accuracy import (
    Estimand,
    Request,
    by_target,
    has_subsample,
)
from adaptrial.simulation.characteristics.hypotheses import HypothesisPower
from adaptrial.simulation.characteristics.metrics import Characteristics, Metric
from adaptrial.simulation.characteristics.plateau import add_plateau_metrics
from adaptrial.simulation.characteristics.records import TrialRecords
from adaptrial.simulation.characteristics.regret import regret_curve, regret_metrics
from adaptrial.simulation.characteristics.running_moments import RunningMoments
from adaptrial.simulation.confirmation import REPORTED_METRICS, Confirmation, confirmation_of
from adaptrial.simulation.workers import ScenarioRun, check_versions

if TYPE_CHECKING:
    import pandas as pd

    from adaptrial.simulation.evaluation.result import DesignEvaluation


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Result):
    """A design's simulated operating characteristics, with a record of every trial.

    `simulate` returns it.

    Attributes
    ----------
    protocol : Protocol
        The design.
    scenarios : mapping of str to Scenario
        Those that were simulated.
    trials : int
        The number of trials for each scenario.
    seed : int
        With which `simulate` gives the same trials again.
    versions : mapping of str to str
        Of the software.

    Examples
    --------
    >>> import adaptrial as at
    >>> simulation = at.simulate(at.ready_protocol("starter"), "null", trials=100, seed=1)
    >>> list(simulation.summary())
    ['scenario', 'arm', 'figure', 'value', 'mcse']
    >>> len(simulation.extend(200).per_trial())
    200
    """

    protocol: Protocol
    scenarios: Mapping[str, Scenario]
    trials: int
    seed: int
    setups: Mapping[str, SimulationSetup]
    _runs: Mapping[str, ScenarioRun]
    _request: Request | None
    _method: str | None  # the approximation that was asked for
    versions: Mapping[str, str] = field(default_factory=versions)
    _confirm: int | None = None  # the trials that were asked for, to measure the reported test

    def __post_init__(self) -> None:
        object.__setattr__(self, "scenarios", FrozenMap(self.scenarios))

    @classmethod
    def load(cls, path: str | PathLike[str], *, model: Callable[..., Any] | None = None) -> Self:
        """Open a simulation that was saved.

        Parameters
        ----------
        path : str or path
            A Parquet file from `save`, or from `simulate(save=...)`.
        model : callable, optional
            The protocol's own PyMC model or allocation rule, if it has one.

        Returns
        -------
        Simulation
        """
        from adaptrial.simulation.saved import Saved

        saved = Saved.read(Path(path), model)
        if any(own.done < saved.trials for own in saved.runs.values()):
            raise InputError(f"{path}: is not finished. To go on, simulate again with this file.")
        protocol, method = saved.protocol, saved.approximation
        setups = batch.scenario_setups(protocol, protocol.scenarios, method)
        parts = saved.trials, saved.seed, setups, saved.runs, saved.request, method
        return cls(protocol, protocol.scenarios, *parts, saved.versions)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a Parquet file, which `load` opens and `simulate` can go on from.

        Parameters
        ----------
        path : str or path
            The file, which ends in .parquet.
        overwrite : bool, default False
            Whether to replace a file that exists.
        """
        from adaptrial.simulation.saved import Saved

        check_output(Path(path), [".parquet"], [], overwrite)
        protocol = self.protocol.replace(scenarios=self.scenarios)
        settings = self.trials, self.seed, self._request, self._method, self.versions
        Saved(protocol, *settings, self._runs).write(Path(path))

    def extend(
        self,
        trials: int | None = None,
        *,
        precision: float | None = None,
        workers: int | None = None,
        executor: Any = None,
        progress: bool = True,
    ) -> "Simulation":
        """Simulate more trials. The result equals that of one run of as many.

        Parameters
        ----------
        trials : int, optional
            The number for each scenario, in all. By default as many as there are.
        precision : float, optional
            Trials are added until no probability has a larger Monte Carlo standard error.
        workers : int, optional
            As for `simulate`.
        executor : concurrent.futures.Executor or distributed.Client, optional
            As for `simulate`.
        progress : bool, default True
            Whether to show a progress bar.

        Returns
        -------
        Simulation
        """
        from adaptrial.simulation.runner import extend, read_trials, read_worker_pool

        trials = read_trials(
            self.trials if trials is None else trials, self.protocol, self.scenarios
        )
        return extend(self, trials, precision, read_worker_pool(workers, executor), None, progress)

    @property
    def precision(self) -> float:
        """The largest Monte Carlo standard error of any probability.

        Returns
        -------
        float
        """
        found = self._characteristics.values()
        tables = [table for each in found for table in (each.trial, *each.arms, *each.looks)]
        return max(
            f.mcse
            for t in tables
            for name, f in t.items()
            if name.startswith(("p_", "power")) and not math.isnan(f.value)
        )

    @cached_property
    def recipe(self) -> Recipe:
        request = self._request
        return recipe_of(
            "simulate",
            self.protocol,
            self.scenarios,
            trials=self.trials,
            seed=self.seed,
            estimators=request and list(request.methods),
            resimulate=request and request.resimulate,
            confirm=self._confirm,
            approximation=self._method,
        )

    @property
    def records(self) -> Mapping[str, TrialRecords]:
        return {name: own.records for name, own in self._runs.items()}

    @cached_property
    def _sums(self) -> Mapping[str, RunningMoments]:
        return {name: own.sums for name, own in self._runs.items()}

    @property
    def fingerprint(self) -> str:
        """That of the protocol.

        Returns
        -------
        str
        """
        return self.protocol.fingerprint

    @property
    def approximation(self) -> str:
        """How the posteriors were computed: "exact", "laplace" and so on.

        With several endpoints it is the first method that is not exact, if any is not.

        Returns
        -------
        str
        """
        setups = next(iter(self.setups.values())).by_endpoint.values()
        methods = (each.inference.method for each in setups)
        return next((method for method in methods if method != "exact"), "exact")

    @property
    def estimators(self) -> tuple[str, ...]:
        """The estimators whose bias and coverage were simulated."""
        return tuple(self._request.methods) if self._request else ()

    def summary(self) -> "pd.DataFrame":
        """Every operating characteristic, with its Monte Carlo standard error.

        Returns
        -------
        pandas.DataFrame
            With `scenario`, `arm`, `figure` (the metric's name), `value` and `mcse`. `arm` is empty
            for a metric of the whole trial, such as `p_false_superiority` (the type I error),
            `power_any` or `mean_size`. `power_reported` is the power of the reported test, and
            `share_unconfirmed` the proportion of wins that it does not confirm.
        """
        rows = [
            (name, arm, metric, *value)
            for name, found in self._characteristics.items()
            for arm, metrics in [(None, self._of_trial(name)), *self._named(found)]
            for metric, value in metrics.items()
        ]
        return _frame(rows, columns=["scenario", "arm", "figure", "value", "mcse"])

    def by_look(self) -> "pd.DataFrame":
        """The probability of stopping at each look for each reason, and of having stopped by then.

        Returns
        -------
        pandas.DataFrame
            With `scenario`, `look`, the look's planned counts, `figure`, `value` and `mcse`.
        """
        rows = [
            (name, look + 1, *self.protocol.schedule.counts(look), metric, *value)
            for name, found in self._characteristics.items()
            for look, metrics in enumerate(found.looks)
            for metric, value in metrics.items()
        ]
        columns = ["scenario", "look", "outcomes", "randomized", "figure", "value", "mcse"]
        frame, by = _frame(rows, columns=columns), self.protocol.schedule.by
        if by == "time":
            return frame.rename(columns={"outcomes": "time"}).drop(columns="randomized")
        follow_up = self.protocol.outcome.follow_up
        frame = frame.rename(columns={"outcomes": follow_up.unit})
        # A count that differs from trial to trial is left out.
        if follow_up.outlasts(by):
            return frame.drop(columns=follow_up.unit)
        return frame.drop(columns="randomized") if by == "events" else frame

    def hypotheses(self) -> "pd.DataFrame":
        """Each hypothesis's probability of rejection, under a testing order or co-primary tests.

        `summary` has `p_familywise_error`, `power_any_hypothesis` and `power_all_hypotheses`.

        Returns
        -------
        pandas.DataFrame
            With `scenario`, `endpoint`, `arm`, `p_rejected` and its `mcse`, `p_true_null`, which
            is 0 or 1 unless the truth is drawn, and the tuple `endpoints`. Co-primary endpoints
            have one row, such as "outcome and function", for their joint null hypothesis. That is
            true if the null hypothesis of any one of them is.
        """
        rows = [(name, *row) for name in self.scenarios for row in self.hypothesis_rows(name)]
        return _frame(rows, columns=["scenario", *HypothesisPower._fields])

    def hypothesis_rows(self, scenario: str) -> Iterator[HypothesisPower]:
        test, is_null = self.protocol.multiple_test, self.records[scenario].is_true_null
        for place, hypothesis in enumerate(test.hypotheses if test else ()):
            arm, share = self.protocol.arm_names[hypothesis.arm], float(is_null[:, place].mean())
            metrics = self._characteristics[scenario].arms[hypothesis.arm]
            names = hypothesis.endpoints
            power = metrics[f"p_rejected_{names[0]}"]
            yield HypothesisPower(" and ".join(names), arm, *power, share, names)

    def estimates(self) -> "pd.DataFrame":
        """Each estimator's bias, root mean squared error, coverage and interval width.

        The simulation must have had `estimators`. For a ratio, all but the coverage are on the log
        scale.

        Returns
        -------
        pandas.DataFrame
            With `scenario`, `method`, `arm`, `versus`, `scale`, `figure`, `value`, `mcse` and
            `endpoint`.
        """
        if self._request is None:
            raise InputError("estimators: none were simulated. Pass estimators=True to simulate.")
        rows = [
            (name, *target, metric, *value)
            for name in self.scenarios
            for target, metrics in self._estimates(name)
            for metric, value in metrics.items()
        ]
        frame = _frame(rows, columns=["scenario", *Estimand._fields, "figure", "value", "mcse"])
        return frame[[*frame.columns.drop("endpoint"), "endpoint"]]

    def regret(self) -> "pd.DataFrame":
        """The expected cumulative regret, as participants enter.

        Regret is the sum, over participants, of the best arm's true mean minus that of their own
        arm.

        Returns
        -------
        pandas.DataFrame
            With `scenario`, `randomized`, `regret`, its `mcse`, a 95% band for Monte Carlo error
            from `lower` to `upper`, and the asymptotic lower bound `lai_robbins`.

        References
        ----------
        - Lai, T. L. and Robbins, H. (1985). Asymptotically efficient adaptive allocation rules.
          *Advances in Applied Mathematics*.
        """
        import pandas as pd

        frames = [
            _frame({"scenario": name, **regret_curve(self.setups[name], self._sums[name])})
            for name in self.scenarios
        ]
        return pd.concat(frames, ignore_index=True)

    def metric(self, name: str) -> dict[str, float]:
        """One operating characteristic of the whole trial, by scenario.

        Parameters
        ----------
        name : str
            As in `summary`, such as "power_any".

        Returns
        -------
        dict of str to float
            It leaves out the scenarios that have no such metric, as a null scenario has no power.
        """
        by_scenario = {
            scenario: self._of_trial(scenario) if name in REPORTED_METRICS else found.trial
            for scenario, found in self._characteristics.items()
        }
        return {s: metrics[name].value for s, metrics in by_scenario.items() if name in metrics}

    def confirmation(self, scenario: str) -> Confirmation:
        """How the reported test stands to the stopping rule. It is measured on first use."""
        own = self._runs[scenario], self.setups[scenario], scenario
        return confirmation_of(*own, self.seed, self._confirm)

    def _of_trial(self, scenario: str) -> dict[str, Metric]:
        metrics = self._characteristics[scenario].trial
        if "power_any" not in metrics:
            return metrics
        return metrics | self.confirmation(scenario).metrics(metrics["power_any"])

    def trials_of(self, scenario: str) -> int:
        """It differs from `trials` only after `with_runs`."""
        return self._runs[scenario].done

    def with_runs(self, runs: Mapping[str, ScenarioRun]) -> "Simulation":
        """For a report: with other trials of some scenarios, of which only metrics may be read."""
        return replace(self, _runs={name: runs.get(name, own) for name, own in self._runs.items()})

    def evaluate(self) -> "DesignEvaluation":
        """Set the design beside a fixed design, and measure its estimators' bias and coverage.

        The first call runs a few more simulations, from the same seed. The design report shows the
        result.

        Returns
        -------
        DesignEvaluation
        """
        return self._evaluation

    @cached_property
    def _evaluation(self) -> "DesignEvaluation":
        from adaptrial.simulation.evaluation.runs import evaluate

        return evaluate(self)

    def per_trial(self) -> "pd.DataFrame":
        """A row for each simulated trial.

        Returns
        -------
        pandas.DataFrame
            With its `decision`, `look`, `size`, `winner`, `selected` arm, `success` and
            `false_superiority`, and each arm's size, status and total on each endpoint. Under
            `ExpectedSuccess`, `enrollment_stop` is the look that stopped enrollment, or 0.
        """
        import pandas as pd

        frames = [_frame(dict(self._columns(name))) for name in self.scenarios]
        return pd.concat(frames, ignore_index=True)

    def trial_data(self, scenario: str, trial: int) -> "pd.DataFrame":
        """One simulated trial's participants, as a data file for `interim` and `analyze`.

        Parameters
        ----------
        scenario : str
            The scenario's name.
        trial : int
            Which trial, counted from 0.

        Returns
        -------
        pandas.DataFrame
            A row for each participant, with their arm, outcome and allocation probabilities.
            With several endpoints, `withdrawn` marks any who were lost to follow-up on one.
        """
        from adaptrial.simulation.trial_data import trial_data_of

        if scenario not in self.scenarios:
            hint = suggestion(scenario, self.scenarios)
            raise InputError(f"scenario: {scenario!r} was not simulated. {hint}")
        trial = inside("trial", parse, Annotated[Whole, Field(lt=self.trials)], trial)
        check_versions(self.versions, "its trials cannot be drawn again with", "Simulate anew.")
        setup = self.setups[scenario]
        number, row = divmod(trial, batch.batch_size(setup))
        return trial_data_of(batch.TrialBatch(setup, scenario, self.seed, number), row)

    def to_dict(self) -> dict[str, Any]:
        def plain(metrics: dict[str, Metric]) -> dict[str, Any]:
            return {name: metric._asdict() for name, metric in metrics.items()}

        scenarios = {
            name: {
                "scenario": self.scenarios[name].to_table(),
                **plain(self._of_trial(name)),
                "arms": {arm: plain(metrics) for arm, metrics in self._named(found)},
                "looks": [{"look": i + 1, **plain(look)} for i, look in enumerate(found.looks)],
                "regret_curve": self._curve(name),
                "estimates": [{**t._asdict(), **plain(f)} for t, f in self._estimates(name)],
            }
            for name, found in self._characteristics.items()
        }
        return as_json(
            {
                "protocol": self.protocol.name,
                "fingerprint": self.fingerprint,
                "seed": self.seed,
                "trials": self.trials,
                "approximation": self.approximation,
                "resimulated_trials": self.resimulated_trials,
                "scenarios": scenarios,
                "versions": dict(self.versions),
            }
        )

    def elements(self) -> list[Printed]:
        elements = list(printing.heading(self))
        for name, found in self._characteristics.items():
            elements += printing.scenario(self, name, replace(found, trial=self._of_trial(name)))
            if self._request:
                elements += printing.estimates(
                    self.protocol, self._estimates(name), self.resimulated_trials
                )
        return elements

    def _curve(self, scenario: str) -> list[dict[str, float]]:
        columns = regret_curve(self.setups[scenario], self._sums[scenario])
        return [
            dict(zip(columns, row, strict=True))
            for row in np.transpose([*columns.values()]).tolist()
        ]

    @property
    def resimulated_trials(self) -> int:
        corrected = any(has_subsample(sums) for sums in self._sums.values())
        return min(self._request.resimulate, self.trials) if self._request and corrected else 0

    def _estimates(self, scenario: str) -> list[tuple[Estimand, dict[str, Metric]]]:
        return [
            row
            for endpoint in self.protocol.endpoint_names
            for method in self.estimators
            for row in by_target(self.protocol, self._sums[scenario], method, endpoint)
        ]

    @cached_property
    def _characteristics(self) -> Mapping[str, Characteristics]:
        found = {name: Characteristics.of(self.setups[name], r) for name, r in self.records.items()}
        for name, each in found.items():
            each.trial.update(regret_metrics(self._sums[name]))
            add_plateau_metrics(each, self._sums[name])
        return FrozenMap(found)

    def _named(self, found: Characteristics) -> list[tuple[str, dict[str, Metric]]]:
        return list(zip(self.protocol.arm_names, found.arms, strict=True))

    def _columns(self, scenario: str) -> Iterator[tuple[str, Any]]:
        from pandas import Categorical

        records, arms = self.records[scenario], list(self.protocol.arm_names)
        code = np.full(self.trials, list(self.scenarios).index(scenario))
        yield "scenario", Categorical.from_codes(code, list(self.scenarios))
        yield "trial", np.arange(self.trials)
        yield "decision", Categorical.from_codes(records.reason, REASONS)
        yield "look", records.look
        if self.protocol.decisions.expected_success:
            yield "enrollment_stop", records.enrollment_stop[:, 0]
        yield "size", records.size.sum(axis=1)
        yield "total_outcome", records.total.sum(axis=1)
        if any(setup.accrual for setup in self.setups.values()):
            yield "duration", records.duration
        for name, marked in (("winner", records.winner), ("selected", records.selected)):
            codes = np.where(marked.any(axis=1), marked.argmax(axis=1), -1)
            yield name, Categorical.from_codes(codes, arms)
        yield "success", records.superior.any(axis=1)
        yield "false_superiority", records.false_superiority
        for index, arm in enumerate(arms):
            yield f"size_{arm}", records.size[:, index]
            yield f"total_outcome_{arm}", records.total[:, index]
            yield f"status_{arm}", Categorical.from_codes(records.status[:, index], STATUSES)
            yield f"superior_{arm}", records.superior[:, index]
        if test := self.protocol.multiple_test:
            for hypothesis, look in zip(test.hypotheses, records.rejected_at.T, strict=True):
                yield f"rejected_at_{hypothesis.endpoints[0]}_{arms[hypothesis.arm]}", look
        for name, totals, _ in records.by_further_endpoint(self.protocol):
            yield from zip((f"total_{name}_{arm}" for arm in arms), totals.T, strict=True)


def recipe_of(
    function: str, protocol: Protocol, scenarios: Mapping[str, Scenario], **options: object
) -> Recipe:
    """Its protocol holds the scenarios."""
    whole = protocol.replace(scenarios={**protocol.scenarios, **scenarios})
    is_all = list(scenarios) == list(whole.scenarios)
    return Recipe(function, whole, {"scenarios": None if is_all else list(scenarios), **options})


def _frame(data: Any, **options: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(data, **options)
