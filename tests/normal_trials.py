"""Trials with a known variance, drawn outside the engine and decided by a protocol's own rules."""

from types import SimpleNamespace

import numpy as np

from adaptrial.decisions.look import Evidence, LookContext, apply_rules
from adaptrial.decisions.status import TrialStatus
from adaptrial.models.by_endpoint import ByEndpoint


def run(protocol, effects, per_arm, trials, *, sd=1.0):
    """Each open arm adds `per_arm[k]` outcomes before look k, as in MAMS. The control is first.

    The information fractions are the control's, which need not be those that were planned.
    Returns the arms that were declared superior, each trial's size, and its winner.
    """
    rng, shape = np.random.default_rng(1), (trials, len(protocol.arms))
    status = TrialStatus.start(trials, protocol.is_control, protocol.is_late)
    evidence = Evidence(protocol.outcome, SimpleNamespace(ready=np.ones(shape, bool)), None)
    superior, sizes, sums = np.zeros(shape, bool), np.zeros(trials), np.zeros(shape)
    winner = np.zeros(shape, bool)
    counts = np.cumsum([np.broadcast_to(each, shape[1]) for each in per_arm], axis=0)
    for look, (added, count) in enumerate(
        zip(np.diff(counts, axis=0, prepend=0), counts, strict=True)
    ):
        goes_on, is_last = status.reason == 0, look == len(counts) - 1
        sizes += goes_on * (status.active @ added)
        sums += rng.normal(added * np.array([0, *effects]), sd * np.sqrt(added), shape)
        means, variances = sums / count, np.square(sd) / count
        z = (means - means[:, :1]) / np.sqrt(variances + variances[0])
        t = (counts[: look + 1, 0] / counts[-1, 0])[:, None, None]
        scores = SimpleNamespace(z=lambda _, z=z: z, information=t, fractions=t, is_last=is_last)
        scores.z_for_efficacy, scores.verdict = scores.z, None
        context = LookContext(
            look=look,
            is_last=is_last,
            evidence=ByEndpoint.of(evidence),
            first_control=protocol.is_control,
            draw_tie_breakers=lambda: rng.random(shape),
            prediction=None,
            reached=goes_on,
            scores=scores,
        )
        evidence.posterior.p_best = lambda among, z=z: np.where(among, z, -np.inf)
        status, _ = apply_rules(protocol.decisions, context, status)
        superior |= status.superior
        winner |= status.winner
    return superior[:, 1:], sizes, winner[:, 1:]
