"""Treatment selection: which arms go on from an interim analysis."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing
from adaptrial.base.spec import Name, Positive, PositiveCount, Spec, parse, spec
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT

TIE = 1e-9  # between z statistics


def _counts(value: Any) -> int | tuple[int, ...] | None:
    if not isinstance(value, Sequence | np.ndarray) or isinstance(value, str):
        return None if value is None else parse(PositiveCount, value)
    return tuple(parse(PositiveCount, each) for each in value)


@spec
class Select(Spec):
    """Keeps the most promising arms at an interim analysis, and closes the others as deselected.

    Arms are ranked by the z statistic of their comparison with the control. Superiority is then
    decided by a closed combination test, which controls the familywise type I error whichever arms
    are kept. So a committee may depart from this rule.

    Parameters
    ----------
    look : int or sequence of int, default 1
        The interim analysis at which arms are selected, counted from 1; or several, in order.
    keep : int or sequence of int, optional
        The most arms to keep, besides the control; or a number for each of those looks. An arm that
        has been declared superior takes up one of the places.
    within : float, optional
        Keeps only the arms whose z statistic is within this distance of the largest.
    endpoint : str, optional
        The endpoint whose z statistic ranks the arms, such as an early one. By default the primary
        one, which is what the closed test reads in any case.

    References
    ----------
    - Bauer, P. and Kieser, M. (1999). Combining different phases in the development of medical
      treatments within a single trial. *Statistics in Medicine*.

    Examples
    --------
    >>> import adaptrial as at
    >>> rules = at.Decisions(superiority=at.GroupSequential(), select=at.Select(look=1, keep=2))
    >>> rules.select.keep
    2
    """

    _: KW_ONLY
    look: Annotated[int | Sequence[int], PlainValidator(_counts)] = 1
    keep: Annotated[int | Sequence[int] | None, PlainValidator(_counts)] = None
    within: Positive | None = None
    endpoint: Name | None = None

    def __post_init__(self) -> None:
        if self.keep is None and self.within is None:
            raise ProtocolError("", "needs keep or within. Add one, as in keep = 1.")
        if not self.look or any(later <= earlier for earlier, later in pairwise(self.looks)):
            raise ProtocolError("look", "must be one look, or several in rising order.")
        if isinstance(self.keep, Sequence) and len(self.keep) != len(self.looks):
            raise ProtocolError(
                "keep",
                f"has {counted(len(self.keep), 'value')} for {counted(len(self.looks), 'look')}. "
                "Give one number, or one for each look that selects.",
            )
        if any((later or 0) > (earlier or 0) for earlier, later in pairwise(self.places)):
            raise ProtocolError("keep", "cannot rise, as a deselected arm does not return.")

    @property
    def reads_endpoint(self) -> str:
        return self.endpoint or PRIMARY_ENDPOINT

    @property
    def looks(self) -> list[int]:
        """Those that select, counted from 0."""
        return [look - 1 for look in np.atleast_1d(self.look).tolist()]

    @property
    def places(self) -> Sequence[int | None]:
        """For each of those."""
        return self.keep if isinstance(self.keep, Sequence) else [self.keep] * len(self.looks)

    def check(self, arms: int, looks: int) -> None:
        """`arms` counts those that are compared with the control."""
        if self.looks[-1] >= looks - 1:
            raise ProtocolError(
                "look",
                f"{self.looks[-1] + 1} is not an interim analysis, as there "
                f"{'is' if looks == 1 else 'are'} {counted(looks, 'look')}. Select earlier, or add "
                "a look.",
            )
        if arms < 2:
            raise ProtocolError("", "needs two arms or more besides the control. Remove it.")
        if self.within is None and (self.places[-1] or 0) >= arms:
            problem = f"would keep all {arms} arms besides the control. Lower it."
            raise ProtocolError("keep", problem)

    def due(self, previous: int, look: int) -> int | None:
        """Which selection falls to this look, if the one before it was `previous` (or −1).

        A look that takes the place of an earlier one makes that one's selection.
        """
        passed = [index for index, each in enumerate(self.looks) if previous < each <= look]
        return max(passed, default=None)

    def kept(self, selection: int, z: Floats, among: Mask, superior: Mask, lots: Floats) -> Mask:
        """Of the arms `among`, as (trials, arms). The largest lot wins a tie."""
        z = np.where(among | superior, np.nan_to_num(z, nan=-np.inf), -np.inf)
        kept = among
        if self.within is not None:
            kept = kept & (z >= z.max(axis=1, keepdims=True) - self.within - TIE)
        if (places := self.places[selection]) is not None:
            order = np.lexsort((-lots, -np.rint(z.clip(-1e6, 1e6) / TIE), ~among, ~superior))
            kept = kept & (order.argsort(axis=1) < places)
        return kept

    def leads(self, selection: int, z: Floats, correlation: Floats) -> Floats:
        """How far each arm's z could fall and it still be kept; below 0 for one that is not.

        Each other arm's falls too, by their `correlation`, which is (trials, arms, arms). An arm
        that is out of the running has a z of −∞.
        """
        is_rival = np.isfinite(z)[:, None, :] & ~np.eye(z.shape[1], dtype=bool)
        known = np.where(np.isfinite(z), z, 0)
        gaps = np.where(is_rival, known[:, :, None] - known[:, None, :] + TIE, np.inf)
        closing, leads = (
            np.maximum(1 - correlation, 1e-3),
            np.where(np.isfinite(z), np.inf, -np.inf),
        )
        if self.within is not None:
            leads = np.minimum(leads, ((gaps + self.within) / closing).min(axis=2))
        if (places := self.places[selection]) is not None and places < z.shape[1]:
            leads = np.minimum(leads, np.sort(gaps / closing, axis=2)[..., places - 1])
        return leads

    def describe(self, label: str | None = None) -> str:
        """`label` is that of its endpoint."""
        near = f" whose z statistic is within {self.within:g} of the largest" if self.within else ""

        def choice(places: int | None) -> str:
            if places is None:
                return f"the arms{near}"
            best = "the best arm" if places == 1 else f"the best {places} arms"
            return f"at most {best} of those{near}" if near else f"{best} by the z statistic"

        each = zip(self.looks, self.places, strict=True)
        kept = listing(f"look {look + 1} keeps {choice(places)}" for look, places in each)
        on = f" on {label or self.endpoint}" if self.endpoint else ""
        return f"Besides the control, {kept}{on}; the others are closed as deselected."
