"""The loop over a trial's events. Simulation, replay and the ledger differ only in their source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.decisions.scores import Scores
from adaptrial.engine.classical_scores import ClassicalScores
from adaptrial.engine.early_outcomes import with_early_outcomes
from adaptrial.engine.estimation.look_analysis import LookAnalysis
from adaptrial.engine.hypotheses import LookTest
from adaptrial.engine.projection.information import needs_enrollment
from adaptrial.engine.projection.pipeline import expected_pipeline
from adaptrial.engine.scores import EndpointScores
from adaptrial.engine.source import Source
from adaptrial.engine.stages import combination_scores, stage_at
from adaptrial.engine.state import Cohort, State
from adaptrial.engine.step import Step, take_step
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class Period:
    """From one event's taking effect to the next's: who entered, and the step that ended it."""

    cohorts: list[Cohort]
    step: Step
    # The cells that this step ended, with every outcome, as at the end of follow-up.
    ended: State | None
    randomized: Floats  # on each arm by its end. The step has only those of its data cut


@dataclass
class Domain:
    """One randomization as it runs: its design, its participants, and its cells that go on."""

    protocol: Protocol
    source: Source
    state: State
    information_at_looks: tuple[int, ...] = ()  # the outcomes or events of each look so far

    def __post_init__(self) -> None:
        if self.protocol.tests_scores or self.protocol.combination:
            self.source.keep_cohorts()

    @classmethod
    def start(cls, protocol: Protocol, source: Source) -> "Domain":
        return cls(protocol, source, State.start(protocol, source.trials, source.populations))

    def decide(self, index: int, cohorts: list[Cohort]) -> Period:
        """Take the step of event `index`, once these cohorts have entered."""
        source, event = self.source, self.source.events[index]
        randomized = sum((cohort.count for cohort in cohorts), self.state.randomized)
        pipeline = source.pipeline(index, self.state, cohorts)
        at_cut = randomized if pipeline is None else randomized - pipeline
        state = self._with_data(index, cohorts, at_cut)
        if event.look is None:
            reached = source.reached(state)
            step = take_step(self.protocol, source.inferences, state, event, reached=reached)
        else:
            step = self._look(index, state)
        after = step.after if pipeline is None else replace(step.after, randomized=randomized)
        self.state, reason = after, after.trial_status.reason
        if not reason.any():
            return Period(cohorts, step, None, randomized)
        ended = after if reason.all() else after.take(np.flatnonzero(reason))
        self.state = after.take(np.flatnonzero(reason == 0))
        ended = replace(ended, endpoints=source.followed_up(ended))
        return Period(cohorts, step, ended, randomized)

    def _look(self, index: int, state: State) -> Step:
        protocol, source, event = self.protocol, self.source, self.source.events[index]
        self.information_at_looks += (source.outcomes_at(event, state),)
        analysis, reached = source.analysis(protocol, index, state), source.reached(state)
        stage = stage_at(protocol, source, index, state, analysis) if protocol.combination else None
        own = self._endpoint_scores(index, state, analysis, reached)
        if protocol.tests_scores and not protocol.decisions.closed_test:
            state = state.with_looks({n: own[n].looks for n in (PRIMARY_ENDPOINT, *protocol.tests)})
        test = protocol.multiple_test and LookTest(protocol, protocol.multiple_test, state, own)
        scores: Scores | None = None
        if stage and protocol.decisions.closed_test:
            scores = combined = combination_scores(state, stage, analysis)
            state = replace(state, stages=combined.stages)
        elif not protocol.decisions.reads_primary_score:
            scores = ClassicalScores.at(protocol, state, event, self.information_at_looks)

        def step_with(own: ByEndpoint[EndpointScores]) -> Step:
            reads_own = scores is None and protocol.decisions.reads_primary_score
            return take_step(
                protocol,
                source.inferences,
                state,
                event,
                overruled_arms=source.overruled_arms(index),
                reached=reached,
                scores=own.primary if reads_own else scores,
                analysis=analysis,
                further_scores={name: own[name] for name in protocol.further_views},
            )

        step = step_with(test.with_verdicts() if test else own)
        if test and (again := test.without_closed(step.after.trial_status.superior)):
            test, step = again, step_with(again.with_verdicts())
        if test:
            hypotheses = test.status_after(step.after.trial_status.superior)
            step = replace(step, after=replace(step.after, hypotheses=hypotheses))
        return replace(step, stage=stage, information_at_looks=self.information_at_looks)

    def _endpoint_scores(
        self, index: int, state: State, analysis: LookAnalysis, reached: Mask | None
    ) -> ByEndpoint[EndpointScores]:
        """None is computed until it is read."""
        protocol, source = self.protocol, self.source
        if not (protocol.endpoints or protocol.tests_scores):
            return ByEndpoint()
        found = ByEndpoint.of(
            EndpointScores.at(protocol, state, source.events[index], analysis, reached)
        )
        for name in protocol.further_views:
            own = source.analysis(protocol, index, state, name)
            found[name] = found.primary.of_further(name, state, own)
        return found

    def _with_data(self, index: int, cohorts: list[Cohort], randomized: Floats) -> State:
        source, state = self.source, self.state
        observed = source.observed(index, state, cohorts)
        state = replace(state, randomized=randomized, endpoints=observed)
        if discounting := self.protocol.allocation.discounting:
            known = with_early_outcomes(self.protocol, state)
            read = known.for_endpoint(self.protocol.allocation_endpoint)
            state = replace(state, discounted=source.discounted(discounting, index, read))
        is_look = source.events[index].look is not None
        if is_look and (self.protocol.projects_to_last_look or source.inference.is_real):
            state = replace(state, retention=source.retention(index, state))
            if needs_enrollment(self.protocol):
                state = replace(state, enrollment=source.enrollment(index, state))
            state = replace(state, pipeline=expected_pipeline(self.protocol, state))
        return state


def run_domains(domains: Sequence[Domain]) -> Iterator[dict[int, Period]]:
    """Run many trials side by side, until all their cells have ended or the events are used up.

    Each event gives a period for each domain that is still running, by its place. Participants are
    randomized in all of those before any outcome is read, as outcomes depend on every treatment.
    """
    running = dict(enumerate(domains))
    for index in range(len(domains[0].source.events)):
        cohorts = {d: domain.source.enroll(index, domain.state) for d, domain in running.items()}
        yield {d: domain.decide(index, cohorts[d]) for d, domain in running.items()}
        running = {d: domain for d, domain in running.items() if len(domain.state.trials)}
        if not running:
            return


def run(
    protocol: Protocol,
    source: Source,
    state: State | None = None,
    information_at_looks: tuple[int, ...] = (),
) -> Iterator[Period]:
    """The periods of trials with one domain. They may go on from a `state`, after earlier looks."""
    if state is None:
        domain = Domain.start(protocol, source)
    else:
        domain = Domain(protocol, source, state, information_at_looks)
    return (periods[0] for periods in run_domains([domain]))
