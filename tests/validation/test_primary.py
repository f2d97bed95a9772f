"""The primary analysis on many designs. Writes its rows of `docs/validation.md` to `build/`."""

import pytest

import adaptrial as at
from tests.designs import DESIGNS, HARD, OF_FAMILIES
from tests.helpers import write_row

pytestmark = pytest.mark.validation

# Trials, and how many of them are resimulated. The other families take longer to simulate.
EFFORT, FAMILY_EFFORT = (40_000, 600), (10_000, 100)
ERRORS = 3  # Monte Carlo standard errors that a figure is allowed


def measure(case):
    """Each method's figures, and their errors, for every contrast."""
    methods = ["primary", "sample_mean", "ipw"]
    trials, resimulated = FAMILY_EFFORT if case in OF_FAMILIES else EFFORT
    simulation = at.simulate(
        case.protocol,
        case.scenario,
        trials=trials,
        seed=1,
        estimators=methods,
        resimulate=resimulated,
    )
    rows = simulation.estimates().dropna(subset="versus")
    value, mcse = (
        rows.pivot(index=["arm", "versus"], columns=["method", "figure"], values=column)
        for column in ("value", "mcse")
    )
    primary, last = value["primary"], (case.protocol.arm_names[-1], "A")
    sd = (primary.rmse**2 - primary.bias**2) ** 0.5
    cells = [
        case.name,
        f"{len(case.protocol.arms)} × {case.protocol.schedule.size:,}",
        f"{value['sample_mean'].coverage.min():.3f}",
        f"{primary.coverage.min():.3f}",
        f"{primary.width[last]:.3f}",
        f"{(value['sample_mean'].bias / sd).abs().max():.0%}",
        f"{(primary.bias / sd).abs().max():.0%}",
        f"{(primary.rmse / value['ipw'].rmse).max():.2f}",
    ]
    write_row("primary", f"{[*DESIGNS, *HARD, *OF_FAMILIES].index(case):02}", cells)
    return value, mcse, sd


@pytest.mark.parametrize("case", DESIGNS + OF_FAMILIES, ids=lambda case: case.name)
def test_coverage_bias_and_error(case, request):
    value, mcse, sd = measure(case)
    primary, error = value["primary"], ERRORS * mcse["primary"]
    # A trial that stops before an arm's follow-up reaches the horizon has no restricted mean.
    lacking = primary.p_no_interval
    if case.protocol.is_platform:  # nor is there anything to say of an arm that never opened
        lacking = lacking - primary.p_no_estimate
    assert (lacking < 0.001).all() or case.name == "Restricted mean, stopping"
    assert (primary.coverage * (1 - lacking) + error.coverage >= 0.94).all()
    allowed = (value["sample_mean"].bias.abs() / 3).clip(lower=0.03 * sd)
    assert (primary.bias.abs() - error.bias <= allowed).all()
    if case.width:
        assert primary.width[case.protocol.arm_names[-1], "A"] <= 1.05 * case.width
    if case.name in ("Normal, dropped arms", "Platform, hazard ratio"):
        reason = "with no drift, IPW gains by using participants who are not concurrent"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert (primary.rmse <= (1 if case.width else 1.1) * value["ipw"].rmse).all()


@pytest.mark.parametrize("case", HARD, ids=lambda case: case.name)
def test_beyond_the_limits_it_holds_or_at_least_beats_the_sample_mean(case):
    value, _, _ = measure(case)
    assert value["primary"].coverage.min() > min(value["sample_mean"].coverage.min(), 0.94)
