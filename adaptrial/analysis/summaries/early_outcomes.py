"""How many pending participants inform an interim analysis's posteriors, and their worth."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.details import Detail, stacked
from adaptrial.base.document import Table
from adaptrial.base.prose import counted
from adaptrial.engine.early_outcomes import informed
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.early.evidence import FEWEST_COMPLETERS, EarlyEvidence
from adaptrial.models.early.rows import InformedRows
from adaptrial.models.rows import ObservedData
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.early_outcomes import informing

TITLES = ["Arm", "Known", "Pending or lost", "Of those, used", "Effective sample size"]


def all_known(run: Replay) -> ObservedData:
    """Every outcome of the replay's endpoint, with any early outcomes that inform it."""
    whole = run.whole or run
    if run.endpoint not in informing(whole.protocol):
        return run.observed
    names = whole.protocol.endpoint_names
    observed = ByEndpoint[ObservedData]({name: whole.for_endpoint(name).rows for name in names})
    return informed(whole.protocol, observed)[run.endpoint]


def early_details(protocol: Protocol, known: Mapping[str, ObservedData]) -> Iterator[Detail]:
    """`known` has what each endpoint's posterior read."""
    frames = {
        name: _by_arm(protocol.for_endpoint(name), rows)
        for name, rows in known.items()
        if isinstance(rows, InformedRows)
    }
    if not any(frame["pending"].any() for frame in frames.values()):
        return
    cells, findings = list[list[str]](), list[str]()
    for name, frame in frames.items():
        if len(frames) > 1:
            cells.append([protocol.label_of(name)])
        cells += [[arm, *(f"{n:,.0f}" for n in counts)] for arm, *counts in frame.to_numpy()]
        used, pending = int(frame["used"].sum()), int(frame["pending"].sum())
        findings.append(
            f"The posterior of {protocol.label_of(name)} uses the early outcomes of {used:,} of "
            f"{counted(pending, 'participant')} whose outcome is pending or lost."
        )
    frame = stacked(frames)
    if (frame["pending"].astype(bool) & ~frame["used"].astype(bool)).any():
        findings.append(
            f"An arm's are used once {FEWEST_COMPLETERS} or more have both outcomes, and their "
            "final outcomes differ."
        )
    yield Detail(
        "early_outcomes", "Early outcomes.", frame, Table(TITLES, cells), " ".join(findings)
    )


def _by_arm(view: Protocol, rows: InformedRows) -> pd.DataFrame:
    evidence = EarlyEvidence(view.outcome, rows, view.outcome.covariates or ())
    everyone = replace(rows, weight=rows.size).count
    counts = {"n": rows.count, "pending": everyone - rows.count, "used": evidence.contributors}
    return pd.DataFrame(
        {
            "arm": view.arm_names,
            **{name: count[0].astype(int) for name, count in counts.items()},
            "effective_n": (rows.count + evidence.added)[0],
        }
    )
