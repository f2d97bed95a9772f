"""A protocol's permuted blocks: what each holds, and whether that fits its allocation."""

from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.arrays import Integers, per_trial
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def block_counts(protocol: "Protocol") -> Integers | None:
    """Each arm's places in a block of each size, as (sizes, arms)."""
    rule, arms = protocol.allocation, len(protocol.arms)
    if not rule.block_size:
        return None
    # All arms open, and then each closed in turn.
    active = np.r_[np.ones((1, arms), bool), ~np.eye(arms, dtype=bool) | protocol.is_control]
    active &= ~rule.switched_off(protocol.arm_names)
    shares = protocol.allocator.start(
        np.asfortranarray(active), per_trial(protocol.is_control, arms + 1)
    )
    counts = np.outer(rule.block_size, shares[0])
    if np.abs(counts - np.rint(counts)).max() > 1e-6:
        fitting = [
            n for n in range(2, 201) if np.abs(n * shares[0] - np.rint(n * shares[0])).max() < 1e-6
        ]
        remedy = f"Use {listing(fitting[:3], 'or')}." if fitting else "Use whole-number ratios."
        problem = f"must give each arm a whole number of places. {remedy}"
        raise ProtocolError("allocation.block_size", problem)
    kept = shares[0] * active
    if arms > 2 and np.abs(shares - kept / kept.sum(axis=1, keepdims=True)).max() > 1e-6:
        problem = (
            "when an arm closes, its places are left out of the blocks, which would break a share "
            "or a limit. Use ratios in their place, or no blocks."
        )
        early = [
            look
            for look in range(protocol.schedule.last_look)
            if rule.is_in_blocks(protocol.schedule.counts(look)[1])
        ]
        if any(each.threshold(look) for each in protocol.decisions.rules for look in early):
            raise ProtocolError("allocation.block_size", problem)
    return np.rint(counts).astype(np.int64)
