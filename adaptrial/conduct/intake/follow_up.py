"""Whether what has been recorded is fit for a look."""

from functools import cache

from adaptrial.base.errors import InputError
from adaptrial.conduct.audit.replayer import LedgerReplayer
from adaptrial.conduct.storage.writer import Writer
from adaptrial.data.follow_up import TrialFollowUp, check_decidable
from adaptrial.data.post_baseline import check_baseline


def check_before_look(writer: Writer, *, decides: bool) -> None:
    """Refusals for follow-up name arms and give their counts, so they are logged."""
    ledger, protocol = writer.ledger, writer.ledger.protocol
    if not ledger.counts.randomized:
        return
    read = cache(lambda: LedgerReplayer.of(list(ledger.chain()), ledger.model).participants())
    if decides and protocol.covariates:  # which may be recorded or corrected after randomization
        check_baseline(protocol, read(), protocol.data.assume or ())
    each = TrialFollowUp.to_check(protocol, read, protocol.endpoint_names)
    try:
        for follow_up in each.values():
            follow_up.check_complete()
        for name in protocol.endpoint_names if decides else ():
            follow_up = TrialFollowUp.of(protocol, read(), name)
            check_decidable(protocol, follow_up.objection(protocol.data.assume or ()), name)
    except InputError as error:
        writer.disclose_refusal("look", error)
        raise
