"""A trial without covariates that gathers information, and acts on it, as a given one did.

Adjusting for covariates, or balancing them, makes each participant worth 1 / (1 − R²) unadjusted
ones. So the bias of stopping and of adaptive allocation is that of a plain trial which is larger by
that factor, and which is far quicker to simulate.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.engine.estimation.realized_schedule import RealizedSchedule, Stopping, information
from adaptrial.engine.events import Event
from adaptrial.engine.projection.information import retention_of
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.scheduler import Scheduler
from adaptrial.models import Posterior
from adaptrial.models.inference import Inference
from adaptrial.models.regression.columns import Standardization
from adaptrial.models.rows import ObservedData, Rows
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.primary_path import primary_alone
from adaptrial.protocol.rescaling import rescaled
from adaptrial.protocol.scenarios.accrual import Accrual

MOST_WORTH = 25.0  # of one participant, at an R² of 0.96
LEAST_GAIN = 1.02  # anything less is within the bootstrap's own error
FEWEST_OUTCOMES = 15  # by the first look. With fewer, losses could leave a replicate with none
MOST_ROWS = 20_000  # from which an R² is estimated


class Efficiency(NamedTuple):
    """How many participants of a plain trial each one is worth."""

    to_estimate: float = 1.0
    to_rules: float = 1.0  # to the statistic that stops the trial and steers the allocation
    as_credited: float = 1.0  # by that statistic, which knows nothing of balanced strata

    @classmethod
    def of(cls, protocol: Protocol, rows: Rows) -> Self:
        modeled, adjusted = protocol.outcome.covariates or (), protocol.adjustment.names
        balanced = protocol.allocation.strata or ()
        if not (modeled or adjusted or balanced):
            return cls()
        read = adjusted if protocol.decisions.reads_primary_score else modeled
        rows = rows.changed(lambda part: part[..., :MOST_ROWS])
        values = protocol.outcome.measure(protocol.scale).of(rows).values[0]
        worth = partial(_worth, rows, values)
        # A known SD is that which the model's covariates leave.
        plain = worth(modeled) if protocol.outcome.known_sd else 1.0
        each = ({*adjusted, *balanced}, {*read, *balanced}, modeled)
        return cls(*(worth(names) / plain for names in each))


def _worth(rows: Rows, values: Floats, names: Collection[str]) -> float:
    """The variance within arms, over what a linear regression on these covariates leaves."""
    is_known = ~np.isnan(values)
    arms = rows.arm[0] == np.arange(rows.arms)[:, None]

    def variance(design: Floats) -> float:
        design, own = design.T[is_known], values[is_known] - values[is_known].mean()
        coefficients, _, rank, _ = np.linalg.lstsq(design, own, rcond=1e-9)
        return float(((own - design @ coefficients) ** 2).sum() / max(len(own) - rank, 1))

    columns = Standardization.fit(rows, names)[1][0]
    if not names or is_known.sum() < 2 * (len(arms) + len(columns)):
        return 1.0
    plain, left = variance(arms * 1.0), variance(np.r_[arms, columns])
    return min(plain / max(left, 1e-300), MOST_WORTH) if plain > LEAST_GAIN * left else 1.0


@dataclass(frozen=True)
class EquivalentTrial:
    protocol: Protocol
    events: list[Event]
    accrual: Accrual | None
    loss: Floats | None = None
    efficiency: Efficiency = Efficiency()  # noqa: RUF009
    at_stop: float = 1.0  # the part of the final information, where more entered after the stop

    @classmethod
    def of(cls, protocol: Protocol, schedule: RealizedSchedule, rows: Rows | None) -> Self:
        """`rows` are those of its final analysis. A trial that is kept as sums has none."""
        if schedule.stopping is Stopping.OVERRUN:
            stop, last = schedule.looks[-1], schedule.events[-1]
            events = schedule.events[: schedule.events.index(stop) + 1]
            stopped = replace(schedule, events=events, stopping=Stopping.BY_PROTOCOL)
            at_stop = information(protocol, stop.with_overrun) / max(information(protocol, last), 1)
            return replace(cls.of(protocol, stopped, rows), at_stop=at_stop)
        protocol = primary_alone(protocol)
        # Updates that count another endpoint may come before any outcome of this one.
        events = [e for e in schedule.all_events() if e.outcomes or e.look is not None]
        trial = cls(_without_covariates(protocol), events, schedule.accrual)
        trial = trial._with_pipeline(schedule)
        if rows is None:
            return trial
        trial = trial._with_losses(schedule, rows)._with_overrun(schedule.events[-1], rows)
        return trial._enlarged(Efficiency.of(protocol, rows))

    @property
    def share(self) -> float:
        """Where the rules read a noisier statistic, they select on the estimate only in part."""
        return self.at_stop * min(self.efficiency.to_rules / self.efficiency.to_estimate, 1.0)

    def setup(self, truth: Truth, events: list[Event]) -> SimulationSetup:
        inference, efficiency = Inference.of(self.protocol.model).quick, self.efficiency
        if (credit := efficiency.as_credited / efficiency.to_rules) < 1:
            inference = _Understating(inference.model, inference.method, credit=credit)
        return SimulationSetup(
            *(self.protocol, inference, truth, events),
            accrual=self.accrual,
            loss=self.loss,
            events_allow_for_loss=True,
        ).with_decision_lag()

    def _with_pipeline(self, schedule: RealizedSchedule) -> Self:
        """Unless it runs in time, its decisions lag by as many as this trial's did on average."""
        plan = self.protocol.as_planned.schedule
        if self.accrual and plan.decision_delay:
            return self
        interim = [look for look in schedule.looks if look.look != plan.last_look]
        if uncapped := [look.pipeline for look in interim if look.in_effect_from < plan.size]:
            return self._with_decision_lag(sum(uncapped) / len(uncapped))
        return self._with_decision_lag(
            max([plan.decision_lag or 0, *(e.pipeline for e in interim)])
        )

    def _with_decision_lag(self, lag: float) -> Self:
        schedule = self.protocol.schedule
        if not (lag or schedule.has_decision_delay):
            return self
        schedule = schedule.with_unchecked(decision_lag=max(round(lag), 1), decision_delay=None)
        return replace(self, protocol=self.protocol.with_unchecked(schedule=schedule))

    def _with_scaled_lag(self, factor: float) -> Self:
        lag = self.protocol.schedule.decision_lag
        return self._with_decision_lag(factor * lag) if lag else self

    def _with_losses(self, schedule: RealizedSchedule, rows: Rows) -> Self:
        on_arm = (rows.arm == np.arange(rows.arms)[:, None]) & (rows.size > 0)
        by_arm = retention_of(on_arm & (rows.weight > 0), on_arm)
        loss = self.protocol.outcome.follow_up.loss_probabilities(1 - by_arm)
        first = next((event for event in self.events if event.look is not None), self.events[-1])
        if loss is None or not loss.any() or first.randomized * by_arm.min() < FEWEST_OUTCOMES:
            return self
        if self.accrual:  # each replicate then finds its own looks
            return replace(self, loss=loss)
        retention, conducted = np.average(by_arm, weights=on_arm.sum(axis=1)), set(schedule.events)

        def allowing_for_loss(event: Event) -> Event:
            if event not in conducted:
                return Scheduler.of(self.protocol).allowing_for_loss(event, retention)
            return event._replace(outcomes=min(round(event.outcomes / retention), event.randomized))

        return replace(self, loss=loss, events=_rising(list(map(allowing_for_loss, self.events))))

    def _with_overrun(self, last: Event, rows: Rows) -> Self:
        """Outcomes that are pending at a stop dilute its bias, but only those that are analyzed."""
        alike = (e for e in self.events if (e.randomized, e.look) == (last.randomized, last.look))
        own = next(alike, last)
        if self.accrual or not (pending := last.in_effect_from - own.outcomes):
            return self
        followed = np.flatnonzero(rows.weight[0]).max(initial=-1) + 1
        analyzed = np.clip((followed - own.outcomes) / pending, 0, 1)
        events = [
            Event(due + round(analyzed * (randomized - due)), due, look)
            for randomized, due, look, *_ in self.events
        ]
        return replace(self, events=_rising(events))._with_scaled_lag(analyzed)

    def _enlarged(self, efficiency: Efficiency) -> Self:
        factor = efficiency.to_rules
        if factor == 1:
            return replace(self, efficiency=efficiency)
        protocol = rescaled(self.protocol, round(factor * self.protocol.schedule.extent))
        events = [
            Event(round(factor * randomized), round(factor * outcomes), look)
            for randomized, outcomes, look, *_ in self.events
        ]
        accrual = self.accrual and Accrual([factor * rate for rate in self.accrual.rates])
        return type(self)(protocol, events, accrual, self.loss, efficiency)._with_scaled_lag(factor)


def _without_covariates(protocol: Protocol) -> Protocol:
    """And with no blocks, and the family's built-in model in place of a user's."""
    outcome = protocol.outcome
    if not (protocol.needs_participants or outcome.pymc_model):
        return protocol
    slope_prior = outcome.slope_prior if outcome.periods else None
    return protocol.replace(
        outcome=outcome.replace(
            covariates=None, categorical=None, pymc_model=None, slope_prior=slope_prior
        ),
        allocation=protocol.allocation.unrestricted(),
        analysis=protocol.analysis.replace(covariates=None),
        scenarios={},
        data={},
    )


def _rising(events: list[Event]) -> list[Event]:
    counts = np.maximum.accumulate([event[:2] for event in events]).tolist()
    return [Event(n, m, event.look) for (n, m), event in zip(counts, events, strict=True)]


@dataclass(frozen=True)
class _Understating(Inference):
    """A posterior that counts each outcome as a fraction of one."""

    credit: float = 1.0

    @property
    def quick(self) -> Inference:
        return self

    def posterior(self, observed: ObservedData) -> Posterior:
        return super().posterior(observed.scaled(self.credit))
