"""Decision rules, and the order in which a look applies them."""

from adaptrial.decisions.best_arm import BestArm
from adaptrial.decisions.equivalence import Equivalence
from adaptrial.decisions.futility import Futility
from adaptrial.decisions.inferiority import Inferiority
from adaptrial.decisions.plan import Decisions
from adaptrial.decisions.predictive import Predictive
from adaptrial.decisions.resize import Resize
from adaptrial.decisions.sequential import GroupSequential
from adaptrial.decisions.superiority import Superiority
from adaptrial.decisions.target import Target
from adaptrial.decisions.worst import Worst

__all__ = [
    "BestArm",
    "Decisions",
    "Equivalence",
    "Futility",
    "GroupSequential",
    "Inferiority",
    "Predictive",
    "Resize",
    "Superiority",
    "Target",
    "Worst",
]
