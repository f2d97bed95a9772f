"""What an interim look and a final analysis have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.analysis.disposition import printing as disposition_printing
from adaptrial.analysis.disposition.summary import (
    DispositionSummary,
    DispositionTables,
    has_dispositions,
)
from adaptrial.analysis.estimation.assumptions import assumed, stated
from adaptrial.analysis.replay.pending import is_follow_up_over
from adaptrial.analysis.replay.protocol_deviations import protocol_deviations
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.sensitivity.borrowing import Borrowing
from adaptrial.analysis.sensitivity.model_checks import FittedModel, fit_warnings
from adaptrial.analysis.sensitivity.priors import Sensitivity, sensitivity, why_no_sensitivity
from adaptrial.analysis.subgroups.result import SubgroupAnalysis
from adaptrial.analysis.summaries import meetings
from adaptrial.analysis.summaries.descriptive import ParticipantSummary
from adaptrial.analysis.summaries.details import Detail
from adaptrial.analysis.summaries.hypotheses import hypothesis_details, hypothesis_frame
from adaptrial.analysis.summaries.narrative import describe_success, superior_arms
from adaptrial.analysis.summaries.planned import PlannedSummaries, planned_elements
from adaptrial.analysis.summaries.provenance import Provenance
from adaptrial.analysis.summaries.structures import StructureSummaries, summaries_of
from adaptrial.analysis.summaries.trial_history import TrialConduct, mcmc_diagnostics
from adaptrial.analysis.survival.result import SurvivalSummary
from adaptrial.base.display import Result
from adaptrial.base.document import Printed
from adaptrial.base.errors import fitting
from adaptrial.base.prose import counted, listing
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import inside, pick
from adaptrial.data.columns.numeric_codes import outcome_notes
from adaptrial.data.parsing.table import Data
from adaptrial.data.participants import Participants
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.visits import estimated_endpoints

FAR = 6.0  # from the middle, in spans of the central 90%, a covariate looks like a slip


@dataclass(frozen=True, repr=False, eq=False)
class TrialResult(Result, DispositionTables):
    """A result about one trial's data.

    Attributes
    ----------
    notes : tuple of str
        Protocol deviations, and whatever else qualifies the result.
    borrowing : tuple
        For each arm with a mixture prior: its `effective_size`, the informative component's
        `prior_weight` and `posterior_weight`, and a `conflict_p_value` for prior–data conflict.
    provenance : object
        The `data_hash`, `file_hash`, ledger `head` and software `versions` from which it was made.
    """

    provenance: Provenance
    notes: tuple[str, ...]
    borrowing: tuple[Borrowing, ...]
    _replay: Replay
    _fitted: FittedModel
    recipe: Recipe

    @property
    def protocol(self) -> Protocol:
        """The design: for a ledger, its latest version.

        Returns
        -------
        Protocol
        """
        return self.provenance.protocol

    @property
    def fingerprint(self) -> str:
        """That of the protocol.

        Returns
        -------
        str
        """
        return self.protocol.fingerprint

    @property
    def superior(self) -> list[str]:
        """The arms that were declared superior at any look. With one, the trial is a success.

        Returns
        -------
        list of str
        """
        return superior_arms(self._replay)

    @property
    def success(self) -> str:
        """A sentence on any arm that was declared superior without ending the trial."""
        return describe_success(self._replay)

    @cached_property
    def conduct(self) -> TrialConduct:
        """The trial's looks, decisions, allocation probabilities and protocol deviations.

        Returns
        -------
        TrialConduct
        """
        return TrialConduct(self._replay)

    @property
    def participants(self) -> ParticipantSummary:
        """The participant flow, baseline characteristics and survival curves.

        Returns
        -------
        ParticipantSummary
        """
        return ParticipantSummary(self._replay, self._fitted.rows)

    @property
    def subgroups(self) -> SubgroupAnalysis | None:
        """The primary endpoint's contrasts within the prespecified subgroups.

        Returns
        -------
        SubgroupAnalysis or None
            None if the protocol names none. `for_endpoint` has those of any other endpoint.
        """
        return self.planned_summaries[PRIMARY_ENDPOINT].subgroups

    @property
    def survival(self) -> SurvivalSummary | None:
        """The primary endpoint's Kaplan–Meier quartiles and landmark rates.

        Returns
        -------
        SurvivalSummary or None
            None unless it is a time to an event. `for_endpoint` has those of any other endpoint.
        """
        return self.planned_summaries[PRIMARY_ENDPOINT].survival

    @property
    def planned_summaries(self) -> dict[str, PlannedSummaries]:
        return {name: self.for_endpoint(name) for name in estimated_endpoints(self.protocol)}

    @cached_property
    def disposition(self) -> DispositionSummary:
        run = self._replay
        return DispositionSummary.of(run.protocol, run.participants, is_over=is_follow_up_over(run))

    @property
    def has_dispositions(self) -> bool:
        """Whether the data tell of screening, treatment or events, or the protocol names sets."""
        return has_dispositions(self._replay.protocol, self._replay.participants)

    def disposition_elements(self) -> Iterator[Printed]:
        if self.has_dispositions:
            yield from disposition_printing.elements(self.disposition)

    @property
    def analysis_notes(self) -> list[str]:
        """The `notes`, apart from those on amendments and protocol deviations."""
        deviations = protocol_deviations(self._replay)
        return [note for note in self.notes if note not in deviations]

    @property
    def computation(self) -> str:
        """How the posterior was computed, in words. Empty if it is exact."""
        return " ".join(self._fitted.describe())

    @property
    def mcmc_diagnostics(self) -> pd.DataFrame:
        """The convergence diagnostics of each fit by NUTS.

        Returns
        -------
        pandas.DataFrame
            With `draws`, `r_hat`, `bulk_ess`, `tail_ess` and `divergences`. A fit to all the data
            that is no look's has no `look`.
        """
        return mcmc_diagnostics(self._replay, self._fitted.run)

    @property
    def why_no_sensitivity(self) -> str:
        """Why `sensitivity` is not supported here. Empty if it is."""
        return self.why_no_sensitivity_for(PRIMARY_ENDPOINT)

    def why_no_sensitivity_for(self, endpoint: str) -> str:
        """Why `sensitivity` is not supported for an endpoint.

        Parameters
        ----------
        endpoint : str
            Its name.

        Returns
        -------
        str
            Empty if it is supported.
        """
        return why_no_sensitivity(self._replay.for_endpoint(self._named(endpoint)))

    def _named(self, endpoint: str) -> str:
        return inside("endpoint", pick, endpoint, estimated_endpoints(self.protocol))

    @abstractmethod
    def for_endpoint(self, name: str) -> Any: ...

    @property
    def versions(self) -> Mapping[str, str]:
        return self.provenance.versions

    @property
    def approximation(self) -> str:
        """How the posterior was computed: "exact", "nuts", "laplace" and so on.

        Returns
        -------
        str
        """
        return self._fitted.inference.method

    @property
    def inference_data(self) -> Any:
        """The draws of NUTS. It raises `InputError` if the posterior was not sampled.

        Returns
        -------
        ArviZ object
            Its posterior has `arm_mean` and, on the model's scale, `level`, `slope`, `nuisance` and
            `spread`.
        """
        return self._fitted.inference_data()

    @property
    def hypotheses(self) -> pd.DataFrame:
        """The confirmatory tests of a testing order, or of co-primary endpoints, so far.

        Returns
        -------
        pandas.DataFrame
            A row for each `endpoint` and `arm`, with its `initial_weight` and its level `alpha`,
            now or at rejection; the nominal `p_value` and its bound `efficacy_p`, of the look
            `tested_at`; the `adjusted_p_value`, now or at rejection; and whether it is `rejected`,
            with the look `rejected_at`. Levels and p-values are one-sided. It is empty with no
            such test.
        """
        return self.details.get("hypotheses", hypothesis_frame([]))

    @property
    def details(self) -> dict[str, pd.DataFrame]:
        """The further tables that some designs have, such as dose finding or a closed test.

        Returns
        -------
        dict of str to pandas.DataFrame
            By name, such as "doses", "regimes", "subgroups", "combination_test" or "adjustment".
        """
        return {each.name: each.frame.copy() for each in self.detail_tables}

    @cached_property
    def detail_tables(self) -> tuple[Detail, ...]:
        own = self._details(summaries_of(self.protocol.model.structure))
        return (*hypothesis_details(self._replay), *own)

    @abstractmethod
    def _details(self, summaries: StructureSummaries) -> Iterator[Detail]: ...

    def detail_elements(self) -> Iterator[Printed]:
        for each in self.detail_tables:
            yield from (f"{each.caption} {each.finding}", each.table)
        if self._replay.meetings:
            yield from (meetings.CAPTION, self.conduct.meeting_table)
        yield from planned_elements(self.protocol, self.planned_summaries)

    def for_newcomers(self, data: Data) -> pd.DataFrame:
        """The personalized allocation probabilities of participants who are yet to enter.

        Parameters
        ----------
        data : pandas.DataFrame, str or path
            A row of covariates for each of them.

        Returns
        -------
        pandas.DataFrame
            With each arm's `propensity_<arm>`, its `mean_<arm>` under the model, and the `best`
            arm.
        """
        return summaries_of(self.protocol.model.structure).for_newcomers(
            self._replay, self._fitted, data
        )

    def predictive_checks(self, *, endpoint: str = PRIMARY_ENDPOINT) -> pd.DataFrame:
        """Prior and posterior predictive checks, on 2,000 replicated data sets each.

        Parameters
        ----------
        endpoint : str, default "outcome"
            The endpoint whose model is checked.

        Returns
        -------
        pandas.DataFrame
            With `kind`, `statistic`, `arm`, the `observed` value, the replicates' central 95% from
            `lower` to `upper`, and a two-sided `p_value`. A small one is a sign of misfit.

        References
        ----------
        - Gelman, A., Meng, X.-L. and Stern, H. (1996). Posterior predictive assessment of model
          fitness via realized discrepancies. *Statistica Sinica*.
        """
        name = self._named(endpoint)
        fitted: FittedModel = self.for_endpoint(name).fitted
        with fitting(name, among_several=bool(self.protocol.endpoints)):
            return fitted.predictive_checks()

    def sensitivity(
        self, effect: float | None = None, *, endpoint: str = PRIMARY_ENDPOINT, quick: bool = False
    ) -> Sensitivity:
        """Conduct the latest look again, under a skeptical and an enthusiastic prior.

        Parameters
        ----------
        effect : float, optional
            The effect on which the enthusiastic prior is centered: a ratio or, for a continuous
            outcome, a benefit. By default it is the effect for which the whole trial would have a
            power of 90%.
        endpoint : str, default "outcome"
            The endpoint whose priors are changed. The others keep their posteriors, and every rule
            is applied again.
        quick : bool, default False
            Whether to use the Laplace approximation for those priors, whatever the look used.

        Returns
        -------
        Sensitivity
        """
        name = self._named(endpoint)
        with fitting(name, among_several=bool(self.protocol.endpoints)):
            return sensitivity(self._replay, name, effect, quick)

    @property
    def horizon(self) -> float | None:
        """The time up to which restricted mean survival times run.

        Returns
        -------
        float or None
            None unless the endpoint is a time to an event.
        """
        return self._fitted.horizon(self.protocol.outcome)

    def about_fit(self) -> Iterator[str]:
        return self._fitted.about(self.protocol.outcome)

    def _shared(self) -> dict[str, Any]:
        """Its part of the JSON."""
        held = [each._asdict() for each in self._replay.meetings]
        return {
            **({"meetings": held} if held else {}),
            "notes": self.notes,
            "assumed": assumed(self._replay),
            "borrowing": [each._asdict() for each in self.borrowing],
            **self._fitted.to_dict(),
            "details": {each.name: each.frame.to_dict("records") for each in self.detail_tables},
            **self.planned_summaries[PRIMARY_ENDPOINT].planned_to_dict(),
            **(self.disposition.to_dict() if self.has_dispositions else {}),
            "horizon": self.horizon,
            "clipped_rows": self._replay.participants.clipped,
            **self.provenance.to_dict(),
        }


def shared_notes(replay: Replay, fitted: FittedModel) -> Iterator[str]:
    participants, outcome = replay.participants, replay.protocol.outcome
    if replay.whole is None:
        yield from stated(replay)
        yield from participants.notes
    if participants.clipped:
        clipped = participants.clipped
        rows = f"{'row' if len(clipped) == 1 else 'rows'} {listing(clipped, most=8)}"
        yield (
            "Outside the range, and counted as its nearer end: "
            f"{counted(len(participants.clipped), 'score')} ({rows})."
        )
    if "exposure" in outcome.columns and participants.exposure is None:
        column = column_of(replay.endpoint, "exposure")
        yield f"The data have no column {column!r}, so every count is taken to have the same, 1."
    yield from outcome_notes(replay.protocol, participants.outcome)
    for name in outcome.covariates or ():
        yield from _covariate_notes(name, participants)
    yield from outcome.fit_warnings(fitted.rows)
    yield from fit_warnings(replay.protocol, replay.looks)


def _covariate_notes(name: str, participants: Participants) -> Iterator[str]:
    values, levels, _ = participants.covariates[name]
    if missing := int(np.isnan(values).sum()):
        yield (
            f"{name} is missing for {counted(missing, 'participant')}. The model gives that an "
            "effect of its own."
        )
    if levels is None and missing < len(values) - 20:
        low, high = np.nanquantile(values, [0.05, 0.95])
        far = np.abs(values - (low + high) / 2) > FAR * (high - low)
        if high > low and far.any():
            yield (
                f"{name} is {values[far][0]:g} in row "
                f"{listing(participants.rows[far].tolist(), most=4)}, far from the others. "
                "If that is a "
                "code for a missing value, list it in [data] missing."
            )
