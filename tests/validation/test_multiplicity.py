"""Co-primary tests have their known power, and testing orders keep the familywise error."""

import numpy as np
import pytest
from scipy import optimize, stats

import adaptrial as at
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.qualification.check import simulated
from adaptrial.simulation.batch import TrialBatch, batch_size
from tests.helpers import assert_near, protocol, with_control, write_row

pytestmark = pytest.mark.validation

ALPHA, CORRELATIONS = 0.025, (0, 0.5, 0.9)
BINARY, KNOWN = at.Binary(better="higher"), at.Normal(better="higher", sd=1)
SPENDING, ORDER = {"spending": "obrien_fleming"}, ["outcome", "second"]
FIFTHS = range(300, 1501, 300)


def co_primary(outcome, looks):
    return protocol(
        with_control("AB"),
        looks,
        outcome=outcome,
        endpoints=[at.Endpoint("second", outcome, role="primary")],
        allocation=at.Fixed(block_size=2),
        superiority=SPENDING,
    )


def scenario(first, second, correlation, **both):
    first, second = (dict(zip("ABC", each, strict=False)) for each in (first, second))
    endpoints = {"second": {"truth": second, **both}}
    return at.Scenario(first, correlation=correlation, endpoints=endpoints, **both)


@pytest.mark.parametrize(("rho", "power"), [(0, 0.600193), (0.5, 0.646374), (0.8, 0.682599)])
def test_co_primary_power_matches_twocoprimary(rho, power):
    found = simulated(co_primary(KNOWN, [400]), scenario([0, 0.3], [0, 0.25], rho, sd=1), 20_000)
    assert_near(found["power_any"], power)


@pytest.mark.parametrize(("pearson", "power"), [(0, 0.643388), (0.3, 0.666035), (0.5, 0.683760)])
def test_binary_co_primary_power_matches_twocoprimary(pearson, power):
    """The latent correlations that give Pearson's differ by 0.02 between the arms."""

    def latent(p, q):
        def excess(rho):
            both = stats.multivariate_normal.cdf(stats.norm.ppf([p, q]), cov=[[1, rho], [rho, 1]])
            return both - p * q - pearson * np.sqrt(p * (1 - p) * q * (1 - q))

        return optimize.brentq(excess, -0.1, 0.95)

    rho = (latent(0.4, 0.4) + latent(0.7, 0.65)) / 2
    found = simulated(co_primary(BINARY, [100]), scenario([0.4, 0.7], [0.4, 0.65], rho), 40_000)
    assert_near(found["power_any"], power)


@pytest.mark.parametrize(
    ("rho", "early", "power"),
    [(0, 0.076046, 0.825172), (0.5, 0.135488, 0.840566), (0.8, 0.180726, 0.855339)],
)
def test_co_primary_power_at_two_looks_matches_the_normal_integral(rho, early, power):
    truth = scenario([0, 0.3], [0, 0.25], rho, sd=1)
    found = simulated(co_primary(KNOWN, [300, 600]), truth, 20_000)
    assert_near(found["looks"][0]["p_superiority"], early)
    assert_near(found["power_any"], power)


def ordered(arms="AB", looks=FIFTHS, order=ORDER, role="secondary", **parts):
    return protocol(
        with_control(arms) if isinstance(arms, str) else arms,
        looks,
        endpoints=[at.Endpoint("second", BINARY, role=role)],
        analysis={"testing_order": order},
        **{"superiority": SPENDING, **parts},
    )


HOLM = {
    "weights": {"outcome": 0.5, "second": 0.5},
    "edges": {"outcome": {"second": 1}, "second": {"outcome": 1}},
}
LATE = [*with_control("AB"), at.Arm("C", opens_at=300)]
ADAPTIVE = at.Thompson(floor=0.15)
ONE_NULL, NO_EFFECT = ([0.3, 0.37], [0.3, 0.3]), ([0.3] * 2,) * 2
TWO_NULLS, CROSSED = ([0.3, 0.42, 0.3], [0.3] * 3), ([0.3, 0.6, 0.3], [0.3, 0.3, 0.6])
DESIGNS = {
    "Order, O'Brien–Fleming": (ordered(), ONE_NULL, {}),
    "Order, a posterior threshold of 0.99": (ordered(superiority=0.99), ONE_NULL, {}),
    "Holm's graph, no effect": (ordered(order=HOLM), NO_EFFECT, {}),
    "Holm's graph, the primary null": (ordered(order=HOLM), ONE_NULL[::-1], {}),
    "Order, three arms that graduate": (ordered("ABC", on_superiority="graduate"), TWO_NULLS, {}),
    "Order, a late arm": (ordered(LATE, on_superiority="graduate"), TWO_NULLS, {}),
    "Order, Thompson and a trend": (ordered(allocation=ADAPTIVE), ONE_NULL, {"drift": 0.2}),
    "Parametric, three arms": (
        ordered("ABC", order={**HOLM, "test": "parametric"}),
        ([0.3] * 3, [0.3, 0.6, 0.6]),
        {},
    ),
    "Simes, one look": (ordered(looks=[1500], order={**HOLM, "test": "simes"}), NO_EFFECT, {}),
    "Co-primary, three arms": (ordered("ABC", order=None, role="primary"), CROSSED, {}),
}


def assert_controlled(name, errors):
    cells = (f"{each['value']:.4f} ({each['mcse']:.4f})" for each in errors)
    write_row("multiplicity", name, [name, *cells])
    assert all(each["value"] < ALPHA + 3 * each["mcse"] for each in errors), errors


@pytest.mark.parametrize("name", DESIGNS)
def test_the_familywise_error_is_controlled(name):
    design, truths, options = DESIGNS[name]
    trials = 10_000 if options or design.is_platform else 40_000
    each = (simulated(design, scenario(*truths, rho, **options), trials) for rho in CORRELATIONS)
    assert_controlled(name, [found["p_familywise_error"] for found in each])


def test_the_familywise_error_is_controlled_where_progression_passes_alpha_to_survival():
    time = at.TimeToEvent(better="longer", unit="months")
    graph = {"weights": {"outcome": 0.8, "pfs": 0.2}, "edges": {"pfs": {"outcome": 1}}}
    test = {"events": 380, "looks": [1, 2]}
    design = protocol(
        with_control("AB"),
        outcome=time,
        endpoints=[at.Endpoint("pfs", time.replace(includes="outcome"), test=test)],
        schedule=at.Schedule([140, 230, 320], by="events", max_participants=500),
        analysis={"testing_order": graph},
        superiority=SPENDING,
    )
    survival = {"A": {"median": 14}, "B": {"median": 14}}
    endpoints = {"pfs": {"truth": {"A": {"median": 5}, "B": {"median": 7.5}}}}
    truths = (
        at.Scenario(survival, accrual=25, endpoints=endpoints, correlation=rho)
        for rho in CORRELATIONS
    )
    errors = [simulated(design, truth, 10_000)["p_familywise_error"] for truth in truths]
    assert_controlled("Progression passes alpha to a null survival", errors)


def test_a_secondary_test_at_the_whole_of_alpha_would_inflate_the_error():
    """So the first of the designs above is a real challenge."""
    setup, claims, trials = SimulationSetup.of(ordered(), scenario(*ONE_NULL, 0.9)), 0, 0
    for number in range(40_000 // batch_size(setup)):
        trials += batch_size(setup)
        for period in TrialBatch(setup, "naive", 1, number).periods():
            is_superior = period.step.after.trial_status.superior[:, 1]
            z = period.step.further_scores["second"].z()[:, 1]
            claims += np.count_nonzero(is_superior & (z > stats.norm.isf(ALPHA)))
    error = np.sqrt(claims * (1 - claims / trials)) / trials
    write_row("multiplicity", "naive", ["All of alpha", f"{claims / trials:.4f} ({error:.4f})"])
    assert claims / trials > ALPHA + 3 * error
