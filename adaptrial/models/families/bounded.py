"""A score with a known range, of which each counts as a fraction of a success."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Flag, Number, parse, refusal, spec
from adaptrial.models.families.binary import BetaPrior, Events
from adaptrial.models.families.logistic import log_odds_for
from adaptrial.models.mapped import MappedPosterior
from adaptrial.models.posterior import Posterior
from adaptrial.models.rows import Rows
from adaptrial.models.scales import Margin, expit
from adaptrial.models.truth import Supposition, Truth, assigned


def _range(value: Any) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise refusal("the lowest and the highest score, such as [0, 100]", value)
    low, high = (parse(Number, end) for end in value)
    if low >= high:
        raise refusal("the lowest score, and then a higher one", value)
    return low, high


@spec
class Bounded(BetaPrior):
    """A score within `range`. With `clip`, one outside it counts as the nearer end.

    The posterior takes each score to vary as much as a binary outcome with its mean, which is the
    most that it can. So it needs no distribution, and is too wide if scores keep off the ends.
    """

    _: KW_ONLY
    range: Annotated[Sequence[float], PlainValidator(_range)]
    clip: Flag = False

    tag = ("type", "bounded")
    regression = "fractional logistic regression"
    scenario_fields = ("sd",)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.range[0], self.range[1]

    @property
    def expects(self) -> str:  # type: ignore[override]
        if self.clip:
            return "a finite number"
        return f"from {self.range[0]:g} to {self.range[1]:g} (unless [outcome] has clip = true)"

    def describe(self) -> str:
        low, high = self.range
        return (
            f"The outcome is a score from {low:g} to {high:g}, and a {self.better} mean is better. "
            "Each score counts as a fraction of a success, and priors are on that fraction."
            + " A score outside the range counts as the nearer end."
            * self.clip
        )

    def notes(self) -> Iterator[str]:
        yield (
            "The posterior of a bounded score is too wide unless most scores lie at the ends, so "
            'rules act late. If they do not, type = "normal" or "ordinal" has more power.'
        )

    def is_valid(self, values: Floats) -> Mask:
        return np.isfinite(values) if self.clip else values == np.clip(values, *self.bounds)

    def counted_as(self, values: Floats) -> Floats:
        return np.clip(values, *self.bounds)

    def _fraction(self, scores: Floats) -> Floats:
        return (scores - self.range[0]) / self._span

    @property
    def _span(self) -> float:
        return self.range[1] - self.range[0]

    def sufficient(self, rows: Rows) -> Events:
        return Events(rows.count, np.minimum(rows.total(self._fraction(rows.outcome)), rows.count))

    def conjugate_posterior(self, priors: Sequence[Any], statistics: Events) -> Posterior:
        return MappedPosterior(
            super().conjugate_posterior(priors, statistics),
            lambda fraction: self.range[0] + self._span * fraction,
            lambda score: np.clip(self._fraction(score), 0, 1),
            lambda margin: Margin(margin.size / self._span),
        )

    def truth(self, supposed: Supposition) -> Truth:
        means = supposed.means(self.bounds)
        sd = supposed.by_arm("sd", example=f"{self._span / 5:g}")
        for arm, own, most in zip(supposed.arms, sd, self.widest(means), strict=True):
            if own > most * (1 + 1e-9):
                problem = f"a score with the mean of {arm} can have at most {most:.4g}. Lower it."
                raise ProtocolError("sd", problem)
        return Truth(means, sd, population=supposed.population)

    def widest(self, means: Floats) -> Floats:
        """The largest SD that scores with these means can have."""
        return np.sqrt((means - self.range[0]) * (self.range[1] - means))

    def fit_truth(self, rows: Rows) -> Truth:
        fraction = self._fraction(rows.outcome)
        pooled = (rows.total(fraction).sum(axis=1) + 0.5) / (rows.count.sum(axis=1) + 1)
        mean = (rows.total(fraction) + 0.01 * pooled[:, None]) / (rows.count + 0.01)
        squares = rows.total((fraction - rows.own(mean)) ** 2).sum(axis=1, keepdims=True)
        share = (squares + 1e-9) / (
            (rows.count * mean * (1 - mean)).sum(axis=1, keepdims=True) + 1e-9
        )
        means = self.range[0] + self._span * mean
        return Truth(means, np.sqrt(share) * self.widest(means))

    def true_levels(self, truth: Truth, drift: Floats | float = 0.0) -> Floats:
        return log_odds_for(self._fraction(truth.mean + drift), truth.population)

    def draw_each(
        self, rng: np.random.Generator, truth: Truth, arm: Integers, eta: Floats
    ) -> tuple[Floats, float]:
        """From a beta distribution, stretched over the range."""
        size = assigned(np.maximum((self.widest(truth.mean) / truth.sd) ** 2 - 1, 1e-3), arm)
        mean = np.clip(expit(eta), 1e-12, 1 - 1e-12)
        scores = self.range[0] + self._span * rng.beta(size * mean, size * (1 - mean))
        return np.clip(scores, *self.bounds), 1.0
