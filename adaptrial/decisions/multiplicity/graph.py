"""A testing order, or a graph of weights and edges, as a protocol states it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import (
    Frozen,
    Name,
    Names,
    Probability,
    Proportion,
    Spec,
    from_table,
    one_of,
    parse,
    spec,
)
from adaptrial.decisions.multiplicity.weights import WeightedGraph

IntersectionTest = Literal["bonferroni", "simes", "parametric"]
Shares = Annotated[Mapping[Name, Proportion], Frozen]
ROUNDING = 1e-9  # by which shares may add up to more than 1


@spec
class Graph(Spec):
    """A graphical multiple test, which controls the familywise error over endpoints and arms.

    Each hypothesis is tested at its weight times alpha, and passes its weight along the edges once
    it is rejected. A hypothesis is named by its endpoint, and then stands for every arm against the
    control. Or else all are named as "endpoint:arm".

    Parameters
    ----------
    weights : mapping of str to float, optional
        The initial shares of alpha, which add up to at most 1. One that is left out is 0.
    edges : mapping of str to mapping, optional
        For each hypothesis, the shares of its weight that it passes to others. By default none.
    order : sequence of str, optional
        In place of those: a fixed sequence, in which each passes all its weight to the next.
    test : "bonferroni", "simes" or "parametric", default "bonferroni"
        The test of an intersection. Simes's needs z statistics that are not negatively correlated.
        The parametric test is Dunnett's among the arms on one endpoint.
    alpha : float, optional
        The one-sided familywise error. By default that of the group-sequential test or, with none,
        half of one minus the confidence level.

    Notes
    -----
    When hypothesis j is rejected, the weights w and the edges g of the others become

        w_i + w_j g_ji   and   (g_ik + g_ij g_jk) / (1 − g_ij g_ji).

    With interim analyses, each hypothesis spends its own level by its spending function, and its
    bounds at all looks are computed again whenever that level grows.

    References
    ----------
    - Bretz, F., Maurer, W., Brannath, W. and Posch, M. (2009). A graphical approach to sequentially
      rejective multiple test procedures. *Statistics in Medicine*.
    - Maurer, W. and Bretz, F. (2013). Multiple testing in group sequential trials using graphical
      approaches. *Statistics in Biopharmaceutical Research*.

    Examples
    --------
    >>> import adaptrial as at
    >>> graph = at.Graph(
    ...     weights={"outcome": 0.8, "pfs": 0.2},
    ...     edges={"outcome": {"pfs": 1}, "pfs": {"outcome": 1}},
    ... )
    >>> at.Analysis(testing_order=graph).testing_order.weights["pfs"]
    0.2
    """

    _: KW_ONLY
    weights: Shares | None = None
    edges: Annotated[Mapping[Name, Shares], Frozen] | None = None
    order: Names | None = None
    test: Annotated[IntersectionTest, one_of(IntersectionTest)] = "bonferroni"
    alpha: Annotated[Probability, Field(ge=1e-8, le=0.25)] | None = None

    def __post_init__(self) -> None:
        if self.order and (self.weights or self.edges):
            raise ProtocolError("order", "takes the place of weights and edges. Keep one form.")
        if not (self.order or any((self.weights or {}).values())):
            raise ProtocolError("weights", "gives no hypothesis any alpha. Give one a weight.")
        _check_shares("weights", self.weights or {})
        for name, shares in (self.edges or {}).items():
            _check_shares(f"edges.{name}", shares)
            if name in shares:
                raise ProtocolError(f"edges.{name}", "passes its weight to itself. Remove that.")

    @property
    def names(self) -> tuple[str, ...]:
        edges = self.edges or {}
        ends = (end for shares in edges.values() for end in shares)
        return tuple(self.order or dict.fromkeys([*(self.weights or ()), *edges, *ends]))

    @property
    def total_weight(self) -> float:
        """The share of alpha that the hypotheses begin with, and can never exceed.

        Returns
        -------
        float
        """
        return sum(self.weights.values()) if self.weights else 1.0

    def weighted(self, names: Sequence[str]) -> WeightedGraph:
        """With its hypotheses in this order."""
        stated, edges = self.weights or {}, self.edges or {}
        if self.order:
            stated, edges = {self.order[0]: 1}, {a: {b: 1} for a, b in pairwise(self.order)}
        rows = [stated, *(edges.get(name, {}) for name in names)]
        shares = np.array([[row.get(name, 0) for name in names] for row in rows], float)
        return WeightedGraph(shares[0], shares[1:])


def _check_shares(field: str, shares: Mapping[str, float]) -> None:
    if (total := sum(shares.values())) > 1 + ROUNDING:
        raise ProtocolError(field, f"add up to {total:.10g}. Make that 1 or less.")


def read_testing_order(value: Any) -> Graph | tuple[str, ...]:
    """A plain order is kept as a list of names."""
    if isinstance(value, Mapping | Graph):
        graph = from_table(Graph, value)
    elif names := parse(Names, value):
        graph = Graph(order=names)
    else:
        raise ProtocolError("", 'is empty. List endpoints, as in ["outcome", "days_at_home"].')
    return graph.names if graph.order and graph == Graph(order=graph.order) else graph
