"""A design report's section on what the trial's own participants lose."""

from functools import partial

import pandas as pd

from adaptrial.reporting.cells import SIMULATED, of, simulated_metric, simulated_probability
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures import curves
from adaptrial.simulation import Simulation
from adaptrial.simulation.evaluation.result import THIS_DESIGN, DesignEvaluation

MOST_PANELS = 4


def panels(designs: dict[str, Simulation]) -> dict[str, dict[str, pd.DataFrame]]:
    """For the first scenarios that have a worse arm."""
    frames = {name: simulation.regret() for name, simulation in designs.items()}
    first = next(iter(frames.values()))
    names = first["scenario"][first["regret"].abs() > 0].unique()[:MOST_PANELS]
    return {
        f"Scenario {scenario}": {
            name: own[own["scenario"] == scenario] for name, own in frames.items()
        }
        for scenario in names
    }


def write(document: Document, evaluation: DesignEvaluation) -> None:
    if not (evaluation.protocol.allocation.adaptive and (drawn := panels(evaluation.designs))):
        return
    document.section("regret", "Regret")
    label = evaluation.protocol.outcome.label
    units = f"the units of {label}" if label else "the outcome's units"
    document.text(
        "Regret adds up how much worse each participant is expected to fare than on the best arm, "
        f"in {units}. Simple regret is that of one more participant, who is treated by "
        "what the trial has learned. A trial that has stopped adds none."
    )
    if evaluation.fixed and evaluation.protocol.is_platform:
        document.text(
            "An arm counts as the best only once it has opened, and the fixed design opens all "
            "arms at the start. So a lower regret than the fixed design's does not show that the "
            "participants fare better."
        )
    columns = {
        "Design": of("design"),
        "Regret": simulated_metric("regret"),
        "Simple regret": simulated_metric("simple_regret"),
        "On the best arm": simulated_probability("share_on_best"),
    }
    caption = "Regret, and the share of participants on the best arm."
    document.table(
        "regret",
        caption,
        evaluation.regret,
        columns,
        group=lambda row: f"Scenario {row.scenario}",
        note=SIMULATED,
    )
    has_bound = any(each[THIS_DESIGN]["lai_robbins"].max() > 0 for each in drawn.values())
    bound = " Lai and Robbins's bound holds only in the long run, so a good rule may lie below it."
    caption = f"Mean regret, with a 95% band for Monte Carlo error.{bound * has_bound}"
    document.figure("regret", caption, partial(curves.regret, drawn))
