"""A design for each allocation rule, and for each way in which propensities can be personal."""

import numpy as np

import adaptrial as at
from tests.helpers import protocol

RATES = at.Scenario({"A": 0.3, "B": 0.4, "C": 0.5})


def softmax(situation):
    return np.exp(5 * situation.benefit)


RULES = {
    "epsilon_greedy": at.EpsilonGreedy(),
    "decaying_epsilon": at.EpsilonGreedy(epsilon=0.5, decay=1),
    "ucb": at.Ucb(),
    "kl_ucb": at.KlUcb(),
    "exp3": at.Exp3(),
    "ids": at.InformationDirected(),
    "expected_improvement": at.ExpectedImprovement(),
    "play_the_winner": at.PlayTheWinner(),
    "neyman": at.Neyman(),
    "rsihr": at.Rsihr(),
    "custom": at.Custom(softmax),
    "discount": at.Thompson(discount=0.98),
    "window": at.Thompson(window=45),
    "reset": at.Thompson(reset_every=50),
    "inflation": at.Thompson(inflation=3),
    "decaying_floor": at.Thompson(floor=0.3, floor_decay=0.5),
}


def with_floor(name, looks, *, every=None, **parts):
    rule = RULES[name]
    allocation = rule.replace(floor=rule.floor or 0.1, update_every=every)
    return protocol("ABC", looks, allocation=allocation, **parts)


def personalized(looks, *, outcome=at.Binary, rule=at.Thompson, arms="AB", **parts):
    return protocol(
        arms,
        looks,
        outcome=outcome(
            better=parts.pop("better", "higher"),
            covariates=["x", "group"],
            categorical={"group": ["a", "b"]},
        ),
        allocation=rule(personalized=True, floor=0.1, update_every=parts.pop("every", None)),
        **parts,
    )


def crossing(truth=(0.4, 0.4), size=1.0, **fields):
    """B is the better arm for a high x and in group b, and A for the others."""
    covariates = {
        "x": at.Covariate(mean=50, sd=10, effect=0.03, interaction={"B": 0.1 * size}),
        "group": at.Covariate(levels={"a": 0.6, "b": 0.4}, interaction={"B": {"b": size}}),
    }
    return at.Scenario(dict(zip("ABC", truth, strict=False)), covariates=covariates, **fields)


def small(name, looks):
    return at.ready_protocol(name).replace(schedule=at.Schedule(looks))
