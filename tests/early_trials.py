"""Data with early outcomes, drawn without the package's simulator."""

import numpy as np
from scipy import special

import adaptrial as at
from adaptrial.models.early.rows import EarlyEndpoint, InformedRows
from adaptrial.models.inference import Inference
from adaptrial.models.model import Model
from adaptrial.models.rows import Rows, Variable
from adaptrial.models.scales import Margin

LEVELS = [0, 1, 2, 3, 4, 5, 6]
CUTS = special.logit([0.12, 0.28, 0.42, 0.58, 0.76, 0.85])
FAMILIES = {
    "binary": at.Binary(better="higher"),
    "ordinal": at.Ordinal(better="higher", levels=LEVELS),
    "normal": at.Normal(better="higher"),
}


def measured(family, latent, effect=0.0):
    """Of standard normal values. The effect is a log odds ratio, or a difference in means."""
    if family == "normal":
        return latent + effect
    logistic = special.logit(special.ndtr(latent)) + effect
    return 1.0 * (logistic > CUTS[3] if family == "binary" else np.searchsorted(CUTS, logistic))


def correlated(rng, shape, correlation):
    """Two arrays of standard normal values."""
    first, other = rng.standard_normal((2, *shape))
    return first, correlation * first + np.sqrt(1 - correlation**2) * other


def pending_after(count, values):
    return np.where(np.arange(values.shape[1]) < count, values, np.nan)


def rows_of(values, covariate=None):
    """(trials, participants) values, NaN if unknown. The two arms take turns."""
    arm, is_known = np.broadcast_to(np.arange(values.shape[1]) % 2, values.shape), ~np.isnan(values)
    columns = (
        np.zeros((len(values), 0, values.shape[1])) if covariate is None else covariate[:, None]
    )
    variables = () if covariate is None else (Variable("age"),)
    known = is_known * 1.0
    return Rows(arm, np.nan_to_num(values), known, known, 1 + 0 * known, columns, variables, 2)


def informed(final, *early, covariate=None, shared=False):
    """Each of `early` is a family's name and its values."""
    endpoints = [EarlyEndpoint(FAMILIES[family], shared) for family, _ in early]
    return InformedRows.of(rows_of(final, covariate), endpoints, [rows_of(x) for _, x in early])


def posterior_of(family, rows, priors=None):
    names = [variable.name for variable in rows.variables]
    outcome = FAMILIES[family].replace(covariates=names or None)
    model = Model.default(outcome, 2, names)
    return Inference.of(model.with_priors(priors) if priors else model).posterior(rows)


def p_second_leads(posterior, margin=0.0, scale="difference"):
    second = np.broadcast_to([False, True], posterior.count.shape).copy()
    return posterior.p_leads(second, ~second, Margin(margin, scale))[:, 1]


def two_by_two(*arms):
    """Early and final outcomes, from each arm's counts of (early, final). None is unknown."""
    pairs = [[pair for pair, count in arm.items() for _ in range(count)] for arm in arms]
    return np.array(pairs, float).transpose(2, 1, 0).reshape(2, 1, -1)


def counted(both, only_early, only_final=(0, 0)):
    """Of (early, final) = 11, 10, 01 and 00; and of 1 and 0 among those who have just one."""
    pairs = [(1, 1), (1, 0), (0, 1), (0, 0), (1, None), (0, None), (None, 1), (None, 0)]
    return dict(zip(pairs, (*both, *only_early, *only_final), strict=True))


# With a Dirichlet(1/2) prior on each arm's four cells, by 4 million draws, the final rates are
# 0.3077 (SD 0.0659) and 0.4869 (SD 0.0720), and the second is the higher with probability 0.9646
# (Monte Carlo error 0.0001). A sum over every number of events among the pending gives 0.964790.
EXAMPLE = counted((9, 3, 3, 25), (6, 14)), counted((15, 4, 3, 18), (13, 7))
