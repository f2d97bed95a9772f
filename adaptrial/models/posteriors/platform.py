"""The posterior of a trial whose arms open at different times."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.models.posteriors.contrast_quantiles import ContrastQuantiles
from adaptrial.models.posteriors.posterior import ALL_ARMS, Posterior
from adaptrial.models.rows import Rows
from adaptrial.models.scales import Margin

if TYPE_CHECKING:
    from adaptrial.models.inference import Inference
    from adaptrial.models.posteriors.draws import Draws

FEWEST_TO_BORROW = 10  # concurrent outcomes on another arm; with fewer it may have no posterior
AnyRows = TypeVar("AnyRows", bound=Rows)
Question = Callable[..., Floats | Mask]  # of a posterior, and of some masks


class Subset(NamedTuple):
    """Some arms of some trials, with the model and the data for them."""

    name: str  # ALL_ARMS, or that of the late arm whose comparison it is for
    trials: Integers
    arms: Integers
    inference: "Inference"
    rows: Rows


def concurrent(rows: AnyRows, arm: int) -> AnyRows:
    """Without those who entered before the arm's first participant."""
    since = np.maximum.accumulate((rows.arm == arm) & (rows.size > 0), axis=1)
    return replace(rows, weight=rows.weight * since, size=rows.size * since)


class Subsets:
    """The data of each of a platform's fits. Trials with the same arms in one are fitted together.

    A user's model is always given every arm, as it may know them by their places.
    """

    def __init__(self, inference: "Inference", rows: Rows) -> None:
        self.inference, self.model, self.rows = inference, inference.model, rows
        self.past_burn_in = rows.count >= self.model.burn_ins

    def main(self) -> list[Subset]:
        """Of the arms that have had their burn-in, with all their participants."""
        # Under a conjugate model the arms are independent, so one fit serves every trial.
        is_one_fit = self.model.is_conjugate and not self.inference.is_sampled
        arms = self.past_burn_in | bool(is_one_fit or self.model.user_model)
        return self._grouped(ALL_ARMS, self.rows, np.arange(self.rows.trials), arms)

    def concurrent_with(self, arm: int) -> list[Subset]:
        """Of a late arm, the control and any arms that it borrows from, since it opened."""
        model, rows = self.model, concurrent(self.rows, arm)
        arms = np.full(self.past_burn_in.shape, bool(model.user_model))
        if model.borrows:
            arms |= self.past_burn_in & (rows.count >= FEWEST_TO_BORROW)
        arms[:, [model.base_arm, arm]] = True
        trials = np.flatnonzero(self.rows.count[:, arm] > 0)
        return self._grouped(model.names[arm], rows, trials, arms[trials])

    @property
    def compared_arms(self) -> list[int]:
        """The late arms that a rule may read, against their concurrent controls."""
        return [arm for arm in self.model.concurrent_arms if self.past_burn_in[:, arm].any()]

    def deciding(self) -> Iterator[Subset]:
        yield from self.main()
        for arm in self.compared_arms:
            yield from self.concurrent_with(arm)

    def _grouped(self, name: str, rows: Rows, trials: Integers, arms: Mask) -> list[Subset]:
        patterns, which = arms[:1], np.zeros(len(arms), int)
        if (arms != patterns).any():
            patterns, which = np.unique(arms, axis=0, return_inverse=True)
        subsets = []
        for index, pattern in enumerate(patterns):
            own_trials, own_arms = trials[which == index], np.flatnonzero(pattern)
            inference = self.inference.of_arms(own_arms.tolist(), name)
            own_rows = self.model.structure.rows_of_arms(rows.take(own_trials), own_arms)
            subsets.append(Subset(name, own_trials, own_arms, inference, own_rows))
        return subsets


class Fit(NamedTuple):
    subset: Subset
    posterior: Posterior

    @classmethod
    def of(cls, subset: Subset) -> "Fit":
        return cls(subset, subset.inference.posterior(subset.rows))


class PlatformPosterior(Posterior):
    """A late arm is compared with the control in a fit to concurrently randomized participants.

    All else comes from one fit to the arms that have had their burn-in.
    """

    def __init__(self, subsets: Subsets, main: list[Fit], late: dict[int, list[Fit]]) -> None:
        """The fits of a `late` arm are added when they are first asked for."""
        self.subsets, self.main, self._late = subsets, main, late
        self.inference, self.count = subsets.inference, subsets.rows.count
        self.ready = self._each(lambda p: p.ready).astype(bool)
        self.failed = np.zeros(len(self.count), bool)
        for fit in main:
            if fit.posterior.failed is not None:
                self.failed[fit.subset.trials] = fit.posterior.failed

    @classmethod
    def of(cls, inference: "Inference", rows: Rows) -> "PlatformPosterior":
        subsets = Subsets(inference, rows)
        return cls(subsets, [Fit.of(each) for each in subsets.main()], {})

    def _comparing(self, arm: int) -> list[Fit]:
        """The fits from which an arm is compared with the control."""
        if arm not in self.inference.model.concurrent_arms:
            return self.main
        if arm not in self._late:
            self._late[arm] = [Fit.of(each) for each in self.subsets.concurrent_with(arm)]
        return self._late[arm]

    def _each(
        self, ask: Question, *masks: Mask, fits: Sequence[Fit] | None = None, otherwise: float = 0.0
    ) -> Floats:
        answers = np.full(self.count.shape, otherwise, order="F")
        for subset, posterior in self.main if fits is None else fits:
            cells = np.ix_(subset.trials, subset.arms)
            answers[cells] = ask(posterior, *(np.asfortranarray(mask[cells]) for mask in masks))
        return answers

    def _with_late_arms(self, ask: Question, arms: Mask, others: Mask) -> Floats:
        """`others` is the control, if the question is about it."""
        model, answers = self.inference.model, self._each(ask, arms, others)
        for arm in model.concurrent_arms:
            if (asked := arms[:, arm] & others[:, model.base_arm]).any():
                fits, pair = self._comparing(arm), np.zeros(arms.shape[1], bool)
                pair[[model.base_arm, arm]] = True
                own = self._each(ask, arms & pair, others & pair, fits=fits)
                is_ready = self._each(lambda p: p.ready, fits=fits)[:, pair].all(axis=1)
                answers[asked, arm] = np.where(is_ready, own[:, arm], np.nan)[asked]
        return answers

    @cached_property
    def mean(self) -> Floats:
        return self._each(lambda p: p.mean, otherwise=np.nan)

    @cached_property
    def variance(self) -> Floats:
        return self._each(lambda p: p.variance, otherwise=np.nan)

    def quantile(self, probability: float) -> Floats:
        return self._each(lambda p: p.quantile(probability), otherwise=np.nan)

    def contrast_quantiles(self, wanted: ContrastQuantiles) -> Floats:
        found = np.full((len(wanted.probabilities), len(wanted.arm), len(self.count)), np.nan)
        for index, pair in enumerate(zip(wanted.arm.tolist(), wanted.versus.tolist(), strict=True)):
            if not self.count[:, pair[0]].any():
                continue
            for subset, posterior in self._comparing(pair[0]):
                if np.isin(pair, subset.arms).all():
                    arm, versus = (np.flatnonzero(subset.arms == each) for each in pair)
                    own = replace(wanted, inference=subset.inference, observed=subset.rows)
                    own = replace(own, arm=arm, versus=versus)
                    found[:, index, subset.trials] = posterior.contrast_quantiles(own)[:, 0]
        return np.where(self.count[:, wanted.arm].T > 0, found, np.nan)

    def _p_best(self, active: Mask) -> Floats:
        return self._each(lambda p, arms: p.p_best(arms), active)

    def log_p_best(self, active: Mask, leading: int) -> Floats:
        return self._each(lambda p, arms: p.log_p_best(arms, leading), active, otherwise=-np.inf)

    def p_worst(self, active: Mask) -> Floats:
        return self._each(lambda p, arms: p.p_worst(arms), active)

    def p_leads(self, contenders: Mask, rivals: Mask, margin: Margin) -> Floats:
        return self._with_late_arms(lambda p, a, b: p.p_leads(a, b, margin), contenders, rivals)

    def p_within(self, arms: Mask, margin: Margin) -> Floats:
        within = self._with_late_arms(lambda p, a, _: p.p_within(a, margin)[:, None], arms, arms)
        late = np.isin(np.arange(arms.shape[1]), self.inference.model.concurrent_arms)
        return within[np.arange(len(arms)), (arms * (1 + late)).argmax(axis=1)]

    def p_reaches(self, value: Floats | float) -> Floats:
        return self._each(lambda p: p.p_reaches(value))

    # Sampled fits

    def _sampled_fits(self) -> Iterator[tuple[Fit, Mask]]:
        """Those that a rule may read, each with the trials of its own in which one may."""
        if not self.inference.is_sampled:
            return
        for fit in self.main:
            yield fit, np.ones(len(fit.subset.trials), bool)
        for arm in self.subsets.compared_arms:
            for fit in self._comparing(arm):
                yield fit, self.subsets.past_burn_in[fit.subset.trials, arm]

    def samples(self) -> dict[str, "Draws | None"]:
        return {
            fit.subset.name: fit.posterior.samples()[ALL_ARMS]
            for fit, is_read in self._sampled_fits()
            if fit.subset.trials[0] == 0 and is_read[0]
        }

    def error_at(self, probability: float) -> Floats | None:
        """The largest among the fits."""
        if not self.inference.is_sampled:
            return None
        errors = np.zeros(len(self.count))
        for fit, is_read in self._sampled_fits():
            if (own := fit.posterior.error_at(probability)) is not None:
                np.maximum.at(errors, fit.subset.trials, own * is_read)
        return errors

    def refined(self, trials: Mask) -> "PlatformPosterior | None":
        longer = {
            fit.posterior: posterior
            for fit, is_read in self._sampled_fits()
            if (posterior := fit.posterior.refined(trials[fit.subset.trials] & is_read))
        }
        if not longer:
            return None

        def with_longer(fits: Sequence[Fit]) -> list[Fit]:
            return [f._replace(posterior=longer.get(f.posterior, f.posterior)) for f in fits]

        late = {arm: with_longer(fits) for arm, fits in self._late.items()}
        return PlatformPosterior(self.subsets, with_longer(self.main), late)
