"""A trial's participants, checked against its protocol and put in order of enrollment."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.codes import Codebook, participant_identity
from adaptrial.base.errors import DataError
from adaptrial.base.prose import suggestion
from adaptrial.data import cells
from adaptrial.data.counts import has_counts, spread_out
from adaptrial.data.covariates import (
    MOST_COLUMNS,
    CovariateColumn,
    check_complete,
    read_covariate,
    read_planned,
)
from adaptrial.data.outcomes import outcome_columns, read_outcomes
from adaptrial.data.propensities import Log, read_log
from adaptrial.data.spelling import respell
from adaptrial.data.stages import Paths, read_paths
from adaptrial.data.table import Data, Table, read_table, require
from adaptrial.models import Binary, Outcome, TimeToEvent
from adaptrial.models.outcome import DAYS
from adaptrial.protocol import Protocol
from adaptrial.protocol.data_map import follow_up_roles

LONGEST_FOLLOW_UP = 10_000  # days; a longer one is a date set beside a day's number


@dataclass(frozen=True)
class Participants:
    """One entry for each participant."""

    rows: Integers  # in the user's file
    arm: Integers
    outcome: Floats  # NaN while pending, or if lost
    exposure: Floats | None  # a count's, or the time followed
    log: Log | None
    enrolled: Floats | None  # in days, or in the unit of the times to an event
    observed: Floats | None
    covariates: Mapping[str, CovariateColumn]
    file_hash: str | None
    clipped: tuple[int, ...] = ()  # the rows whose scores lay outside the range
    days_in_unit: float | None = None  # if times to an event go with dates
    has_dates: bool = False  # and not plain numbers, in `enrolled`
    batches: tuple[int, ...] | None = None  # where each ends, if the file held counts
    described: Mapping[str, CovariateColumn] = field(default_factory=dict)  # for reports alone
    cut_at: float | None = None  # the day or the time as of which the data stand, if one was given
    steps: Mapping[str, CovariateColumn] = field(default_factory=dict)  # through the later stages
    later_log: Floats | None = None  # (participants, later stages): their logged propensities
    withdrawn: Mask | None = None  # or lost to follow-up; None if the data do not say

    def __len__(self) -> int:
        return len(self.arm)

    def take(self, order: Integers) -> "Participants":
        arrays: dict[str, Any] = {
            name: v[order]
            for name, v in vars(self).items()
            if isinstance(v, np.ndarray) and name != "has_outcome"
        }
        for part in ("covariates", "described", "steps"):
            columns = getattr(self, part).items()
            arrays[part] = {name: c._replace(values=c.values[order]) for name, c in columns}
        return replace(self, **arrays, log=self.log and self.log.take(order))

    def by_arm(self, arms: int) -> Floats:
        """How many were randomized, as one trial's row."""
        return np.bincount(self.arm, minlength=arms)[None] * 1.0

    @property
    def baseline(self) -> Mapping[str, CovariateColumn]:
        return {**self.covariates, **self.described}

    @property
    def days_enrolled(self) -> Floats | None:
        """Since 1970, if the data have dates."""
        return self.entry * (self.days_in_unit or 1) if self.has_dates else None

    @property
    def entry(self) -> Floats:
        """Without dates, everyone is taken to have entered at once."""
        return np.zeros(len(self)) if self.enrolled is None else self.enrolled

    @property
    def ends(self) -> Floats:
        """Of each one's time to an event. Two on one day stay equal, whatever the unit."""
        ends, unit = self.entry + self.exposure, self.days_in_unit
        return ends if unit is None else np.round(ends * unit, 6) / unit

    @cached_property
    def has_outcome(self) -> Mask:
        return ~np.isnan(self.outcome)

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the table after mapping, so the same however the file spelled it."""
        log = self.log.logged if self.log else None
        digest = hashlib.sha256()
        covariates = [each.values for each in (*self.covariates.values(), *self.steps.values())]
        covariates += [part for part in (self.exposure, self.later_log) if part is not None]
        for part in (self.arm, self.outcome, log, self.enrolled, self.observed, *covariates):
            values = np.empty(0) if part is None else np.where(np.isnan(part), np.nan, part + 0.0)
            digest.update(f"{values.shape}".encode() + values.astype("<f8").tobytes())
        return digest.hexdigest()


def read_participants(protocol: Protocol, data: Data) -> Participants:
    family = protocol.outcome
    mapped, batches = protocol.data.columns or {}, None
    table = read_table(data, protocol, ("arm", *family.columns, "n", *protocol.covariates))
    if has_counts(table, family, "n" in mapped):
        table, batches = spread_out(table)
    wanted = [role for role in mapped if batches is None or role != "participant"]
    is_timed = protocol.schedule.delay or protocol.schedule.by == "time"
    wanted += ["enrolled"] * bool(is_timed)
    wanted += [variable.name for variable in protocol.tree.variables] if protocol.tree else []
    require(
        table, protocol, ["arm", *outcome_columns(table, protocol), *protocol.covariates, *wanted]
    )
    respell(table, protocol)
    if not len(table.rows):
        raise DataError(f"{table.source}: has no participants. Add a row for each.")
    arm, outcomes = read_arms(table, protocol.arm_names), read_outcomes(table, family)
    log = read_log(table, protocol.arm_names, arm)
    enrolled, observed = _dates(table, outcomes.as_given)
    has_dates = "enrolled" in table.columns and cells.are_dates(table, "enrolled")
    if is_timed and observed is None and enrolled is not None and not family.in_calendar:
        delay = (protocol.schedule.delay or 0) * (DAYS[family.unit or "days"] if has_dates else 1)
        observed = np.where(np.isnan(outcomes.as_given), np.nan, enrolled + delay)
    covariates = _covariates(table, protocol)
    others = [n for n in protocol.data.baseline or () if n in table.columns and n not in covariates]
    described = {name: read_covariate(table, name) for name in others}
    days = _days_in_unit(table, family) if has_dates else None
    if days and enrolled is not None and enrolled.max() < (today := time.time() / 86400):
        future = enrolled + days * np.asarray(outcomes.exposure) > today + 366
        table.complain("time", future, "ends over a year from now. Check the protocol's unit.")
    for name in family.covariates or () if family.pymc_model else ():
        lacking = np.isnan(covariates[name].values) & ~np.isnan(outcomes.as_given)
        table.complain(name, lacking, "is missing, and your PyMC model needs it. Fill it in.")
    check_complete(table, protocol, covariates)
    tree, has_outcome = protocol.tree, ~np.isnan(outcomes.as_given)
    paths = read_paths(table, tree, has_outcome) if tree else Paths({}, None)
    withdrawn = read_withdrawn(table, protocol)
    check_identifiers(table)
    table.raise_problems()
    values = family.counted_as(outcomes.as_given)
    people = Participants(
        table.rows,
        arm,
        values,
        outcomes.exposure,
        log,
        None if enrolled is None else enrolled / (days or 1),
        observed,
        covariates,
        table.file_hash,
        tuple(pd.unique(table.rows[np.abs(values - outcomes.as_given) > 0]).tolist()),
        days,
        has_dates,
        None if batches is None else tuple(batches.tolist()),
        described,
        steps=paths.steps,
        later_log=paths.log,
        withdrawn=withdrawn,
    )
    return people if enrolled is None else people.take(np.argsort(enrolled, kind="stable"))


def read_arms(table: Table, names: Sequence[str], stated: Mask | bool = True) -> Integers:
    """-1 for a row that has none. Only the `stated` rows must."""
    codes, spelled = cells.texts(table, "arm")
    places = map(Codebook(names).place, spelled)
    arm = np.array([-1 if place is None else place for place in places])[codes]
    if (unknown := stated & (arm < 0)).any():
        hint = suggestion(spelled[codes[np.argmax(unknown)]], names)
        table.complain(
            "arm", unknown, f"is not an arm of the protocol. {hint} Or map it in [data] arms."
        )
    return arm


def read_withdrawn(table: Table, protocol: Protocol) -> Mask | None:
    """Who has withdrawn or is lost to follow-up. An empty cell means no."""
    baseline = [*protocol.covariates, *(protocol.data.baseline or ())]
    if "withdrawn" not in table.columns or "withdrawn" not in follow_up_roles(baseline):
        return None
    expects = "yes or 1 for a participant who is lost to follow-up, and no or 0 for any other"
    flag = cells.numbers(table, "withdrawn", expects, Binary.words)
    table.complain("withdrawn", ~np.isnan(flag) & (flag != 0) & (flag != 1), f"must be {expects}.")
    return flag == 1


def _covariates(table: Table, protocol: Protocol) -> dict[str, CovariateColumn]:
    found = {name: read_planned(table, protocol, name) for name in protocol.covariates}
    columns = sum(len(covariate.levels or [0]) for covariate in found.values())
    if columns > MOST_COLUMNS and not table.problems:
        problem = f"the covariates have {columns:,} categories, and the limit is {MOST_COLUMNS}."
        table.problems.append(f"{problem} Group them.")
    return found


def _days_in_unit(table: Table, outcome: Outcome) -> float | None:
    """Of the times to an event, if they have to be set beside dates."""
    if not isinstance(outcome, TimeToEvent):
        return None
    if outcome.unit is None:
        table.problems.append(
            f"column {table.columns['enrolled'].name!r} holds dates, so the times need a unit. "
            'State it in the protocol\'s [outcome], as in unit = "days".'
        )
    return DAYS[outcome.unit or "days"]


def _dates(table: Table, outcome: Floats) -> tuple[Floats | None, Floats | None]:
    before = len(table.problems)
    enrolled, observed = (
        cells.times(table, role) if role in table.columns else None for role in cells.DATE_ROLES
    )
    if len(table.problems) > before:
        return None, None
    if enrolled is not None:
        table.complain("enrolled", np.isnan(enrolled), "is needed to order the rows. Fill it in.")
    if observed is not None:
        undated = np.isnan(observed) & ~np.isnan(outcome)
        table.complain("observed", undated, "is needed where there is an outcome. Fill it in.")
    if enrolled is not None and observed is not None:
        mixed = observed > enrolled + LONGEST_FOLLOW_UP
        table.complain("observed", mixed, "is decades after enrollment. Give both in one form.")
        too_early = observed < np.floor(enrolled)
        table.complain("observed", too_early, "is before enrollment. Correct one of the dates.")
    return enrolled, observed


def check_identifiers(table: Table) -> None:
    column = table.columns.get("participant")
    if column is None or (column.dtype.kind in "iu" and column.is_unique):
        return
    codes, spelled = cells.texts(table, "participant")
    people = pd.Series(pd.factorize(spelled.map(participant_identity))[0][codes])
    repeated = people.duplicated(keep=False).to_numpy() & np.asarray(spelled != "")[codes]
    table.complain("participant", repeated, "appears more than once. Keep one row for each.")
