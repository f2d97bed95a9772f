"""Interim and final analyses of one trial."""

from adaptrial.analysis.coded.result import CodedInterim
from adaptrial.analysis.endpoint_analysis import EndpointAnalysis
from adaptrial.analysis.final_result import FinalAnalysis
from adaptrial.analysis.imputation.result import MultipleImputation
from adaptrial.analysis.interim_result import Interim
from adaptrial.analysis.progress import Progress
from adaptrial.analysis.sensitivity.priors import Sensitivity
from adaptrial.analysis.subgroups.result import SubgroupAnalysis
from adaptrial.analysis.summaries.decision_plan import DecisionPlan
from adaptrial.analysis.summaries.descriptive import ParticipantSummary
from adaptrial.analysis.summaries.trial_history import TrialConduct
from adaptrial.analysis.survival.result import SurvivalSummary

__all__ = [
    "CodedInterim",
    "DecisionPlan",
    "EndpointAnalysis",
    "FinalAnalysis",
    "Interim",
    "MultipleImputation",
    "ParticipantSummary",
    "Progress",
    "Sensitivity",
    "SubgroupAnalysis",
    "SurvivalSummary",
    "TrialConduct",
]
