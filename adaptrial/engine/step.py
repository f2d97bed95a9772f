"""The decision step: data so far → posterior → decisions → next allocation."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, some
from adaptrial.base.errors import fitting
from adaptrial.base.spec import FrozenMap
from adaptrial.decisions.look import Evidence, LookContext, RuleResult, apply_rules
from adaptrial.decisions.rule import ArmComparison
from adaptrial.decisions.scores import Scores
from adaptrial.decisions.status import TrialStatus
from adaptrial.engine.early_outcomes import with_early_outcomes
from adaptrial.engine.estimation.look_analysis import LookAnalysis, TableAnalysis
from adaptrial.engine.events import Event
from adaptrial.engine.late_arms import Openings
from adaptrial.engine.next_allocation import allocate
from adaptrial.engine.projection.final_success import FinalSuccess
from adaptrial.engine.projection.reestimation import reestimated_size
from adaptrial.engine.scores import EndpointScores
from adaptrial.engine.stages import Stage
from adaptrial.engine.state import State
from adaptrial.models import Posterior
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.posteriors.posterior import Deferred, Lazy
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class Step:
    """An event's result in one domain, with what led to it."""

    protocol: Protocol
    event: Event
    before: State  # with the event's data, but the status and allocation from before it
    after: State
    posteriors: ByEndpoint[Posterior]
    rule_results: list[RuleResult]
    limits_relaxed: Integers  # (cells,), as `RelaxedLimit` flags
    scores: Scores | None = None  # at a look of a group-sequential test
    analysis: LookAnalysis | None = None  # of a look's data
    # The driver adds these at a look. The first has the outcomes or events of each so far.
    information_at_looks: tuple[int, ...] | None = None
    stage: Stage | None = None  # of a combination test
    further_scores: Mapping[str, EndpointScores] = FrozenMap({})  # of the other endpoints
    overruled_arms: Mask | None = None  # arms that went on, whatever non-binding rules said
    # Of a real look that has since lost some of its data: what `StoppingRecord` read of them.
    recorded: Mapping[str, Floats] = FrozenMap({})

    @property
    def posterior(self) -> Posterior:
        """That of the primary endpoint."""
        return self.posteriors.primary

    @property
    def prediction(self) -> FinalSuccess:
        """From where a look left the trials."""
        scores = ByEndpoint({PRIMARY_ENDPOINT: self.scores, **self.further_scores})
        return FinalSuccess(self.protocol, self.after, self.event, self._evidence, scores)

    def overruled(self, kept: Mask) -> tuple[TrialStatus, list[RuleResult]]:
        """A look's verdict, had these arms gone on whatever its non-binding rules said."""
        look = self.before, self.event, self._evidence, self.scores, self.further_scores
        context = replace(_context(self.protocol, *look), overruled_arms=kept)
        return apply_rules(self.protocol.decisions, context, self.before.trial_status)

    @property
    def _evidence(self) -> ByEndpoint[Evidence]:
        outcomes = self.protocol.outcomes
        return ByEndpoint(
            {
                name: Evidence(outcomes[name], posterior, self.after.endpoints[name])
                for name, posterior in self.posteriors.items()
            }
        )


def take_step(
    protocol: Protocol,
    inferences: ByEndpoint[Inference],
    state: State,
    event: Event,
    *,
    overruled_arms: Mask | None = None,
    reached: Mask | None = None,
    scores: Scores | None = None,
    analysis: LookAnalysis | None = None,
    further_scores: Mapping[str, EndpointScores] = FrozenMap({}),
    fitted: Mapping[str, Posterior] = FrozenMap({}),
) -> Step:
    """Endpoints that are already `fitted` to these data keep those posteriors."""
    openings = Openings.of(protocol)
    state = openings.after_burn_in(with_early_outcomes(protocol, state))
    evidence = _evidence(protocol, inferences, state, event, fitted)
    decided, rule_results = state, list[RuleResult]()
    if event.look is not None:
        size_for = partial(
            _sample_size, protocol, event.look, evidence.primary.posterior, scores, analysis
        )
        size = size_for(state)
        resized = state if size is state.size else replace(state, size=size)
        context = replace(
            _context(protocol, resized, event, evidence, scores, further_scores),
            overruled_arms=overruled_arms,
            reached=reached,
        )
        evidence, status, rule_results = _decide(protocol, context, state.trial_status)
        if size is not None and size is not state.size:  # a trial that stops here does not grow
            if protocol.decisions.closed_test:  # which is sized for the arms that go on
                size = size_for(replace(state, trial_status=status))
            assert size is not None
            grows = (status.reason == 0) & status.is_enrolling
            size = np.where(grows, size, protocol.as_planned.schedule.extent)
        decided = replace(state, trial_status=status, size=size)
    status, posteriors = decided.trial_status, evidence.map(lambda each: each.posterior)
    # An update that a trial did not reach opens no arm, and uses up no `max_step`.
    acts = np.array([True]) if reached is None or event.look is not None else reached
    status = openings.opened(status, state.randomized, acts & status.is_enrolling)
    read = protocol.allocation_endpoint
    allocation, limits_relaxed, policy = allocate(
        protocol, inferences[read], state.for_endpoint(read), posteriors[read], status
    )
    if protocol.allocation.max_step or (read != PRIMARY_ENDPOINT and not acts.all()):
        allocation = np.where(acts[:, None], allocation, state.allocation)
    after = replace(decided, trial_status=status, allocation=allocation, policy=policy)
    found = posteriors, rule_results, limits_relaxed, scores, analysis
    return Step(
        protocol,
        event,
        state,
        after,
        *found,
        further_scores=further_scores,
        overruled_arms=overruled_arms,
    )


def comparison_of(
    protocol: Protocol, state: State, posterior: Posterior, scores: Scores | None
) -> ArmComparison:
    """Against the control, on the primary endpoint."""
    status, outcome = state.trial_status, protocol.outcome
    return ArmComparison(
        outcome, posterior, state.observed, status.active, status.control, scores=scores
    )


def _evidence(
    protocol: Protocol,
    inferences: ByEndpoint[Inference],
    state: State,
    event: Event,
    fitted: Mapping[str, Posterior],
) -> ByEndpoint[Evidence]:
    found, wanted = ByEndpoint[Evidence](), _fitted_at_once(protocol, event.look)
    for name, inference in inferences.items():
        fit = partial(_posterior, protocol, inference, state.for_endpoint(name), event, name)
        if name in fitted:
            posterior = fitted[name]
        elif name in wanted:
            posterior = fit()
        elif inference.is_real and event.look is not None:  # which may be shown, ready or not
            posterior = cast(Posterior, Lazy(fit))
        else:
            posterior = Deferred.of(fit, state.allocation.shape)
        found[name] = Evidence(inference.model.outcome, posterior, state.endpoints[name])
    return found


def _fitted_at_once(protocol: Protocol, look: int | None) -> Collection[str]:
    """The endpoints that a look or an update reads. The others are fitted only if asked for."""
    if look is None:
        return {protocol.allocation_endpoint}
    return {
        PRIMARY_ENDPOINT,
        protocol.allocation_endpoint,
        *protocol.decisions.endpoints_read(look),
    }


def _posterior(
    protocol: Protocol, inference: Inference, state: State, event: Event, endpoint: str
) -> Posterior:
    is_unread = (
        protocol.decisions.has_frequentist_rule and endpoint not in protocol.posterior_endpoints
    )
    if is_unread and not inference.is_real:
        return Deferred.of(
            lambda: inference.plain.posterior(state.observed), state.allocation.shape
        )
    is_look = event.look is not None
    fit = partial(
        state.policy.posterior, protocol, inference if is_look else inference.quick, state
    )
    if is_look or state.policy.reads_posterior(protocol):
        with fitting(endpoint, among_several=bool(protocol.endpoints)):
            return fit()
    return Deferred.of(fit, state.allocation.shape)


def _sample_size(
    protocol: Protocol,
    look: int,
    posterior: Posterior,
    scores: Scores | None,
    analysis: LookAnalysis | None,
    state: State,
) -> Integers | None:
    """Any re-estimation takes place at the look before the last."""
    planned = protocol.as_planned
    if not planned.schedule.resize or look != protocol.schedule.last_look - 1:
        return state.size
    if not isinstance(analysis, TableAnalysis):  # sums are drawn only once the size is settled
        return state.size
    comparison = comparison_of(protocol, state, posterior, scores)
    return reestimated_size(planned, state, comparison, analysis)


def _context(
    protocol: Protocol,
    state: State,
    event: Event,
    evidence: ByEndpoint[Evidence],
    scores: Scores | None,
    further_scores: Mapping[str, Scores],
) -> LookContext:
    assert event.look is not None
    by_endpoint = ByEndpoint({PRIMARY_ENDPOINT: scores, **further_scores})
    is_last = event.look == protocol.schedule.last_look
    return LookContext(
        look=event.look,
        is_last=is_last,
        evidence=evidence,
        first_control=protocol.is_control if protocol.against_control else None,
        draw_tie_breakers=partial(_tie_breakers, protocol, state),
        prediction=FinalSuccess(protocol, state, event, evidence, by_endpoint),
        further_scores=further_scores,
        scores=scores,
    )


def _decide(
    protocol: Protocol, context: LookContext, before: TrialStatus
) -> tuple[ByEndpoint[Evidence], TrialStatus, list[RuleResult]]:
    """Apply the rules, with more draws for as long as Monte Carlo error could turn a decision."""
    while True:
        status, results = apply_rules(protocol.decisions, context, before)
        refined = {
            name: evidence._replace(posterior=posterior)
            for name, evidence in context.evidence.items()
            if (posterior := _refined(protocol, name, evidence.posterior, results)) is not None
        }
        if not refined:
            return context.evidence, status, results
        evidence = ByEndpoint({**context.evidence, **refined})
        assert isinstance(context.prediction, FinalSuccess)
        prediction = replace(context.prediction, evidence=evidence)
        context = replace(context, evidence=evidence, prediction=prediction)


def _refined(
    protocol: Protocol, endpoint: str, posterior: Posterior, results: list[RuleResult]
) -> Posterior | None:
    """With more draws where a decision is in doubt. None if none is, or no more can be had."""
    each = (result.within_error(posterior) for result in results if result.endpoint == endpoint)
    in_doubt = [some(arms) for arms in each if arms is not None]
    if not np.any(in_doubt):
        return None
    with fitting(endpoint, among_several=bool(protocol.endpoints)):
        return posterior.refined(np.any(in_doubt, axis=0))


def _tie_breakers(protocol: Protocol, state: State) -> Floats:
    """Lots for breaking ties, from a hash of the data and the arms' names.

    They favor no arm and no place in the list, and a replay of the same data draws them again.
    """
    names = np.array([zlib.crc32(name.encode()) for name in protocol.arm_names], np.uint64)
    totals = np.rint(state.observed.totals()) % 2**31
    data = _scramble(
        _scramble(names + state.randomized.astype(np.uint64)) + totals.astype(np.uint64)
    )
    return _scramble(data.sum(axis=1, keepdims=True) + names).astype(float)


def _scramble(x: Integers) -> Integers:
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        x = x * np.uint64(multiplier)
        x ^= x >> np.uint64(32)
    return x
