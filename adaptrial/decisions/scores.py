"""What a group-sequential test reads: each arm's test against the control, and its information."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.models.scales import NO_MARGIN, Margin


class Verdict(NamedTuple):
    """Of a multiple test on the arms' superiority, as (trials, arms)."""

    met: Mask
    level: Floats  # one-sided, at which each is tested
    stands: Mask  # on this co-primary endpoint, the arm need not pass again


class Scores(ABC):
    """At one look, for a batch of trials. The engine computes nothing until it is asked."""

    is_last: bool  # whether this is the trials' last look, which spends all the error that is left
    verdict: Verdict | None = None  # which takes the place of the planned bound for efficacy

    @abstractmethod
    def z(self, margin: Margin = NO_MARGIN) -> Floats:
        """(trials, arms): the normal deviate of the test that the benefit is the margin.

        It is above 0 where the data point to more benefit, and 0 where they give no test.
        """

    def z_for_efficacy(self, margin: Margin = NO_MARGIN) -> Floats:
        """The same, unless it allows for the other arms in place of the bound."""
        return self.z(margin)

    @property
    @abstractmethod
    def information(self) -> Floats:
        """(looks so far, trials, arms): the variance of each contrast's score, in any unit.

        It gives the correlation between looks. It is 0 until a contrast is tested. It never falls,
        and stays as it was at a look that did not test the contrast. Where all trials, or all arms,
        have the same values, that axis may have a length of 1.
        """

    @property
    @abstractmethod
    def fractions(self) -> Floats:
        """The same for the information fraction, at which the spending function is read.

        It need not be in proportion to the information, whose maximum may not be known in advance.
        """

    @property
    def drift(self) -> Floats:
        """(trials, arms): the mean of a weighted score for an effect of 1, with `information`."""
        raise NotImplementedError

    def take(self, rows: Integers) -> "Scores":
        """Those of some trials."""
        return _OfTrials(self, rows)


class _OfTrials(Scores):
    def __init__(self, scores: Scores, rows: Integers) -> None:
        self.scores, self.rows, self.is_last = scores, rows, scores.is_last

    def z(self, margin: Margin = NO_MARGIN) -> Floats:
        return self.scores.z(margin)[self.rows]

    @property
    def information(self) -> Floats:
        return self._taken(self.scores.information)

    @property
    def fractions(self) -> Floats:
        return self._taken(self.scores.fractions)

    @property
    def drift(self) -> Floats:
        return self.scores.drift[self.rows]

    def _taken(self, by_look: Floats) -> Floats:
        return by_look if by_look.shape[1] == 1 else by_look[:, self.rows]
