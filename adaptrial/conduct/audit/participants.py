"""A ledger's participants, as the analysis reads them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.prose import key
from adaptrial.conduct.storage.records import Participant, Value
from adaptrial.conduct.storage.view import Columns, LedgerView
from adaptrial.data.columns.covariates import CovariateColumn
from adaptrial.data.columns.flags import Flags
from adaptrial.data.participants import NO_DATES, Dates, Participants
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import is_covariate


def participants_of(
    ledger: LedgerView, dates: Mapping[str, Dates] | None = None, columns: Columns | None = None
) -> Participants:
    """With no log, and with any `dates` by endpoint. Rows count in order of randomization."""
    protocol, view, dates = ledger.protocol, columns or ledger.in_memory(), dates or {}

    def step(name: str, levels: tuple[str, ...]) -> CovariateColumn:
        indexes: dict[Value, int] = {level: index for index, level in enumerate(levels)}
        codes = [indexes.get(value) for value in view.recorded(name)]
        return CovariateColumn(np.array(codes, float), levels)

    variables = protocol.model.structure.later_variables
    found = _with_one_endpoint(
        protocol,
        view,
        PRIMARY_ENDPOINT,
        {name: _as_column(ledger, name, view.recorded(name)) for name in protocol.covariates},
        {name: step(name, levels or ()) for name, levels in variables},
        dates,
    )
    further = {
        n: _with_one_endpoint(protocol, view, n, {}, {}, dates) for n in protocol.further_views
    }
    withdrawn = np.array(view.column("withdrawn", lambda each: each.withdrawn)) > 0
    return replace(found, withdrawn=withdrawn, further=further)


def _with_one_endpoint(
    whole: Protocol,
    view: Columns,
    endpoint: str,
    covariates: Mapping[str, CovariateColumn],
    steps: Mapping[str, CovariateColumn],
    dates: Mapping[str, Dates],
) -> Participants:
    protocol = whole.for_endpoint(endpoint)
    family = protocol.outcome

    def column(role: str) -> Floats:
        def number(participant: Participant) -> float:
            value = with_endpoint(participant, endpoint).values.get(role)
            return np.nan if value is None else float(value)

        return np.array(view.column(f"{role} of {endpoint}", number))

    outcome, exposure = column(family.columns[0]), None
    if family.columns[1:]:
        given = column(family.columns[1])
        exposure = np.where(np.isnan(outcome), np.nan, np.nan_to_num(given, nan=1.0))
    clipped = np.flatnonzero(np.abs(outcome - family.counted_as(outcome)) > 0) + 1
    arm = view.column("arm", lambda each: protocol.arm_names.index(each.arm))  # arms are only added
    found = Participants.of(
        protocol,
        np.array(arm).astype(int),
        family.counted_as(outcome),
        exposure,
        covariates,
        steps,
        dates.get(endpoint, NO_DATES),
    )
    return replace(found, clipped=tuple(clipped.tolist()))


def logged_allocation(view: Columns) -> tuple[Integers, Floats]:
    """Of one trial: when each participant's allocation was set, and their arm's probability."""
    set_at = view.column("allocation set at", lambda each: each.allocation_set_at)
    probability = view.column("probability", lambda each: each.probability)
    return np.array(set_at).astype(int)[None], np.array(probability)[None]


def with_endpoint(participant: Participant, endpoint: str) -> Participant:
    """With that as their only outcome."""
    return participant if endpoint == PRIMARY_ENDPOINT else participant.for_endpoint(endpoint)


def recorded_values(ledger: LedgerView, name: str) -> list[Value]:
    """One column, in order of randomization."""
    return ledger.in_memory().recorded(name)


def date_roles(protocol: Protocol) -> list[str]:
    """The columns that date the enrollment, and then the outcome or the end of follow-up."""
    later = protocol.outcome.follow_up.date_role
    return ["enrolled"] if is_covariate(protocol, later) else ["enrolled", later]


def described_columns(ledger: LedgerView) -> dict[str, CovariateColumn]:
    """The baseline columns that are no covariates, and that anyone has."""
    columns = {name: baseline_column(ledger, name) for name in ledger.protocol.described}
    return {name: each for name, each in columns.items() if not np.isnan(each.values).all()}


def flags_of(ledger: LedgerView) -> Flags:
    def text(value: Value) -> str:
        return f"{value:.15g}" if isinstance(value, float) else str("" if value is None else value)

    columns = ledger.protocol.analysis.set_columns
    return {n: np.array(list(map(text, recorded_values(ledger, n))), object) for n in columns}


def baseline_column(ledger: LedgerView, name: str) -> CovariateColumn:
    return _as_column(ledger, name, recorded_values(ledger, name))


def _as_column(ledger: LedgerView, name: str, values: list[Value]) -> CovariateColumn:
    protocol = ledger.protocol
    if name not in protocol.categorical and str not in set(map(type, values)):
        return CovariateColumn(np.array(values, dtype=float), None)
    texts = [f"{value:.15g}" if isinstance(value, float) else value for value in values]
    is_modeled = name in protocol.covariates
    declared = (
        protocol.categories.get(name) if is_modeled else protocol.data.categories_of(name)
    ) or ()
    labels = ledger.codes.labels([text for text in texts if text is not None], declared)
    levels = sorted(set(labels.values()), key=key)
    indexes = {level: index for index, level in enumerate(levels)}
    codes = np.array([None if text is None else indexes[labels[text]] for text in texts], float)
    return CovariateColumn(codes, tuple(map(key, levels)), tuple(levels))
