"""The result of `simulate`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from adaptrial.base.display import Block, Result, as_json, versions
from adaptrial.base.errors import InputError
from adaptrial.base.prose import suggestion
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import Count, FrozenMap, inside, parse
from adaptrial.decisions.standing import REASONS, STATUSES
from adaptrial.engine.plan import Plan
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation import block, printing
from adaptrial.simulation.accuracy import Request, Sums, Target, by_target
from adaptrial.simulation.figures import Characteristics, Figure
from adaptrial.simulation.tally import TrialRecords, truly_superior

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Result):
    """Operating characteristics of a protocol, with a record of every simulated trial."""

    protocol: Protocol
    scenarios: Mapping[str, Scenario]
    trials: int
    seed: int
    _plans: Mapping[str, Plan]
    _records: Mapping[str, TrialRecords]
    _request: Request | None
    _accuracy: Mapping[str, Sums]
    recipe: Recipe
    versions: Mapping[str, str] = field(default_factory=versions)

    @property
    def fingerprint(self) -> str:
        return self.protocol.fingerprint

    @property
    def approximation(self) -> str:
        """How the posteriors were computed: "exact", "laplace" and so on."""
        return next(iter(self._plans.values())).inference.method

    def summary(self) -> "pd.DataFrame":
        """Every figure and its Monte Carlo error. `arm` is empty for the trial as a whole."""
        rows = [
            (name, arm, figure, *value)
            for name, found in self._characteristics.items()
            for arm, figures in [(None, found.trial), *self._named(found)]
            for figure, value in figures.items()
        ]
        return _frame(rows, columns=["scenario", "arm", "figure", "value", "mcse"])

    def by_look(self) -> "pd.DataFrame":
        """The chance of ending at each look for each reason, and of having ended by then."""
        rows = [
            (name, look + 1, *self.protocol.schedule.counts(look), figure, *value)
            for name, found in self._characteristics.items()
            for look, figures in enumerate(found.looks)
            for figure, value in figures.items()
        ]
        columns = ["scenario", "look", "outcomes", "randomized", "figure", "value", "mcse"]
        frame, by = _frame(rows, columns=columns), self.protocol.schedule.by
        if not self.protocol.outcome.in_calendar:
            return frame
        # The count that does not set the looks differs from trial to trial.
        return frame.rename(columns={"outcomes": "events"}).drop(
            columns="randomized" if by == "events" else "events"
        )

    def estimates(self) -> "pd.DataFrame":
        """Each estimator's bias, error, coverage and width, if `estimators` asked for them.

        For a ratio, the first two and the width are on the log scale.
        """
        if self._request is None:
            raise InputError("estimators: none were simulated. Pass estimators=True to simulate.")
        rows = [
            (name, *target, figure, *value)
            for name in self.scenarios
            for target, figures in self._estimates(name)
            for figure, value in figures.items()
        ]
        return _frame(rows, columns=["scenario", *Target._fields, "figure", "value", "mcse"])

    def per_trial(self) -> "pd.DataFrame":
        """One row for each simulated trial."""
        import pandas as pd

        frames = [_frame(dict(self._columns(name))) for name in self.scenarios]
        return pd.concat(frames, ignore_index=True)

    def trial_data(self, scenario: str, trial: int) -> "pd.DataFrame":
        """One trial's participants, as a data file with propensities. Trials count from 0."""
        from adaptrial.simulation.draw_out import draw_out

        if scenario not in self.scenarios:
            hint = suggestion(scenario, self.scenarios)
            raise InputError(f"scenario: {scenario!r} was not simulated. {hint}")
        trial = inside("trial", parse, Annotated[Count, Field(lt=self.trials)], trial)
        plan = self._plans[scenario]
        number, row = divmod(trial, block.block_size(plan))
        return draw_out(block.Block(plan, scenario, self.seed, number), row)

    def to_dict(self) -> dict[str, Any]:
        def plain(figures: dict[str, Figure]) -> dict[str, Any]:
            return {name: figure._asdict() for name, figure in figures.items()}

        scenarios = {
            name: {
                "scenario": self.scenarios[name].to_table(),
                **plain(found.trial),
                "arms": {arm: plain(figures) for arm, figures in self._named(found)},
                "looks": [{"look": i + 1, **plain(look)} for i, look in enumerate(found.looks)],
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
                "resimulated_trials": self._resimulated,
                "scenarios": scenarios,
                "versions": dict(self.versions),
            }
        )

    def blocks(self) -> list[Block]:
        blocks = list(printing.heading(self))
        for name, found in self._characteristics.items():
            blocks += printing.scenario(self, name, found)
            if self._request:
                blocks += printing.estimates(
                    self.protocol, self._estimates(name), self._resimulated
                )
        return blocks

    @property
    def _resimulated(self) -> int:
        corrected = any(sums.has_subsample for sums in self._accuracy.values())
        return self._request.resimulate if self._request and corrected else 0

    def _estimates(self, scenario: str) -> list[tuple[Target, dict[str, Figure]]]:
        methods = self._request.methods if self._request else ()
        return [
            row
            for method in methods
            for row in by_target(self.protocol, self._accuracy[scenario], method)
        ]

    @cached_property
    def _characteristics(self) -> Mapping[str, Characteristics]:
        protocol, found = self.protocol, {}
        for name, plan in self._plans.items():
            deserving, looks = truly_superior(protocol, plan.truth), len(protocol.schedule.looks)
            found[name] = Characteristics.of(self._records[name], deserving, looks)
        return FrozenMap(found)

    def _named(self, found: Characteristics) -> list[tuple[str, dict[str, Figure]]]:
        return list(zip(self.protocol.arm_names, found.arms, strict=True))

    def _columns(self, scenario: str) -> Iterator[tuple[str, Any]]:
        from pandas import Categorical

        records, arms = self._records[scenario], list(self.protocol.arm_names)
        code = np.full(self.trials, list(self.scenarios).index(scenario))
        yield "scenario", Categorical.from_codes(code, list(self.scenarios))
        yield "trial", np.arange(self.trials)
        yield "decision", Categorical.from_codes(records.reason, REASONS)
        yield "look", records.look
        yield "size", records.size.sum(axis=1)
        yield "total_outcome", records.total.sum(axis=1)
        if self.protocol.outcome.in_calendar:
            yield "duration", records.duration
        for name, marked in (("winner", records.winner), ("selected", records.selected)):
            codes = np.where(marked.any(axis=1), marked.argmax(axis=1), -1)
            yield name, Categorical.from_codes(codes, arms)
        yield "false_superiority", records.false_superiority
        for index, arm in enumerate(arms):
            yield f"size_{arm}", records.size[:, index]
            yield f"total_outcome_{arm}", records.total[:, index]
            yield f"status_{arm}", Categorical.from_codes(records.status[:, index], STATUSES)
            yield f"superior_{arm}", records.superior[:, index]


def _frame(data: Any, **options: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(data, **options)
