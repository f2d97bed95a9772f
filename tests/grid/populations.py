"""Two-arm trials with fixed allocation, made by NumPy and SciPy alone, with their true values.

Nothing here comes from the package, so it shares no mistake with the simulator. A population draws
(trials, participants) for one arm, given the ratio by which that arm differs from the control.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import integrate, special

RATIOS = (1, 2, 1 / 2, 10, 1 / 10)
SIZES = (40, 100, 200, 600, 2000)
SHARES = {"1:1": 1 / 2, "1:3": 1 / 4}  # of the control
HORIZON = 6.0


@dataclass(frozen=True)
class Population:
    name: str
    outcome: dict  # the protocol's table
    draw: Callable  # (rng, shape, level) to the columns
    mean: Callable  # of an arm, from its level
    # The two arms' levels for a ratio. By default the control's is 1.
    levels: Callable = lambda ratio: (1.0, ratio)

    def truth(self, ratio, scale):
        """Both arms' means, or their contrast."""
        control, arm = map(self.mean, self.levels(ratio))
        if scale == "mean":
            return [control, arm]
        if scale.endswith("difference"):
            return [arm - control]
        if self.outcome["type"] == "binary" and scale == "odds_ratio":
            return [arm / (1 - arm) * (1 - control) / control]
        return [ratio]


def scaled(name, kind, draw, mean):
    """Measurements that the ratio multiplies, so the arms' variances differ as well."""
    return Population(
        name,
        {"type": kind, "better": "higher"},
        lambda rng, shape, level: {"outcome": level * draw(rng, shape)},
        lambda level: level * mean,
    )


def at_most(highest):
    """Levels of which the larger is given."""
    return lambda ratio: (highest / max(ratio, 1), highest * min(ratio, 1))


def binary(name, highest):
    return Population(
        name,
        {"type": "binary", "better": "higher"},
        lambda rng, shape, risk: {"outcome": (rng.random(shape) < risk) * 1.0},
        float,
        at_most(highest),
    )


def scores(rng, shape, odds):
    """Whole numbers from 0 to 100, which heap at an end as their mean nears it."""
    mean = odds / (1 + odds)
    return {"outcome": rng.binomial(100, rng.beta(4 * mean, 4 * (1 - mean), shape)) * 1.0}


def count(name, model, highest, frailty, varies=False):
    def draw(rng, shape, rate):
        exposure = rng.uniform(0.2, 1.8, shape) if varies else np.ones(shape)
        events = rng.poisson(rate * exposure * frailty(rng, shape)) * 1.0
        return {"outcome": events, "exposure": exposure}

    outcome = {"type": "count", "better": "lower", "model": model}
    return Population(name, outcome, draw, float, at_most(highest))


def ordinal(name, chances):
    cuts = special.logit(np.cumsum(chances)[:-1])
    return Population(
        name,
        {"type": "ordinal", "better": "higher", "levels": list(range(len(chances)))},
        lambda rng, shape, odds: {
            "outcome": np.searchsorted(cuts, rng.logistic(np.log(odds), size=shape)) * 1.0
        },
        lambda odds: special.expit(np.log(odds) - cuts).sum(),
    )


def survival(name, power, censoring=None, visits=None):
    """The higher hazard gives a mean time of about 5. `visits` is the time between them."""

    def draw(rng, shape, hazard):
        time = 5 * (rng.standard_exponential(shape) / hazard) ** (1 / power)
        last = rng.uniform(*censoring, shape) if censoring else np.full(shape, np.inf)
        if visits:
            time, last = visits * np.ceil(time / visits), visits * np.floor(last / visits)
        return {"event": (time <= last) * 1.0, "time": np.minimum(time, last)}

    def restricted_mean(hazard):
        def curve(time):
            return np.exp(-hazard * (time / 5) ** power)

        if visits:
            return visits * curve(np.arange(0, HORIZON, visits)).sum()
        return integrate.quad(curve, 0, HORIZON)[0]

    outcome = {"type": "time_to_event", "better": "longer", "horizon": HORIZON}
    return Population(name, outcome, draw, restricted_mean, at_most(1.0))


POPULATIONS = [
    binary("Binary, common", 0.6),
    binary("Binary, rare", 0.15),
    scaled("Normal", "normal", lambda rng, shape: rng.normal(2, 1, shape), 2),
    scaled("Normal, rounded", "normal", lambda rng, shape: rng.normal(2, 1, shape).round(), 2),
    scaled("Costs, as normal", "normal", lambda rng, shape: rng.lognormal(-0.5, 1, shape), 1),
    scaled(
        "Costs, half of them zero",
        "normal",
        lambda rng, shape: rng.exponential(2, shape) * (rng.random(shape) < 0.5),
        1,
    ),
    scaled("Student's t", "student_t", lambda rng, shape: 2 + rng.standard_t(4, shape), 2),
    scaled("Log-normal", "log_normal", lambda rng, shape: rng.lognormal(0, 1, shape), 1),
    Population(
        "Bounded score",
        {"type": "bounded", "better": "higher", "range": [0, 100]},
        scores,
        lambda odds: 100 * odds / (1 + odds),
    ),
    count("Poisson", "poisson", 1.0, lambda *_: 1, varies=True),
    count("Poisson, as negative binomial", "negative_binomial", 1.0, lambda *_: 1),
    count("Negative binomial", "negative_binomial", 2.0, lambda r, s: r.gamma(1, 1, s), True),
    count("Negative binomial, as Poisson", "poisson", 2.0, lambda r, s: r.gamma(2, 0.5, s)),
    count(
        "Counts, log-normal rates", "negative_binomial", 2.0, lambda r, s: r.lognormal(-0.5, 1, s)
    ),
    count("Counts, 80% zeros", "negative_binomial", 2.0, lambda r, s: 5 * (r.random(s) < 0.2)),
    ordinal("Ordinal, even", [0.2] * 5),
    ordinal("Ordinal, sparse", [0.03, 0.07, 0.1, 0.15, 0.4, 0.2, 0.05]),
    survival("Survival, uncensored", 1.0),
    survival("Survival, Weibull, censored", 1.5, censoring=(2, 14)),
    survival("Survival, seen at visits", 1.0, censoring=(6, 30), visits=3),
    survival("Survival, four visits", 1.0, censoring=(12, 12), visits=3),
]


@dataclass(frozen=True)
class Cell:
    population: Population
    ratio: float
    size: int
    allocation: str

    def __str__(self):
        return f"{self.population.name}; {self.ratio:g}; {self.size}; {self.allocation}"

    def draw(self, trials, part=0):
        """Columns of (trials, participants). Each is randomized by a coin; 1 is the treated arm."""
        rng = np.random.default_rng([zlib.crc32(str(self).encode()), part])
        shape = (trials, self.size)
        arm = (rng.random(shape) >= SHARES[self.allocation]) * 1
        control, treated = (
            self.population.draw(rng, shape, level) for level in self.population.levels(self.ratio)
        )
        return {"arm": arm} | {
            name: np.where(arm, treated[name], control[name]) for name in control
        }


def frame(columns, trial):
    data = pd.DataFrame({name: values[trial] for name, values in columns.items()})
    return data.assign(arm=np.array(["control", "drug"])[data.arm])


def cells(population):
    return [Cell(population, r, n, a) for n in SIZES for a in SHARES for r in RATIOS]
