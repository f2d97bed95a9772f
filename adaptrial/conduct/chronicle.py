"""A ledger as the analysis reads a trial: with the looks, cuts and allocations that really were."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from adaptrial.analysis.clock import Clock
from adaptrial.analysis.recorded import everything
from adaptrial.analysis.replay import Logbook, Replay
from adaptrial.analysis.timeline import Timeline
from adaptrial.base.arrays import Floats
from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import counted, listing
from adaptrial.conduct import due, looks, regimes
from adaptrial.conduct.amendment import changed_fields
from adaptrial.conduct.entries import Entry, Fields
from adaptrial.conduct.past import OwnFunction, Remembered, read_protocol
from adaptrial.conduct.personal import unpacked
from adaptrial.conduct.roll import participants_of
from adaptrial.data.follow_up import check_follow_up
from adaptrial.data.participants import Participants
from adaptrial.data.propensities import Log
from adaptrial.engine.events import Event
from adaptrial.engine.step import Step
from adaptrial.models import TimeToEvent
from adaptrial.models.model import Inference
from adaptrial.models.outcome import DAYS
from adaptrial.models.rows import Rows


@dataclass(frozen=True)
class LedgerReplay(Replay):
    at_last_look: Participants | None = None

    def rows_at(self, event: Event) -> Rows:
        """Only the latest look is ever asked for."""
        assert self.at_last_look is not None
        rows = everything(self.looks[-1].protocol, self.at_last_look, by_row=True)
        assert isinstance(rows, Rows)
        return rows


@dataclass
class Chronicle:
    """Follows the entries. With `holds_looks`, it takes each look's step again on its own cut."""

    model: OwnFunction = None
    holds_looks: bool = True
    past: Remembered = field(init=False)
    times: list[str] = field(default_factory=list)  # of every entry
    allocations: list[list[float]] = field(default_factory=list)
    period: list[int] = field(default_factory=list)
    chances: list[list[float]] = field(default_factory=list)  # where each has their own
    events: list[Event] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    at_last_look: Participants | None = None
    is_current: bool = False  # nothing that matters has happened since the last look
    is_off_plan: bool = False
    corrected: int = 0
    look_times: dict[int, str] = field(default_factory=dict)
    unblindings: list[tuple[str, str, str]] = field(default_factory=list)

    def follow(self, entries: Iterable[Entry]) -> "Chronicle":
        self.past = Remembered(model=self.model)
        for entry in entries:
            kind, self.past.now = entry["kind"], entry["tally"].get("now")
            if kind in ("look", "update"):
                self._step(entry)
            elif kind in ("overrule", "amend", "defer", "recover"):
                self._intervention(entry)
            elif kind == "randomize":
                self.period.append(len(self.allocations) - 1)
                self.chances += [entry["propensities"]] * self.past.regime["personalized"]
            if kind in ("look", "unblind"):
                action = entry["given"].get("action", kind)
                self.unblindings.append((entry["time"], entry["operator"], action))
            if kind == "look":
                self.look_times[entry["regime"]["looks_held"] - 1] = entry["time"]
            self.past.add(entry)
            self.times.append(entry["time"])
            self.corrected += bool(entry.body.get("replaced"))
            self.is_current = kind == "look" or (
                self.is_current and kind in ("unblind", "draws", "advance")
            )
            if "regime" in entry.body:
                self.allocations.append(entry["regime"]["allocation"])
        return self

    def _step(self, entry: Entry) -> None:
        past, regime = self.past, entry["regime"]
        look = regime["looks_held"] - 1 if entry["kind"] == "look" else None
        self.events.append(looks.event_of(past, look))
        if look is None or not self.holds_looks:
            return
        step, when = looks.step_of(past, look), regimes.look_at(past.protocol, look)
        # What was stored is what was done, even if this machine rounds otherwise.
        done = {
            "standing": regimes.standing_of(regime["verdicts"]),
            "allocation": np.array([regime["allocation"]]),
        }
        self.steps.append(replace(step, after=replace(step.after, **done)))  # type: ignore[arg-type]
        self.at_last_look = participants_of(past)
        if entry["passed_over"]:
            self.remarks.append(
                f"Look {listing(entry['passed_over'])} was not held, as look {look + 1} "
                "took its place."
            )
        if when["count"] not in (None, int(past.tally[when["unit"]])):
            actual = due.counted_in(regime, when["unit"], int(past.tally[when["unit"]]))
            self.remarks.append(
                f"Look {look + 1} is off schedule: it has {actual}, and {when['count']:,} "
                "were planned."
            )

    def _intervention(self, entry: Entry) -> None:
        kind, given, before = entry["kind"], entry["given"], self.past.regime
        what = {
            "defer": "a look was deferred",
            "recover": "the ledger was recovered from a backup, and later entries were lost",
        }.get(kind)
        if what is None:
            what, is_off_plan = self._change(entry, before)
            self.is_off_plan |= is_off_plan
        randomized = counted(self.past.tally["randomized"], "participant")
        self.remarks.append(
            f"On {entry['time'][:10]}, with {randomized}, {what} ({given['reason']})."
        )

    def _change(self, entry: Entry, before: Fields) -> tuple[str, bool]:
        """In words, and whether the trial could now end otherwise than by its rules."""
        given, after = entry["given"], entry["regime"]
        closed = [f"{listing(given['close'])} was closed"] * bool(given["close"])
        if entry["kind"] == "overrule":
            if given["stop"]:
                return "the trial was stopped outside its rules", True
            undone = [f"look {before['looks_held']} was overruled"] * bool(
                given["keep"] or not closed
            )
            return listing(undone + closed), True
        added = after["arms"][len(before["arms"]) :]
        old, new = self.past.protocol, read_protocol(given["protocol"], self.model)
        parts = [
            f"the protocol became version {after['version']}",
            *changed_fields(old.as_planned.canonical(), new.canonical()),
            *[f"{listing(added)} was added"] * bool(added),
        ]
        has_other_rules = (old.as_planned.schedule, old.decisions) != (new.schedule, new.decisions)
        return listing(parts + closed, most=60), bool(added or closed) or has_other_rules

    def propensities(self) -> tuple[Floats, Floats]:
        """By period, and by participant. An arm has 0 before it was added."""
        table = np.zeros((len(self.allocations), len(self.past.regime["arms"])))
        for row, allocation in zip(table, self.allocations, strict=True):
            row[: len(allocation)] = allocation
        return table, np.array(self.chances) if self.chances else table[np.array(self.period, int)]

    def later(self) -> Floats | None:
        """(participants, later stages): the propensities there; 1 for a stage still to come."""
        count = len(self.past.regime["stages"])
        lists = ([*person["later"], *[1.0] * count][:count] for person in self.past.people.values())
        return np.array(list(lists)).reshape(-1, count) if count else None

    def participants(self) -> Participants:
        if not self.past.people:
            raise LedgerError("nobody has been randomized yet.")
        people = participants_of(self.past)
        each = self.propensities()[1]
        log = Log(each[np.arange(len(people)), people.arm], each, 0.0)
        return replace(people, log=log, later_log=self.later(), **self._order())

    def replay(self, approximation: str | None) -> LedgerReplay:
        protocol, regime = self.past.protocol, self.past.regime
        people, allocations = self.participants(), self.propensities()[0]
        check_follow_up(protocol, people)
        inference = Inference.of(protocol.model, approximation, is_real=True)
        state = looks.state_of(self.past, people, inference)
        state = replace(state, policy=unpacked(regime["policy"]))
        clock = Clock(0, people, protocol.outcome.in_calendar)
        current = self.steps[-1].event.look if self.is_current else None
        timeline = Timeline(clock, self.events, current, False, {})
        return LedgerReplay(
            *(protocol, inference, people, timeline),
            *(self.steps, state, allocations, np.array(self.period)),
            logbook=self.logbook(),
            remarks=tuple(self._remarks()),
            is_off_plan=self.is_off_plan,
            is_repeatable=regime["version"] == 1
            and not (self.is_off_plan or protocol.outcome.in_calendar),
            chances=np.array(self.chances) if self.chances else None,
            later=people.later_log,
            at_last_look=self.at_last_look,
        )

    def logbook(self) -> Logbook:
        locked = read_protocol(self.past.entry(1)["given"]["protocol"], self.model)
        looks, elapsed = (self.look_times, tuple(self.unblindings)), self.past.tally.get("time")
        return Logbook(self.past.last.hash, locked, self._days(), *looks, elapsed)

    def _days(self) -> Floats:
        """Of randomization. They never fall, though a clock may be set back."""
        times = [self.times[person["entry"] - 1] for person in self.past.people.values()]
        return np.maximum.accumulate([datetime.fromisoformat(t).timestamp() / 86400 for t in times])

    def _order(self) -> Fields:
        """The entries' numbers tell what was known when. Times to an event need real time."""
        outcome, people = self.past.protocol.outcome, self.past.people.values()
        entered = np.array([person["entry"] for person in people])
        if not isinstance(outcome, TimeToEvent):
            return {
                "enrolled": entered * 1.0,
                "observed": np.array([p["known_at"] for p in people], float),
            }
        return {"enrolled": self._days() / DAYS[outcome.unit] if outcome.unit else None}

    def _remarks(self) -> Iterator[str]:
        tally, regime = self.past.tally, self.past.regime
        yield from self.remarks
        if self.corrected:
            yield (
                f"The ledger holds {counted(self.corrected, 'correction')}. Each look saw the "
                "values of its time."
            )
        if tally["withdrawn"]:
            yield (
                f"Withdrawn: {counted(tally['withdrawn'], 'participant')}. Their recorded "
                "outcomes count."
            )
        if due.look_is_due(tally, regime):
            yield f"{due.describe(tally, regime)} Take it with: adaptrial trial look"
