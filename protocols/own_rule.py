import numpy as np


def softmax(situation):
    """Weights that rise with the posterior mean, and more steeply as outcomes come in."""
    # Every array is (trials, arms): thousands of trials in a simulation, and one in a real trial.
    benefit = np.where(situation.active, situation.benefit, -np.inf)
    behind = benefit.max(axis=1, keepdims=True) - benefit
    steepness = np.sqrt(situation.outcomes.sum(axis=1, keepdims=True))
    return np.exp(-steepness * behind)
