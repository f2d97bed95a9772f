"""How one further endpoint's hypothesis is tested, where that differs from the primary's."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Self

from adaptrial.base.spec import Number, PositiveCount, Spec, spec
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.rules.sequential import Gamma, Looks, spending_of
from adaptrial.decisions.sequential.spending import Function, Shape
from adaptrial.models.scales import Scale


@spec
class EndpointTest(Spec):
    """The test of a co-primary endpoint under alpha spending, or of one in the testing order.

    Parameters
    ----------
    events : int, optional
        The events that are planned by its last test, if it is a time to an event. Its information
        fraction is its share of those. By default it is the primary endpoint's.
    spending : str or sequence of float, optional
        As for `GroupSequential`. By default the superiority rule's or, under a posterior threshold,
        "pocock".
    gamma : float, optional
        The parameter γ of the Hwang–Shih–DeCani or the Kim–DeMets function.
    delta : float, optional
        The parameter Δ of the Wang–Tsiatis boundary.
    looks : sequence of int, optional
        The looks that test it, counted from 1. The last of them spends all that is left. By default
        those that test superiority, and the trial's last.
    margin : float, optional
        Its null hypothesis, as for `GroupSequential`. By default no effect.
    scale : str, optional
        The margin's scale. Only "difference" goes without saying.

    Examples
    --------
    >>> import adaptrial as at
    >>> test = at.EndpointTest(events=400, spending="pocock", looks=[1, 2])
    >>> at.Endpoint("pfs", at.TimeToEvent(better="longer"), test=test).test.looks
    (1, 2)
    """

    _: KW_ONLY
    events: PositiveCount | None = None
    spending: Annotated[Function | Shape | Sequence[float], spending_of(Function, Shape)] | None = (
        None
    )
    gamma: Gamma | None = None
    delta: Number | None = None
    looks: Looks | None = None
    margin: Number | None = None
    scale: Scale | None = None

    def at_one_look(self) -> Self:
        """The same test in a trial with no interim analysis."""
        return type(self)(margin=self.margin, scale=self.scale)

    def applied_to(self, usual: GroupSequential, endpoint: str) -> GroupSequential:
        """The usual function's parameter does not carry over to another function."""
        if self.spending:
            usual = usual.with_unchecked(gamma=None, delta=None)
        stated = self.to_table()
        stated.pop("events", None)
        return usual.replace(**{"endpoint": endpoint, "margin": None, "scale": None} | stated)
