"""A trials unit that runs any command at any time: meetings, imports, events and mishaps."""

import itertools
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest import mock

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.conduct.storage import entries
from tests.conduct.meetings import day, sequential
from tests.conduct.vendor import Vendor, issued
from tests.helpers import protocol, with_control

WHY, WAIT, LOOKS = {"reason": "minutes"}, 4, [24, 48, 72]
BINARY = at.Binary(better="higher", unit="days")
SURVIVAL = at.TimeToEvent(better="longer", unit="days", inference="laplace")
BY_EVENTS = {"looks": [10, 22, 36], "by": "events", "max_participants": 72}
SELECTING = {"superiority": {"spending": "obrien_fleming"}, "select": {"look": 1, "keep": 1}}
DESIGNS = {
    "sequential": lambda: sequential(outcome=BINARY, schedule=at.Schedule(LOOKS, delay=WAIT)),
    "three arms": lambda: sequential(LOOKS, "ABC", outcome=at.Normal(better="higher")),
    "survival": lambda: sequential(outcome=SURVIVAL, schedule=at.Schedule(**BY_EVENTS)),
    "delayed survival": lambda: sequential(
        outcome=SURVIVAL, schedule=at.Schedule(**BY_EVENTS, decision_delay=5)
    ),
    "adaptive": lambda: protocol(
        with_control(),
        LOOKS,
        allocation=at.Thompson(floor=0.1, update_every=8),
        superiority=0.99,
        futility=0.9,
    ),
    "selection": lambda: protocol(
        with_control(), LOOKS, allocation=at.Fixed(block_size=3), **SELECTING
    ),
    "re-estimation": lambda: sequential(
        futility=None,
        schedule=at.Schedule([24, 72], resize=at.Resize("conditional_power", max_participants=140)),
    ),
    "expected success": lambda: protocol(
        with_control("AB"), LOOKS, lag=WAIT, superiority=[False, False, 0.975], expected_success=0.9
    ),
}


class Unit:
    """One participant enrolls each day. Each method is a command, with arguments drawn at random.

    Those that return something are open to blinded roles. `fates` has what happens to each
    participant, so two units that share it have the same data, whatever their arms.
    """

    def __init__(self, folder, plan, seed, fates=None):
        self.folder, self.plan, self.rng = folder, plan, np.random.default_rng(seed)
        self.fates, self.nature = {} if fates is None else fates, np.random.default_rng([seed, 1])
        self.effect, self.today, self.is_live = self.nature.choice([-2, 1, 2]), 0, seed % 2
        self.enrolled, self.gone, self.corrected = {}, set(), set()
        self.vendor, self.is_outside, self.trial = Vendor(seed), False, None
        self.names, self.ticks = map("P{}".format, itertools.count()), itertools.count()

    @contextmanager
    def clock(self):
        """Entries are made either as things happen, or long afterwards."""

        def now():
            days = self.today if self.is_live else 500
            return datetime(2024, 1, 1, 12, tzinfo=UTC) + timedelta(days, next(self.ticks) / 1e3)

        with mock.patch.object(entries, "now", now):
            yield

    def start(self, committee=True):
        self.trial = at.Trial.start(self.folder / "trial.db", self.plan, committee=committee)

    def _any(self, choices):
        return list(choices)[self.rng.integers(len(choices))]

    def _someone(self):
        return self._any(self.enrolled or ["nobody"])

    def _lately(self):
        return day(self.today - int(self.rng.integers(8)))

    def _arm(self):
        return self._any(self.plan.arm_names[1:])

    def enroll(self):
        count = int(self.rng.integers(6, 15))
        days = range(self.today + 1, self.today + 1 + count)
        names, self.today = list(itertools.islice(self.names, count)), days[-1]
        if self.is_outside:
            arms = [self.vendor.assign(day(each))["arm"] for each in days]
            for row, name in zip(self.vendor.rows[-count:], names, strict=True):
                row["participant"] = name
        else:
            data = pd.DataFrame({"participant": names, "enrolled": map(day, days)})
            arms = [each.arm for each in self.trial.randomize_all(data)]
        for name, enrolled, arm in zip(names, days, arms, strict=True):
            self.fates.setdefault(name, self.nature.normal(self.effect * ((arm == "B") - 0.5)))
            if not self.is_outside:
                self.enrolled[name] = enrolled

    def record(self):
        """All that is known by now, with any corrections."""
        rows = [self._outcome(name) for name in self.enrolled if name not in self.gone]
        return self.trial.record(pd.DataFrame(filter(None, rows)), **WHY)

    def _outcome(self, name):
        fate = self.fates[name] * (-1 if name in self.corrected else 1)
        followed = self.today - self.enrolled[name]
        if isinstance(self.plan.outcome, at.TimeToEvent):
            time = np.ceil(10 * np.exp(fate))
            return {"participant": name, "time": min(time, followed), "event": time <= followed}
        outcome = int(fate > 0) if isinstance(self.plan.outcome, at.Binary) else fate
        row = {"participant": name, "outcome": outcome, "observed": day(self.enrolled[name] + WAIT)}
        return row if followed >= WAIT else None

    def correct_outcome(self):
        self.corrected ^= {self._someone()}
        return self.record()

    def correct_date(self):
        name, days = self._someone(), int(self.rng.integers(-20, 20))
        moved = min(self.enrolled.get(name, 0) + days, self.today - WAIT)
        own = {"participant": name, "enrolled": day(moved)}
        if name in self.enrolled:
            then, self.enrolled[name] = self.enrolled[name], moved
            own |= self._outcome(name) or {}
            self.enrolled[name] = then
        receipt = self.trial.record(pd.DataFrame([own]), **WHY)
        self.enrolled[name] = moved
        return receipt

    def leave(self):
        name, date = self._someone(), self._any([None, day(self.today)])
        leaving = self._any(
            [self.trial.withdraw, self.trial.mark_lost, self.trial.withdraw_consent]
        )
        receipt = leaving(name, date=date, **WHY)
        self.gone.add(name)
        return receipt

    def forbid(self):
        return self.trial.withdraw_consent(
            self._someone(), forbid_data_use=True, date=day(self.today)
        )

    def retract(self):
        return self.trial.retract(self._someone(), "withdrew_consent", **WHY)

    def treat(self):
        received = self._any(["as assigned", "none", *self.plan.arm_names])
        return self.trial.treat(self._someone(), received, correction="as it was")

    def report(self):
        name, date = self._someone(), self._any([None, self._lately()])
        if self.rng.random() < 0.5:
            return self.trial.report_deviation(name, "Late visit", major=True, date=date)
        return self.trial.report_adverse_event(name, "Rash", serious=False, date=date)

    def discontinue(self):
        stopping = self._any([self.trial.discontinue, self.trial.mark_in_error])
        return stopping(self._someone(), date=self._lately(), **WHY)

    def screen_out(self):
        return self.trial.screen_out("Declined", 3, date=self._lately())

    def issue(self):
        if self.is_outside and not self.trial.status().issue_due:
            return
        size = self._any([150, 150, None])
        self.vendor.load(*issued(self.trial, day(self.today + 1), size))
        self.is_outside = True

    def import_(self):
        """It may miss someone."""
        rows = self.vendor.rows
        missed = [self._any(rows)["participant"]] if rows and self.rng.random() < 0.5 else []
        export = self.vendor.export(without=missed) if rows else pd.DataFrame()
        self.trial.import_assignments(export, reason=self._any([None, "seen", "seen"]))
        for row in rows:
            if row["participant"] not in missed:
                days = (pd.Timestamp(row["enrolled"]) - pd.Timestamp(day(0))).days
                self.enrolled.setdefault(row["participant"], days)

    def retire(self):
        receipt, self.is_outside = self.trial.retire(**WHY), False
        return receipt

    def appoint(self):
        return self.trial.appoint(**WHY)

    def cut(self):
        return self.trial.cut(self._any([None, self._lately()]) if self.is_live else self._lately())

    def look(self):
        self.trial.look(final=self.rng.random() < 0.03)

    def go_on(self):
        return self.trial.decide(accept=False, date=day(self.today), **WHY)

    def accept(self):
        return self.trial.decide(accept=True, date=day(self.today))

    def depart(self):
        arm = self._arm()
        choices = {"stop": True}, {"accept": False, "keep": arm}, {"accept": True, "close": arm}
        return self.trial.decide(**self._any(choices), date=day(self.today), **WHY)

    def overrule(self):
        choices = {}, {}, {"stop": True}, {"keep": self._arm()}, {"close": self._arm()}
        return self.trial.overrule(**self._any(choices), **WHY)

    def amend(self):
        plan = self.trial.protocol
        longer = plan.schedule.replace(
            looks=[*plan.schedule.looks[:-1], plan.schedule.looks[-1] + 6]
        )
        changes = {"name": f"as of day {self.today}"}, {"schedule": longer}
        return self.trial.amend(plan.replace(**self._any(changes)), **WHY)

    def recover(self):
        return self.trial.recover(**WHY)

    def progress(self):
        return at.progress(self.plan, self.trial, as_of=self._any([None, self._lately()]))

    def resume(self):
        return self.trial.overrule(**WHY)

    def verify(self):
        return self.trial.verify(key=True)


def with_mishaps(course, mishaps):
    """A strategy for these commands in order, with any of the others in between."""
    between = st.lists(st.sampled_from(mishaps), max_size=1)
    steps = st.tuples(*(between.map([command].__add__) for command in course))
    return steps.map(lambda each: list(itertools.chain(*each)))
