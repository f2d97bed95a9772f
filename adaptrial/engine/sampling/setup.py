"""What is the same in every simulated trial of a scenario."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from adaptrial.base.arrays import Floats, ratio
from adaptrial.base.errors import ProtocolError
from adaptrial.engine.decision_delay import after_lag, with_pipelines
from adaptrial.engine.events import Event
from adaptrial.engine.sampling import cohort_plan
from adaptrial.engine.scheduler import Scheduler
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.priors import Prior
from adaptrial.models.truth.covariates import CovariateDistribution
from adaptrial.models.truth.design_prior import drawn_truth
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.scenarios.accrual import Accrual
from adaptrial.protocol.scenarios.correlation import Copula
from adaptrial.protocol.scenarios.dropout import MonotoneDropout
from adaptrial.protocol.scenarios.generators import Draw

SAMPLED_VALUES = 5_000_000
MOST_BY_CELL = 6  # binary endpoints, whose patterns double with each

# From −1/2 to 1/2, over a trial that runs from 0 to 1. The seasons come round twice.
DRIFTS: Mapping[str, Callable[[Floats], Floats]] = {
    "linear": lambda time: time - 0.5,
    "step": lambda time: np.where(time < 0.5, -0.5, 0.5),
    "seasonal": lambda time: -0.5 * np.cos(4 * np.pi * time),
}


@dataclass(frozen=True)
class SimulationSetup:
    protocol: Protocol
    inference: Inference
    truth: Truth
    events: list[Event]
    drift: float = 0.0
    accrual: Accrual | None = None
    drift_shape: str = "linear"
    loss: Floats | None = None  # each arm's chance that an outcome is never known
    adherence: Floats | None = None
    generator: Draw | None = None
    priors: Mapping[str, Prior] | None = None  # from which each trial's truth is drawn
    already: int = 0  # randomized, in a trial that goes on from a real look
    events_allow_for_loss: bool = False  # their `outcomes` count the lost ones too
    # Each further endpoint's, with the protocol's view of it. Its `loss` is its alone.
    further: Mapping[str, "SimulationSetup"] = field(default_factory=dict)
    copula: Copula = field(default_factory=Copula)
    dropout: MonotoneDropout | None = None  # from all endpoints, if there are several
    trial_size: int | None = None  # in a further endpoint's, the `size` of the whole trial's

    @classmethod
    def of(
        cls, protocol: Protocol, scenario: Scenario, method: str | None = None
    ) -> "SimulationSetup":
        """A `method` of fitting serves every endpoint."""
        scenario = visits.completed(protocol, scenario)
        loss = protocol.outcome.follow_up.loss_probabilities(
            scenario.arm_values("dropout", protocol.model)
        )
        events = Scheduler.of(protocol).planned_events(has_losses=loss is not None)
        accrual = scenario.accrual if isinstance(scenario.accrual, Accrual) else None
        has_delays = any(view.schedule.delay for view in protocol.views.values())
        is_timed = has_delays or protocol.schedule.decision_delay or protocol.schedule.by == "time"
        if accrual is None and is_timed:
            problem = "is required, as the participants who enter in a unit of time: accrual = 20."
            raise ProtocolError("accrual", problem)
        truths = protocol.truths(scenario)

        def of_endpoint(name: str) -> "SimulationSetup":
            view, own = protocol.for_endpoint(name), scenario.for_endpoint(name)
            return cls(
                *(view, Inference.of(view.model, method), truths[name], events, own.drift, accrual),
                own.drift_shape or "linear",
                view.outcome.follow_up.loss_probabilities(own.arm_values("dropout", view.model)),
                own.arm_values("adherence", view.model),
                own.source(view.model),
                own.prior,
            )

        primary = of_endpoint(PRIMARY_ENDPOINT)
        further = {name: of_endpoint(name) for name in protocol.further_views}
        size = replace(primary, further=further).size
        further = {name: replace(each, trial_size=size) for name, each in further.items()}
        copula, dropout = Copula.of(protocol, scenario), MonotoneDropout.of(protocol, scenario)
        return replace(primary, further=further, copula=copula, dropout=dropout).with_decision_lag()

    def with_decision_lag(self) -> "SimulationSetup":
        """With each look's pipeline in its events, if all trials have the same."""
        if self.has_own_counts or not self.protocol.schedule.decision_lag:
            return self
        events = with_pipelines(self.events, partial(after_lag, self.protocol))
        further = {name: replace(each, events=events) for name, each in self.further.items()}
        return replace(self, events=events, further=further)

    @property
    def by_endpoint(self) -> ByEndpoint["SimulationSetup"]:
        return ByEndpoint({PRIMARY_ENDPOINT: self, **self.further})

    def drawn(self, rng: np.random.Generator, trials: int) -> "SimulationSetup":
        """The endpoints' design priors are independent."""
        if not any(each.priors for each in self.by_endpoint.values()):
            return self
        truth = self.truth
        if self.priors:
            truth = drawn_truth(self.protocol.model, truth, self.priors, rng, trials)
        further = {name: each.drawn(rng, trials) for name, each in self.further.items()}
        return replace(self, truth=truth, further=further)

    @cached_property
    def awaited_endpoints(self) -> list[str]:
        """The further ones that the last look waits for, if it waits for everyone's outcome.

        A time to an event with no limit is only followed for as long as the assessments take.
        """
        schedule = self.protocol.schedule
        if not schedule.ends_follow_up:
            return []
        awaits_events = not self.protocol.outcome.follow_up.has_end(schedule)
        return [
            name
            for name, each in self.further.items()
            if awaits_events or each.protocol.outcome.follow_up.has_end(schedule)
        ]

    @property
    def has_one_truth(self) -> bool:
        """Whether an estimate's error can be measured."""
        return not (self.priors or self.truth.time_varying) and self.adherence is None

    @cached_property
    def covariate_distributions(self) -> list[CovariateDistribution]:
        return self.truth.covariate_distribution.by_arm(self.protocol.arm_names)

    @cached_property
    def means_among_eligible(self) -> Floats:
        """(arms + 1, arms): an arm's mean over those who may get it and one other, or all others.

        It is taken over a fixed, large sample of the population.
        """
        protocol, covariate_distribution = self.protocol, self.truth.covariate_distribution
        structure = protocol.model.structure
        size = SAMPLED_VALUES // (len(protocol.arms) + len(covariate_distribution.covariates))
        covariates = covariate_distribution.draw(np.random.default_rng(0), (1, size))
        effects = [
            own.add_effects(covariates, np.zeros((1, size)))[0]
            for own in self.covariate_distributions
        ]
        eta = replace(self, drift=0.0).levels[0].T + effects
        measure = protocol.outcome.measure("mean")
        means = protocol.outcome.expected_outcomes(self.truth, eta[:, None])[:, 0]
        if measure.is_log:
            means = np.log(means)
        means += measure.truth(self.truth)[:, None] - means.mean(axis=1, keepdims=True)
        eligible = structure.eligible(covariates, covariate_distribution.variables)[0] * 1.0
        others = np.r_[eligible, eligible.prod(axis=0, keepdims=True)]
        averages = ratio(others @ (means * eligible).T, others @ eligible.T)
        return np.exp(averages) if measure.is_log else averages

    @cached_property
    def has_own_counts(self) -> bool:
        """Whether a look's counts differ from trial to trial."""
        is_put_off = self.loss is not None and not self.events_allow_for_loss
        if updating := self.further.get(Scheduler.of(self.protocol).update_endpoint or ""):
            is_put_off |= updating.loss is not None
        has_own_size = self.protocol.schedule.resize or self.protocol.decisions.expected_success
        return self.accrual is not None or is_put_off or bool(has_own_size)

    @property
    def by_row(self) -> bool:
        """Whether its trials' data and estimates come from a participant table."""
        return self._needs_rows or bool(self.further)

    @property
    def _needs_rows(self) -> bool:
        is_special = (
            self.generator or self.adherence is not None or (self.priors and self.truth.skew)
        )
        # A running discount ages a cohort by its period's end, which a cut may precede.
        forgets = self.protocol.allocation.discounting and self.protocol.schedule.decision_lag
        return bool(self._reads_rows or self.has_own_counts or is_special or forgets)

    @property
    def _reads_rows(self) -> bool:
        return self.inference.reads_rows or self.protocol.needs_participants

    @cached_property
    def by_cell(self) -> bool:
        """Whether several endpoints are drawn as counts, unless a table is asked for."""
        are_counted = all(
            each.protocol.outcome.is_proportion and not (each._needs_rows or each.priors)
            for each in self.by_endpoint.values()
        )
        return 0 < len(self.further) < MOST_BY_CELL and self._is_plain and are_counted

    @cached_property
    def counted_endpoints(self) -> set[str]:
        """The binary ones that are drawn in calendar time, and whose looks need only counts."""
        protocol = self.protocol
        needs_rows = protocol.projects_to_last_look or Scheduler.of(protocol).update_endpoint
        if needs_rows or not (self.has_own_counts and self._is_plain):
            return set()
        return {
            name
            for name, each in self.by_endpoint.items()
            if each.protocol.outcome.is_proportion and not each._reads_rows
        }

    @property
    def _is_plain(self) -> bool:
        """Whether its looks and updates tell participants apart only as each model does."""
        protocol = self.protocol
        return not (
            protocol.model.structure
            or protocol.combination
            or protocol.allocation.discounting
            or "early" in protocol.roles.values()
        )

    @property
    def is_costly(self) -> bool:
        """Whether its trials run in hundreds a second, and not in tens of thousands."""
        return (self.by_row and not self.by_cell) or bool(self.protocol.model.structure)

    def moment_of(self, event: Event) -> int:
        """Where trials share their counts, time is the number of primary outcomes that are due."""
        return event.outcomes or min(event.randomized - self.protocol.schedule.lag, 0)

    @property
    def size(self) -> int:
        """The most participants that the events can take."""
        if self.trial_size:
            return self.trial_size
        if self.has_own_counts:
            return self.protocol.schedule.greatest_size
        return self.events[-1].in_effect_from

    def shift(self, places: Floats) -> Floats:
        last = self.protocol.schedule.size - 1
        return self.drift * DRIFTS[self.drift_shape](np.minimum(places / max(last, 1), 1))

    @cached_property
    def levels(self) -> Floats:
        """On the regression's axis, as (trials or 1, participants or 1, arms or paths)."""
        truth, places = self.truth, np.arange(self.size)
        if truth.process:
            truth = replace(truth, mean=truth.process.means.ravel())
        elif truth.time_varying:
            truth = replace(truth, mean=truth.time_varying.at(places))
        shift = self.shift(places)[:, None] if self.drift else 0.0
        each = [
            self.protocol.outcome.true_levels(replace(truth, covariate_distribution=own), shift)
            for own in self.covariate_distributions
        ]
        levels = each[0]
        if truth.covariate_distribution.has_interactions:
            levels = np.stack([own[..., arm] for arm, own in enumerate(each)], -1)
            levels += self.protocol.outcome.interaction_offsets(truth, self.protocol.arm_names)
        return levels[None] if self.drift or truth.time_varying else np.atleast_2d(levels)[:, None]

    @property
    def cohorts(self) -> cohort_plan.Plan:
        return self.cohorts_by_endpoint.primary

    @cached_property
    def cohorts_by_endpoint(self) -> ByEndpoint[cohort_plan.Plan]:
        return cohort_plan.plans(self)

    @cached_property
    def pattern_rates(self) -> list[list[list[Floats]]]:
        return cohort_plan.pattern_rates(self)
