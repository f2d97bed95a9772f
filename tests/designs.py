"""The designs on which the primary analysis is held to its coverage, bias and error."""

from typing import NamedTuple

import adaptrial as at
from tests.families import FAMILIES


class Case(NamedTuple):
    name: str
    protocol: at.Protocol
    scenario: at.Scenario
    width: float | None = None  # the last-against-first interval may be at most 5% wider


def case(name, truth, size, allocation, *, looks=10, lag=0, width=None, control=None, **more):
    scenario = {key: more.pop(key) for key in ("sd", "skew", "drift") if key in more}
    names = "ABCDEF"[: len(truth)]
    protocol = at.Protocol(
        name=name,
        arms=[at.Arm("A", control=True, **control) if control is not None else "A", *names[1:]],
        outcome=(at.Normal if "sd" in scenario else at.Binary)(better="higher"),
        allocation=allocation,
        schedule=at.Schedule(range(size // looks, size + 1, size // looks), lag=lag),
        decisions=at.Decisions(**more),
    )
    return Case(
        name, protocol, at.Scenario(dict(zip(names, truth, strict=True)), **scenario), width
    )


def thompson(floor, **options):
    return at.Thompson(floor=floor, **options)


RISING = (0.3, 0.35, 0.45)
DROPPING = {"superiority": 0.99, "inferiority": 0.01}
FUTILITY = {"probability": 0.85, "margin": 0.03}

# The widths of the first seven are those of an earlier prototype of the same interval.
DESIGNS = [
    case("Three equal rates", (0.3, 0.3, 0.3), 300, thompson(0.05), width=0.32),
    case("Three rising rates", RISING, 300, thompson(0.05), width=0.36),
    case("Floor of 1%", RISING, 300, thompson(0.01), width=0.42),
    case("Drift of 0.25", RISING, 300, thompson(0.05), drift=0.25, width=0.37),
    case("Three arms, stopping", RISING, 600, thompson(0.1), superiority=0.975, width=0.35),
    case("Two arms, stopping", (0.3, 0.38), 600, thompson(0.1), superiority=0.975, width=0.32),
    case("Two equal arms, stopping", (0.3, 0.3), 600, thompson(0.1), superiority=0.975, width=0.25),
    case("Small trial", (0.3, 0.5), 100, thompson(0.1), looks=5),
    case("Small trial, stopping", (0.3, 0.5), 100, thompson(0.1), looks=5, superiority=0.99),
    case("Rare events", (0.02, 0.02, 0.04), 2000, thompson(0.1)),
    case("Rare events, stopping", (0.01, 0.02), 5000, thompson(0.15), superiority=0.99),
    case("Near-certain events", (0.9, 0.95, 0.97), 600, thompson(0.1)),
    case("Top-two, five arms", (0.1, 0.2, 0.3, 0.4, 0.5), 500, at.TopTwo(floor=0.05)),
    case(
        "Top-two, stopping", (0.3, 0.3, 0.33, 0.42), 1000, at.TopTwo(floor=0.05), superiority=0.99
    ),
    case("Six arms", (0.3, 0.3, 0.3, 0.35, 0.35, 0.4), 1200, thompson(0.05, tempering=0.5)),
    case("Exploration sampling", (0.3, 0.35, 0.4, 0.45), 800, at.Exploration(floor=0.05), looks=4),
    case("Suspension", (0.5, 0.5, 0.65), 720, at.Information(suspend_below=0.05), looks=6),
    case("Dropped arms", (0.3, 0.3, 0.33, 0.38), 2000, thompson(0.1, tempering=0.5), **DROPPING),
    case("Dropped arms, drift", (0.3, 0.35, 0.4), 1000, thompson(0.1), drift=0.2, **DROPPING),
    case(
        "Common control, futility",
        (0.3, 0.33, 0.39),
        1200,
        thompson(0.1),
        looks=6,
        control={"share": 0.4},
        futility=FUTILITY,
        **DROPPING,
    ),
    case(
        "Fixed allocation, graduation",
        (0.3, 0.3, 0.38, 0.42),
        1600,
        at.Fixed(),
        looks=4,
        control={"share": "sqrt"},
        superiority=0.99,
        futility=FUTILITY,
        on_superiority="graduate",
    ),
    case("Lag of 100, stopping", RISING, 1000, thompson(0.1), lag=100, superiority=0.99),
    case("Update after each outcome", (0.3, 0.45), 200, thompson(0.1, update_every=1), looks=1),
    case("Normal, equal means", (0, 0, 0), 300, thompson(0.05), sd=1),
    case("Normal, small trial", (0, 0.5), 100, thompson(0.1), looks=5, sd=1),
    case("Normal, unequal SDs", (0, 0.2, 0.4), 450, thompson(0.1), sd={"A": 0.5, "B": 1, "C": 2}),
    case("Normal, drift of 1 SD", (0, 0.1, 0.3), 400, thompson(0.05), sd=1, drift=1.0),
    case("Normal, dropped arms", (0, 0, 0.1, 0.2), 2000, thompson(0.1), sd=1, **DROPPING),
    case("The same, 1 SD from zero", (1, 1, 1.1, 1.2), 2000, thompson(0.1), sd=1, **DROPPING),
    case("Normal, top-two, lag", (0, 0.1, 0.2, 0.3), 800, at.TopTwo(floor=0.05), lag=40, sd=1),
    case("Skewness 1", (0, 0.1, 0.3), 300, thompson(0.1), sd=1, skew=1),
    case("Skewness −1, stopping", (0, 0.25), 500, thompson(0.1), sd=1, skew=-1, superiority=0.99),
    case("Skewness 2", (0, 0.1, 0.2), 1000, thompson(0.1), sd=1, skew=2),
]

# Beyond what the analysis is held to: these show where its intervals begin to fail.
HARD = [
    case("No floor", RISING, 300, thompson(0)),
    case("No floor, each outcome", (0.3, 0.3, 0.5), 300, thompson(0, update_every=1), looks=1),
    case("40 participants", (0.3, 0.5), 40, thompson(0.1), looks=4),
    case("Two events an arm", (0.01, 0.01, 0.01), 600, thompson(0.05)),
    case("Normal, no floor", (0, 0.1, 0.3), 300, thompson(0), sd=1),
    case("Normal, 40 participants", (0, 0.5), 40, thompson(0.1), looks=4, sd=1),
    case("Skewness 2, 100 participants", (0, 0.3), 100, thompson(0.1), looks=5, sd=1, skew=2),
    case("Skewness 2, floor of 5%", (0, 0.1, 0.3), 300, thompson(0.05), sd=1, skew=2),
    case("Skewness 4", (0, 0.1, 0.3), 300, thompson(0.1), sd=1, skew=4),
    case("Skewness 4, 3,000 participants", (0, 0.03, 0.1), 3000, thompson(0.1), sd=1, skew=4),
]


def of_family(
    name, model, size=300, *, scale=None, stops=False, outcome=None, floor=0.1, **scenario
):
    family = FAMILIES[model]
    family = family._replace(outcome=family.outcome.replace(**outcome or {}))
    protocol = family.protocol(
        size,
        name=name,
        allocation=thompson(floor),
        decisions={"superiority": 0.99, "inferiority": 0.01} if stops else {},
        analysis={"scale": scale},
    )
    return Case(name, protocol, family.scenario(**scenario))


def platform(name, model):
    """C opens when B has graduated or been dropped, which it is in some trials only."""
    plain = of_family(name, model, 500)
    arms = [at.Arm("A", control=True), "B", at.Arm("C", opens_at="vacancy")]
    rules = {"superiority": 0.98, "futility": 0.7, "on_superiority": "graduate"}
    return plain._replace(protocol=plain.protocol.replace(arms=arms, decisions=rules))


NULL_SURVIVAL = ({"median": 12},) * 3
OF_FAMILIES = [
    of_family("Logistic, stopping", "logistic", 500, stops=True),
    of_family("Linear, stopping", "linear", stops=True),
    of_family("Student's t, stopping", "student_t", stops=True),
    of_family("Log-normal, drift", "log_normal", drift=0.5),
    of_family("Log-normal, stopping", "log_normal", stops=True),
    of_family("Bounded score, stopping", "bounded", 500, stops=True),
    of_family("Negative binomial, drift", "negative_binomial", drift=1.0, floor=0.05),
    of_family("Negative binomial, stopping", "negative_binomial", stops=True),
    of_family("Negative binomial, difference", "negative_binomial", scale="difference"),
    of_family("Dispersion of 2", "negative_binomial", dispersion=2, truth=(2, 2, 2)),
    of_family("Poisson, rare events", "poisson", 600, truth=(0.1, 0.1, 0.06)),
    of_family("Poisson, stopping", "poisson", stops=True),
    of_family("Ordinal, drift", "ordinal", drift=1.0, floor=0.05),
    of_family("Ordinal, stopping", "ordinal", stops=True),
    of_family("Hazard ratio, drift", "piecewise", drift=0.5, floor=0.05),
    of_family("Hazard ratio, equal arms", "exponential", truth=NULL_SURVIVAL, floor=0.05),
    of_family("Hazard ratio, stopping", "weibull", stops=True),
    of_family("Restricted mean", "exponential", scale="rmst_difference", floor=0.05),
    of_family(
        "Restricted mean, stopping",
        "exponential",
        scale="rmst_difference",
        stops=True,
        outcome={"horizon": 4},
        accrual=6,
    ),
    of_family("Hierarchical, stopping", "hierarchical", 500, stops=True),
    of_family("Periods, drift, stopping", "periods", 500, stops=True),
    platform("Platform, counts", "poisson"),
    platform("Platform, hazard ratio", "exponential"),
]
