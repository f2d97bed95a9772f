"""`analyze`: estimates after a trial, with the bias of adaptation taken out."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from adaptrial.analysis.endpoint_analysis import EndpointAnalysis
from adaptrial.analysis.estimation import off_policy
from adaptrial.analysis.estimation.finished_trial import finished_replay
from adaptrial.analysis.estimation.inputs import AnalysisInputs, final_replay
from adaptrial.analysis.estimation.realized_design import seed_of
from adaptrial.analysis.final_result import FinalAnalysis
from adaptrial.analysis.interim import interim
from adaptrial.analysis.randomization.hypotheses import rerandomize
from adaptrial.analysis.replay.actual_looks import ActualLooks, as_text
from adaptrial.analysis.replay.protocol_deviations import protocol_deviations
from adaptrial.analysis.replay.sources import Ledger, recipe_of, replay_of
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.sensitivity.borrowing import borrowing
from adaptrial.analysis.summaries import narrative
from adaptrial.analysis.summaries.disagreements import disagreements
from adaptrial.analysis.summaries.provenance import Provenance
from adaptrial.analysis.summaries.snapshot import Snapshot
from adaptrial.base.arrays import Floats
from adaptrial.base.docstrings import parameters_from
from adaptrial.base.errors import DataError, fitting
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import PositiveCount, inside, parse
from adaptrial.data.cut import AsOf
from adaptrial.data.parsing.table import Data
from adaptrial.estimators import choose_methods
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.protocol import Protocol
from adaptrial.protocol.assumptions import Assumed, read_assumptions
from adaptrial.protocol.endpoints.visits import estimated_endpoints

DRAWS = 4999  # of a randomization test, by default


@parameters_from(interim)
def analyze(
    protocol: Protocol,
    data: Data | Ledger,
    *,
    methods: Iterable[str] | str | None = None,
    looks: ActualLooks = None,
    final: bool = False,
    as_of: AsOf = None,
    randomization_test: bool | int = False,
    policy: off_policy.Policy | None = None,
    approximation: str | None = None,
    assume: Assumed = None,
) -> FinalAnalysis:
    """Conduct the final analysis: estimate means and contrasts, allowing for the adaptations.

    Report the rows of the method "primary". By default they allow for response-adaptive
    randomization, a common time trend, early stopping and dropped arms. With fixed allocation and
    one look they are the ordinary analysis. They are adjusted for the protocol's covariates and
    strata. Every endpoint has its own rows, which the column `endpoint` tells apart.

    A protocol with no schedule is that of a finished trial with one analysis. Its size, and its
    allocation ratio unless that is stated, are taken from the data.

    Parameters
    ----------
    methods : str or sequence of str, optional
        Some of "primary", "sample_mean", "posterior", "ipw", "hajek", "aipw", "aw_aipw",
        "concurrent_ipw", "bias_corrected", "median_unbiased", "repeated", "confidence_sequence",
        "batched_ols" and "unadjusted", or "all". By default the first eight, and the last if the
        primary analysis is adjusted.
    final : bool, default False
        States that the trial ended here for a reason unrelated to its results, where the counts do
        not show that.
    randomization_test : bool or int, default False
        True, or a number of draws: also test the global null hypothesis and each contrast's, by
        drawing the assignments again under the protocol.
    policy : "uniform" or mapping of str to float, optional
        Also estimate the mean outcome under these allocation probabilities (off-policy evaluation).

    Returns
    -------
    FinalAnalysis

    Raises
    ------
    DataError
        If the data cannot be read, or contain no outcome.

    Notes
    -----
    To compare arms a and b, the primary analysis weights each concurrently randomized participant
    by

        h / e, with h = (1 / e[a] + 1 / e[b])^(−1/2),

    where e is their probability of allocation to their own arm. The confidence interval inverts a
    score test. Once the stopping rule has ended a contrast, its p-value and interval follow the
    stage-wise ordering; until then they are repeated ones. The bias that remains in the estimate is
    removed by an iterated parametric bootstrap of the whole design.

    References
    ----------
    - Hadad, V., Hirshberg, D. A., Zhan, R., Wager, S. and Athey, S. (2021). Confidence intervals
      for policy evaluation in adaptive experiments. *Proceedings of the National Academy of
      Sciences*.
    - Jennison, C. and Turnbull, B. W. (1989). Interim analyses: the repeated confidence interval
      approach. *Journal of the Royal Statistical Society, Series B*.
    - Tsiatis, A. A., Rosner, G. L. and Mehta, C. R. (1984). Exact confidence intervals following a
      group sequential test. *Biometrics*.
    - Whitehead, J. (1986). On the bias of maximum likelihood estimation following a sequential
      test. *Biometrika*.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> protocol = at.Protocol(
    ...     arms=[at.Arm("placebo", control=True), "drug"],
    ...     outcome=at.Binary(better="higher"),
    ... )
    >>> outcomes = [1, 1] * 20 + [0, 1] * 10 + [0, 0] * 20
    >>> data = pd.DataFrame({"arm": ["placebo", "drug"] * 50, "outcome": outcomes})
    >>> estimates = at.analyze(protocol, data).estimates
    >>> contrast = estimates.query("method == 'primary' and versus == 'placebo'")
    >>> contrast[["estimate", "p_value"]].round(4).to_dict("records")
    [{'estimate': 0.2, 'p_value': 0.0455}]
    """
    protocol, chosen = Protocol.given(protocol, needs_schedule=False), choose_methods(methods)
    draws = DRAWS if randomization_test is True else randomization_test
    draws = draws and inside("randomization_test", parse, PositiveCount, draws)
    to_replay = final_replay if protocol.schedule.is_planned else finished_replay
    from_rows = partial(to_replay, protocol, looks, final, approximation)
    run = replay_of(
        protocol, data, "analyze", bool(final or looks), as_of, approximation, assume, from_rows
    )
    if not run.participants.has_outcome.any():
        raise DataError("the data hold no outcomes yet. Analyze them when some are known.")
    names = run.protocol.arm_names
    target = None if policy is None else inside("policy", off_policy.read_policy, policy, names)
    recipe = recipe_of(
        "analyze",
        protocol,
        data,
        methods=None if chosen == choose_methods(None) else chosen,
        looks=as_text(looks) or None,
        final=final,
        as_of=as_of,
        randomization_test=draws or None,
        policy=policy if target is None or isinstance(policy, str) else _as_floats(policy),
        approximation=approximation,
        assume=read_assumptions(assume),
    )
    return _result(run, None if methods is None else chosen, recipe, target, draws)


def _result(
    run: Replay, methods: Sequence[str] | None, recipe: Recipe, policy: Floats | None, draws: int
) -> FinalAnalysis:
    protocol, inputs = run.protocol, AnalysisInputs.of(run)  # a ledger's may have been amended
    each = ByEndpoint({name: inputs.for_endpoint(name) for name in estimated_endpoints(protocol)})
    endpoints = ByEndpoint[EndpointAnalysis]()
    for name, evidence in each.items():
        with fitting(name, among_several=bool(protocol.endpoints)):
            endpoints[name] = EndpointAnalysis.of(evidence, methods)
    own, design, known = endpoints.primary, inputs.design, inputs.weighting.known
    policy_rows = (
        ()
        if policy is None
        else off_policy.policy_rows(protocol, policy, inputs.cohorts, design, known)
    )
    primary = [row for row in own.rows if row.method == "primary"]
    notes = *protocol_deviations(run), *own.notes, *(disagreements(inputs) if primary else ())
    selected = narrative.selected_arm(run, own.fitted.posterior)
    return FinalAnalysis(
        Provenance.of(protocol, run.participants, run.ledger_record),
        notes,
        borrowing(protocol, run.observed),
        run,
        own.fitted,
        recipe,
        primary=own.primary,
        selected=selected,
        selection=narrative.describe_winner(run, primary, selected),
        propensities=inputs.weighting.source,
        seed=seed_of(run),
        at_decision=Snapshot.at_look(run.ended) if run.ended else None,
        diagnostics=own.diagnostics,
        randomization_test=rerandomize(run, design, draws) if draws else None,
        policy_rows=tuple(policy_rows),
        _endpoints=endpoints,
        _evidence=inputs,
    )


def _as_floats(policy: Any) -> dict[str, float]:
    return {arm: float(value) for arm, value in policy.items()}
