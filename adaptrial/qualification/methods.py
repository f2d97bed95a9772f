"""Every documented method, by the manual's page for it."""

from adaptrial.allocation import RULES
from adaptrial.estimators import ESTIMATORS
from adaptrial.models import OUTCOMES

METHODS = {
    "outcomes.md": [
        *(f"outcome {kind.tag[1]}" for kind in OUTCOMES if kind.tag),
        *("covariates", "periods", "hierarchical priors", "own PyMC model"),
        "stratified log-rank test",
        "medians and landmark rates",
    ],
    "borrowing.md": ["mixture priors"],
    "fitting.md": ["nuts", "laplace", "variational", "bootstrap"],
    "protocol.md": [
        *(f"rule {kind.tag[1]}" for kind in RULES if kind.tag),
        *("tempering and limits", "forgetting"),
        *("superiority", "inferiority", "equivalence", "futility", "worst", "target"),
    ],
    "confirmatory.md": ["group-sequential tests", "treatment selection"],
    "multiplicity.md": ["co-primary tests", "testing orders and graphs"],
    "designs.md": [
        *("predictive probability", "re-estimation"),
        *("platform trials", "calendar time", "stated confidence"),
    ],
    "personalized.md": ["personalized allocation"],
    "doses.md": ["dose curves"],
    "stages.md": ["stages"],
    "simulation.md": [
        "operating characteristics",
        "regret",
        "design priors",
        "piecewise hazards",
        "decision delay",
    ],
    "endpoints.md": [
        *("harm", "combined rules", "selection on another endpoint"),
        *("correlated endpoints", "progression and death"),
        "estimates of further endpoints",
    ],
    "early-outcomes.md": ["early outcomes", "expected success"],
    "analysis.md": [
        *(f"estimator {name}" for name in ESTIMATORS),
        "randomization test",
        "policy value",
        "covariate adjustment",
    ],
    "analysis-sets.md": ["analysis sets and adverse events"],
    "missing-data.md": ["multiple imputation"],
    "subgroups.md": ["subgroups"],
    "repeated-measures.md": ["mixed model for repeated measures"],
    "workbench.md": ["calibrate", "size", "compare", "stress", "exact"],
    "data.md": ["data files"],
    "ledger.md": ["ledger", "permuted blocks"],
    "reports.md": ["reports and bundles"],
}
