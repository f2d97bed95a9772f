"""What the estimators need to know of a protocol, including how to run it again."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from adaptrial.decisions import GroupSequential
from adaptrial.engine.events import Event
from adaptrial.engine.history import History
from adaptrial.engine.plan import Plan
from adaptrial.engine.sampler import sampler_for
from adaptrial.estimators.bias_corrected import GENERATIONS
from adaptrial.estimators.boundary import AnyTime, Spent, repeated
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.estimators.estimator import Design
from adaptrial.models.measure import Measure
from adaptrial.models.model import Inference
from adaptrial.models.truth import Truth
from adaptrial.protocol import Protocol, Schedule
from adaptrial.protocol.accrual import Accrual

# More frequent updates than this hardly change the bias, and would only make it slow to find.
# A rule that forgets keeps moving, and gets ten times as many.
MOST_RERUN_UPDATES = 50


def information(protocol: Protocol, event: Event) -> int:
    """About how much a final analysis knows if the trial ends there, in any unit."""
    if protocol.schedule.by == "events":
        return event.outcomes
    # In calendar time, both the participants and their follow-up grow.
    return event.randomized ** (2 if protocol.outcome.in_calendar else 1)


def stopping_sizes(protocol: Protocol, events: list[Event]) -> list[int]:
    """The information at the end, and wherever the trial or an arm could stop for its results."""
    rules, allocation = protocol.decisions.rules, protocol.allocation
    # A suspended arm may never return, which is stopping by another name.
    suspends = allocation.adaptive and allocation.suspend_below and not protocol.has_floors
    burn_in = 0 if protocol.schedule.is_uneven else allocation.burn_in

    def can_stop(event: Event) -> bool:
        decides = event.look is not None and any(rule.threshold(event.look) for rule in rules)
        return bool(decides or (suspends and event.randomized >= burn_in))

    return [information(protocol, event) for event in (*filter(can_stop, events), events[-1])]


def planned_size(schedule: Schedule) -> int:
    """In participants. It tunes a boundary, which holds whatever it is, so a guess will do."""
    return 2 * schedule.looks[-1] if schedule.is_open_ended else schedule.size


class Rerun:
    """Runs a design once under each row of a truth, with the quickest model that is like its own.

    That has no blocks, and no covariates, as a fitted truth allows for them in its spread. It is
    the family's built-in model in place of a user's.
    """

    def __init__(
        self,
        protocol: Protocol,
        events: list[Event],
        accrual: Accrual | None,
        rng: np.random.Generator,
    ) -> None:
        self.original, self.accrual, self.rng = protocol, accrual, rng
        self.events = thinned(
            events, MOST_RERUN_UPDATES * (10 if protocol.allocation.memory else 1)
        )
        self._recent: dict[bytes, History] = {}

    @cached_property
    def protocol(self) -> Protocol:
        protocol, outcome = self.original, self.original.outcome
        if not (protocol.is_drawn_singly or outcome.pymc_model):
            return protocol
        slope_prior = outcome.slope_prior if outcome.periods else None
        return protocol.replace(
            outcome=outcome.replace(
                covariates=None, categorical=None, pymc_model=None, slope_prior=slope_prior
            ),
            allocation=protocol.allocation.replace(block_size=None, strata=None),
            analysis=protocol.analysis.replace(covariates=None),
            scenarios={},
            data={},
        )

    def __call__(self, truth: Truth, measure: Measure) -> Cohorts:
        """Each measure asks for the same truths in turn, and they share the runs."""
        key = hashlib.sha256(self.protocol.outcome.true_levels(truth).tobytes()).digest()
        if key not in self._recent:
            inference = Inference.of(self.protocol.model).quick
            plan = Plan(self.protocol, inference, truth, self.events, accrual=self.accrual)
            history = History.of(self.protocol, sampler_for(plan, len(truth.mean), self.rng))
            if len(self.protocol.outcome.measures) == 1:
                return history.cohorts(measure)
            self._recent = dict([*self._recent.items(), (key, history)][-len(GENERATIONS) :])
        return self._recent[key].cohorts(measure)


def design_of(
    protocol: Protocol, inference: Inference, events: list[Event], rerun: Rerun, reruns: int
) -> Design:
    """The design that follows these events."""
    biased = len(events) > 1 and (protocol.allocation.adaptive or bool(protocol.decisions.rules))
    boundary, resize = (
        repeated(stopping_sizes(protocol, events), planned_size(protocol.schedule)),
        protocol.as_planned.schedule.resize,
    )
    if resize and not resize.is_blinded:  # its size followed its results
        boundary, biased = AnyTime(planned_size(protocol.as_planned.schedule)), False
    return Design(
        inference=inference,
        measure=protocol.outcome.measures[0],
        pairs=protocol.contrasts,
        planned_size=planned_size(protocol.schedule),
        adaptive=protocol.allocation.adaptive or protocol.is_personal,
        boundary=own_boundary(protocol, None, True) or boundary,
        rerun=rerun if biased and protocol.can_rerun else None,
        reruns=reruns,
        credible=not protocol.lacks_positivity,
        personal=protocol.is_personal,
    )


def own_boundary(protocol: Protocol, held: Sequence[int] | None, is_last: bool) -> Spent | None:
    """That of a group-sequential test of two arms, at the last of the looks with these counts."""
    rule, is_simple = protocol.decisions.superiority, len(protocol.arms) == 2
    if isinstance(rule, GroupSequential) and is_simple and not protocol.as_planned.schedule.resize:
        has_looks = len(protocol.schedule.looks) > 1 and not protocol.allocation.suspend_below
        return Spent(partial(rule.critical_values, held, is_last)) if has_looks else None
    return None


def thinned(events: list[Event], most: int) -> list[Event]:
    """Every look and the last event, and updates that grow sparser as the data grow."""
    if len(events) <= most:
        return events
    kept = set((np.linspace(0, 1, most) ** 2 * (len(events) - 1)).astype(int))
    return [event for index, event in enumerate(events) if event.look is not None or index in kept]
