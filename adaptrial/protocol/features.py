"""The named features of a design, from which the table of incompatibilities is built."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from adaptrial.allocation import AllocationRule, Custom, InformationDirected, Minimization, Neyman
from adaptrial.allocation.rule import CountingRule
from adaptrial.decisions import (
    BestArm,
    BetaSpending,
    Futility,
    GroupSequential,
    Inferiority,
    Superiority,
)
from adaptrial.decisions.criteria import assess
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.rules.superiority import FrequentistRule
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.outcome.family import SpecialMethod
from adaptrial.models.priors import Prior
from adaptrial.models.terms import PeriodEffects
from adaptrial.protocol.combination import divides_by_participant
from adaptrial.protocol.endpoints.visits import declared

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

SMALLEST_TAIL = 0.00025  # the least probability that a posterior of quasi-random draws resolves


@dataclass(frozen=True, eq=False)
class Feature:
    """Something that a design has or lacks.

    `is_in` reads the protocol's fields, which may not yet have been checked against each other.
    `field` is where it is stated; "arms.*.prior" stands for the first arm that has a prior. It
    `covers` the narrower features that always imply it.
    """

    name: str
    field: str
    is_in: Callable[["Protocol"], object]
    _: KW_ONLY
    is_plural: bool = False
    covers: tuple["Feature", ...] = ()

    def field_in(self, protocol: "Protocol") -> str:
        table, is_of_an_arm, option = self.field.partition(".*.")
        if not is_of_an_arm:
            return self.field
        arm = next(arm for arm in protocol.arms if getattr(arm, option))
        return f"{table}.{arm.name}.{option}"


def _option(name: str, field: str, value: str | None = None, *, is_plural: bool = False) -> Feature:
    """The feature of a protocol that sets this field, or sets it to this value."""
    table, *_, option = field.split(".")

    def is_in(protocol: "Protocol") -> object:
        parts = protocol.arms if table == "arms" else [getattr(protocol, table)]
        stated = [getattr(part, option) for part in parts]
        return any(stated) if value is None else value in stated

    return Feature(name, field, is_in, is_plural=is_plural)


def _outcome(name: str, is_such: Callable[[Outcome], object], *covers: Feature) -> Feature:
    return Feature(name, "outcome.type", lambda p: is_such(p.outcome), covers=covers)


def _rule(name: str, is_such: Callable[[AllocationRule], object]) -> Feature:
    return Feature(name, "allocation.rule", lambda p: is_such(p.allocation))


def _thresholds(rule: DecisionRule | None) -> Sequence[float]:
    """A rule's posterior thresholds as they are stated, with False where it is off."""
    if rule is None or isinstance(rule, FrequentistRule):
        return [False]
    return rule.probability if isinstance(rule.probability, Sequence) else [rule.probability]


def _shuts_out(protocol: "Protocol") -> bool:
    rule = protocol.allocation
    has_floors = rule.floor or rule.uniform_mix or all(a.floor or a.share for a in protocol.arms)
    return bool(rule.excludes or (rule.adaptive and rule.suspend_below)) and not has_floors


def _lacks_final_test(protocol: "Protocol") -> bool:
    def is_final(rule: Superiority) -> bool:
        return isinstance(rule, FrequentistRule) or bool(_thresholds(rule)[-1])

    criterion = protocol.decisions.criterion(Superiority)
    return criterion is None or not assess(criterion, is_final)


def _awaits_nothing(protocol: "Protocol") -> bool:
    """Whether all that superiority reads is known as soon as a participant is randomized."""
    read = protocol.decisions.read_by(Superiority)
    waits = (view.wait for name, view in protocol.views.items() if name in read)
    has_pending = protocol.schedule.wait or protocol.schedule.has_decision_delay
    return not has_pending and all(wait == 0 for wait in waits)


def _follows_without_limit(protocol: "Protocol") -> bool:
    read = {PRIMARY_ENDPOINT, *protocol.decisions.read_by(Superiority)}
    outcomes = (each for name, each in protocol.outcomes.items() if name in read)
    return not all(each.follow_up.has_end(protocol.schedule) for each in outcomes)


def _decides_on_visits(protocol: "Protocol") -> bool:
    read = {*protocol.primary_endpoints, *protocol.decisions.read_by(Superiority)}
    return any(each.visit_names for name, each in protocol.outcomes.items() if name in read)


def _has_extreme_threshold(protocol: "Protocol") -> bool:
    """At the look where superiority or inferiority is easiest to reach."""
    for rule in (*protocol.decisions.parts(Superiority), *protocol.decisions.parts(Inferiority)):
        tails = [min(p, 1 - p) for p in _thresholds(rule) if p]
        if tails and max(tails) < SMALLEST_TAIL:
            return True
    return False


def _tests_at_interim(protocol: "Protocol") -> bool:
    rule = protocol.decisions.superiority
    assert isinstance(rule, GroupSequential)
    if isinstance(rule.spending, str):
        return (rule.looks or [1])[0] < len(protocol.schedule.looks)
    return any(rule.is_on(look) for look in range(len(rule.spending) - 1))


def _stated_priors(protocol: "Protocol") -> list[Prior]:
    priors = [protocol.outcome.prior, *(arm.prior for arm in protocol.arms)]
    return [prior for prior in priors if isinstance(prior, Prior)]


def _lacks_closed_form(protocol: "Protocol") -> bool:
    if protocol.outcome.curve:
        return False
    model = protocol.model
    return not (model.is_conjugate and model.outcome.draws_sums) or model.has_mixtures


# Outcomes

COUNT = _outcome("a count outcome", lambda outcome: outcome.tag == ("type", "count"))
ORDINAL = _outcome("an ordinal outcome", lambda outcome: outcome.tag == ("type", "ordinal"))
SURVIVAL = _outcome("a time-to-event outcome", lambda outcome: outcome.follow_up.accrues)
NO_EVENT_TIMES = Feature(
    "a trial that has no time-to-event endpoint",
    "outcome.type",
    lambda p: not any(outcome.follow_up.accrues for outcome in p.outcomes.values()),
    covers=(COUNT, ORDINAL),
)
NOT_SURVIVAL = _outcome(
    "an outcome that is not a time to an event", lambda o: not o.follow_up.accrues, COUNT, ORDINAL
)
NO_STANDARD_TEST = _outcome(
    "an outcome that is not binary, continuous or a time to an event",
    lambda outcome: outcome.two_sample_test is None,
    COUNT,
    ORDINAL,
)
UNBOUNDED = _outcome("an outcome that has no range", lambda o: not o.has_range, COUNT, SURVIVAL)


def _lacking(method: SpecialMethod, families: str) -> Feature:
    name = f"an outcome that is not {families}"
    return _outcome(name, lambda outcome: not outcome.supports(method), COUNT, ORDINAL, SURVIVAL)


NOT_BINARY = _lacking("stated_confidence", "binary")
NOT_BINARY_OR_NORMAL = _lacking("structured_model", "binary or normal")
NO_POOLED_VARIANCE = _outcome(
    "an ordinal or time-to-event outcome",
    lambda outcome: not outcome.supports("blinded_resize"),
    ORDINAL,
    SURVIVAL,
)
NOT_BINARY_OR_CONTINUOUS = _lacking("neyman", "binary or continuous")

# Models

COVARIATES = _option("covariates", "outcome.covariates", is_plural=True)
PERIODS = _option("period effects", "outcome.periods", is_plural=True)
PLANNED_PERIODS = _option("planned periods", "outcome.planned_periods", is_plural=True)
HIERARCHICAL = _option("hierarchical borrowing", "outcome.hierarchical")
COMMON_PRIOR = _option("a prior for all arms", "outcome.prior")
ARM_PRIOR = _option("an arm's own prior", "arms.*.prior")
SLOPE_PRIOR = _option("a prior for slopes", "outcome.slope_prior")
NUISANCE_PRIOR = _option("a prior for nuisance parameters", "outcome.nuisance_prior")
NON_CONJUGATE_PRIOR = Feature(
    "a prior that is not conjugate",
    "outcome.prior",
    lambda p: not all(map(p.outcome.is_conjugate, _stated_priors(p))),
)
NO_CLOSED_FORM = Feature(
    "a model other than a dose-response curve, or a binary or normal one with plain conjugate "
    "priors",
    "outcome",
    _lacks_closed_form,
    covers=(COUNT, ORDINAL, SURVIVAL, COVARIATES, PERIODS, HIERARCHICAL),
)
INFERENCE = _option("a choice of inference", "outcome.inference")
APPROXIMATION = Feature(
    "inference other than NUTS",
    "outcome.inference",
    lambda p: p.outcome.inference not in (None, "nuts"),
)
PYMC_MODEL = _option("a PyMC model of your own", "outcome.pymc_model")
DOSE_CURVE = _option("a dose-response curve", "outcome.curve")
EMAX = _option("the emax curve", "outcome.curve", "emax")
VISITS = Feature(
    "visits (a mixed model for repeated measures)",
    "outcome.visits",
    _decides_on_visits,
    is_plural=True,
)
ANY_VISITS = Feature(
    "an endpoint that has visits",
    "outcome.visits",
    lambda p: any(outcome.visit_names for outcome in p.outcomes.values()),
    covers=(VISITS,),
)

# Arms and stages

LATE_ARMS = _option("late-opening arms", "arms.*.opens_at", is_plural=True)
MATCHED_CONTROL = _option("a control that matches the leading arm", "arms.*.share", "match")
SMART = Feature("a SMART", "stages", lambda p: p.stages)
IMPUTATION = _option("multiple imputation", "analysis.imputation")

# Endpoints

SEVERAL_ENDPOINTS = Feature("several endpoints", "endpoints", lambda p: p.endpoints, is_plural=True)
COMPOUND_SUPERIORITY = Feature(
    "superiority on co-primary endpoints, on another endpoint or by combined rules",
    "decisions.superiority",
    lambda p: not p.decisions.has_plain_superiority,
)

# Allocation

RAR = _rule("response-adaptive randomization", lambda rule: rule.adaptive)
RAR_FROM_START = _rule(f"{RAR.name} that has no burn-in", lambda r: r.adaptive and not r.burn_in)
SHUTS_OUT = Feature(
    "an allocation that can give an open arm no chance", "allocation.rule", _shuts_out
)
CARA = _option("personalized (covariate-adjusted) allocation", "allocation.personalized")
BLOCKS = _option("permuted blocks", "allocation.block_size", is_plural=True)
BURN_IN_BLOCKS = Feature(
    "permuted blocks that end with the burn-in",
    "allocation.blocks_after_burn_in",
    lambda p: p.allocation.blocks_after_burn_in is False,
    is_plural=True,
)
ADAPTIVE_STRATA = Feature(
    "stratified response-adaptive randomization",
    "allocation.strata",
    lambda p: p.allocation.keeps_blocks and not p.allocation.block_size,
)
MINIMIZATION = _rule("minimization", lambda rule: isinstance(rule, Minimization))
MAX_STEP = _option("a limit on each update (max_step)", "allocation.max_step")
UPDATES = _option("updates between looks", "allocation.update_every", is_plural=True)
DISCOUNT = _option("discounting", "allocation.discount")
WINDOW = _option("a sliding window", "allocation.window")
RESETS = _option("periodic resets", "allocation.reset_every", is_plural=True)
INFLATION = _option("variance inflation", "allocation.inflation")
CUSTOM_RULE = _rule("an allocation rule of your own", lambda rule: isinstance(rule, Custom))
IDS = _rule(
    "information-directed sampling (ids)", lambda rule: isinstance(rule, InformationDirected)
)
NEYMAN = _rule("Neyman allocation", lambda rule: isinstance(rule, Neyman))
COUNTING_RULE = _rule(
    "a rule that reads each arm's own outcomes", lambda r: isinstance(r, CountingRule)
)
SUCCESS_COUNTING_RULE = Feature(
    "a rule that counts successes",
    "allocation.rule",
    lambda p: COUNTING_RULE.is_in(p) and not NEYMAN.is_in(p),
)
CUMULATIVE_RULE = _rule(
    "a rule that counts from the trial's start", lambda r: not r.takes_late_arms
)
RULE_WITHOUT_POSTERIOR = Feature(
    "a rule that reads no posterior", "allocation.rule", lambda p: not p.allocator.reads_posterior
)

# The schedule

LAG = _option("a lag", "schedule.lag")
DELAY = _option("a delay in calendar time", "schedule.delay")
FOLLOW_UP = _option("a limit on follow-up", "schedule.follow_up")
BY_TIME = _option("looks by calendar time", "schedule.by", "time", is_plural=True)
BY_EVENTS = _option("looks by events", "schedule.by", "events", is_plural=True)
SURVIVAL_NOT_BY_EVENTS = Feature(
    "a time-to-event outcome whose looks are not by events",
    "schedule.by",
    lambda p: p.outcome.follow_up.outlasts(p.schedule.by),
)
DELAY_NOT_BY_OUTCOMES = Feature(
    "a delay whose looks are not by outcomes",
    "schedule.by",
    lambda p: p.schedule.delay and p.schedule.by != "outcomes",
)
REESTIMATION = _option("sample size re-estimation", "schedule.resize")
BLINDED_REESTIMATION = Feature(
    "blinded sample size re-estimation",
    "schedule.resize",
    lambda p: p.schedule.resize and p.schedule.resize.is_blinded,
)
UNBLINDED_REESTIMATION = Feature(
    "sample size re-estimation by conditional power",
    "schedule.resize",
    lambda p: p.schedule.resize and not p.schedule.resize.is_blinded,
)

# Decisions

ALPHA_SPENDING = Feature(
    "alpha spending",
    "decisions.superiority",
    lambda p: isinstance(p.decisions.superiority, GroupSequential),
)
PRIMARY_SCORE = Feature(
    "alpha spending on the primary score",
    "decisions.superiority",
    lambda p: p.decisions.reads_primary_score,
)
CLASSICAL_TEST = Feature(
    "alpha spending on the classical test",
    "decisions.superiority.statistic",
    lambda p: ALPHA_SPENDING.is_in(p) and not PRIMARY_SCORE.is_in(p),
)
TESTING_ORDER = _option("a testing order", "analysis.testing_order")
FURTHER_SPENDING = Feature(
    "alpha spending on a co-primary or named endpoint",
    "decisions.superiority",
    lambda p: ALPHA_SPENDING.is_in(p) and not p.decisions.has_plain_superiority,
)
SELECTION = _option("treatment selection", "decisions.select")
STATED_COMBINATION = _option("a combination test", "decisions.combination")
COMBINATION_TEST = Feature(
    "a combination test", "decisions.combination", lambda p: p.decisions.closed_test
)
CLOSED_TEST = Feature(
    "a combination test of several arms",
    "decisions.combination",
    lambda p: p.decisions.closed_test and len(p.arms) > 2,
)
STAGES_BY_PARTICIPANT = Feature(
    "a closed test whose arms are dropped on another endpoint while outcomes are pending",
    "decisions",
    divides_by_participant,
)
INTERIM_EFFICACY = Feature(
    "alpha spending at an interim analysis",
    "decisions.superiority.looks",
    lambda p: ALPHA_SPENDING.is_in(p) and _tests_at_interim(p),
)
NO_SPENDING = Feature(
    "a design that has no alpha spending",
    "decisions.superiority",
    lambda p: not ALPHA_SPENDING.is_in(p),
)
SEVERAL_ARMS_UNCOMBINED = Feature(
    "more than two arms and no combination test",
    "arms",
    lambda p: len(p.arms) > 2 and not p.decisions.closed_test,
)
TWO_SIDED = Feature(
    "a two-sided test",
    "decisions.superiority.sides",
    lambda p: getattr(p.decisions.superiority, "sides", None),
)
BINDING_BOUND = Feature(
    "a binding futility bound",
    "decisions.futility.binding",
    lambda p: any(r.binding and not r.reads_posterior for r in p.decisions.parts(Futility)),
)
RESTRICTED_MEAN_TEST = Feature(
    "a test of restricted mean survival times",
    "analysis.scale",
    lambda p: (
        (plan := p.combination)
        and plan.is_cumulative
        and plan.margin.scale != p.outcome.level_scale
    ),
)
BETA_SPENDING = Feature(
    "beta spending", "decisions.futility", lambda p: isinstance(p.decisions.futility, BetaSpending)
)
BEST_ARM = Feature(
    "best-arm identification at a stated confidence",
    "decisions.superiority",
    lambda p: isinstance(p.decisions.superiority, BestArm),
)
PREDICTIVE = _option("predictive probability", "decisions.predictive")
EXPECTED_SUCCESS = _option("stopping for expected success", "decisions.expected_success")
NOTHING_PENDING = Feature("outcomes that are known at once", "schedule.lag", _awaits_nothing)
UNLIMITED_FOLLOW_UP = Feature(
    "a time to an event whose follow-up has no limit", "schedule.follow_up", _follows_without_limit
)
PROJECTED_SPENDING = Feature(
    "the predictive probability of a spending test",
    "decisions",
    lambda p: ALPHA_SPENDING.is_in(p) and (p.decisions.predictive or p.decisions.expected_success),
)
FUTILITY = _option("a futility rule", "decisions.futility")
RANKING_RULE = Feature(
    "an inferiority or worst rule",
    "decisions",
    lambda p: p.decisions.inferiority or p.decisions.worst,
)
DROPPING_RULE = Feature(
    "a rule that drops arms", "decisions", lambda p: RANKING_RULE.is_in(p) or p.decisions.target
)
GOING_ON = Feature(
    "going on after superiority",
    "decisions.on_superiority",
    lambda p: p.decisions.on_superiority != "stop",
)
NEW_CONTROL = _option("replacement of the control", "decisions.on_superiority", "replace_control")
AGAINST_CONTROL = Feature(
    "a comparison with a control", "decisions.compare", lambda p: p.against_control
)
AMONG_ALL = Feature(
    "a comparison among all arms", "decisions.compare", lambda p: not p.against_control
)
NO_SUPERIORITY = Feature(
    "a design that has no superiority rule",
    "decisions.superiority",
    lambda p: not p.decisions.superiority,
)
NO_FINAL_TEST = Feature(
    "a design that has no superiority rule at the last look",
    "decisions.superiority",
    _lacks_final_test,
)
NO_MARGIN_OF_BENEFIT = Feature(
    "a superiority rule that has no margin of benefit",
    "decisions.superiority",
    lambda p: p.decisions.rule(Superiority) and p.superiority_margin <= 0,
)
EXTREME_THRESHOLD = Feature(
    f"a threshold within {SMALLEST_TAIL:g} of 0 or 1", "decisions", _has_extreme_threshold
)

# Early outcomes


def _early_pairs(protocol: "Protocol") -> list[tuple[Outcome, "Protocol"]]:
    """Each declared early outcome, with the view of the endpoint that it informs."""
    views, endpoints = protocol.views, declared(protocol.endpoints) or ()
    return [(each.outcome, view) for each in endpoints if (view := views.get(each.final or ""))]


def _adapts_by_informed_posterior(protocol: "Protocol") -> bool:
    informed = {each.final for each in protocol.endpoints or ()}
    rules = [rule for rule in protocol.decisions.rules if rule.reads_posterior]
    has_stages = COMBINATION_TEST.is_in(protocol) or UNBLINDED_REESTIMATION.is_in(protocol)
    return bool(has_stages) and any(rule.reads_endpoint in informed for rule in rules)


def _in_informed_model(name: str, is_in: Callable[["Protocol"], object]) -> Feature:
    return Feature(
        f"{name} in the endpoint that they inform",
        "endpoints",
        lambda p: any(is_in(view) for _, view in _early_pairs(p)),
    )


def has_period_effects(view: "Protocol") -> bool:
    return view.model.term(PeriodEffects) is not None


EARLY_OUTCOMES = Feature("early outcomes", "endpoints", _early_pairs, is_plural=True)
NO_LINK = Feature(
    "an early or final outcome that is not binary, ordinal or normal",
    "endpoints",
    lambda p: (
        not all(
            each.supports("early_outcomes")
            for early, view in _early_pairs(p)
            for each in (early, view.outcome)
        )
    ),
)
INFORMED_PERIODS = _in_informed_model("period effects", has_period_effects)
INFORMED_PYMC_MODEL = _in_informed_model("a PyMC model of your own", PYMC_MODEL.is_in)
STAGES_BY_POSTERIOR = Feature(
    "a posterior or predictive rule beside a combination test or unblinded re-estimation",
    "decisions",
    _adapts_by_informed_posterior,
)
