"""A small design with any set of features, and the scenario under which it is tried."""

from itertools import combinations

import adaptrial as at

FAMILIES = ("count", "ordinal", "survival")
FEATURES = (
    *FAMILIES,
    *("covariates", "periods", "hierarchical", "adaptive", "blocks", "delay", "by_time"),
    *("late_arms", "alpha_spending", "predictive", "personalized"),
)
# An endpoint has one type.
PAIRS = [pair for pair in combinations(FEATURES, 2) if not set(pair) <= set(FAMILIES)]
# The manual's matrix has these too.
FURTHER = ("resize", "dose_curve", "smart", "endpoints", "testing_order")
FURTHER_PAIRS = [pair for pair in combinations((*FEATURES, *FURTHER), 2) if pair[1] in FURTHER]

SIZE, BLOCK, BURN_IN, OPENING, DELAY, ACCRUAL = 240, 12, 48, 50, 0.5, 20
TIMES = [4, 8, 14]
OUTCOMES = {
    "binary": {"type": "binary", "better": "higher"},
    "count": {"type": "count", "better": "lower"},
    "ordinal": {"type": "ordinal", "better": "higher", "levels": [1, 2, 3, 4]},
    "survival": {"type": "time_to_event", "better": "longer", "horizon": 2},
}
# B is a little worse than the control, A, and the others are a little better.
TRUTHS = {
    "binary": [0.4, 0.33, 0.5, 0.5],
    "count": [2.0, 2.3, 1.7, 1.7],
    "ordinal": [{"probabilities": [0.25] * 4}, *({"odds_ratio": r} for r in (0.75, 1.5, 1.5))],
    "survival": [{"median": 2}, *({"hazard_ratio": ratio} for ratio in (1.2, 0.75, 0.75))],
}
BLEEDING = [0.1, 0.2, 0.1, 0.1]
AT_HOME = [0.1, 0.9, 0.9, 0.9]  # so plain a benefit that only the testing order holds it back


def family_of(features):
    return next((name for name in FAMILIES if name in features), "binary")


def has_covariates(features):
    return "covariates" in features or "personalized" in features


def arms(features):
    found = [at.Arm("A", control=True), at.Arm("B"), at.Arm("C")]
    if "resize" in features and family_of(features) != "binary":
        found = found[:2]  # as conditional power needs under a posterior threshold
    if "late_arms" in features:
        found.append(at.Arm("D", opens_at=OPENING, burn_in=10))
    if "dose_curve" in features:
        found = [arm.replace(dose=dose) for dose, arm in enumerate(found)]
    return found


def stages(features):
    return [at.Stage("response", {"yes": [], "no": ["x", "y"]})] if "smart" in features else None


def endpoints(features):
    bleeding = at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")
    found = [bleeding] if "endpoints" in features else []
    if "at_home" in testing_order(features):
        found.append(at.Endpoint("at_home", at.Binary(better="higher")))
    return found or None


def testing_order(features):
    """Personalized allocation takes no further endpoint."""
    if "testing_order" not in features:
        return []
    return ["outcome"] if "personalized" in features else ["outcome", "at_home"]


def analysis(features):
    return {"testing_order": testing_order(features) or None}


def outcome(features):
    fields = {**OUTCOMES[family_of(features)], "unit": "days"}
    if has_covariates(features):
        fields["covariates"] = ["age"]
    if "periods" in features:
        fields["periods"] = 6
    if "hierarchical" in features:
        fields["hierarchical"] = True
    if "dose_curve" in features:
        fields["curve"] = "gaussian_process"
    return fields


def allocation(features):
    fields = {"rule": "fixed"}
    if "adaptive" in features or "personalized" in features:
        fields = {"rule": "thompson", "floor": 0.15, "burn_in": BURN_IN}
    if "personalized" in features:
        fields["personalized"] = True
    if "blocks" in features:
        fields["block_size"] = BLOCK
    return fields


def schedule(features):
    fields = {"looks": [80, 160, SIZE]}
    if "by_time" in features:
        fields = {"looks": TIMES, "by": "time", "max_participants": SIZE}
    elif "survival" in features:
        fields = {"looks": [40, 100, 180], "by": "events", "max_participants": SIZE}
    if "delay" in features:
        fields["delay"] = DELAY
    if "resize" in features:
        fields["resize"] = {"method": "conditional_power", "max_participants": 400}
        if fields.get("by") == "events":
            fields["resize"] = {"method": "conditional_power", "max_events": 200}
        if family_of(features) == "binary":
            fields["resize"] |= {"method": "blinded", "effect": 0.22}
    return fields


def decisions(features):
    fields = {"superiority": [0.999, 0.995, 0.975], "on_superiority": "graduate"}
    if "alpha_spending" in features:
        fields["superiority"] = {"spending": "obrien_fleming"}
    if "predictive" in features:
        fields["predictive"] = 0.05
    if "endpoints" in features:
        fields["harm"] = {"probability": 0.999, "margin": 0.02}
    return fields


def design(features):
    parts = arms, stages, endpoints, outcome, allocation, schedule, decisions, analysis
    return at.Protocol(**{part.__name__: part(features) for part in parts})


def scenario(features):
    family, fields = family_of(features), {}
    if family == "count":
        fields["dispersion"] = 0.3
    if has_covariates(features):
        fields["covariates"] = {"age": {"mean": 60, "sd": 10, "effect": 0.04}}
    if {"survival", "delay", "by_time"} & set(features):
        fields["accrual"] = ACCRUAL
    names = [arm.name for arm in arms(features)]
    for each in endpoints(features) or ():
        truth = dict(zip(names, BLEEDING if each.role == "safety" else AT_HOME, strict=False))
        fields.setdefault("endpoints", {})[each.name] = {"truth": truth}
    return at.Scenario(dict(zip(names, TRUTHS[family], strict=False)), **fields)
