"""Decision rules, and the order in which a look applies them."""

from adaptrial.decisions.combination import Combination
from adaptrial.decisions.criteria import AllOf, AnyOf
from adaptrial.decisions.multiplicity.graph import Graph
from adaptrial.decisions.reestimation import Resize
from adaptrial.decisions.rule_set import Decisions
from adaptrial.decisions.rules.best_arm import BestArm
from adaptrial.decisions.rules.equivalence import Equivalence
from adaptrial.decisions.rules.expected_success import ExpectedSuccess
from adaptrial.decisions.rules.futility import Futility
from adaptrial.decisions.rules.group_sequential import GroupSequential
from adaptrial.decisions.rules.harm import Harm
from adaptrial.decisions.rules.inferiority import Inferiority
from adaptrial.decisions.rules.predictive import Predictive
from adaptrial.decisions.rules.sequential_futility import BetaSpending, FutilityBound
from adaptrial.decisions.rules.superiority import Superiority
from adaptrial.decisions.rules.target import Target
from adaptrial.decisions.rules.worst import Worst
from adaptrial.decisions.treatment_selection import Select

__all__ = [
    "AllOf",
    "AnyOf",
    "BestArm",
    "BetaSpending",
    "Combination",
    "Decisions",
    "Equivalence",
    "ExpectedSuccess",
    "Futility",
    "FutilityBound",
    "Graph",
    "GroupSequential",
    "Harm",
    "Inferiority",
    "Predictive",
    "Resize",
    "Select",
    "Superiority",
    "Target",
    "Worst",
]
