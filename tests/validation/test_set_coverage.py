"""A set's interval after an adaptive trial, where exclusion has nothing to do with the outcome."""

import numpy as np
import pytest

import adaptrial as at
from tests.helpers import protocol, with_control
from tests.outside import assert_rate

TRIALS = 1000
RATES = {"A": 0.3, "B": 0.5}
DESIGNS = {
    "pocock": {"superiority": {"spending": "pocock"}},
    "thompson": {"superiority": 0.99, "allocation": at.Thompson(floor=0.1)},
}


@pytest.mark.validation
@pytest.mark.parametrize("name", DESIGNS)
def test_the_interval_covers_when_exclusion_is_at_random(name):
    analysis = at.Analysis(sets={"per_protocol": {"PPROTFL": "Y"}})
    design = protocol(with_control("AB"), [80, 160, 240], analysis=analysis, **DESIGNS[name])
    simulation = at.simulate(design, at.Scenario(RATES), trials=TRIALS, seed=1)
    rng, covered = np.random.default_rng(1), []
    for trial in range(TRIALS):
        data = simulation.trial_data("scenario", trial)
        is_kept = rng.random(len(data)) < data["arm"].map({"A": 0.9, "B": 0.75}).astype(float)
        data["PPROTFL"] = np.where(is_kept, "Y", "N")
        row = at.analyze(design, data, methods="concurrent_ipw").set_rows[-1]
        covered.append(row.lower <= RATES["B"] - RATES["A"] <= row.upper)
    print(f"{name}: coverage {np.mean(covered):.3f}")
    assert_rate(np.array(covered), 0.95)
