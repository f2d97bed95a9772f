"""The entry that assigns a participant to an arm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.due import Due
from adaptrial.conduct.commands.participants import LOST, check_given, is_lost, recounted
from adaptrial.conduct.commands.restricted_draws import Drawn, draw_restricted
from adaptrial.conduct.commands.wording import by_arm, spelled
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState, Participant, Values
from adaptrial.conduct.storage.view import LedgerView


class Randomized(NamedTuple):
    drawn_from: Annotated[list[float], Stored("propensities")]  # given the earlier assignments
    # Under permuted blocks or minimization: the probabilities before those are known.
    ratio: Annotated[list[float] | None, OPTIONAL] = None
    place: Annotated[int | None, OPTIONAL] = None  # in a quantile block, or in minimization's ratio

    @property
    def probabilities(self) -> list[float]:
        """The allocation probabilities, by which estimates are weighted."""
        return self.ratio or self.drawn_from


@dataclass(frozen=True)
class Randomize(Command[Randomized]):
    participant: str
    covariates: Values  # with any dates and baseline values

    kind = "randomize"
    result_type = Randomized

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Randomized]:
        state, counts, name = ledger.state, ledger.counts, self.participant
        _check_enrolling(ledger)
        identity = ledger.codes.participant(name)
        if ledger.participant(identity):
            raise LedgerError(f"participant {name!r} has been randomized already.")
        if is_lost(ledger, name):
            raise LedgerError(f"participant {name!r} {LOST}")
        probabilities = self._probabilities(ledger)
        drawn = self._drawn(ledger, probabilities, draw)
        ratio = probabilities if state.restriction else None
        result = Randomized(drawn.probabilities, ratio, drawn.place)
        participant = Participant(
            identity=identity,
            name=name,
            arm=state.design.arms[drawn.arm],
            assignment_entry=ledger.last.number + 1,
            outcome_entry=None,
            withdrawn=False,
            values=self.covariates,
            allocation_set_at=state.allocation_set_at,
            probability=result.probabilities[drawn.arm],
        )
        if state.design.tailoring_variables:
            participant = participant._replace(policy=state.policy, later_probabilities=[])
        counts = recounted(counts, None, participant, draws=1)
        return Change(counts, result, drawn.block, participant, margins=drawn.margins)

    def _probabilities(self, ledger: LedgerView) -> list[float]:
        if not ledger.state.design.is_covariate_adjusted:
            return ledger.state.allocation
        from adaptrial.conduct.commands.policy import probabilities_for

        return probabilities_for(ledger, self.participant, self.covariates)

    def _drawn(self, ledger: LedgerView, probabilities: list[float], draw: Draw) -> Drawn:
        def draw_for(purpose: str, weights: Sequence[float]) -> int:
            return draw(purpose, ledger.counts.draws + 1, weights)

        plan, values = ledger.state.restriction, self.covariates
        if plan is None:
            return Drawn(draw_for("arm", probabilities), probabilities)
        why = "for minimization" if plan.probability else "for the blocks"
        check_given(self.participant, values, plan.strata, why)
        levels = [ledger.category(name, values[name]) for name in plan.strata]
        return draw_restricted(ledger, levels, probabilities, draw_for)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        result, arms = self.result_in(entry), state.design.arms
        yield f"draw {entry.content.counts.draws} gave {entry.participant.arm}"
        yield f"drawn from {by_arm(arms, result.drawn_from)}"
        if result.ratio:
            kind = "block" if entry.content.block else "target"
            yield f"{kind} ratio {by_arm(arms, result.ratio)}"
        yield spelled(self.covariates)


def _check_enrolling(ledger: LedgerView) -> None:
    counts, state, *_ = due = Due.of(ledger)
    if state.next_look is None:
        raise LedgerError("the trial has ended, so nobody more is randomized.")
    if look := state.status.enrollment_stop:
        raise LedgerError(
            f"look {look} stopped enrollment, so nobody more is randomized. Go on recording "
            "outcomes until the last look."
        )
    if state.outside:
        raise LedgerError(
            "another system randomizes this trial, and may have assigned this participant already. "
            "Import its assignments (adaptrial trial import). To randomize here again, stop that "
            "system first, and say so (adaptrial trial retire)."
        )
    if counts.randomized >= state.design.size:
        raise LedgerError(
            f"the trial is full, with {state.design.size:,}. More would need an amendment."
        )
    if due.pressing_look:
        raise LedgerError(
            f"look {state.next_look.look} is due, with {counts.randomized:,} randomized. "
            "Take it (adaptrial trial look), or put it off with a reason (adaptrial trial defer)."
        )
    if due.update():
        raise LedgerError("an update of the allocation was due before this.")
