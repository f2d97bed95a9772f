"""One look: the decision rules, applied in their order to many trials at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask, largest, nearly_largest, some
from adaptrial.base.spec import FrozenMap
from adaptrial.decisions.criteria import Assessment, assess, is_on
from adaptrial.decisions.rule import ArmComparison, DecisionRule, Prediction, Reading
from adaptrial.decisions.rule_set import Decisions
from adaptrial.decisions.rules.equivalence import Equivalence
from adaptrial.decisions.rules.expected_success import ExpectedSuccess
from adaptrial.decisions.rules.futility import Futility
from adaptrial.decisions.rules.harm import Harm
from adaptrial.decisions.rules.inferiority import Inferiority
from adaptrial.decisions.rules.predictive import Predictive
from adaptrial.decisions.rules.superiority import Superiority
from adaptrial.decisions.rules.target import Target
from adaptrial.decisions.rules.worst import Worst
from adaptrial.decisions.scores import Scores
from adaptrial.decisions.stages import CombinationScores
from adaptrial.decisions.status import UNCLOSED, ArmStatus, Reason, TrialStatus
from adaptrial.models import Outcome, Posterior
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.rows import ObservedData

TIE = 1e-7  # probabilities closer than this cannot be told apart
CLEAR = 3.0  # Monte Carlo standard errors between a probability and a threshold that it clears
OUTRANKED = ArmStatus.INFERIOR, ArmStatus.WORST, ArmStatus.BELOW_TARGET


@dataclass(frozen=True)
class RuleResult:
    """One rule, applied once. Arrays have the shape (trials, arms)."""

    rule: DecisionRule
    reading: Reading
    judged: Mask
    met: Mask  # and so is any combination of which the rule is a part, which therefore acts
    control: Mask | None  # what the arms were compared with

    @property
    def passed(self) -> Mask:
        """The arms that pass this rule's own threshold, whatever it is combined with."""
        return self.judged & self.reading.met

    @property
    def probabilities(self) -> Floats:
        return self.reading.probabilities

    @property
    def threshold(self) -> Floats:
        return self.reading.threshold

    @property
    def endpoint(self) -> str:
        return self.rule.reads_endpoint

    def within_error(self, posterior: Posterior) -> Mask | None:
        """The arms whose decision Monte Carlo error could turn. None if there is no such error."""
        if not self.rule.reads_posterior:
            return None
        error = posterior.error_at(float(self.threshold[0, 0]))
        if error is None:
            return None
        return self.judged & (np.abs(self.probabilities - self.threshold) < CLEAR * error[:, None])


class Evidence(NamedTuple):
    """What a look knows of one endpoint."""

    outcome: Outcome
    posterior: Posterior
    observed: ObservedData


@dataclass(frozen=True)
class LookContext:
    """What a look is given, besides the status of the trial so far."""

    look: int  # counted from 0
    is_last: bool
    evidence: ByEndpoint[Evidence]
    first_control: Mask | None  # (arms,); None to compare all arms with each other
    draw_tie_breakers: Callable[[], Floats]  # (trials, arms); the largest lot wins a tie
    prediction: Prediction
    overruled_arms: Mask | None = None  # arms kept despite a rule that is not binding
    reached: Mask | None = None  # (trials,), if follow-up ended in some before the look was due
    scores: Scores | None = None  # of the primary endpoint, for a group-sequential test
    further_scores: Mapping[str, Scores] = FrozenMap({})  # of the others

    def scores_of(self, endpoint: str) -> Scores | None:
        return self.scores if endpoint == PRIMARY_ENDPOINT else self.further_scores.get(endpoint)


def apply_rules(
    rules: Decisions, context: LookContext, trial_status: TrialStatus
) -> tuple[TrialStatus, list[RuleResult]]:
    """The status after the look, and the results of the rules that led there."""
    look = _Look(rules, context, trial_status)
    if context.first_control is None:
        look.among_all()
    else:
        look.against_control(context.first_control)
    if context.is_last:
        look.end(look.reason == 0, Reason.MAX)
    elif rules.expected_success:
        trial_status = trial_status.with_enrollment_stopped(
            look.expects_success(), context.look + 1
        )
    decided = look.status, look.control, look.superior, look.winner, look.reason
    return TrialStatus(*decided, trial_status.enrollment_stop), look.rule_results


def most_likely_best(posterior: Posterior, among: Mask, tie_breakers: Floats) -> Mask:
    """The arm with the largest P(best) among these, with ties settled by lot."""
    return largest(tie_breakers, nearly_largest(posterior.p_best(among), among, TIE))


class _Look:
    """The working copy of a status. `deciding` marks the trials that rules may still act on."""

    def __init__(self, rules: Decisions, context: LookContext, trial_status: TrialStatus) -> None:
        self.rules, self.context = rules, context
        self.status, self.reason = trial_status.arms.copy(order="K"), trial_status.reason.copy()
        self.control, self.superior = trial_status.control, trial_status.superior
        self.winner, self.active = trial_status.winner, trial_status.active
        self.has_posterior = {
            name: ~some(self.active & ~context.evidence[name].posterior.ready)
            for name in {PRIMARY_ENDPOINT, *rules.endpoints_read(context.look)}
        }
        self.deciding: Mask = reduce(np.logical_or, self.has_posterior.values())
        if context.reached is not None:
            self.deciding = self.deciding & context.reached
        self.last_drop = np.zeros_like(self.reason)
        self.rule_results: list[RuleResult] = []
        self.nobody = np.zeros_like(self.active)
        self.barred: Mask | None = None  # from a claim at this look, by harm that was overruled

    def among_all(self) -> None:
        """Where dropping a rival is no claim against it, a winner must beat it too."""
        if self.rules.harm:
            self.end(self.act_on_harm(self.deciding) & ~self.several(), Reason.HARM)
        below_target = self.read(Target, self.deciding)
        dropping = self.deciding
        while dropping.any():
            dropping = self.drop(Inferiority, self.read(Inferiority, dropping)) & self.several()
        last_arm_wins = self.rules.drops_imply_superiority
        if last_arm_wins:
            superior = self.read(Superiority, self.deciding & self.several())
        else:
            superior = self.read(Superiority, self.deciding, np.isin(self.status, OUTRANKED))
        self.declare(superior & ~below_target)
        if self.rules.target:
            self.drop(Target, below_target & self.active & self.deciding[:, None])
        if self.rules.worst:
            # Between two arms, one's being worst is the other's being best, which has its own rule.
            enough = self.several(3 if self.rules.superiority else 2)
            self.drop(Worst, self.read(Worst, self.deciding & enough))
        alone = self.deciding & ~self.several()
        if alone.any():
            self.end(alone & (self.last_drop == Reason.FUTILITY), Reason.FUTILITY)
            if last_arm_wins:
                self.declare(self.active & (alone & self.deciding)[:, None])
            else:
                self.end(alone & self.deciding, Reason.INFERIORITY)
        if self.rules.equivalence:
            self.end(some(self.read(Equivalence, self.deciding)), Reason.EQUIVALENCE)

    def against_control(self, first_control: Mask) -> None:
        pending, beat_the_control = self.deciding, np.zeros_like(self.deciding)
        while pending.any():
            if self.rules.harm:
                self.act_on_harm(pending)
                pending = pending & self.deciding
            self.drop(Inferiority, self.read(Inferiority, pending))
            pending = self.act_on_superiority(pending)
            if pending.any():
                beat_the_control |= pending & ~self.several()
        self.drop(Equivalence, self.read(Equivalence, self.deciding))
        unreplaced = some(self.control & first_control)
        for kind in (Futility,) if self.context.is_last else (Futility, Predictive):
            futile, kept = self.read(kind, self.deciding & unreplaced), self.overruled(kind)
            self.drop(kind, futile if kept is None else futile & ~kept)
        self.drop(Target, self.read(Target, self.deciding))
        self.drop(Worst, self.read(Worst, self.deciding))
        self.select()

        alone = self.deciding & ~self.several()
        if alone.any():
            if not self.context.is_last:
                alone &= ~some(np.isin(self.status, (ArmStatus.WAITING, ArmStatus.NEW)))
            self.declare_winner((self.status == ArmStatus.SUPERIOR) & alone[:, None])  # graduates
            beat_the_rest = alone & ~unreplaced & (self.last_drop == Reason.INFERIORITY)
            if not self.rules.drops_imply_superiority:
                beat_the_rest &= beat_the_control
            self.declare_winner(self.control & beat_the_rest[:, None])
            for reason in (Reason.INFERIORITY, Reason.EQUIVALENCE, Reason.FUTILITY, Reason.HARM):
                self.end(alone & self.deciding & (self.last_drop == reason), reason)

    def expects_success(self) -> Mask:
        """The trials that would end if the arms that meet the rule were superior."""
        met = self.read(ExpectedSuccess, self.deciding & self.context.prediction.has_room)
        if self.rules.on_superiority == "stop":
            return some(met)
        return some(met) & ~some(np.isin(self.status, UNCLOSED) & ~self.control & ~met)

    def act_on_harm(self, trials: Mask) -> Mask:
        """Returns the trials that lost an arm."""
        first = len(self.rule_results)
        harmful, stops = self.read(Harm, trials), np.zeros_like(trials)
        for result in self.rule_results[first:]:
            if isinstance(result.rule, Harm) and result.rule.stop:
                stops |= some(result.met)
        if (kept := self.overruled(Harm)) is not None:
            barred = harmful | stops[:, None]
            self.barred = barred if self.barred is None else self.barred | barred
            harmful, stops = harmful & ~kept, stops & ~some(kept)
        lost = self.drop(Harm, harmful)
        self.end(stops, Reason.HARM)
        return lost

    def overruled(self, kind: type[DecisionRule]) -> Mask | None:
        """The arms that go on whatever this rule says. None in a simulation, or if it binds."""
        kept = self.context.overruled_arms
        if kept is None or not any(rule.name == kind.name for rule in self.rules.loose_rules):
            return None
        return kept

    def select(self) -> None:
        """Among the arms that the other rules have left. It never leaves the control alone."""
        rule, context, scores = self.rules.selection, self.context, self.context.scores
        if rule is None or context.is_last:
            return
        assert isinstance(scores, CombinationScores)
        if (due := rule.due(scores.previous_look, context.look)) is None:
            return
        ranking, trials = context.scores_of(rule.reads_endpoint), self.deciding
        assert ranking is not None
        if ranking is not scores:  # the primary endpoint may have no outcomes yet
            trials = (self.reason == 0) & (True if context.reached is None else context.reached)
            trials = trials & some(ranking.information[-1] > 0)
        among = self.active & ~self.control & trials[:, None]
        kept = rule.kept(due, ranking.z(), among, self.superior, context.draw_tie_breakers())
        if context.overruled_arms is not None:
            kept = kept | context.overruled_arms
        self.close(among & ~kept, ArmStatus.DESELECTED)

    def act_on_superiority(self, trials: Mask) -> Mask:
        """Returns the trials that have a new control, and so must be looked at again."""
        met = self.read(Superiority, trials)
        found = some(met)
        if not found.any():
            return found
        self.superior = self.superior | met
        if self.rules.on_superiority != "replace_control":
            self.close(met, ArmStatus.SUPERIOR)
        if self.rules.on_superiority == "stop":
            self.declare_winner(self.strongest(met))
        if self.rules.on_superiority != "replace_control":
            return np.zeros_like(found)
        new_control = self.best_of(self.strongest(met))
        self.drop(Inferiority, self.control & found[:, None])
        self.control = np.where(found[:, None], new_control, self.control)
        return found

    def read(self, kind: type[DecisionRule], trials: Mask, rivals: Mask | None = None) -> Mask:
        """The arms of these trials that meet a rule, if the protocol has it on at this look.

        `rivals` are closed arms with which they are compared too, where there is no control.
        """
        criterion, first = self.rules.criterion(kind), len(self.rule_results)
        if criterion is None or not trials.any() or not is_on(criterion, self.context.look):
            return self.nobody
        met, self.strength = assess(criterion, lambda rule: self.apply(rule, trials, rivals))
        if not isinstance(criterion, DecisionRule):
            parts = self.rule_results[first:]
            self.rule_results[first:] = [replace(part, met=part.met & met) for part in parts]
        return met

    def apply(self, rule: DecisionRule, trials: Mask, rivals: Mask | None) -> Assessment:
        context, endpoint = self.context, rule.reads_endpoint
        if not rule.is_on(context.look):
            return Assessment(self.nobody, np.zeros(self.nobody.shape))
        control = None if context.first_control is None else self.control
        trials = trials & self.has_posterior[endpoint]
        # Asking about every trial lets the posterior reuse its P(best).
        asked = self.active if control is None else self.active & trials[:, None]
        if rivals is not None:
            asked = asked | rivals
            trials = trials & ~some(rivals & ~context.evidence[endpoint].posterior.ready)
        comparison = ArmComparison(
            *context.evidence[endpoint],
            asked,
            control,
            context.prediction,
            context.scores_of(endpoint),
        )
        judged = comparison.contenders & self.active & trials[:, None]
        reading = rule.reading(comparison, context.look)
        met = judged & reading.met
        if self.barred is not None and (rule.is_claim or isinstance(rule, ExpectedSuccess)):
            met &= ~self.barred
        self.rule_results.append(RuleResult(rule, reading, judged, met, control))
        return Assessment(met, reading.probabilities)

    def drop(self, kind: type[DecisionRule], arms: Mask) -> Mask:
        """Returns the trials that lost an arm."""
        if arms is self.nobody:
            return arms[:, 0]
        trials = some(arms)
        self.close(arms, kind.status)
        self.last_drop[trials] = kind.reason
        return trials

    def close(self, arms: Mask, status: ArmStatus) -> None:
        np.copyto(self.status, np.int8(status), where=arms)
        self.active = self.active & ~arms

    def declare(self, arms: Mask) -> None:
        """Among all arms there is one superior arm, which wins."""
        if arms.any():
            self.declare_winner(arms)
            self.superior = self.superior | self.winner

    def declare_winner(self, candidates: Mask) -> None:
        """End each trial that has a candidate, with the likeliest best of them as its winner."""
        winner = self.best_of(candidates)
        self.winner = self.winner | winner
        self.close(winner, ArmStatus.SUPERIOR)
        self.end(some(winner), Reason.SUPERIORITY)

    def end(self, trials: Mask, reason: Reason) -> None:
        self.reason[trials] = reason
        self.deciding = self.deciding & ~trials

    def several(self, least: int = 2) -> Mask:
        return self.active.sum(axis=1, dtype=np.int16) >= least

    def strongest(self, met: Mask) -> Mask:
        """Of the arms that just met a rule, those with the largest probability."""
        return nearly_largest(self.strength, met, TIE)

    def best_of(self, arms: Mask) -> Mask:
        if (arms.sum(axis=1, dtype=np.int16) < 2).all():
            return arms
        rule = self.rules.leading(Superiority)
        evidence = self.context.evidence[rule.reads_endpoint if rule else PRIMARY_ENDPOINT]
        return most_likely_best(evidence.posterior, arms, self.context.draw_tie_breakers())
