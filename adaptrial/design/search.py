"""Finding the threshold that controls the worst null's error, and confirming it afresh."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from adaptrial.base.errors import InputError
from adaptrial.design.null_space import least_favorable
from adaptrial.design.study import SimulationRunner, type_i_errors
from adaptrial.design.thresholds import Thresholds, moved, scaled
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.batch import batch_size
from adaptrial.simulation.workers import ScenarioRun

CONFIDENCE = 0.95
ROOM = 3.3  # standard errors below alpha at which an error passes the limit 19 times in 20
MOST_ROUNDS, FINALISTS = 8, 4
SCREENING, SHOWING = 1 / 20, 1 / 4  # of the effort: for a first sight; for a figure in a report


class FalseClaims(NamedTuple):
    claims: int  # that were false
    trials: int

    @property
    def error(self) -> float:
        return self.claims / self.trials

    @property
    def mcse(self) -> float:
        return math.sqrt(self.error * (1 - self.error) / self.trials)

    @property
    def upper(self) -> float:
        """Clopper and Pearson's one-sided limit."""
        from scipy.special import betaincinv

        if self.claims == self.trials:
            return 1.0
        return float(betaincinv(self.claims + 1, self.trials - self.claims, CONFIDENCE))


@dataclass
class Search:
    """`effort` is the most trials that a null gets in one run."""

    thresholds: Thresholds
    nulls: dict[str, Scenario]
    alpha: float
    effort: int
    runner: SimulationRunner
    stage: str = ""  # sets it apart from a study's other searches
    latest: dict[str, tuple[float, FalseClaims]] = field(default_factory=dict)  # with its z
    last_runs: Mapping[str, ScenarioRun] = field(default_factory=dict)

    @property
    def aim(self) -> float:
        """Far enough below alpha for the confirmation to pass."""
        return self.alpha / (1 + ROOM / math.sqrt(self.alpha * self.effort))

    def measure(
        self, z: float, trials: Mapping[str, int], stage: str, is_strict: bool = True
    ) -> dict[str, FalseClaims]:
        """With non-binding futility at its least favorable, if it `is_strict`."""
        return self.measure_design(self.thresholds.at(z), trials, stage, is_strict)

    def measure_design(
        self, protocol: Protocol, trials: Mapping[str, int], stage: str, is_strict: bool = True
    ) -> dict[str, FalseClaims]:
        designs = least_favorable(protocol) if is_strict else [protocol]
        found = [self._false_claims(design, trials, stage) for design in designs]
        return {
            name: max((each[name] for each in found), key=lambda tally: tally.error)
            for name in trials
        }

    def _false_claims(
        self, protocol: Protocol, trials: Mapping[str, int], stage: str
    ) -> dict[str, FalseClaims]:
        """Counts round up to whole batches."""
        scenarios = {name: self.nulls[name] for name in trials}
        batches = {
            n: min(batch_size(p), self.effort)
            for n, p in self.runner.setups(protocol, scenarios).items()
        }
        counts = {name: -(-trials[name] // batches[name]) * batches[name] for name in trials}
        self.last_runs = self.runner.runs(protocol, scenarios, counts, f"{self.stage} {stage}")
        return {
            name: FalseClaims(int(type_i_errors(run.records).sum()), counts[name])
            for name, run in self.last_runs.items()
        }

    def expected(self, z: float, reach: float = 0.0) -> dict[str, float]:
        """Each null's error at z, by its latest run, with so many standard errors added."""
        return {
            name: scaled(
                (tally.claims + 0.5 + reach * math.sqrt(tally.claims + 1)) / tally.trials, at, z
            )
            for name, (at, tally) in self.latest.items()
        }

    def worst(self, z: float, count: int) -> list[str]:
        errors = self.expected(z)
        return sorted(errors, key=errors.__getitem__, reverse=True)[:count]

    def sample(
        self, z: float, names: Collection[str], fraction: float, stage: str
    ) -> dict[str, FalseClaims]:
        """On a fraction of the effort, as their latest runs."""
        found = self.measure(z, dict.fromkeys(names, math.ceil(fraction * self.effort)), stage)
        self.latest |= {name: (z, tally) for name, tally in found.items()}
        return found

    def round(self, z: float, names: list[str], fraction: float, stage: str) -> tuple[float, float]:
        """The next z, and the error at this one over the aim."""
        found = self.sample(z, names, fraction, stage)
        # The largest of several is too large, by about its standard error.
        top = max(found.values(), key=lambda tally: tally.error)
        error = max(top.error - top.mcse * (len(names) > FINALISTS), 0.5 / top.trials)
        return moved(z, error, self.aim), error / self.aim

    def find(self, z: float | None = None, among: list[str] | None = None) -> float:
        """Screen every null, or those it is `among`, and spend more on fewer."""
        z, names = z or self.thresholds.guess(self.alpha), among or list(self.nulls)
        for number in range(MOST_ROUNDS):
            z, ratio = self.round(z, names, SCREENING, f"screening {number}")
            names = self.worst(z, max(len(self.nulls) // 4, FINALISTS))
            if 0.5 < ratio < 2:
                break
        else:
            if ratio > 1:
                raise self._failure(z)
        return self.refine(z, names, "refining")

    def refine(self, z: float, names: list[str], stage: str) -> float:
        for number in range(MOST_ROUNDS):
            z, ratio = self.round(z, names, 1 / 2 if number else 1 / 5, f"{stage} {number}")
            names = self.worst(z, FINALISTS)
            if ratio > 2 and self.latest[names[0]][0] >= z:  # no threshold is stricter
                raise self._failure(z)
            if number and (0.87 < ratio < 1.15 or z <= 0):
                break
        return z

    def confirm(
        self, z: float, least: Mapping[str, tuple[int, float]] = {}, shown: Collection[str] = ()
    ) -> tuple[float, dict[str, FalseClaims], int]:
        """The z that passed, what it gave, and the attempts that took.

        Each null's trials are fixed beforehand, by how near alpha it is expected to lie. Those
        that have a `least` number of trials have a limit of their own too. Those that a report
        will have `shown` get enough for that.
        """
        for attempt in range(1, MOST_ROUNDS + 1):
            expected = self.expected(z, reach=1.5)
            gaps = {
                name: max(self.alpha - expected.get(name, self.alpha), 1e-9) for name in self.nulls
            }
            trials = {
                name: least[name][0]
                if name in least
                else int(np.clip(self.alpha * (ROOM / gap) ** 2, self.effort / 20, self.effort))
                for name, gap in gaps.items()
            }
            trials |= {name: max(trials[name], int(SHOWING * self.effort)) for name in shown}
            found = self.measure(z, trials, f"confirming {attempt}")
            excess = max(
                t.upper / (least[n][1] if n in least else self.alpha) for n, t in found.items()
            )
            if excess <= 1:
                return z, found, attempt
            self.latest |= {name: (z, tally) for name, tally in found.items()}
            z = moved(z, excess, 1 - 1 / math.sqrt(self.alpha * self.effort))
        raise self._failure(z)

    def _failure(self, z: float) -> InputError:
        (name,) = self.worst(z, 1)
        remedy = (
            "A prior or another rule may cause it, or the trials are too few to show it. Change "
            "those, or narrow the range (between)."
        )
        protocol = self.thresholds.protocol
        if any(each.link == "shared" for each in protocol.endpoints or ()):
            remedy = 'A shared link takes an early benefit for a final one. Use link = "by_arm".'
        elif self.nulls[name].drift and protocol.allocation.adaptive:
            remedy = (
                "The posterior takes the time trend for an effect. Use a spending test against a "
                'control, or periods = "looks" in [outcome], or allow for less drift.'
            )
        return InputError(
            f'no threshold was found that controls the error under the null "{name}". {remedy}'
        )
