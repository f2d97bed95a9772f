"""A protocol's endpoints and hypotheses, as tables."""

import pandas as pd

from adaptrial.base.prose import listing
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.endpoints.labels import short_label
from adaptrial.protocol.endpoints.prose import describe_wait

_HYPOTHESIS_COLUMNS = ["hypothesis", "endpoints", "arm", "weight", "alpha", "passes"]


def planned_endpoints(protocol: Protocol) -> pd.DataFrame:
    rows = []
    for name in visits.estimated_endpoints(protocol):
        view = protocol.for_endpoint(name)
        rows.append(
            {
                "endpoint": name,
                "label": short_label(protocol, name),
                "role": protocol.roles[name],
                "family": view.outcome.to_table()["type"],
                "better": view.outcome.better,
                "timing": describe_wait(view),
                "scale": view.scale,
                "model": _model(view),
                "priors": _priors(view),
            }
        )
    return pd.DataFrame(rows)


def _model(view: Protocol) -> str:
    """That of the posterior."""
    model = view.model
    if model.user_model:
        return f"the PyMC model {model.user_model.name}"
    if model.structure:
        return model.structure.kind
    if adjusted := [words for term in model.terms for words in term.adjusts_for]:
        return f"{view.outcome.regression}, adjusted for {listing(adjusted, most=6)}"
    return "conjugate" if model.is_conjugate else view.outcome.regression


def _priors(view: Protocol) -> str:
    model = view.model
    if model.user_model or not model.structure.takes_priors:
        return "the model's own"
    priors = set(model.priors)
    return priors.pop().describe() if len(priors) == 1 else "by arm"


def planned_hypotheses(protocol: Protocol) -> pd.DataFrame:
    test = protocol.multiple_test
    if test is None:
        return pd.DataFrame(columns=_HYPOTHESIS_COLUMNS)
    graph, rows = test.procedure.graph, []
    names = [f"H{place + 1}" for place in range(graph.size)]
    each = zip(names, test.hypotheses, graph.weights.tolist(), graph.transitions, strict=True)
    for name, hypothesis, weight, shares in each:
        passes = {to: share for to, share in zip(names, shares.tolist(), strict=True) if share}
        arm, alpha = protocol.arm_names[hypothesis.arm], round(weight * test.procedure.alpha, 15)
        rows.append((name, hypothesis.endpoints, arm, weight, alpha, passes))
    return pd.DataFrame(rows, columns=_HYPOTHESIS_COLUMNS)
