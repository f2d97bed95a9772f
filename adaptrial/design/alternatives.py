"""What a calibrated design gives, beside the same without drift and under a spending test."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from adaptrial.base.document import Table
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import probability, threshold, with_error
from adaptrial.base.spec import from_table
from adaptrial.decisions import GroupSequential, Superiority
from adaptrial.design.powers import NO_POWERS, Powers, in_prose
from adaptrial.design.thresholds import last_posterior_threshold, with_testing_order_at
from adaptrial.protocol import Protocol
from adaptrial.simulation.characteristics.metrics import Metric

CALIBRATED, WITHOUT_DRIFT, SPENDING = "calibrated", "without drift", "spending test"


class Alternative(NamedTuple):
    protocol: Protocol
    error: Metric  # in the calibration's least favorable null
    powers: Powers | None  # None if no scenario has a superior arm

    @property
    def threshold(self) -> float:
        return last_posterior_threshold(self.protocol)

    def to_row(self) -> dict[str, float]:
        errors = dict(zip(("error", "error_mcse"), self.error, strict=True))
        powers = self.powers.to_row() if self.powers else NO_POWERS
        return {"threshold": self.threshold, **errors, **powers}


def with_spending_test(protocol: Protocol, alpha: float) -> Protocol | None:
    """O'Brien–Fleming spending in place of its thresholds, if that goes with the rest of it."""
    rule = protocol.decisions.superiority
    if not isinstance(rule, Superiority):  # a combination, which takes no such test
        return None
    tested = [look for look, value in enumerate(protocol.thresholds(rule), start=1) if value]
    options: dict[str, object] = {"margin": rule.margin, "scale": rule.on} if rule.margin else {}
    if len(tested) < len(protocol.schedule.looks):
        options["looks"] = tested
    try:
        test = from_table(GroupSequential, {"alpha": alpha, "endpoint": rule.endpoint, **options})
        protocol = with_testing_order_at(protocol, None)
        return protocol.replace(decisions=protocol.decisions.replace(superiority=test))
    except ProtocolError:
        return None


def sentences(found: Mapping[str, Alternative]) -> Iterator[str]:
    own, steady, spending = found[CALIBRATED], found.get(WITHOUT_DRIFT), found.get(SPENDING)
    if steady is None:
        yield "Allowing for that drift costs nothing: the threshold would be the same without it."
    else:
        power = ""
        if own.powers and steady.powers:
            values = (probability(each.rule.value, 3) for each in (steady.powers, own.powers))
            power = f", and the {own.powers.measure} would be {next(values)}, not {next(values)}"
        yield (
            f"Without that drift, the last threshold would be about {threshold(steady.threshold)}, "
            f"not {threshold(own.threshold)}{power}. But the worst null's error would be "
            f"{in_prose(steady.error)}."
        )
    if spending is None and not own.protocol.against_control:
        yield "A spending test needs no calibration, but it is not supported without a control."
    elif spending is None:
        yield "A spending test needs no calibration, but it is not supported with this design."
    else:
        power = ""
        if spending.powers:
            power = (
                f", and its {spending.powers.measure} {in_prose(spending.powers.rule)}, with "
                f"an expected sample size of {spending.powers.mean_size:,.0f}"
            )
        yield (
            "An O'Brien–Fleming spending test on the same design needs no calibration. Its error "
            f"under the same null would be {in_prose(spending.error)}{power}."
        )


def shown(found: Mapping[str, Alternative]) -> Table:
    columns: Sequence[str] = ["Design", "Last threshold", "Type I error"]
    if powers := found[CALIBRATED].powers:
        columns = [*columns, *powers.headings()]
    rows = [
        [
            name.capitalize(),
            "–" if math.isnan(each.threshold) else threshold(each.threshold),
            with_error(*each.error),
            *(each.powers.cells() if each.powers else ()),
        ]
        for name, each in found.items()
    ]
    caption = (
        "The calibrated design, beside others. The error is under the calibration's worst null."
    )
    return Table(list(columns), rows, caption=caption)
