"""The protocol: its parts, their cross-checks, its file format and its fingerprint."""

from adaptrial.protocol.about import About
from adaptrial.protocol.analysis import Analysis
from adaptrial.protocol.analysis_plan.imputation import Imputation
from adaptrial.protocol.analysis_plan.subgroups import Subgroup
from adaptrial.protocol.arm import Arm
from adaptrial.protocol.data_map import DataMap
from adaptrial.protocol.endpoints.endpoint import Endpoint
from adaptrial.protocol.endpoints.testing import EndpointTest
from adaptrial.protocol.protocol import Protocol
from adaptrial.protocol.scenarios.accrual import Accrual
from adaptrial.protocol.scenarios.scenario import Scenario
from adaptrial.protocol.scenarios.varying_truths import Change
from adaptrial.protocol.schedule import Schedule

__all__ = [
    "About",
    "Accrual",
    "Analysis",
    "Arm",
    "Change",
    "DataMap",
    "Endpoint",
    "EndpointTest",
    "Imputation",
    "Protocol",
    "Scenario",
    "Schedule",
    "Subgroup",
]
