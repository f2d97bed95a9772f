"""Whether what has been recorded is fit for a look."""

from dataclasses import replace

from adaptrial.base.errors import InputError
from adaptrial.conduct.audit.dating import Datings
from adaptrial.conduct.audit.participants import described_columns, participants_of
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.conduct.storage.writer import Writer
from adaptrial.data.follow_up import TrialFollowUp, check_decidable
from adaptrial.data.participants import Participants
from adaptrial.data.post_baseline import check_baseline


def check_before_look(writer: Writer, ledger: LedgerView, *, decides: bool) -> None:
    """Refusals for follow-up name arms and give their counts, so they are logged."""
    protocol = ledger.protocol
    if not ledger.counts.randomized:
        return
    assumed = protocol.data.assume or ()
    # Baseline columns may be recorded or corrected after randomization.
    if decides and (protocol.covariates or protocol.analysis.subgroups):
        described = replace(participants_of(ledger), described=described_columns(ledger))
        check_baseline(protocol, described, assumed)
    dated = TrialFollowUp.to_check(
        protocol,
        lambda: _with_dates(ledger),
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


def _with_dates(ledger: LedgerView) -> Participants:
    return participants_of(ledger, Datings(ledger, Times.of(ledger.in_memory().dated)).for_table())
