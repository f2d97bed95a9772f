"""`compare`: several designs, or a grid over a protocol's fields, under the same scenarios."""

import json
import math
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

from adaptrial.base.docstrings import parameters_from
from adaptrial.base.document import Table
from adaptrial.base.errors import InputError, ProtocolError
from adaptrial.base.prose import counted, listing, with_error
from adaptrial.base.spec import inside
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.rules.superiority import FrequentistRule
from adaptrial.design.calibration import Calibrator
from adaptrial.design.endpoint_scenarios import without_endpoints
from adaptrial.design.study import SimulationRunner, Study, read_alpha, read_effort
from adaptrial.design.thresholds import Thresholds, with_testing_order_at
from adaptrial.design.time_trends import read_drift
from adaptrial.design.variants import with_field
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.characteristics.metrics import Characteristics, Metric
from adaptrial.simulation.characteristics.regret import regret_metrics
from adaptrial.simulation.confirmation import REPORTED_METRICS, confirmation_of
from adaptrial.simulation.result import recipe_of
from adaptrial.simulation.runner import Scenarios, choose_scenarios, simulate
from adaptrial.simulation.workers import ScenarioRun

if TYPE_CHECKING:
    import pandas as pd

MOST_DESIGNS = 200
METRICS = (
    "p_false_superiority",
    "power_any",
    *REPORTED_METRICS,
    "mean_size",
    "share_on_best",
    "regret",
    "mean_outcome",
    "mean_duration",
)
# Only where some design has them, with the headings of those that are printed.
FURTHER_METRICS = {
    "p_familywise_error": "Error, all hypotheses",
    "power_all_hypotheses": "Power, all hypotheses",
    "p_any_harmful": "Closed for harm",
    "p_expected_success": "Enrollment stopped",
}

Designs = Protocol | Sequence[Protocol] | Mapping[str, Protocol]
Variations = Mapping[str, Iterable[Any]] | Sequence[str] | None


@parameters_from(simulate)
def compare(
    designs: Designs,
    scenarios: Scenarios = None,
    *,
    vary: Variations = None,
    alpha: float | None = None,
    drift: float | None = None,
    trials: int = 10_000,
    seed: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    approximation: str | None = None,
    progress: bool = True,
) -> "Comparison":
    """Simulate several designs under the same scenarios, to compare them.

    Parameters
    ----------
    designs : Protocol, sequence of Protocol or mapping of str to Protocol
        The designs.
    scenarios : str, sequence of str, Scenario or mapping of str to Scenario, optional
        By default those of the first design. A design ignores the endpoints that only others have.
    vary : mapping of str to sequence, optional
        Values for some fields, as in `{"allocation.floor": [0, 0.1], "size": [400, 600]}`. Every
        combination of a design and these values is simulated.
    alpha : float, optional
        Calibrates each design to this one-sided type I error first, which makes their power
        comparable.
    drift : float, optional
        The time trend that those calibrations allow for, as in `calibrate`.
    trials : int, default 10000
        The number of simulated trials for each design and scenario.

    Returns
    -------
    Comparison

    References
    ----------
    - Morris, T. P., White, I. R. and Crowther, M. J. (2019). Using simulation studies to evaluate
      statistical methods. *Statistics in Medicine*.

    Examples
    --------
    >>> import adaptrial as at
    >>> adaptive = at.ready_protocol("starter")
    >>> designs = {"Top-two": adaptive, "Equal": adaptive.replace(allocation=at.Fixed())}
    >>> at.compare(designs, "one_better", trials=200, seed=1).table["design"].tolist()
    ['Top-two', 'Equal']
    """
    protocols, grid = _protocols(designs), _grid(vary)
    chosen, trials = choose_scenarios(protocols[0], scenarios), read_effort(trials, trials)
    alpha = None if alpha is None else read_alpha(alpha)
    variants = _variants(protocols, grid)
    if drift is not None and alpha is None:
        raise InputError("drift: is for the calibration of each design. Give alpha too.")
    drifts = {name: read_drift(drift, protocol) for name, protocol in variants.items()}
    with SimulationRunner.opened(
        "Comparing", seed, workers, executor, approximation, progress
    ) as runner:
        spelled = [f"{field}={json.dumps(values)[1:-1]}" for field, values in grid.items()]
        options = runner.options(vary=spelled or None, alpha=alpha, drift=drift, trials=trials)
        recipe = recipe_of("compare", protocols[0], chosen, **options)
        suited = _suited_scenarios(variants, chosen)
        for name, protocol in variants.items():  # before any work is done
            inside(name, runner.setups, protocol, suited[name])
        rows, first_runs = [], dict[str, ScenarioRun]()
        for name, protocol in variants.items():
            if alpha and isinstance(rule := protocol.decisions.superiority, FrequentistRule):
                variants[name] = protocol = inside(name, _at_level, protocol, rule, alpha)
            elif alpha:
                thresholds = Thresholds(protocol.replace(scenarios=suited[name]), "protocol")
                aims = alpha, None, drifts[name], None
                calibrator = inside(name, Calibrator, thresholds, *aims, runner)
                variants[name] = protocol = calibrator.confirmed(calibrator.find(), recipe).protocol
            setups = runner.setups(protocol, suited[name])
            runs = runner.runs(protocol, suited[name], trials, "")
            for scenario, run in runs.items():
                confirmation_of(run, setups[scenario], scenario, runner.seed)
            first_runs = first_runs or runs
            rows += [
                {"design": name, "scenario": s, **_metrics(setups[s], runs[s])} for s in chosen
            ]
    first = next(iter(variants.values())).replace(scenarios=next(iter(suited.values())))
    recipe = replace(recipe, others=tuple(protocols[1:]))
    return Comparison(first, recipe, variants, tuple(rows), first_runs)


def _suited_scenarios(
    designs: Mapping[str, Protocol], scenarios: Mapping[str, Scenario]
) -> dict[str, dict[str, Scenario]]:
    """For each design, without the endpoints that only other designs have."""
    every = {endpoint for each in designs.values() for endpoint in each.endpoint_names}
    return {
        name: {
            key: without_endpoints(scenario, every - set(protocol.endpoint_names))
            for key, scenario in scenarios.items()
        }
        for name, protocol in designs.items()
    }


def _at_level(protocol: Protocol, rule: FrequentistRule, alpha: float) -> Protocol:
    if not isinstance(rule, GroupSequential):
        raise ProtocolError("", "a stated confidence has no type I error to set. Leave out alpha.")
    return with_testing_order_at(protocol, None).replace(
        decisions=protocol.decisions.replace(superiority=rule.replace(alpha=alpha))
    )


def _protocols(designs: Designs) -> list[Protocol]:
    if isinstance(designs, Mapping):
        return [Protocol.given(each).replace(name=name) for name, each in designs.items()]
    given = designs if isinstance(designs, list | tuple) and designs else [designs]
    return [Protocol.given(each) for each in given]


def _grid(vary: Variations) -> dict[str, list[Any]]:
    given = [vary] if isinstance(vary, str) else vary or ()
    if not (isinstance(given, Collection) and all(isinstance(each, str) for each in given)):
        raise InputError('vary: give values by field, as in {"allocation.floor": [0, 0.1]}.')
    if isinstance(vary, Mapping):
        grid = {
            field: [getattr(v, "to_table", getattr(v, "item", lambda v=v: v))() for v in values]
            if isinstance(values, Iterable) and not isinstance(values, str)
            else []
            for field, values in vary.items()
        }
    else:
        pairs = (text.partition("=") for text in given)
        grid = {field.strip(): _values(text) for field, _, text in pairs}
    for field in (field for field, values in grid.items() if not values):
        raise InputError(f"vary: give {field} a list of values, as in allocation.floor=0,0.1.")
    if len(grid) < len(given) or any(
        len(set(map(repr, each))) < len(each) for each in grid.values()
    ):
        raise InputError("vary: a field or a value is given twice. Give each once.")
    return grid


def _values(text: str) -> list[Any]:
    """As TOML or JSON spells them, or else as bare words."""
    for read in (
        lambda: tomllib.loads(f"values = [{text}]")["values"],
        lambda: json.loads(f"[{text}]"),
    ):
        try:
            return read()  # type: ignore[no-untyped-call]
        except ValueError:
            continue
    return [word.strip() for word in text.split(",")]


def _variants(protocols: list[Protocol], grid: Mapping[str, list[Any]]) -> dict[str, Protocol]:
    count = len(protocols) * math.prod(map(len, grid.values()))
    if not 2 <= count <= MOST_DESIGNS:
        raise InputError(
            f"compare: give 2 to {MOST_DESIGNS} designs, or values to vary (got {count:,})."
        )
    names, variants = [protocol.name for protocol in protocols], {}
    for number, protocol in enumerate(protocols, start=1):
        own = f"{protocol.name} ({number})" if names.count(protocol.name) > 1 else protocol.name
        for values in product(*grid.values()):
            changed, parts = protocol, [own] if len(protocols) > 1 else []
            for field, value in zip(grid, values, strict=True):
                try:
                    changed = with_field(changed, field, value)
                except ProtocolError as error:
                    raise InputError(f"vary: with {field} = {value!r}: {error}") from None
                parts.append(f"{field.rpartition('.')[2] if len(grid) == 1 else field} {value}")
            variants[", ".join(parts)] = changed
    return variants


def _metrics(setup: SimulationSetup, own: ScenarioRun) -> dict[str, float]:
    found = Characteristics.of(setup, own.records).trial | regret_metrics(own.sums)
    if own.confirmation and "power_any" in found:
        found |= own.confirmation.metrics(found["power_any"])
    if not found["regret"].value:
        del found["share_on_best"]
    metrics = {name: found.get(name, Metric(math.nan, math.nan)) for name in METRICS}
    metrics |= {name: found[name] for name in FURTHER_METRICS if name in found}
    return {key: x for n, f in metrics.items() for key, x in zip((n, f"{n}_mcse"), f, strict=True)}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Study):
    """The operating characteristics of several designs. `compare` returns it.

    Attributes
    ----------
    protocol : Protocol
        The first design.
    designs : mapping of str to Protocol
        Every design by name, as it was simulated.

    Examples
    --------
    >>> import adaptrial as at
    >>> found = at.compare(at.ready_protocol("starter"), vary={"size": [600, 900]}, trials=100)
    >>> [design.schedule.looks[-1] for design in found.designs.values()]
    [600, 900]
    """

    designs: Mapping[str, Protocol]
    _rows: tuple[dict[str, Any], ...]
    _runs: Mapping[str, ScenarioRun]

    name = "comparison"
    title = "Comparison of designs"
    caption = "Each design, under each scenario."

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each design and scenario.

        Returns
        -------
        pandas.DataFrame
            With `p_false_superiority`, `power_any`, `power_reported`, `share_unconfirmed`,
            `mean_size`, `share_on_best`, `regret`, `mean_outcome` and `mean_duration`, each with
            its Monte Carlo standard error. Designs that have them add `p_familywise_error`,
            `power_all_hypotheses`, `p_any_harmful` and `p_expected_success`.
        """
        import pandas as pd

        return pd.DataFrame(self._rows)

    @property
    def runs(self) -> Mapping[str, ScenarioRun]:
        return self._runs

    def is_about(self, protocol: Protocol) -> bool:
        """Under any name, as `compare` may have given it another."""
        named = (each.replace(name=protocol.name) for each in self.designs.values())
        return any(each.fingerprint == protocol.fingerprint for each in named)

    def findings(self) -> dict[str, Any]:
        return {"designs": {name: each.fingerprint for name, each in self.designs.items()}}

    def sentences(self) -> list[str]:
        given, said = self.recipe.given, []
        by_scenario = self.table.dropna(subset="power_any").groupby("scenario", sort=False)
        leads = {
            "the most power": ("power_any", 1),
            "the fewest participants": ("mean_size", -1),
            "the largest share on the best arm": ("share_on_best", 1),
        }
        for name, own in list(by_scenario)[:3]:
            parts = [
                f"{own['design'][(sign * own[metric]).idxmax()]} has {what}"
                for what, (metric, sign) in leads.items()
                if own[metric].max() - own[metric].min() > 4 * own[f"{metric}_mcse"].max()
            ]
            if parts:
                said.append(f'Under "{name}", {listing(parts)}.')
        level = (
            f"Each was first calibrated to, or set to spend, a type I error of {given['alpha']:g}."
            if given["alpha"]
            else "Their type I errors may differ, so compare their power with care, or give alpha."
        )
        return [
            " ".join([f"{counted(len(self.designs), 'design')} were compared.", *said]),
            f"Each was simulated {counted(given['trials'], 'time')} a scenario. {level} A lead may "
            "lie within the Monte Carlo standard errors, which are in parentheses.",
        ]

    def shown(self) -> Table:
        table = self.table.sort_values(
            "scenario", key=lambda s: s.map(list(self.protocol.scenarios).index), kind="stable"
        )
        further = {name: heading for name, heading in FURTHER_METRICS.items() if name in table}
        rows = [
            [
                *(row.scenario, row.design),
                with_error(row.p_false_superiority, row.p_false_superiority_mcse),
                with_error(row.power_any, row.power_any_mcse),
                with_error(row.power_reported, row.power_reported_mcse),
                f"{row.mean_size:,.0f} ({row.mean_size_mcse:,.0f})",
                with_error(row.share_on_best, row.share_on_best_mcse),
                *(with_error(getattr(row, n), getattr(row, f"{n}_mcse")) for n in further),
            ]
            for row in table.itertuples()
        ]
        powers = ["Type I error", "Power", "Of the reported test"]
        others = ["Expected size", "On the best arm", *further.values()]
        return Table(["Scenario", "Design", *powers, *others], rows, 2)
