"""Published trials, with maximum-likelihood fits by R 4.5.3 (survival 3.8-12, MASS 7.3-66)."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import adaptrial as at
from adaptrial.models.scales import relink
from tests.helpers import real_data, row


class Reference(NamedTuple):
    file: str
    outcome: at.Outcome
    columns: dict
    control: str
    fits: dict  # by arm: the estimate on the model's axis, and its standard error

    def load(self):
        data = pd.read_csv(real_data(self.file), dtype={self.columns["arm"]: str})
        if self.file == "indo_rct.csv":
            data["outcome"] = data.outcome == "1_yes"
        protocol = at.Protocol(
            arms=[at.Arm(self.control, control=True), *self.fits],
            outcome=self.outcome,
            schedule=at.Schedule([len(data)]),
            data={"columns": self.columns},
        )
        return protocol, data


REFERENCES = [
    Reference(
        "indo_rct.csv",
        at.Binary(better="lower", covariates=["risk"]),
        {"arm": "rx"},
        "0_placebo",
        {"1_indomethacin": (-0.7543, 0.2559)},
    ),
    Reference(
        "strep_tb.csv",
        at.Ordinal(better="higher", levels=[1, 2, 3, 4, 5, 6]),
        {"arm": "arm", "outcome": "rad_num"},
        "Control",
        {"Streptomycin": (1.6928, 0.3751)},
    ),
    Reference(
        "veteran.csv",
        at.TimeToEvent(better="longer", covariates=["karno"]),
        {"arm": "trt", "event": "status"},
        "1",
        {"2": (0.1773, 0.1831)},
    ),
    Reference(
        "anorexia.csv",
        at.Normal(better="higher", covariates=["Prewt"]),
        {"arm": "Treat", "outcome": "Postwt"},
        "Cont",
        {"CBT": (4.0971, 1.8935), "FT": (8.6601, 2.1931)},
    ),
    Reference(
        "epil_totals.csv",
        at.Count(better="lower", covariates=["log_base"]),
        {"arm": "trt", "outcome": "y"},
        "placebo",
        {"progabide": (-0.2811, 0.1495)},
    ),
]


def assert_matches(reference, approximation=None):
    """Within 0.4 standard errors, and with an interval's width within 25%."""
    protocol, data = reference.load()
    result = at.analyze(protocol, data, methods="posterior", approximation=approximation)
    scale = protocol.outcome.level_scale
    found = {}
    for arm, (estimate, error) in reference.fits.items():
        own = row(result, "posterior", arm, reference.control, scale)
        center, lower, upper = relink(np.array([own.estimate, own.lower, own.upper]), scale)
        found[arm] = (center - estimate) / error, (upper - lower) / (2 * 1.96 * error)
        assert abs(found[arm][0]) <= 0.4
        assert abs(found[arm][1] - 1) <= 0.25
    return found
