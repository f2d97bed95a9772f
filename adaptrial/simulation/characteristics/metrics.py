"""Operating characteristics, each with its Monte Carlo error."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptrial.base.arrays import Floats, Integers, Mask, some
from adaptrial.decisions.status import REASONS, UNCLOSED, ArmStatus, Reason
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.protocol import Protocol
from adaptrial.simulation.characteristics.claims import has_doubtful_null
from adaptrial.simulation.characteristics.hypotheses import has_doubtful_hypothesis
from adaptrial.simulation.characteristics.records import (
    TrialRecords,
    equivalence_claims,
    truths_of,
)

QUANTILES = {
    "size_p10": 0.1,
    "size_p25": 0.25,
    "size_median": 0.5,
    "size_p75": 0.75,
    "size_p90": 0.9,
}

# Where a trial goes on after a success, its reason for ending does not say whether it had one.
BY_SUCCESS = {
    reason: "p_success" if reason == "superiority" else f"p_{reason}_without_success"
    for reason in REASONS[1:]
}


def ending_metrics(protocol: Protocol) -> dict[str, str]:
    """For each way to end, the name of its metric. Every success counts as superiority."""
    if protocol.decisions.on_superiority == "stop":
        return {reason: f"p_{reason}" for reason in protocol.reasons}
    return {reason: BY_SUCCESS[reason] for reason in protocol.reasons}


class Metric(NamedTuple):
    value: float
    mcse: float


@dataclass(frozen=True)
class Characteristics:
    """One scenario's metrics: for the trial, for each arm, and for each look."""

    trial: dict[str, Metric]
    arms: list[dict[str, Metric]]
    looks: list[dict[str, Metric]]

    @classmethod
    def of(cls, setup: SimulationSetup, records: TrialRecords) -> "Characteristics":
        size, looks = records.size.sum(axis=1), len(setup.protocol.schedule.looks)
        claims = zip(
            ("p_false_equivalence", "power_equivalence"),
            equivalence_claims(setup, records) or (),
            strict=False,
        )
        found = cls(
            _for_trial(records, size, setup.loss)
            | {name: estimated_probability(made) for name, made in claims if made is not None},
            [_for_arm(records, size, arm) for arm in range(records.size.shape[1])],
            _by_look(records, looks),
        )
        found._add_further_endpoints(setup.protocol, records)
        if setup.protocol.multiple_test:
            found._add_hypotheses(setup, records)
        is_doubtful = has_doubtful_null(setup.protocol, truths_of(setup))
        if setup.protocol.claims_superiority and is_doubtful:
            found.trial["p_false_superiority"] = Metric(math.nan, math.nan)
        if setup.protocol.decisions.select:
            for arm, status in zip(found.arms, records.status.T, strict=True):
                arm["p_deselected"] = estimated_probability(status == ArmStatus.DESELECTED)
        if setup.protocol.decisions.on_superiority != "stop":
            found._add_successes(records)
        if setup.protocol.decisions.expected_success:
            found._add_enrollment_stops(records)
        if setup.protocol.decisions.harm:
            found._add_harm(records)
        else:
            for metrics in (found.trial, *found.looks):
                del metrics["p_harm"]
                metrics.pop(BY_SUCCESS["harm"], None)
        return found

    def _add_further_endpoints(self, protocol: Protocol, records: TrialRecords) -> None:
        for name, totals, counts in records.by_further_endpoint(protocol):
            each = zip([self.trial, *self.arms], _with_sum(totals), _with_sum(counts), strict=True)
            for metrics, total, count in each:
                means = total[count > 0] / count[count > 0]
                metrics[f"total_{name}"] = mean(total)
                metrics[f"mean_of_{name}"] = (
                    mean(means) if len(means) else Metric(math.nan, math.nan)
                )

    def _add_enrollment_stops(self, records: TrialRecords) -> None:
        """Such a trial ends at the last look. It fails if no arm is superior by then."""
        look, has_failed = records.enrollment_stop[:, 0], ~some(records.superior)
        stops = [look > 0, *(look == number for number in range(1, len(self.looks) + 1))]
        for metrics, stopped in zip([self.trial, *self.looks], stops, strict=True):
            metrics["p_expected_success"] = estimated_probability(stopped)
            metrics["p_expected_success_failed"] = estimated_probability(stopped & has_failed)

    def _add_hypotheses(self, setup: SimulationSetup, records: TrialRecords) -> None:
        protocol, rejected, is_null = setup.protocol, records.rejected_at > 0, records.is_true_null
        assert protocol.multiple_test is not None
        self.trial["p_familywise_error"] = estimated_probability(some(rejected & is_null))
        if has_doubtful_hypothesis(protocol, truths_of(setup)):
            self.trial["p_familywise_error"] = Metric(math.nan, math.nan)
        if not is_null.all():
            self.trial["power_any_hypothesis"] = estimated_probability(some(rejected & ~is_null))
            all_found = some(~is_null) & ~some(~rejected & ~is_null)
            self.trial["power_all_hypotheses"] = estimated_probability(all_found)
        for hypothesis, own in zip(protocol.multiple_test.hypotheses, rejected.T, strict=True):
            for name in hypothesis.endpoints:
                self.arms[hypothesis.arm][f"p_rejected_{name}"] = estimated_probability(own)

    def _add_harm(self, records: TrialRecords) -> None:
        is_harmful = records.status == ArmStatus.HARMFUL
        self.trial["p_any_harmful"] = estimated_probability(some(is_harmful))
        for arm, own in zip(self.arms, is_harmful.T, strict=True):
            arm["p_harmful"] = estimated_probability(own)

    def _add_successes(self, records: TrialRecords) -> None:
        endings = np.where(some(records.superior), np.int8(Reason.SUPERIORITY), records.reason)
        counts, trials = _counts(records.look, endings, len(self.looks)), len(endings)
        tables = zip([self.trial, *self.looks], [counts.sum(axis=0), *counts], strict=True)
        for metrics, row in tables:
            for name, count in zip(BY_SUCCESS.values(), row[1:], strict=True):
                metrics[name] = proportion(count, trials)


def _with_sum(by_arm: Floats) -> list[Floats]:
    """Each trial's sum over the arms, and then each arm's own values."""
    return [by_arm.sum(axis=1), *by_arm.T]


def _for_trial(records: TrialRecords, size: Integers, loss: Floats | None) -> dict[str, Metric]:
    total = records.total.sum(axis=1)
    # Outcomes are lost completely at random, so an arm's known ones stand for all of its own.
    with_lost = total if loss is None else records.total @ (1 / (1 - loss))
    metrics = {
        f"p_{name}": estimated_probability(records.reason == code)
        for code, name in enumerate(REASONS)
    }
    del metrics["p_continue"]
    metrics["p_any_superior"] = estimated_probability(some(records.superior))
    metrics["p_false_superiority"] = estimated_probability(records.false_superiority)
    if (deserving := records.deserving).any():
        metrics["power_any"] = estimated_probability(some(records.superior & deserving))
        metrics["power_all"] = estimated_probability(
            some(deserving) & ~some(~records.superior & deserving)
        )
    is_timed = records.duration.any()
    duration = {"mean_duration": mean(records.duration.astype(float))} if is_timed else {}
    return {
        "mean_size": mean(size),
        **metrics,
        "sd_size": standard_deviation(size),
        **dict(zip(QUANTILES, quantiles(size, list(QUANTILES.values())), strict=True)),
        "total_outcome": mean(total),
        "mean_outcome": mean(with_lost / np.maximum(size, 1)),
        **duration,
        "p_failed_fit": estimated_probability(records.failed),
        "p_undecided_look": estimated_probability(records.undecided),
        "p_limits_gave_way": estimated_probability(records.limits_relaxed > 0),
    }


def _for_arm(records: TrialRecords, size: Integers, arm: int) -> dict[str, Metric]:
    status = records.status[:, arm]
    return {
        "mean_size": mean(records.size[:, arm]),
        "mean_share": mean(records.size[:, arm] / np.maximum(size, 1)),
        "p_superior": estimated_probability(records.superior[:, arm]),
        "p_winner": estimated_probability(records.winner[:, arm]),
        "p_selected": estimated_probability(records.selected[:, arm]),
        "p_dropped": estimated_probability(~np.isin(status, (*UNCLOSED, ArmStatus.SUPERIOR))),
        "total_outcome": mean(records.total[:, arm]),
    }


def _counts(look: Integers, reason: Integers, looks: int) -> Integers:
    """Of the trials that ended at each (look, reason)."""
    cells = (look - 1).astype(np.int32) * len(REASONS) + reason
    return np.bincount(cells, minlength=looks * len(REASONS)).reshape(looks, -1)


def _by_look(records: TrialRecords, looks: int) -> list[dict[str, Metric]]:
    counts, trials = _counts(records.look, records.reason, looks), len(records.look)
    return [
        {
            **{
                f"p_{name}": proportion(n, trials)
                for name, n in zip(REASONS[1:], row[1:], strict=True)
            },
            "p_ended": proportion(ended, trials),
        }
        for row, ended in zip(counts, counts.sum(axis=1).cumsum(), strict=True)
    ]


def proportion(count: int, trials: int) -> Metric:
    fraction = float(count / trials)
    return Metric(fraction, math.sqrt(fraction * (1 - fraction) / trials))


def estimated_probability(happened: Mask) -> Metric:
    return proportion(int(np.count_nonzero(happened)), len(happened))


def mean(values: NDArray[Any]) -> Metric:
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return Metric(float(values.mean()), float(error))


def standard_deviation(values: NDArray[Any]) -> Metric:
    """With its error by the delta method, which does not assume normal values."""
    variance = mean((values - values.mean()) ** 2)
    sd = math.sqrt(variance.value)
    return Metric(sd, variance.mcse / (2 * sd) if sd else variance.mcse)


def quantiles(values: NDArray[Any], levels: list[float]) -> list[Metric]:
    """The error is a quarter of the span of the order statistics' two-sigma interval."""
    level = np.array(levels)
    reach = 2 * np.sqrt(level * (1 - level) / len(values))
    points = np.clip([level - reach, level, level + reach], 0, 1)
    low, middle, high = np.quantile(values, points, method="inverted_cdf")
    return [Metric(float(m), float(e)) for m, e in zip(middle, (high - low) / 4, strict=True)]
