"""At a real look: each arm's probability of being declared superior before the trial ends."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.realized_design import seed_of
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats, per_trial
from adaptrial.base.document import Table
from adaptrial.base.errors import InputError
from adaptrial.base.prose import uncertain
from adaptrial.engine.decision_delay import after_lag, with_pipelines
from adaptrial.engine.driver import run
from adaptrial.engine.estimation.known_cohorts import KnownCohorts
from adaptrial.engine.estimation.look_analysis import TableAnalysis
from adaptrial.engine.events import Event
from adaptrial.engine.projection.information import NO_TIMES, expected_retention, needs_enrollment
from adaptrial.engine.sampling.cohort_plan import PlannedCohort
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.sampling.summed import Sampler
from adaptrial.engine.scheduler import Scheduler
from adaptrial.engine.state import Cohort, State
from adaptrial.engine.step import Step, comparison_of
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.outcome import SummedOutcome
from adaptrial.models.rows import ObservedData
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.primary_path import influence_on_claim, primary_alone
from adaptrial.protocol.features import PREDICTIVE
from adaptrial.protocol.incompatibilities import obstacle_to

TITLES = {
    "at_last_look": "Superior at the last look",
    "p_superior": "Superior at any look",
    "mcse": "Its Monte Carlo error",
}
TRIALS, WORK = 20_000, 4_000_000  # at most; trials × arms × events at most


def is_simulated(protocol: Protocol, inference: Inference) -> bool:
    """Whether the rest of the trial can be drawn as sums."""
    schedule = protocol.schedule
    is_timed = schedule.delay or schedule.decision_delay
    is_counted = not (schedule.is_uneven or is_timed or protocol.has_own_size)
    is_plain = not (protocol.model.structure or protocol.allocation.discounting)
    is_plain &= not (protocol.combination or why_not_by_primary(protocol))
    is_plain &= not (protocol.decisions.reads_primary_score and protocol.adjustment)
    return is_counted and is_plain and not (inference.reads_rows or protocol.model.has_mixtures)


def why_not_by_primary(protocol: Protocol) -> str:
    """Empty if the rest of the trial can be simulated with its primary endpoint alone."""
    if not (influence := influence_on_claim(protocol)):
        return ""
    return (
        f"The probability of superiority at any look is not supported, as {influence}. It would "
        "need the endpoints' joint posterior, and each has its own."
    )


def why_no_predictive_probability(replay: Replay) -> str | None:
    if not replay.looks or replay.timeline.current is None or not replay.state.allocation.any():
        return "a predictive probability is for a look after which the trial goes on."
    if replay.enrollment_stop:
        return "enrollment has stopped, and that look's rules have the predictive probability."
    step = replay.looks[-1]
    if not step.posterior.ready[step.after.trial_status.active].all():
        return "a predictive probability needs a posterior for every arm. Ask at the next look."
    obstacle = obstacle_to(PREDICTIVE, step.protocol)
    if obstacle and not is_simulated(step.protocol, replay.inference):
        return obstacle.problem
    if needs_enrollment(step.protocol) and step.after.enrollment is None:
        return NO_TIMES
    return None


def predictive(replay: Replay) -> pd.DataFrame:
    if problem := why_no_predictive_probability(replay):
        raise InputError(problem)
    step, nothing = replay.looks[-1], np.full(len(replay.protocol.arms), np.nan)
    protocol = step.protocol
    columns = dict.fromkeys(("at_last_look", "p_superior", "mcse"), nothing)
    if not obstacle_to(PREDICTIVE, protocol):
        state = step.after
        comparison = comparison_of(protocol, state, step.posterior, step.scores)
        probabilities = step.prediction.at_last_look(comparison)
        columns["at_last_look"] = np.where(comparison.contenders, probabilities, np.nan)[0]
    if is_simulated(protocol, replay.inference):
        superior = _continued(replay, _of_primary(step))
        frequency = superior.mean(axis=0)
        columns |= {
            "p_superior": frequency,
            "mcse": np.sqrt(frequency * (1 - frequency) / len(superior)),
        }
    frame = pd.DataFrame({"arm": protocol.arm_names, **columns})
    return frame[
        step.after.trial_status.active[0] & ~(protocol.is_control & protocol.against_control)
    ]


def predictive_table(frame: pd.DataFrame) -> Table:
    columns = {title: name for name, title in TITLES.items() if frame[name].notna().any()}
    cells = frame[list(columns.values())].map(uncertain, decimals=3)
    rows = [[arm, *row] for arm, row in zip(frame["arm"], cells.to_numpy(), strict=True)]
    return Table(["Predictive probability", *columns], rows)


class _Continuation(Sampler):
    """What is left of a trial. Outcomes that are pending come in before any others.

    Outcomes are lost as often as they have been so far.
    """

    def __init__(
        self, setup: SimulationSetup, step: Step, trials: int, rng: np.random.Generator
    ) -> None:
        super().__init__(setup, trials, rng)
        state, self.retained = step.after, expected_retention(step.protocol, step.after)
        pending = np.maximum(np.rint(self.retained * state.randomized) - state.observed.count, 0)
        self.pending = [(state.allocation[0], pending[0])]
        # So many still enter under the allocation from before the look.
        self.undecided = after_lag(step.protocol, step.event) - step.event.randomized
        self.earlier_allocation = per_trial(step.before.allocation[0], trials)
        if step.protocol.decisions.reads_primary_score:
            known, self.pending = _by_allocation(step, pending[0])
            self.known = KnownCohorts(tuple(_repeated(cohort, trials) for cohort in known))

    def enroll(self, index: int, state: State) -> list[Cohort]:
        cohorts = super().enroll(index, state)
        for allocation, count in [] if index else self.pending:
            probabilities, due = per_trial(allocation, self.trials), per_trial(count, self.trials)
            late = self.outcome.draw(self.rng, due, self.setup.truth)
            cohorts.append(Cohort(state.trials, probabilities, 0 * due, late, 0))
        return cohorts

    def _entering(self, index: int, state: State) -> Iterator[tuple[PlannedCohort, Floats]]:
        for cohort, allocation in super()._entering(index, state):
            if (early := min(cohort.size, self.undecided)) > 0:
                self.undecided -= early
                yield cohort._replace(size=early), self.earlier_allocation
            if (late := cohort.size - max(early, 0)) > 0:
                yield cohort._replace(size=late), allocation

    def retention(self, index: int, state: State) -> Floats:
        return self.retained.repeat(len(state.trials))

    def outcomes_at(self, look: Event, state: State) -> int:
        return round(state.observed.count.sum(axis=1).mean())


def _by_allocation(step: Step, pending: Floats) -> tuple[list[Cohort], list[tuple[Floats, Floats]]]:
    """For a weighted score: the look's cohorts, and each allocation with its pending outcomes.

    So many on each arm are `pending`, and they are the latest of those who have no outcome.
    """
    assert isinstance(step.analysis, TableAnalysis)
    groups = step.analysis.groups
    assert groups.allocation.probabilities is not None
    allocations, place = np.unique(groups.allocation.probabilities[0], axis=0, return_inverse=True)
    rows, shape = groups.rows, allocations.shape
    cell, is_known = place.ravel()[groups.cohort[0]] * rows.arms + rows.arm[0], rows.weight[0] > 0
    sums = step.protocol.outcome.summarize(rows.outcome[0, is_known], cell[is_known], shape)
    awaited = np.zeros(shape)
    for arm, count in enumerate(pending.astype(int)):
        latest = np.flatnonzero(~is_known & (rows.arm[0] == arm))[::-1][:count]
        np.add.at(awaited.ravel(), cell[latest], 1)
    known = [
        Cohort(np.zeros(1, int), allocations[[k]], sums.count[[k]], sums.take(np.array([k])))
        for k in np.flatnonzero(sums.count.any(axis=1))
    ]
    return known, [(allocations[k], awaited[k]) for k in np.flatnonzero(awaited.any(axis=1))]


def _repeated(cohort: Cohort, trials: int) -> Cohort:
    """That of one trial, in so many."""
    assert cohort.statistics is not None
    probabilities, count = (per_trial(x[0], trials) for x in (cohort.propensity, cohort.count))
    statistics = cohort.statistics.take(np.zeros(trials, int))
    return Cohort(np.arange(trials), probabilities, count, statistics)


def _later_events(step: Step) -> list[Event]:
    """Their `outcomes` count the lost ones too."""
    protocol, now, schedule = step.protocol, step.event, step.protocol.schedule
    retained, later = expected_retention(protocol, step.after).item(), []
    scheduler = Scheduler.of(protocol)
    for event in scheduler.planned_events():
        randomized, due, look, *_ = scheduler.allowing_for_loss(event, retained)
        is_update_to_come = now.randomized <= due < schedule.size - schedule.lag
        if is_update_to_come if look is None else look >= now.number:
            later.append(Event(max(randomized, now.randomized), max(due, now.randomized), look))
    later.sort(key=lambda event: event[:2])
    return with_pipelines([now, *later], partial(after_lag, protocol))[1:]


def _of_primary(step: Step) -> Step:
    """As the design would have it without its further endpoints, none of which acts."""
    if not step.protocol.endpoints:
        return step
    sums = ByEndpoint[ObservedData].of(step.protocol.outcome.summed(step.after.observed))
    after = replace(step.after, endpoints=sums, further_looks=None, hypotheses=None)
    return replace(step, protocol=primary_alone(step.protocol), after=after)


def _continued(replay: Replay, step: Step) -> Floats:
    """The engine goes on from the look, in trials whose truths are drawn from its posterior."""
    protocol, now, outcome = step.protocol, step.event, step.protocol.outcome
    assert isinstance(outcome, SummedOutcome)
    later = _later_events(step)
    periods = len(later) + len(replay.allocations) * protocol.decisions.reads_primary_score
    trials = max(min(TRIALS, WORK // (periods * len(protocol.arms))), 1000)
    rng = np.random.default_rng([seed_of(replay), 2])
    truth = outcome.posterior_truth(rng, protocol.priors, step.after.observed, trials)
    loss = 1 - expected_retention(protocol, step.after)
    setup = SimulationSetup(
        *(protocol, replace(replay.inference, is_real=False), truth, later),
        loss=loss if loss.any() else None,
        already=now.randomized,
        events_allow_for_loss=True,
    )
    state = replace(step.after.take(np.zeros(trials, int)), trials=np.arange(trials))
    superior = np.zeros(state.allocation.shape)
    for period in run(
        protocol, _Continuation(setup, step, trials, rng), state, step.information_at_looks or ()
    ):
        superior[period.step.after.trials] = period.step.after.trial_status.superior
    return superior
