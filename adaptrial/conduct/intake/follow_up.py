"""Whether what has been recorded is fit for a look."""

from dataclasses import replace

from adaptrial.base.errors import InputError
from adaptrial.conduct.audit.participants import described_columns, participants_of
from adaptrial.conduct.audit.replayer import LedgerReplayer
from adaptrial.conduct.storage.writer import Writer
from adaptrial.data.follow_up import TrialFollowUp, check_decidable
from adaptrial.data.post_baseline import check_baseline


def check_before_look(writer: Writer, *, decides: bool) -> None:
    """Refusals for follow-up name arms and give their counts, so they are logged."""
    ledger, protocol = writer.ledger, writer.ledger.protocol
    if not ledger.counts.randomized:
        return
    assumed = protocol.data.assume or ()
    # Baseline columns may be recorded or corrected after randomization.
    if decides and (protocol.covariates or protocol.analysis.subgroups):
        described = replace(participants_of(ledger), described=described_columns(ledger))
        check_baseline(protocol, described, assumed)
    # Only times to an event need their dates, for which the whole ledger must be replayed.
    dated = TrialFollowUp.to_check(
        protocol,
        lambda: LedgerReplayer.of(ledger.history(), ledger.model).participants(),
        protocol.endpoint_names,
    )
    try:
        for follow_up in dated.values():
            follow_up.check_complete()
        if decides:
            undated = participants_of(ledger)
            for name in protocol.endpoint_names:
                follow_up = dated.get(name) or TrialFollowUp.of(protocol, undated, name)
                check_decidable(protocol, follow_up.objection(assumed), name)
    except InputError as error:
        writer.disclose_refusal("look", error)
        raise
