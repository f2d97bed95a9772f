"""The one table of features that cannot go together, each pair with its reason and remedy.

`Protocol` refuses from it, and the manual's matrix is generated from it. A check of the values of
fields is not here, but with those fields.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

from adaptrial.base.errors import ProtocolError
from adaptrial.models.posteriors.paths import PATHS
from adaptrial.protocol import features as f
from adaptrial.protocol.features import Feature

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


class Kind(Enum):
    MEANINGLESS = "no statistical meaning"
    UNSUPPORTED = "not supported"


@dataclass(frozen=True)
class Incompatibility:
    """Two features that no design may have together. The error names the field of the first."""

    feature: Feature
    other: Feature
    kind: Kind
    reason: str
    remedy: str

    @property
    def problem(self) -> str:
        if self.kind is Kind.MEANINGLESS:
            verb = "cannot be combined"
        else:
            verb = "are not supported" if self.feature.is_plural else "is not supported"
        return f"{self.feature.name} {verb} with {self.other.name}: {self.reason}. {self.remedy}"

    def error(self, protocol: "Protocol") -> ProtocolError:
        return ProtocolError(self.feature.field_in(protocol), self.problem)


def _rows(
    kind: Kind, feature: Feature, others: list[Feature], reason: str, remedy: str | None
) -> list[Incompatibility]:
    rows = []
    for other in others:
        fields = (each.field.rpartition(".")[2] for each in (feature, other))
        advice = remedy or f"Remove {' or '.join(fields)}."
        rows.append(Incompatibility(feature, other, kind, reason, advice))
    return rows


def meaningless(
    feature: Feature, others: list[Feature], reason: str, remedy: str | None = None
) -> list[Incompatibility]:
    """Pairs that no method could serve. By default, the remedy is to remove either field."""
    return _rows(Kind.MEANINGLESS, feature, others, reason, remedy)


def unsupported(
    feature: Feature, others: list[Feature], reason: str, remedy: str | None = None
) -> list[Incompatibility]:
    """Pairs that are a limit of this package."""
    return _rows(Kind.UNSUPPORTED, feature, others, reason, remedy)


USE_THRESHOLD = "Use a posterior threshold, such as superiority = 0.99."
USE_PRIMARY = 'Set statistic = "primary".'
USE_CONTROL = "Mark one arm with control = true, and compare with it."
KEEP_CONTROL = 'Use on_superiority = "stop" or "graduate".'
USE_EVENTS = 'Add by = "events" to [schedule].'
USE_THOMPSON = "Use thompson."
USE_POSTERIOR_RULE = "Use thompson or ucb."
USE_BINARY_OR_NORMAL = 'Use type = "binary" or "normal".'
ADD_FINAL_TEST = "Add a superiority rule that is on at the last look."
OWN_MODEL = "it has a model of its own"
OWN_PRIORS = "it has priors of its own"
BY_POSTERIOR = "it is decided by its posterior"
FEW_DRAWS = f"its posterior is {PATHS:,} draws, which cannot resolve such a probability"

_SCHEDULE = [
    *meaningless(
        f.LAG, [f.SURVIVAL], "each outcome is known when its event occurs", "Remove the lag."
    ),
    *meaningless(
        f.DELAY, [f.SURVIVAL], "each outcome is known when its event occurs", "Remove the delay."
    ),
    *meaningless(
        f.BY_EVENTS,
        [f.NOT_SURVIVAL],
        "it has no event times",
        'Remove by, or use type = "time_to_event".',
    ),
    *meaningless(
        f.FOLLOW_UP,
        [f.NO_EVENT_TIMES],
        "it has no event times to censor",
        'Remove follow_up, or use type = "time_to_event".',
    ),
    *meaningless(
        f.PLANNED_PERIODS,
        [f.BY_EVENTS, f.BY_TIME],
        "those have no planned number of participants",
        "Remove planned_periods.",
    ),
    *unsupported(
        f.UPDATES,
        [f.BY_TIME, f.DELAY_NOT_BY_OUTCOMES],
        "updates count outcomes, so the looks must too",
        'Remove update_every, or use by = "outcomes".',
    ),
    *unsupported(
        f.UPDATES,
        [f.SURVIVAL_NOT_BY_EVENTS],
        "updates count events, so the looks must too",
        USE_EVENTS,
    ),
]

_DECISIONS = [
    *meaningless(
        f.FUTILITY,
        [f.AMONG_ALL],
        "futility is judged against a control",
        "Mark one arm with control = true and compare with it, or use equivalence or target.",
    ),
    *meaningless(
        f.GOING_ON,
        [f.AMONG_ALL],
        "an arm that beats all others ends the trial",
        "Compare with a control, or remove on_superiority.",
    ),
    *meaningless(
        f.GOING_ON,
        [f.NO_SUPERIORITY],
        "no arm can be superior",
        "Add one, or remove on_superiority.",
    ),
    *meaningless(f.BEST_ARM, [f.AGAINST_CONTROL], "it compares all arms", 'Add compare = "best".'),
    *unsupported(
        f.BEST_ARM,
        [f.DROPPING_RULE],
        "its bound holds only if no arm is dropped",
        "Remove the inferiority, worst and target rules.",
    ),
    *unsupported(f.BEST_ARM, [f.LATE_ARMS], "its bound is for a fixed set of arms", USE_THRESHOLD),
    *unsupported(f.BEST_ARM, [f.NOT_BINARY], "its bound is for binary outcomes", USE_THRESHOLD),
]

_ALPHA_SPENDING = [
    *unsupported(
        f.BETA_SPENDING,
        [f.SURVIVAL_NOT_BY_EVENTS],
        "its bounds need the planned number of events",
        'Set the looks by = "events", or give the bounds outright, as in futility = { z = 0 }.',
    ),
    *unsupported(f.ALPHA_SPENDING, [f.AMONG_ALL], "its tests are against a control", USE_CONTROL),
    *unsupported(f.ALPHA_SPENDING, [f.NEW_CONTROL], "its tests keep one control", KEEP_CONTROL),
    *unsupported(
        f.CLASSICAL_TEST,
        [f.NO_STANDARD_TEST],
        "only the z, t and log-rank tests are provided",
        USE_PRIMARY,
    ),
    *unsupported(
        f.CLASSICAL_TEST,
        [f.SURVIVAL_NOT_BY_EVENTS],
        "the information fraction is taken from the planned events",
        USE_PRIMARY,
    ),
    *unsupported(
        f.CLASSICAL_TEST,
        [f.BY_TIME],
        "the information fraction is taken from the planned counts",
        USE_PRIMARY,
    ),
    *unsupported(
        f.CLASSICAL_TEST,
        [f.LATE_ARMS],
        "all comparisons share one information fraction",
        USE_PRIMARY,
    ),
    *unsupported(f.CLASSICAL_TEST, [f.CARA], "it does not weight the outcomes", USE_PRIMARY),
    *unsupported(
        f.PRIMARY_SCORE,
        [f.SHUTS_OUT],
        "the information would stop growing according to the results",
        "Give the allocation a floor, such as floor = 0.1.",
    ),
]

_MULTIPLE_TESTS = [
    *unsupported(f.TESTING_ORDER, [f.AMONG_ALL], "its tests are against a control", USE_CONTROL),
    *unsupported(f.TESTING_ORDER, [f.NEW_CONTROL], "its tests keep one control", KEEP_CONTROL),
    *unsupported(
        f.TESTING_ORDER,
        [f.BINDING_BOUND],
        "the bounds for efficacy would count on it only at their first level",
        "Remove binding.",
    ),
    *unsupported(
        f.TESTING_ORDER,
        [f.SHUTS_OUT],
        "the information would stop growing according to the results",
        "Give the allocation a floor, such as floor = 0.1.",
    ),
    *unsupported(
        f.TESTING_ORDER,
        [f.EXPECTED_SUCCESS],
        "the final analysis would have all of alpha, at a sample size that followed the results",
        "Stop early by a superiority rule instead.",
    ),
    *unsupported(f.TESTING_ORDER, [f.SMART], BY_POSTERIOR, "Remove testing_order."),
    *(
        row
        for feature in (f.TESTING_ORDER, f.FURTHER_SPENDING)
        for row in (
            *unsupported(feature, [f.CLASSICAL_TEST], "it reads one endpoint", USE_PRIMARY),
            *unsupported(
                feature,
                [f.COMBINATION_TEST, f.UNBLINDED_REESTIMATION],
                "only the primary endpoint's stages are combined",
                "Drop arms by a futility rule, and re-estimate the sample size blinded.",
            ),
        )
    ),
]

_PREDICTIVE = [
    *unsupported(
        f.PREDICTIVE, [f.AMONG_ALL], "it projects a comparison with a control", USE_CONTROL
    ),
    *meaningless(f.PREDICTIVE, [f.NO_FINAL_TEST], "there is no success to predict", ADD_FINAL_TEST),
    *unsupported(
        f.PREDICTIVE,
        [f.DOSE_CURVE, f.SMART],
        "the last look's information is not projected for that model",
        "Use futility.",
    ),
]

_EXPECTED_SUCCESS = [
    *unsupported(
        f.EXPECTED_SUCCESS, [f.AMONG_ALL], "it projects a comparison with a control", USE_CONTROL
    ),
    *unsupported(
        f.EXPECTED_SUCCESS, [f.NEW_CONTROL], "it projects against one control", KEEP_CONTROL
    ),
    *meaningless(
        f.EXPECTED_SUCCESS, [f.NO_FINAL_TEST], "there is no success to predict", ADD_FINAL_TEST
    ),
    *meaningless(
        f.EXPECTED_SUCCESS,
        [f.NOTHING_PENDING],
        "there is no follow-up to wait for",
        "Give the schedule a lag or a delay, or let superiority stop the trial early.",
    ),
    *meaningless(
        f.EXPECTED_SUCCESS,
        [f.UNLIMITED_FOLLOW_UP],
        "the final analysis would never fall due",
        "Add follow_up to [schedule].",
    ),
    *unsupported(
        f.EXPECTED_SUCCESS,
        [f.DOSE_CURVE, f.SMART],
        "the last look's information is not projected for that model",
        "Let superiority stop the trial early.",
    ),
    *unsupported(
        f.EXPECTED_SUCCESS,
        [f.COMBINATION_TEST, f.UNBLINDED_REESTIMATION],
        "the stages of its test have fixed weights, and none can be passed over",
        "Remove expected_success.",
    ),
]

_REESTIMATION = [
    *unsupported(
        f.REESTIMATION,
        [f.SURVIVAL_NOT_BY_EVENTS, f.BY_TIME],
        "it adds participants or events, so the looks must count those",
        "Set the looks by outcomes or events, or remove resize.",
    ),
    *unsupported(
        f.REESTIMATION, [f.AMONG_ALL], "it powers a comparison with a control", USE_CONTROL
    ),
    *meaningless(f.REESTIMATION, [f.NO_FINAL_TEST], "there is no test to power", ADD_FINAL_TEST),
    *unsupported(
        f.REESTIMATION,
        [f.RAR, f.LATE_ARMS],
        "it supposes fixed allocation among the same arms throughout",
        "Remove resize.",
    ),
    *unsupported(f.REESTIMATION, [f.PERIODS], "the periods follow from the sample size"),
    *unsupported(
        f.REESTIMATION, [f.DOSE_CURVE, f.SMART, f.CARA], "it has no formula for that model"
    ),
    *unsupported(
        f.UNBLINDED_REESTIMATION,
        [f.SEVERAL_ARMS_UNCOMBINED],
        "only a closed combination test then controls the type I error",
        "Give superiority a spending function, or use blinded re-estimation.",
    ),
    *unsupported(
        f.BLINDED_REESTIMATION,
        [f.NO_POOLED_VARIANCE],
        "its formula is for proportions, means and rates",
        "Re-estimate by conditional power.",
    ),
    *unsupported(
        f.BLINDED_REESTIMATION,
        [f.CLOSED_TEST],
        "its formula is for a test with a fixed set of arms",
        "Re-estimate by conditional power.",
    ),
]

USE_SPENDING = 'Use superiority = { spending = "obrien_fleming" }.'
_COMBINATION = [
    *unsupported(f.SELECTION, [f.NO_SPENDING], "its closed test spends alpha", USE_SPENDING),
    *meaningless(f.STATED_COMBINATION, [f.NO_SPENDING], "it has no bounds to cross", USE_SPENDING),
    *unsupported(
        f.SELECTION,
        [f.PREDICTIVE],
        "the projection does not foresee the selection",
        "Use a futility rule.",
    ),
    *unsupported(
        f.COMBINATION_TEST,
        [f.RAR, f.LATE_ARMS, f.CARA, f.SMART],
        "each stage must compare the same arms under a fixed allocation",
        "Use a group-sequential test, with futility to drop arms.",
    ),
    *unsupported(
        f.COMBINATION_TEST,
        [f.CLASSICAL_TEST],
        "each stage has the primary analysis's test",
        USE_PRIMARY,
    ),
    *unsupported(
        f.COMBINATION_TEST,
        [f.BINDING_BOUND],
        "its efficacy bounds count on no futility rule",
        "Remove binding.",
    ),
    *unsupported(
        f.COMBINATION_TEST,
        [f.RESTRICTED_MEAN_TEST],
        "only the log-rank score has independent increments",
        "Test the hazard ratio.",
    ),
    *unsupported(f.CLOSED_TEST, [f.TWO_SIDED], "it tests for benefit only", "Remove sides."),
]

_ENDPOINTS = [
    *unsupported(
        f.SEVERAL_ENDPOINTS,
        [f.CARA, f.SMART],
        "its model and its allocation are for one endpoint",
        "Remove the further endpoints.",
    ),
    *unsupported(
        f.COMPOUND_SUPERIORITY,
        [f.REESTIMATION, f.SELECTION, f.STATED_COMBINATION, f.BEST_ARM],
        "that is built on one test of the primary endpoint",
        "Decide superiority by one rule on the primary endpoint.",
    ),
    *unsupported(
        f.INTERIM_EFFICACY,
        [f.STAGES_BY_PARTICIPANT],
        "each stage is of those randomized in it, and is not yet complete",
        "Test at the last look only, as in looks = [2] in superiority.",
    ),
    *unsupported(
        f.STAGES_BY_PARTICIPANT,
        [f.SURVIVAL, f.UNBLINDED_REESTIMATION],
        "each stage's follow-up and size must be fixed before the arms are chosen",
        "Let every rule read the primary endpoint.",
    ),
]

_LATE_ARMS = [
    *unsupported(
        f.LATE_ARMS, [f.AMONG_ALL], "each is compared with its concurrent controls", USE_CONTROL
    ),
    *unsupported(
        f.LATE_ARMS, [f.NEW_CONTROL], "each is compared with the first control", KEEP_CONTROL
    ),
    *unsupported(
        f.CUMULATIVE_RULE, [f.LATE_ARMS], "it would flood an arm that opens late", USE_THOMPSON
    ),
    *unsupported(f.IDS, [f.LATE_ARMS], "it needs one joint posterior of all arms", USE_THOMPSON),
]

_ALLOCATION = [
    *meaningless(
        f.BURN_IN_BLOCKS,
        [f.RAR_FROM_START],
        "they would never be used",
        "Add burn_in, or remove blocks_after_burn_in.",
    ),
    *unsupported(
        f.MINIMIZATION,
        [f.CARA, f.SMART],
        "it balances one set of arms, in one ratio for everyone",
        'Use rule = "fixed".',
    ),
    *meaningless(
        f.MAX_STEP,
        [f.MATCHED_CONTROL],
        "both cannot hold when the lead changes",
        'Remove max_step, or share = "match".',
    ),
    *meaningless(
        f.SUCCESS_COUNTING_RULE,
        [f.UNBOUNDED],
        "a success needs a binary, bounded or ordinal outcome",
        "Use ucb.",
    ),
    *unsupported(
        f.NEYMAN, [f.NOT_BINARY_OR_CONTINUOUS], "it has no variance to target there", "Use fixed."
    ),
    *unsupported(f.IDS, [f.NO_CLOSED_FORM], "it is computed for those alone", USE_THOMPSON),
    *meaningless(
        f.INFLATION, [f.RULE_WITHOUT_POSTERIOR], "it widens the posterior", "Remove inflation."
    ),
    *unsupported(
        f.COUNTING_RULE,
        [f.DOSE_CURVE, f.SMART, f.CARA],
        "it would ignore this design's model",
        USE_POSTERIOR_RULE,
    ),
    *unsupported(
        f.CUSTOM_RULE,
        [f.SMART, f.CARA],
        "it is not applied to each participant",
        USE_POSTERIOR_RULE,
    ),
    *unsupported(
        f.CUSTOM_RULE, [f.PYMC_MODEL], "a protocol names one function", "Keep one of the two."
    ),
]

_PYMC = [
    *(
        row
        for prior in (f.COMMON_PRIOR, f.HIERARCHICAL, f.SLOPE_PRIOR, f.NUISANCE_PRIOR, f.ARM_PRIOR)
        for row in meaningless(prior, [f.PYMC_MODEL], "that states its own priors")
    ),
    *unsupported(
        f.APPROXIMATION, [f.PYMC_MODEL], "that is fitted by NUTS alone", "Remove inference."
    ),
    *unsupported(
        f.PYMC_MODEL,
        [f.DISCOUNT, f.WINDOW, f.RESETS, f.INFLATION],
        "it takes no weights for its outcomes",
    ),
]

_DOSE_CURVE = [
    *unsupported(f.DOSE_CURVE, [f.HIERARCHICAL, f.INFERENCE, f.PYMC_MODEL, f.LATE_ARMS], OWN_MODEL),
    *unsupported(
        f.DOSE_CURVE,
        [f.COMMON_PRIOR, f.ARM_PRIOR, f.SLOPE_PRIOR, f.NUISANCE_PRIOR],
        OWN_PRIORS,
        "Remove that prior.",
    ),
    *unsupported(f.DOSE_CURVE, [f.ALPHA_SPENDING, f.BEST_ARM], BY_POSTERIOR, USE_THRESHOLD),
    *unsupported(f.DOSE_CURVE, [f.EXTREME_THRESHOLD], FEW_DRAWS, "Use a looser threshold."),
    *meaningless(
        f.EMAX,
        [f.NO_MARGIN_OF_BENEFIT],
        "it makes every dose better than a lower one, however slightly, or none",
        "Give superiority a margin of benefit, or use gaussian_process.",
    ),
    *meaningless(
        f.EMAX,
        [f.RANKING_RULE],
        "it puts the best and the worst dose at the ends of the range",
        "Remove those rules, or use gaussian_process.",
    ),
]

_CARA = [
    *unsupported(f.CARA, [f.DOSE_CURVE, f.PYMC_MODEL], OWN_MODEL),
    *unsupported(
        f.CARA, [f.INFERENCE], "its regression is always fitted by a normal approximation"
    ),
    *unsupported(f.CARA, [f.BEST_ARM], BY_POSTERIOR, USE_THRESHOLD),
    *unsupported(f.CARA, [f.MAX_STEP], "each participant has their own allocation probabilities"),
]

_SMART = [
    *unsupported(f.SMART, [f.NOT_BINARY_OR_NORMAL], OWN_MODEL, USE_BINARY_OR_NORMAL),
    *unsupported(f.SMART, [f.DOSE_CURVE, f.CARA, f.INFERENCE, f.PYMC_MODEL], OWN_MODEL),
    *unsupported(f.SMART, [f.COVARIATES, f.PERIODS, f.HIERARCHICAL, f.LATE_ARMS], OWN_MODEL),
    *unsupported(
        f.SMART,
        [f.NON_CONJUGATE_PRIOR, f.SLOPE_PRIOR, f.NUISANCE_PRIOR],
        "it takes conjugate priors only",
        "Remove that prior.",
    ),
    *unsupported(f.SMART, [f.ALPHA_SPENDING, f.BEST_ARM], BY_POSTERIOR, USE_THRESHOLD),
    *unsupported(f.SMART, [f.EXTREME_THRESHOLD], FEW_DRAWS, "Use a looser threshold."),
    *unsupported(
        f.SMART, [f.BLOCKS, f.ADAPTIVE_STRATA, f.MAX_STEP], "each stage has its own allocation"
    ),
    *unsupported(
        f.IMPUTATION, [f.SMART], "the later stages are not imputed", "Use the tipping points."
    ),
]

AS_SECONDARY = 'Use role = "secondary": rules and the allocation can still read it.'
_EARLY_OUTCOMES = [
    *unsupported(f.EARLY_OUTCOMES, [f.NO_LINK], "no link is provided for it", AS_SECONDARY),
    *unsupported(
        f.EARLY_OUTCOMES,
        [f.INFORMED_PERIODS],
        "the latest period has too few completers to learn the link from",
        AS_SECONDARY,
    ),
    *unsupported(
        f.EARLY_OUTCOMES,
        [f.INFORMED_PYMC_MODEL],
        "it takes no weights for its outcomes",
        AS_SECONDARY,
    ),
    *unsupported(f.EARLY_OUTCOMES, [f.CARA, f.SMART], OWN_MODEL, AS_SECONDARY),
    *unsupported(
        f.EARLY_OUTCOMES,
        [f.STAGES_BY_POSTERIOR],
        "pending participants belong to the next stage, which their data must not shape",
        'Use role = "secondary", or rules that read the test statistic.',
    ),
]

_VISITS = [
    *unsupported(
        f.VISITS,
        [f.COMBINATION_TEST, f.UNBLINDED_REESTIMATION],
        "a participant's visits would fall in different stages",
        "Use a group-sequential test, with futility to drop arms or blinded re-estimation.",
    ),
    *unsupported(
        f.VISITS,
        [f.PROJECTED_SPENDING],
        "the mixed model's information at the last look is not projected",
        "Use a futility rule, or a posterior threshold for superiority.",
    ),
    *unsupported(f.CLASSICAL_TEST, [f.ANY_VISITS], "it reads the last visit alone", USE_PRIMARY),
    *(
        row
        for design in (f.CARA, f.SMART)
        for row in unsupported(design, [f.ANY_VISITS], OWN_MODEL, "Remove visits.")
    ),
]

TABLE: tuple[Incompatibility, ...] = (
    *_SCHEDULE,
    *_ALLOCATION,
    *_SMART,
    *_CARA,
    *_DOSE_CURVE,
    *_PYMC,
    *_DECISIONS,
    *_ALPHA_SPENDING,
    *_MULTIPLE_TESTS,
    *_PREDICTIVE,
    *_EXPECTED_SUCCESS,
    *_REESTIMATION,
    *_VISITS,
    *_COMBINATION,
    *_LATE_ARMS,
    *_ENDPOINTS,
    *_EARLY_OUTCOMES,
)
_SUBJECTS = frozenset(row.feature for row in TABLE)
# Of these, what matters is the endpoint that the allocation reads; and of these, each endpoint.
_OF_ALLOCATION = frozenset((f.SUCCESS_COUNTING_RULE, f.NEYMAN, f.IDS, f.COUNTING_RULE))
_OF_EACH_ENDPOINT = frozenset((f.PERIODS, f.PLANNED_PERIODS))


def _has(protocol: "Protocol", feature: Feature) -> bool:
    try:
        return bool(feature.is_in(protocol))
    except ProtocolError:  # it depends on a model that cannot be built, which is reported apart
        return False


def conflicts(protocol: "Protocol") -> Iterator[Incompatibility]:
    """The rows of which a protocol has both features."""
    present = {feature for feature in _SUBJECTS if _has(protocol, feature)}
    read = protocol.for_endpoint(protocol.allocation_endpoint)
    for row in TABLE:
        subject = read if row.feature in _OF_ALLOCATION else protocol
        if row.feature in present and _has(subject, row.other):
            yield row


def conflicts_of_model(view: "Protocol") -> Iterator[Incompatibility]:
    """The same for a further endpoint's model, in the protocol's view of that endpoint."""
    rows = (row for row in TABLE if {row.feature, row.other} & _OF_EACH_ENDPOINT)
    return (row for row in rows if _has(view, row.feature) and _has(view, row.other))


def obstacle_to(feature: Feature, protocol: "Protocol") -> Incompatibility | None:
    """What would refuse a feature, if the protocol had it."""
    rows = (row for row in TABLE if row.feature is feature and _has(protocol, row.other))
    return next(rows, None)
