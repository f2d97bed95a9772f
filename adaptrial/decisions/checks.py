"""Whether a protocol's decision rules fit its endpoints, its looks and each other."""

from adaptrial.base.errors import Problems, ProtocolError
from adaptrial.base.prose import listing, suggestion
from adaptrial.decisions.criteria import Combined, Criterion, is_on, needs, on_endpoints, rules_in
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.rule_set import Decisions
from adaptrial.decisions.rules.futility import Futility
from adaptrial.decisions.rules.group_sequential import GroupSequential
from adaptrial.decisions.rules.harm import Harm
from adaptrial.decisions.rules.inferiority import Inferiority
from adaptrial.decisions.rules.sequential_futility import SequentialFutility
from adaptrial.decisions.rules.superiority import Superiority
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import ByEndpoint


def check(
    decisions: Decisions,
    outcomes: ByEndpoint[Outcome],
    arms: int,
    looks: int,
    against_control: bool,
) -> None:
    problems = Problems()
    _check_sequential(decisions)
    for name, criterion in decisions.stated.items():
        problems.passes(name, _check_criterion, criterion, decisions.roles, outcomes, looks)
    problems.raise_if_any()
    _check_co_primary(decisions)
    for kind in (Futility, Harm):
        if len({rule in decisions.loose_rules for rule in decisions.parts(kind)}) > 1:
            problem = "parts that bind beside parts that do not are not supported. Make them alike."
            raise ProtocolError(kind.name, problem)
    if not against_control:
        _check_among_all(decisions, outcomes, arms, looks)


def _check_criterion(
    criterion: Criterion, roles: ByEndpoint[str], outcomes: ByEndpoint[Outcome], looks: int
) -> None:
    if isinstance(criterion, DecisionRule):
        _check_rule(criterion, roles, outcomes, looks)
        return
    problems = Problems()
    for number, part in enumerate(criterion.parts, start=1):
        field = f"{criterion.key}.rule {number}"
        problems.passes(field, _check_criterion, part, roles, outcomes, looks)
    problems.raise_if_any()
    if not any(is_on(criterion, look) for look in range(looks)):
        problem = "can never be met, as no look has all its rules on. Turn them on together."
        raise ProtocolError(criterion.key, problem)


def _check_rule(
    rule: DecisionRule, roles: ByEndpoint[str], outcomes: ByEndpoint[Outcome], looks: int
) -> None:
    """Against the family of each endpoint that it reads."""
    if rule.endpoint and rule.endpoint not in outcomes:
        problem = f"there is no endpoint {rule.endpoint!r}. {suggestion(rule.endpoint, outcomes)}"
        raise ProtocolError("endpoint", problem)
    applied = on_endpoints(rule, roles)
    parts = rules_in(applied)
    names = [each.reads_endpoint for each in parts]
    if isinstance(rule, GroupSequential):  # a co-primary endpoint's own test is checked with it
        parts = parts[:1]
    elif isinstance(applied, Combined):
        _check_shared_units(rule, {name: outcomes[name] for name in names})
    for each in parts:
        each.check(outcomes[each.reads_endpoint], looks)


def _check_shared_units(rule: DecisionRule, outcomes: dict[str, Outcome]) -> None:
    """One margin or target serves several endpoints only where it means the same on each."""
    field = next((name for name in ("margin", "value") if getattr(rule, name, None)), None)
    if field and len({(each.tag, each.better) for each in outcomes.values()}) > 1:
        raise ProtocolError(
            field,
            f"would apply to {listing(outcomes)}, which differ in type or direction. Give each a "
            f"rule of its own, under {'all' if rule.is_claim else 'any'}, with its endpoint.",
        )


def _check_co_primary(decisions: Decisions) -> None:
    claim = decisions.criterion(Superiority)
    primary = [name for name, role in decisions.roles.items() if role == "primary"]
    if claim is None or len(primary) == 1:
        return
    if missed := [name for name in primary if not needs(claim, name)]:
        raise ProtocolError(
            "superiority",
            f"could be met without {listing(missed)}, but every co-primary endpoint must pass. "
            'Name no endpoint, or list each under all; or use role = "secondary".',
        )


def _check_sequential(decisions: Decisions) -> None:
    test = decisions.superiority if isinstance(decisions.superiority, GroupSequential) else None
    if isinstance(decisions.futility, SequentialFutility) and test is None:
        raise ProtocolError(
            "futility",
            "is a bound on the z of a group-sequential test. Give superiority a spending "
            "function, or give futility a posterior probability.",
        )
    if test and test.lower_side and decisions.inferiority:
        problem = "is already the lower side of the two-sided test. Remove it, or `sides`."
        raise ProtocolError("inferiority", problem)


def _check_among_all(
    decisions: Decisions, outcomes: ByEndpoint[Outcome], arms: int, looks: int
) -> None:
    """Where the last arm left wins, it must have met the superiority rule."""
    claim = decisions.leading(Superiority) if decisions.drops_imply_superiority else None
    for inferiority in decisions.parts(Inferiority):
        outcome = outcomes[inferiority.reads_endpoint]
        if inferiority.benefit(outcome).size > 0:
            problem = "a margin of benefit over every other arm could drop them all. Remove it."
            raise ProtocolError("inferiority.margin", problem)
        if claim and claim.benefit(outcome).size > 0:
            raise ProtocolError(
                "superiority.margin",
                "the last arm that inferiority leaves would win without reaching this margin. "
                "Remove the margin or the inferiority rule.",
            )
        for look in range(looks):
            low = inferiority.threshold(look) or 0.0
            if low * arms >= 1 - 1e-12:
                raise ProtocolError(
                    "inferiority",
                    f"{low:g} would drop arms that are all alike, as each of {arms} then has "
                    f"P(best) = {1 / arms:.3g}. Use a value below that.",
                )
            if claim and low:
                _check_reachable(claim.threshold(look), low, look)


def _check_reachable(superiority: float | None, inferiority: float, look: int) -> None:
    if (superiority or 1) > 1 - inferiority + 1e-12:
        state = f"is {superiority:g}" if superiority else "is off"
        remedy = f"{1 - superiority:g} or less" if superiority else "false there too"
        raise ProtocolError(
            "superiority",
            f"{state} at look {look + 1}, but inferiority = {inferiority:g} drops the last rival "
            f"once the leader's P(best) passes {1 - inferiority:g}, and the leader then wins. "
            f"Set inferiority to {remedy}, or superiority to {1 - inferiority:g} or less.",
        )
