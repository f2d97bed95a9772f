"""An effect on progression alone must leave a true null for death, however they are correlated."""

import math

import pytest

import adaptrial as at
from tests.helpers import with_control, write_row

pytestmark = pytest.mark.validation

TRIALS = 10_000
SURVIVAL = at.TimeToEvent(better="longer", unit="months")
PROTOCOL = at.Protocol(
    arms=with_control("AB"),
    outcome=SURVIVAL,
    endpoints=[at.Endpoint("pfs", SURVIVAL.replace(includes="outcome"))],
    schedule=at.Schedule([200], by="events", max_participants=300),
)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_a_null_on_one_endpoint_holds_under_an_effect_on_the_other(correlation):
    rates = []
    for null, ratios in (("outcome", (1, 0.6)), ("pfs", (0.6, 1))):
        os, pfs = (
            {"truth": {"A": {"median": median}, "B": {"hazard_ratio": ratio}}}
            for median, ratio in zip((12, 6), ratios, strict=True)
        )
        scenario = at.Scenario(**os, endpoints={"pfs": pfs}, correlation=correlation, accrual=20)
        protocol = PROTOCOL.replace(decisions={"superiority": {"alpha": 0.025, "endpoint": null}})
        simulation = at.simulate(protocol, {null: scenario}, trials=TRIALS, seed=1)
        rates.append(simulation.metric("p_superiority")[null])
    write_row("progression", str(correlation), [correlation, *(f"{rate:.4f}" for rate in rates)])
    assert rates == pytest.approx([0.025] * 2, abs=3.5 * math.sqrt(0.025 * 0.975 / TRIALS))
