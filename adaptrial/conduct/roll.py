"""A ledger's participants, as the analysis reads them."""

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.prose import key
from adaptrial.conduct.past import Past
from adaptrial.data.covariates import CovariateColumn
from adaptrial.data.participants import Participants


def participants_of(past: Past) -> Participants:
    """With no log or dates. Rows count in order of randomization."""
    protocol, people = past.protocol, past.remembered().people.values()
    places = {name: place for place, name in enumerate(protocol.arm_names)}
    family = protocol.outcome

    def column(name: str) -> Floats:
        return np.array([person["values"].get(name) for person in people], dtype=float)

    def covariate(name: str) -> CovariateColumn:
        values = [person["values"].get(name) for person in people]
        if name not in protocol.categorical and not any(isinstance(value, str) for value in values):
            return CovariateColumn(column(name), None)
        texts = [
            value if value is None else key(value if isinstance(value, str) else f"{value:.15g}")
            for value in values
        ]
        levels = {
            level: place for place, level in enumerate(sorted({t for t in texts if t is not None}))
        }
        codes = np.array([levels.get(text or "") for text in texts], dtype=float)
        spelling = {key(value): value for value in values if isinstance(value, str)}
        return CovariateColumn(
            codes, tuple(levels), tuple(spelling.get(text, text) for text in levels)
        )

    def step(name: str, levels: tuple[str, ...]) -> CovariateColumn:
        places = {level: place for place, level in enumerate(levels)}
        return CovariateColumn(
            np.array([places.get(p["values"].get(name)) for p in people], float), levels
        )

    variables = protocol.tree.variables if protocol.tree else ()
    outcome, exposure = column(family.columns[0]), None
    if family.columns[1:]:
        given = column(family.columns[1])
        exposure = np.where(np.isnan(outcome), np.nan, np.nan_to_num(given, nan=1.0))
    clipped = np.flatnonzero(np.abs(outcome - family.counted_as(outcome)) > 0) + 1
    return Participants(
        rows=np.arange(1, len(people) + 1),
        arm=np.array([places[person["arm"]] for person in people], int),
        outcome=family.counted_as(outcome),
        exposure=exposure,
        log=None,
        enrolled=None,
        observed=None,
        covariates={name: covariate(name) for name in protocol.covariates},
        file_hash=None,
        clipped=tuple(clipped.tolist()),
        withdrawn=np.array([person["withdrawn"] for person in people], bool),
        steps={name: step(name, levels or ()) for name, levels in variables},
    )
