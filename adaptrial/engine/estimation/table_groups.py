"""Participants with their allocation probabilities, as the groups that the estimators read."""

from collections.abc import Sequence

import numpy as np

from adaptrial.base.arrays import Integers
from adaptrial.engine.estimation.cohort_builder import CohortAllocation
from adaptrial.engine.estimation.participant_groups import ParticipantGroups, batch_starts
from adaptrial.engine.table.allocation_record import AllocationRecord
from adaptrial.models.inference import Inference
from adaptrial.models.rows import Rows
from adaptrial.protocol import Protocol


def table_groups(
    protocol: Protocol,
    inference: Inference,
    rows: Rows,
    record: AllocationRecord,
    known_from: Integers | None = None,
    visits: Sequence[Rows] = (),
) -> ParticipantGroups:
    """`record` is of just these trials and participants, with one population.

    Only the augmented estimators read `known_from`, and a look asks for none of them.
    """
    places, assigned = np.arange(rows.arm.shape[1]), None
    cohort, allocation = record.period, CohortAllocation.of(record.by_period[:, :, 0])
    if (own := record.by_participant) is not None:
        allocation = CohortAllocation.of(own, batch_starts(cohort, own).cumsum(axis=1) - 1)
        cohort = np.broadcast_to(places, cohort.shape)
    if (later := record.later_stages) is not None:
        path_ratios = protocol.model.structure.path_ratios(rows.arm, rows.covariates, later)
        assigned = allocation.of_assigned(cohort, rows.arm) * path_ratios
    return ParticipantGroups(
        protocol=protocol,
        rows=rows,
        keeps_rows=inference.reads_rows,
        cohort=cohort,
        allocation=allocation,
        assigned=assigned,
        known_from=np.broadcast_to(len(places), cohort.shape) if known_from is None else known_from,
        is_per_participant=protocol.is_per_participant,
        visits=visits,
    )
