"""Checks of the subgroups and of the Kaplan–Meier summaries."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import adaptrial as at
from adaptrial.qualification.check import Pair, check, counts, design, one_trial


@check("Breslow and Day's test, by statsmodels", "subgroups")
def subgroups() -> Iterator[Pair]:
    """Its common odds ratio is Mantel and Haenszel's, and it has no factor (n − 1) / n."""
    from statsmodels.stats.contingency_tables import StratifiedTable

    events = {"F": (60, 90), "M": (80, 70)}  # among 200 on each of A and B
    parts = [counts(A=(a, 200), B=(b, 200)).assign(sex=sex) for sex, (a, b) in events.items()]
    protocol = design([800], analysis=at.Analysis(scale="odds_ratio", subgroups=["sex"]))
    found = at.analyze(protocol, pd.concat(parts), methods="primary").subgroups
    assert found is not None
    yield Pair("A level's odds ratio", found.effects["estimate"][1], 90 / 110 * 140 / 60, 1e-9)
    tables = [np.array([[b, 200 - b], [a, 200 - a]]) for a, b in events.values()]
    expected = StratifiedTable(tables).test_equal_odds().statistic * 399 / 400
    yield Pair("The test of interaction", found.interactions["statistic"][0], expected, 0.01)


@check("Kaplan and Meier's curve, by statsmodels", "medians and landmark rates")
def medians_and_landmark_rates() -> Iterator[Pair]:
    from statsmodels.duration.api import SurvfuncRight

    protocol = design(
        [200],
        outcome=at.TimeToEvent(better="longer", model="exponential"),
        schedule=at.Schedule([150], by="events", max_participants=200),
        analysis=at.Analysis(landmarks=[6]),
    )
    data = one_trial(protocol, at.Scenario({"A": {"median": 6}, "B": {"median": 9}}, accrual=20))
    found = at.analyze(protocol, data, methods="primary").survival
    assert found is not None
    curves = [SurvfuncRight(own["time"], own["event"]) for _, own in data.groupby("arm")]
    median, limits = found.quantile_rows[1], curves[0].quantile_ci(0.5, method="cloglog")
    yield Pair("A median", median.estimate, curves[0].quantile(0.5), 1e-6)
    yield Pair("Its lower limit", median.lower, limits[0], 1e-6)
    yield Pair("Its upper limit", median.upper, limits[1], 1e-6)
    at_landmark = [
        (c.surv_prob[c.surv_times <= 6][-1], c.surv_prob_se[c.surv_times <= 6][-1]) for c in curves
    ]
    (a, error_a), (b, error_b) = at_landmark
    difference = found.difference_rows[0]
    yield Pair("A difference at a landmark", difference.estimate, b - a, 1e-9)
    yield Pair("Its standard error", difference.standard_error, np.hypot(error_a, error_b), 1e-9)
