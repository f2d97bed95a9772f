"""Allocation rules, which turn the data into weights, and the limits that those must obey."""

from adaptrial.allocation.biased_coin import Neyman, Rsihr
from adaptrial.allocation.custom import Custom
from adaptrial.allocation.epsilon_greedy import EpsilonGreedy
from adaptrial.allocation.exp3 import Exp3
from adaptrial.allocation.expected_improvement import ExpectedImprovement
from adaptrial.allocation.exploration import Exploration
from adaptrial.allocation.fixed import Fixed
from adaptrial.allocation.ids import InformationDirected
from adaptrial.allocation.information import Information
from adaptrial.allocation.kl_ucb import KlUcb
from adaptrial.allocation.play_the_winner import PlayTheWinner
from adaptrial.allocation.rule import AllocationRule
from adaptrial.allocation.situation import Situation
from adaptrial.allocation.thompson import Thompson
from adaptrial.allocation.top_two import TopTwo
from adaptrial.allocation.ucb import Ucb

RULES = (
    Fixed,
    Thompson,
    TopTwo,
    Exploration,
    Information,
    EpsilonGreedy,
    Ucb,
    KlUcb,
    Exp3,
    InformationDirected,
    ExpectedImprovement,
    PlayTheWinner,
    Neyman,
    Rsihr,
    Custom,
)

__all__ = [
    "AllocationRule",
    "Custom",
    "EpsilonGreedy",
    "Exp3",
    "ExpectedImprovement",
    "Exploration",
    "Fixed",
    "Information",
    "InformationDirected",
    "KlUcb",
    "Neyman",
    "PlayTheWinner",
    "Rsihr",
    "Situation",
    "Thompson",
    "TopTwo",
    "Ucb",
]
