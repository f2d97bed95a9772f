"""A design report's section on the priors."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.base.prose import capital, decimals_for, listing, number, probability
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.endpoints.labels import title_of
from adaptrial.reporting.cells import measure, of, scale_name, significant
from adaptrial.reporting.document import Cell, Document
from adaptrial.reporting.figures import design as figures
from adaptrial.simulation.evaluation.endpoints import EndpointEvaluation
from adaptrial.simulation.evaluation.result import DesignEvaluation


def write(document: Document, evaluation: DesignEvaluation) -> None:
    protocol = evaluation.protocol
    document.section("priors", "Priors")
    if protocol.is_frequentist:
        document.text("Neither the allocation nor the test uses a prior.")
    names = visits.estimated_endpoints(protocol)
    if user_model := protocol.model.user_model:
        name, names = user_model.name, names[1:]
        document.text(f"The PyMC model {name} states its own priors. They are in its source.")
    elif structure := protocol.model.structure:
        document.text(f"Those of {structure.kind} are part of its model, which is described above.")
        names = names[1:]
    if endpoints := [evaluation.for_endpoint(name) for name in names]:
        _stated(document, protocol, endpoints)
        _induced(document, protocol, endpoints)


def _stacked(
    protocol: Protocol, frames: dict[str, pd.DataFrame]
) -> tuple[pd.DataFrame, Cell | None]:
    """With the heading of each endpoint's rows, if the trial has several."""
    if len(visits.estimated_endpoints(protocol)) == 1:
        return next(iter(frames.values())), None
    frame = pd.concat([own.assign(endpoint=name) for name, own in frames.items()])
    return frame, lambda row: capital(title_of(protocol, row.endpoint))


def _stated(document: Document, protocol: Protocol, endpoints: list[EndpointEvaluation]) -> None:
    columns = {
        "Arms": of("arms"),
        "Prior": of("prior", capital),
        "Effective sample size": lambda row: (
            "not defined"
            if np.isnan(row.effective_size)
            else (
                f"{float(f'{row.effective_size:.3g}'):,g} "
                f"{row.unit}{'' if row.effective_size == 1 else 's'}"
            )
        ),
    }
    note = (
        "The effective sample size is the prior's information over that of one outcome. An "
        "effect's is counted over two equal arms."
    )
    frame, group = _stacked(protocol, {each.name: each.priors() for each in endpoints})
    for each in endpoints:
        if (sd := each.outcome_sd) and not each.protocol.outcome.known_sd:
            of_what = f" of {protocol.label_of(each.name)}" if group else ""
            note += f" One outcome{of_what} is taken to have a standard deviation of {sd:g}."
    document.table("priors", "The priors.", frame, columns, labels=2, group=group, note=note)


def _induced(document: Document, protocol: Protocol, endpoints: list[EndpointEvaluation]) -> None:
    """The figure is of the first endpoint that has such a prior."""
    found = {each.name: each.induced_priors() for each in endpoints}
    frame, group = _stacked(protocol, {name: own for name, (own, _) in found.items()})
    flat = [
        f"{contrast} on {protocol.label_of(name)}" if group else contrast
        for name, (own, _) in found.items()
        for contrast in own["contrasts"][own["median"].isna()]
    ]
    if flat:
        document.text(
            f"For {listing(flat, most=4)}, the priors induce no proper prior that is free of the "
            "data: they are flat, or take their center or unit from the outcomes."
        )
    if (frame := frame.dropna(subset="median")).empty:
        return
    name, (first, draws) = next(each for each in found.items() if each[1][1])
    view = protocol.for_endpoint(name)

    def scale(row: Any) -> str:
        own = protocol.for_endpoint(row.endpoint) if group else protocol
        return capital(scale_name(own, row.scale) if group else measure(own, row.scale))

    columns = {
        "Contrast": of("contrasts", capital),
        "Measure": scale,
        "Median": lambda row: _to_scale(row.median, row),
        "Central 95%": lambda row: f"{_to_scale(row.lower, row)} to {_to_scale(row.upper, row)}",
        "P(benefit)": of("p_benefit", partial(probability, decimals=2)),
    }
    has_covariates = any(each.protocol.outcome.covariates for each in endpoints)
    where = ", at average covariates" if has_covariates else ""
    caption = f"The prior that these induce on each contrast{where}."
    note = f"From {len(next(iter(draws.values()))):,} draws."
    document.table("induced_priors", caption, frame, columns, labels=2, group=group, note=note)
    panels = {
        capital(row.contrasts): (
            draws[row.contrasts],
            capital(measure(view, row.scale)),
            is_ratio(row.scale),
        )
        for row in first.dropna(subset="median").head(3).itertuples()
    }
    caption = (
        f"Draws of that prior, for {protocol.label_of(name)}." if group else "Draws of that prior."
    )
    document.figure("induced_priors", caption, partial(figures.priors, panels))


def _to_scale(value: float, row: Any) -> str:
    """To the two digits or so that the draws can bear."""
    if is_ratio(row.scale):
        return significant(value, 2)
    return number(value, decimals_for((row.upper - row.lower) / 4))
