"""Many trials, and their operating characteristics."""

from adaptrial.simulation.approximation import ApproximationCheck, check_approximation
from adaptrial.simulation.result import Simulation
from adaptrial.simulation.runner import simulate

__all__ = ["ApproximationCheck", "Simulation", "check_approximation", "simulate"]
