"""One large simulated trial's participants, with no analysis."""

import numpy as np
import pandas as pd
from scipy import stats

import adaptrial as at
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.sampling.summed import table_sampler_for
from adaptrial.engine.state import State
from tests.helpers import with_control

SIZE = 40_000


def design(outcome, *endpoints, size=SIZE, **schedule):
    schedule = at.Schedule([size], **schedule)
    return at.Protocol(
        arms=with_control("AB"), outcome=outcome, endpoints=endpoints or None, schedule=schedule
    )


def participants(protocol, scenario):
    """Each endpoint's NAME and NAME_time, as at the end of follow-up."""
    source = table_sampler_for(SimulationSetup.of(protocol, scenario), 1, np.random.default_rng(1))
    source.enroll(0, State.start(protocol, 1))
    table = source.table
    columns = {"arm": np.array(protocol.arm_names)[source.arm[0]]}
    columns |= {each.name: table.covariates[0, i] for i, each in enumerate(table.variables)}
    for name, values in table.endpoints.items():
        columns |= {name: values.value[0], f"{name}_time": values.exposure[0]}
    return pd.DataFrame(columns)


def assert_share(happened, probability):
    """Within four standard errors."""
    error = np.sqrt(probability * (1 - probability) / len(happened))
    assert abs(np.mean(happened) - probability) <= 4 * error


def assert_distributed(values, cdf):
    """By the Dvoretzky–Kiefer–Wolfowitz bound at 1 in 10,000, which holds for ties too."""
    points = np.unique(values)
    gap = np.abs(stats.ecdf(values).cdf.evaluate(points) - cdf(points)).max()
    assert gap < np.sqrt(np.log(2e4) / (2 * len(values)))
