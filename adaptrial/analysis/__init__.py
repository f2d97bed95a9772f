"""Interim and final analyses of one trial."""

from adaptrial.analysis.final import FinalAnalysis, analyze
from adaptrial.analysis.interim import Interim, interim
from adaptrial.analysis.sensitivity import Sensitivity

__all__ = ["FinalAnalysis", "Interim", "Sensitivity", "analyze", "interim"]
