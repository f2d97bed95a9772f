"""The options of the closed combination test."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Annotated, Any

from pydantic import PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing
from adaptrial.base.spec import Flag, Positive, Spec, one_of, parse, read_list, spec
from adaptrial.models.frequentist.intersections import IntersectionTest
from adaptrial.models.scales import Margin

NAMES = {"dunnett": "Dunnett's", "simes": "Simes's", "bonferroni": "Bonferroni's"}


def _fractions(value: Any) -> tuple[float, ...]:
    fractions = tuple(parse(Positive, each) for each in read_list(value, "a list such as [0.5, 1]"))
    if fractions[-1:] != (1,) or any(later <= earlier for earlier, later in pairwise(fractions)):
        raise ProtocolError("", "must rise from look to look and end at 1, as in [0.5, 1].")
    return fractions


def _unless_true(value: Any) -> bool | None:
    return None if parse(Flag, value) else False


@spec
class Combination(Spec):
    """Makes a group-sequential test a closed inverse-normal combination test.

    The familywise type I error is then controlled whichever arms are dropped, and whatever sample
    size is chosen, at an interim analysis. `Select`, and re-estimation by conditional power, imply
    this test with its defaults.

    Parameters
    ----------
    intersection : "dunnett", "simes" or "bonferroni", optional
        The test of each intersection of hypotheses in each stage. By default the superiority rule's
        `multiplicity`, which is "dunnett" unless it is stated.
    information : sequence of float, optional
        The planned information fraction at each look, which fixes the weights and the bounds. By
        default that of an arm which is kept to the end, under the planned sample size.
    follow_dropped : bool, optional
        Where stages are divided by participant: False if the pending participants of an arm that is
        closed are not followed up. That arm's p-value in their stage is then taken as 1.

    Notes
    -----
    With the fractions t, and an intersection's p-value p from each stage's data alone,

        Z_k = Σ_{j ≤ k} √(t_j − t_{j−1}) Φ⁻¹(1 − p_j) / √t_k.

    An arm is superior once every intersection that contains it has crossed the efficacy bound.

    References
    ----------
    - Bauer, P. and Kieser, M. (1999). Combining different phases in the development of medical
      treatments within a single trial. *Statistics in Medicine*.
    - Lehmacher, W. and Wassmer, G. (1999). Adaptive sample size calculations in group sequential
      trials. *Biometrics*.

    Examples
    --------
    >>> import adaptrial as at
    >>> test = at.Combination(intersection="simes", information=[0.4, 1])
    >>> at.Decisions(superiority=at.GroupSequential(), combination=test).combination.information
    (0.4, 1.0)
    """

    _: KW_ONLY
    intersection: Annotated[IntersectionTest, one_of(IntersectionTest)] | None = None
    information: Annotated[Sequence[float], PlainValidator(_fractions)] | None = None
    follow_dropped: Annotated[bool, PlainValidator(_unless_true)] | None = None

    def check(self, looks: int) -> None:
        if self.information and len(self.information) != looks:
            problem = f"has {counted(len(self.information), 'value')} for {counted(looks, 'look')}."
            raise ProtocolError("information", f"{problem} Give one for each look.")


@dataclass(frozen=True)
class CombinationPlan:
    """All that must be fixed before the first stage ends, apart from the spending function."""

    intersection: IntersectionTest
    fractions: tuple[float, ...]  # of the planned information, at each look
    arms: tuple[int, ...]  # that are compared with the control
    margin: Margin  # on the scale of the test
    is_cumulative: bool  # whether a participant's follow-up runs on through the stages
    by_participant: bool = False  # an outcome is in the stage of its randomization, however late
    follows_dropped: bool = True

    @property
    def name(self) -> str:
        return f"the {'closed ' if len(self.arms) > 1 else ''}combination test"

    def describe(self) -> str:
        fractions = listing((f"{each:.4g}" for each in self.fractions), most=20)
        text = (
            f"{self.name.capitalize()} adds the stages' normal deviates with fixed weights, from "
            f"the planned information fractions {fractions}."
        )
        if len(self.arms) == 1:
            return text
        if self.by_participant:
            text += " A stage is of those randomized in it, whenever their outcomes become known."
        if not self.follows_dropped:
            text += " An arm that is closed is not followed up, and its p-value is taken as 1."
        return (
            f"{text} For efficacy, an arm's z is that of the weakest intersection of hypotheses "
            f"that contains it, each by {NAMES[self.intersection]} test. Other rules read its own."
        )
