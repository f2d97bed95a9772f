"""`check_approximation`: a simulation's looks, analyzed again by NUTS."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.display import Result, as_json, versions
from adaptrial.base.docstrings import parameters_from
from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.errors import InputError
from adaptrial.base.prose import counted, number
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import PositiveCount, inside, parse
from adaptrial.decisions.scores import Scores
from adaptrial.engine.events import Event
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.state import State
from adaptrial.engine.step import Step, take_step
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import METHODS, Inference, read_method
from adaptrial.models.posteriors.contrast_quantiles import ContrastQuantiles
from adaptrial.protocol import Protocol
from adaptrial.simulation.batch import Purpose, TrialBatch, batch_size, scenario_setups
from adaptrial.simulation.characteristics.metrics import Metric, estimated_probability, mean
from adaptrial.simulation.progress import progress_bar
from adaptrial.simulation.result import recipe_of
from adaptrial.simulation.runner import (
    Scenarios,
    choose_scenarios,
    read_seed,
    simulate,
)

if TYPE_CHECKING:
    import pandas as pd

MOST_LOOKS = 100_000
LABELS = {
    "decisions_differ": "Looks whose decisions differ",
    "p_best_gap": "Gap in P(best), mean over arms",
    "allocation_gap": "Gap in allocation, mean over arms",
    "width_ratio": "Width of 95% intervals, over NUTS's",
    "overconfidence": "Leader's P(best), less NUTS's",
}


class ComparedLook(NamedTuple):
    """One look of one trial. Widths are those of the contrasts, on the model's axis."""

    scenario: str
    trial: int
    look: int
    fewest_outcomes: int  # on an active arm
    decisions_differ: bool
    p_best_gap: float
    allocation_gap: float
    width_ratio: float
    overconfidence: float


class _Look(NamedTuple):
    """What a look of one trial starts from."""

    state: State
    event: Event
    scores: Scores | None
    further_scores: Mapping[str, Any]


@parameters_from(simulate)
def check_approximation(
    protocol: Protocol,
    scenarios: Scenarios = None,
    *,
    approximation: str = "laplace",
    looks: int = 200,
    seed: int | None = None,
    progress: bool = True,
) -> "ApproximationCheck":
    """Compare an approximate posterior with that of NUTS, at looks of simulated trials.

    Each look comes from a trial of its own, and is drawn at random from that trial's looks.
    `simulate` has the same trials with the same seed. With several endpoints, it compares the
    primary one's posterior and each that a rule or the allocation reads.

    Parameters
    ----------
    approximation : "laplace", "variational" or "bootstrap", default "laplace"
        The approximation to check.
    looks : int, default 200
        The number of looks, which are spread evenly over the scenarios.

    Returns
    -------
    ApproximationCheck

    References
    ----------
    - Tierney, L. and Kadane, J. B. (1986). Accurate approximations for posterior moments and
      marginal densities. *Journal of the American Statistical Association*.
    - Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: adaptively setting path lengths
      in Hamiltonian Monte Carlo. *Journal of Machine Learning Research*.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("adjusted")
    >>> check = at.check_approximation(protocol, "second_works", looks=2, seed=1)
    >>> check.figures["p_best_gap"].value < 0.05
    True
    """
    protocol, method = Protocol.given(protocol), read_method(approximation) or "laplace"
    if method == "nuts" or protocol.model.user_model:
        raise InputError("approximation: NUTS is the standard here. Name one to set beside it.")
    if structure := protocol.model.structure:
        raise InputError(f"approximation: {structure.kind} is never fitted by NUTS. Check another.")
    chosen = choose_scenarios(protocol, scenarios)
    setups = scenario_setups(protocol, chosen, method)
    looks = inside("looks", parse, Annotated[PositiveCount, Field(le=MOST_LOOKS)], looks)
    seed = read_seed(seed)
    found, unfitted = [], 0
    with progress_bar(looks, progress, "Sampling") as advance:
        for (name, setup), numbers in zip(
            setups.items(), np.array_split(range(looks), len(setups)), strict=True
        ):
            for _, (trial, look) in zip(numbers, _drawn_looks(setup, name, seed), strict=False):
                compared = _compare(setup, look)
                found += [ComparedLook(name, trial, *compared)] if compared else []
                unfitted += compared is None
                advance(1)
    if not found:
        raise InputError("no look had data enough to be fitted. Plan larger ones.")
    options = {"approximation": method, "looks": looks, "seed": seed}
    recipe = recipe_of("check_approximation", protocol, chosen, **options)
    return ApproximationCheck(protocol, method, seed, tuple(found), unfitted, recipe)


def _drawn_looks(setup: SimulationSetup, scenario: str, seed: int) -> Iterator[tuple[int, _Look]]:
    size = batch_size(setup)
    for place in count():
        batch = TrialBatch(setup, scenario, seed, place)
        conducted = [each.step for each in batch.periods() if each.step.event.look is not None]
        rng = batch.stream(Purpose.LOOKS)
        for trial in range(size):
            own = [step for step in conducted if trial in step.before.trials]
            step = own[rng.integers(len(own))]
            row = np.flatnonzero(step.before.trials == trial)
            yield place * size + trial, _of_rows(step, row)


def _of_rows(step: Step, rows: Integers) -> _Look:
    further = {name: scores.take(rows) for name, scores in step.further_scores.items()}
    return _Look(
        step.before.take(rows), step.event, step.scores and step.scores.take(rows), further
    )


def _compare(setup: SimulationSetup, look: _Look) -> tuple[Any, ...] | None:
    """None if either has no posterior. Gaps are means over the endpoints that are compared."""
    protocol, active = setup.protocol, look.state.trial_status.active
    names = [
        n for n in protocol.endpoint_names if n in {PRIMARY_ENDPOINT, *protocol.posterior_endpoints}
    ]
    own = setup.by_endpoint.map(lambda each: each.inference)
    nuts = ByEndpoint(
        {**own, **{n: Inference(protocol.for_endpoint(n).model, "nuts") for n in names}}
    )
    approximate, exact = (
        take_step(
            protocol,
            each,
            look.state,
            look.event,
            scores=look.scores,
            further_scores=look.further_scores,
        )
        for each in (own, nuts)
    )
    if not all(
        step.posteriors[n].ready[active].all() for step in (approximate, exact) for n in names
    ):
        return None
    statuses = (step.after.trial_status.by_field().values() for step in (approximate, exact))
    differ = not all(np.array_equal(a, b) for a, b in zip(*statuses, strict=True))
    p_best, p_exact = (
        np.array([step.posteriors[name].p_best(active)[active] for name in names])
        for step in (approximate, exact)
    )
    gap, leaders = p_best - p_exact, (p_best + p_exact).argmax(axis=1)
    moved = (approximate.after.allocation - exact.after.allocation)[active]
    widths = [_widths(own[n], approximate, n) / _widths(nuts[n], exact, n) for n in names]
    return (
        look.event.number,
        int(look.state.observed.count[active].min()),
        differ,
        float(np.abs(gap).mean()),
        np.nan if differ or exact.after.trial_status.reason[0] else float(np.abs(moved).mean()),
        float(np.nanmean(widths)),
        float(gap[np.arange(len(names)), leaders].mean()),
    )


def _widths(inference: Inference, step: Step, endpoint: str) -> Floats:
    """Of the contrasts' 95% credible intervals. NaN for an arm that has none yet."""
    arm, versus = np.array(step.protocol.contrasts).T
    scale, tails = inference.model.outcome.level_scale, (0.025, 0.975)
    wanted = ContrastQuantiles(
        inference, step.before.endpoints[endpoint], arm, versus, scale, tails
    )
    low, high = step.posteriors[endpoint].contrast_quantiles(wanted)
    return high - low


@dataclass(frozen=True, repr=False, eq=False)
class ApproximationCheck(Result):
    """How far an approximate posterior lies from that of NUTS. `check_approximation` returns it.

    The differences include NUTS's own Monte Carlo error.

    Attributes
    ----------
    protocol : Protocol
        The design.
    approximation : str
        The approximation that was checked.
    seed : int
        Of the simulated trials.
    unfitted : int
        The looks at which either method had no posterior.
    versions : mapping of str to str
        Of the software.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("adjusted")
    >>> len(at.check_approximation(protocol, "second_works", looks=2, seed=1).per_look())
    2
    """

    protocol: Protocol
    approximation: str
    seed: int
    _comparisons: tuple[ComparedLook, ...]
    unfitted: int
    recipe: Recipe
    versions: Mapping[str, str] = field(default_factory=versions)

    kind = "Check of an approximation"

    @property
    def figures(self) -> dict[str, Metric]:
        """The means over the looks, each with its `value` and `mcse`.

        Returns
        -------
        dict
            `decisions_differ` is the proportion of looks at which any decision differs.
            `p_best_gap` and `allocation_gap` are mean absolute differences. `width_ratio` is that
            of the 95% credible intervals to NUTS's, and `overconfidence` the leader's probability
            of being best minus NUTS's.
        """
        columns = {name: np.array([getattr(c, name) for c in self._comparisons]) for name in LABELS}
        known = {name: values[~np.isnan(values)] for name, values in columns.items()}
        return {
            name: (estimated_probability if values.dtype == bool else mean)(values)
            if len(values)
            else Metric(np.nan, np.nan)
            for name, values in known.items()
        }

    def per_look(self) -> "pd.DataFrame":
        """The same metrics at each look.

        Returns
        -------
        pandas.DataFrame
            A row for each look, with its `scenario`, `trial`, `look` and `fewest_outcomes` on an
            arm.
        """
        import pandas as pd

        return pd.DataFrame(self._comparisons)

    def to_dict(self) -> dict[str, Any]:
        return as_json(
            {
                "protocol": self.protocol.name,
                "fingerprint": self.protocol.fingerprint,
                "approximation": self.approximation,
                "seed": self.seed,
                "looks": len(self._comparisons),
                "unfitted": self.unfitted,
                **{name: metric._asdict() for name, metric in self.figures.items()},
                "versions": dict(self.versions),
            }
        )

    def elements(self) -> list[Printed]:
        figures = self.figures
        rows = [
            [LABELS[name], f"{number(f.value, 4)} ({number(f.mcse, 4)})"]
            for name, f in figures.items()
        ]
        width = figures["width_ratio"]
        widths = "are about as wide as NUTS's"
        if abs(width.value - 1) > 0.02 + 2 * width.mcse:
            widths = "are too wide" if width.value > 1 else "are too narrow, so it is overconfident"
        unfitted = f"At {counted(self.unfitted, 'more look')}, one of the two had no posterior."
        return [
            Heading(self.protocol.name),
            f"On {counted(len(self._comparisons), 'simulated look')} (seed {self.seed}), "
            f"{METHODS[self.approximation]} and NUTS agree on "
            f"{1 - figures['decisions_differ'].value:.1%} of decisions. Its intervals {widths}. "
            "Monte Carlo standard errors are in parentheses.",
            Table([self.approximation.capitalize(), "Value"], rows),
            *([unfitted] if self.unfitted else []),
        ]
