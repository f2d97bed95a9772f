"""`interim`: where a running trial stands, and what to do next."""

from dataclasses import replace
from typing import Any

from adaptrial.analysis.interim_result import Interim
from adaptrial.analysis.progress import progress
from adaptrial.analysis.replay.actual_looks import ActualLooks, as_text
from adaptrial.analysis.replay.from_file import as_resized, replay
from adaptrial.analysis.replay.overrun import check_no_overrun
from adaptrial.analysis.replay.protocol_deviations import protocol_deviations
from adaptrial.analysis.replay.sources import Ledger, recipe_of, replay_of
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.result import shared_notes
from adaptrial.analysis.sensitivity.borrowing import borrowing, conflicts
from adaptrial.analysis.summaries import interim_notes
from adaptrial.analysis.summaries.endpoint_summary import (
    EndpointSummary,
    fitted_now,
    stands_at_look,
)
from adaptrial.analysis.summaries.interim_narrative import explain
from adaptrial.analysis.summaries.provenance import Provenance
from adaptrial.analysis.summaries.snapshot import Snapshot
from adaptrial.base.docstrings import parameters_from
from adaptrial.base.recipe import Recipe
from adaptrial.data.cut import AsOf
from adaptrial.data.follow_up import check_decidable
from adaptrial.data.parsing.table import Data
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol
from adaptrial.protocol.assumptions import Assumed, read_assumptions


@parameters_from(progress)
def interim(
    protocol: Protocol,
    data: Data | Ledger,
    *,
    looks: ActualLooks = None,
    final: bool = False,
    as_of: AsOf = None,
    approximation: str | None = None,
    assume: Assumed = None,
) -> Interim:
    """Conduct an interim analysis: replay the earlier looks, and apply the rules of the next.

    Between looks it describes the data, and decides nothing. It unblinds, which a ledger logs.

    Parameters
    ----------
    looks : sequence or str, optional
        The counts or dates at which looks were really conducted, if they were off schedule. Data
        that run past a stop or an arm's closure are refused, unless this gives that look. After
        "..", a look may give the number randomized or the date when it took effect: "100..120".
    final : bool, default False
        States that follow-up is over, so that the last look is conducted although outcomes are
        missing.
    approximation : "nuts", "laplace", "variational" or "bootstrap", optional
        How to compute the posterior, in place of the protocol's way.
    assume : sequence of str, optional
        Adds to the protocol's `DataMap.assume`: what is true of the data although they cannot show
        it.

    Returns
    -------
    Interim

    Raises
    ------
    DataError
        If the data cannot be read, or contradict the protocol.
    FitError
        If the primary endpoint's model cannot be fitted, or that of one which a decision reads.

    References
    ----------
    - Berry, S. M., Carlin, B. P., Lee, J. J. and Müller, P. (2010). *Bayesian Adaptive Methods for
      Clinical Trials*. CRC Press.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> look = at.interim(protocol, data.head(150))
    >>> look.look, look.decision
    (1, 'continue')
    """
    protocol = Protocol.given(protocol)

    def from_rows(participants: Participants) -> Replay:
        sized = as_resized(protocol, participants, looks, approximation)
        run = replay(sized, participants, looks, final, approximation)
        check_no_overrun(run, looks)
        return replace(run, is_declared_final=True) if final else run

    run = replay_of(
        protocol, data, "interim", bool(final or looks), as_of, approximation, assume, from_rows
    )
    if run.timeline.current is not None and not run.ledger_record:
        for name in run.protocol.endpoint_names:
            check_decidable(run.protocol, run.for_endpoint(name).follow_up_objection, name)
    options: dict[str, Any] = {
        "looks": as_text(looks) or None,
        "final": final,
        "approximation": approximation,
    }
    options["assume"] = read_assumptions(assume)
    return interim_of(run, recipe_of("interim", protocol, data, as_of=as_of, **options))


def interim_of(run: Replay, recipe: Recipe) -> Interim:
    protocol, participants = run.protocol, run.participants
    fitted = fitted_now(run)
    if stands_at_look(run):
        now = Snapshot.at_look(run.looks[-1])
    else:
        state, randomized = (
            run.state.with_observed(fitted.known),
            participants.by_arm(len(protocol.arms)),
        )
        now = Snapshot.between_looks(protocol, fitted.posterior, state, randomized)
    borrowed, endpoints = borrowing(protocol, fitted.known), EndpointSummary.of_all(run, fitted)
    notes = (
        *protocol_deviations(run),
        *interim_notes.off_schedule(run),
        *interim_notes.of_trial(run, now),
        *interim_notes.decision_delay(run),
        *conflicts(borrowed),
        *shared_notes(run, fitted),
        *interim_notes.stale(run),
        *(note for each in endpoints[1:] for note in each.notes()),
    )
    return Interim(
        Provenance.of(protocol, participants, run.ledger_record),
        notes,
        borrowed,
        run,
        fitted,
        recipe,
        now,
        endpoints,
        explain(run, now),
        interim_notes.cuts_of(run, run.looks),
    )
