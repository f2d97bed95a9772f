"""Whether the follow-up that has been recorded is complete enough for a look."""

from adaptrial.base.errors import InputError
from adaptrial.conduct.audit.replayer import LedgerReplayer
from adaptrial.conduct.storage.writer import Writer
from adaptrial.data.follow_up import TrialFollowUp, check_decidable


def check_before_look(writer: Writer, *, decides: bool) -> None:
    """Its refusals name arms and give their counts, so they are logged."""
    ledger, protocol = writer.ledger, writer.ledger.protocol
    if not ledger.counts.randomized:
        return
    each = TrialFollowUp.to_check(
        protocol,
        lambda: LedgerReplayer.of(list(ledger.chain()), ledger.model).participants(),
        protocol.endpoint_names,
    )
    try:
        for name, follow_up in each.items():
            follow_up.check_complete()
            if decides:
                check_decidable(protocol, follow_up.objection(protocol.data.assume or ()), name)
    except InputError as error:
        writer.disclose_refusal("look", error)
        raise
