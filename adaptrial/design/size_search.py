"""The search for the smallest round size that reaches a power."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from adaptrial.base.errors import InputError
from adaptrial.base.recipe import Recipe
from adaptrial.decisions.rules.predictive import normal_scores
from adaptrial.design.calibration import Calibration, Calibrator
from adaptrial.design.powers import Powers
from adaptrial.design.round_sizes import RoundSizes
from adaptrial.design.search import FINALISTS
from adaptrial.design.study import SimulationRunner
from adaptrial.design.theory.power import Theory
from adaptrial.design.thresholds import Thresholds
from adaptrial.protocol import Protocol, Scenario

MOST_EVALUATIONS = 12
OFFSET = 2.2  # a power's normal score, plus about this, grows as the root of the size
AGREEMENT = 3.0  # Monte Carlo standard errors, within which a simulation confirms the theory


class Candidate(NamedTuple):
    protocol: Protocol
    powers: Powers
    calibration: Calibration | None = None  # once its thresholds have been confirmed

    @property
    def size(self) -> int:
        return self.protocol.schedule.extent

    @property
    def power(self) -> float:
        return self.powers.rule.value

    @property
    def mcse(self) -> float:
        return max(self.powers.rule.mcse, 1 / self.powers.run.done)

    @property
    def score(self) -> float:
        return _score(self.power)


def agrees(theory: Theory, power: float, mcse: float) -> bool:
    """Whether a simulated power confirms a theory that has all of the design in it."""
    return not theory.omitted and abs(power - theory.power) <= AGREEMENT * mcse


def _score(power: float) -> float:
    return float(normal_scores(np.clip(np.array(power), 0.02, 0.9995)))


@dataclass
class SizeSearch:
    """It keeps one candidate for each size: the latest, which is the best."""

    recipe: Recipe
    sizes: RoundSizes
    scenario: tuple[str, Scenario]
    effort: int
    runner: SimulationRunner
    calibrates: bool
    tried: dict[int, Candidate] = field(default_factory=dict)
    _z: float = 0.0
    _worst: list[str] = field(default_factory=list)  # the nulls, by the latest calibration
    _calibrators: dict[int, Calibrator] = field(default_factory=dict)  # of the confirmed sizes

    @property
    def target(self) -> float:
        return self.recipe.given["power"]

    def run(self, theory: Theory | None) -> Candidate:
        """Thresholds are found on the worst few nulls, and confirmed only at a size that may do."""
        size = theory.size if theory else self.sizes.at_least(self.recipe.protocol.schedule.extent)
        first = self._evaluate(size, confirms=False)
        if theory and agrees(theory, first.power, first.mcse):
            return self._finished(size)
        while True:
            enough = min((n for n, c in self.tried.items() if c.power >= self.target), default=None)
            short = max((n for n in self.tried if enough is None or n < enough), default=0)
            size = self.sizes.at_least(max(self._predicted(), short + 1))
            is_spent = len(self.tried) >= MOST_EVALUATIONS or size in self.tried
            if enough and (size >= enough or is_spent):
                if self.tried[enough].calibration or not self.calibrates:
                    return self._finished(enough)
                self._evaluate(enough, confirms=True)
            elif is_spent:
                raise self._failure()
            else:
                self._evaluate(size, confirms=bool(self._calibrators))

    def _finished(self, size: int) -> Candidate:
        found = self.tried[size]
        found.powers.analyzed(self.runner, found.protocol)
        if found.calibration is None:
            return found
        calibration = self._calibrators[size].with_alternatives(found.calibration, found.powers)
        return found._replace(calibration=calibration)

    def _predicted(self) -> float:
        """From the nearest try, by its slope to the next that is far enough to give one."""
        wanted = _score(self.target)
        nearest, *others = sorted(
            self.tried.values(),
            key=lambda each: (abs(each.score - wanted), -each.size * np.sign(wanted - each.score)),
        )
        root = math.sqrt(nearest.size)
        slope = max(nearest.score + OFFSET, 0.1) / root
        for other in others:
            if abs(nearest.power - other.power) > 8 * nearest.mcse and other.size != nearest.size:
                secant = (nearest.score - other.score) / (root - math.sqrt(other.size))
                slope = float(np.clip(secant, slope / 4, 2 * slope))
                break
        return (
            nearest.size
            * float(np.clip(1 + (wanted - nearest.score) / slope / root, 0.5, 2.5)) ** 2
        )

    def _evaluate(self, size: int, confirms: bool) -> Candidate:
        protocol, calibration = self._designed(size, confirms)
        powers = Powers.measured(self.runner, protocol, *self.scenario, self.effort)
        found = self.tried[size] = Candidate(protocol, powers, calibration)
        most, schedule = int(powers.run.records.size.sum(axis=1).max()), protocol.schedule
        if schedule.by == "time" and most < schedule.size and found.power < self.target:
            raise InputError(
                f"power: by the last look, accrual brings at most {most:,} participants, "
                f"and they give {found.power:.3g}. Hold that look later, or raise the accrual."
            )
        return found

    def _designed(self, size: int, confirms: bool) -> tuple[Protocol, Calibration | None]:
        protocol, given = self.sizes.design(size), self.recipe.given
        if not self.calibrates:
            return protocol, None
        thresholds, stage = Thresholds(protocol, given["shape"]), f"size {size} {confirms}"
        aims = given["alpha"], given["between"], given["drift"], None
        calibrator = Calibrator(thresholds, *aims, self.runner, stage=stage)
        if self._worst and not confirms:
            self._z = calibrator.find_among(self._z, self._worst)
        else:
            self._z = calibrator.find(self._z or None)
        self._worst = calibrator.search.worst(self._z, FINALISTS)
        if not confirms:
            return calibrator.search.thresholds.at(self._z), None
        self._calibrators[size] = calibrator
        calibration = calibrator.confirmed(self._z, self.recipe)
        return calibration.protocol, calibration

    def _failure(self) -> InputError:
        best = max(self.tried.values(), key=lambda each: each.power)
        return InputError(
            f"power: no size was found with {self.target:g}. The most was {best.power:.3g}, at "
            f"{best.size:,}. Futility, or a design prior, may cap it. Ask for less."
        )
