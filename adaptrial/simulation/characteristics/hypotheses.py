"""Which hypotheses of a multiple test are true in a scenario."""

from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.decisions.multiplicity.hypotheses import Hypothesis
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol
from adaptrial.simulation.characteristics.claims import (
    has_unstated_contrast,
    true_leads,
    truly_superior,
)

JOINT_NULL = (
    "Co-primary endpoints have one joint null hypothesis, which is true if that of any one of them "
    "is, whatever the effect on the others."
)


class HypothesisPower(NamedTuple):
    endpoint: str  # co-primary ones are joined by "and"
    arm: str
    p_rejected: float
    mcse: float
    p_true_null: float
    endpoints: tuple[str, ...]


def false_hypotheses(protocol: Protocol, truths: ByEndpoint[Truth]) -> Mask:
    """Those that it would be right to reject, along the last axis."""
    test, control = protocol.multiple_test, protocol.is_control.argmax()
    assert test is not None

    def is_false(hypothesis: Hypothesis) -> Mask:
        if not test.has_p_value(hypothesis):
            return truly_superior(protocol, truths)[..., hypothesis.arm]
        found = np.array(True)
        for name in hypothesis.endpoints:
            view = protocol.for_endpoint(name)
            leads = true_leads(view, truths[name], protocol.tests[name].benefit(view.outcome))
            found = found & (leads[..., hypothesis.arm, control] > 0)
        return found

    return np.stack(np.broadcast_arrays(*map(is_false, test.hypotheses)), axis=-1)


def has_doubtful_hypothesis(protocol: Protocol, truths: ByEndpoint[Truth]) -> bool:
    """Whether a null that is true as stated may be false of what its test compares."""
    test, control = protocol.multiple_test, protocol.is_control.argmax()
    assert test is not None
    is_false = false_hypotheses(protocol, truths)
    return any(
        has_unstated_contrast(protocol.for_endpoint(name), truths[name])[each.arm, control]
        for place, each in enumerate(test.hypotheses)
        for name in each.endpoints
        if not is_false[..., place].all()
    )
