"""A look or an analysis, together with the checks of its model."""

from dataclasses import dataclass
from typing import Any

from adaptrial.analysis import Interim
from adaptrial.analysis.predictive_probability import predictive_table
from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.sensitivity.model_checks import checks_table
from adaptrial.base.display import Result, as_json
from adaptrial.base.document import Printed
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT


@dataclass(frozen=True, repr=False, eq=False)
class Checked(Result):
    printed: list[Printed]
    fields: dict[str, Any]

    def elements(self) -> list[Printed]:
        return self.printed

    def to_dict(self) -> dict[str, Any]:
        return as_json(self.fields)


def with_checks(result: TrialResult, effect: float | None, endpoint: str | None = None) -> Checked:
    """The checks are of one endpoint's model: by default, the primary one's."""
    name = endpoint or PRIMARY_ENDPOINT
    checks, printed = result.predictive_checks(endpoint=name), result.elements()
    fields = {**result.to_dict(), "predictive_checks": checks.to_dict("records")}
    fields["predictive"] = fields["sensitivity"] = None
    if isinstance(result, Interim) and result.has_predictive:
        predictive = result.predictive()
        printed.append(predictive_table(predictive))
        fields["predictive"] = predictive.to_dict("records")
        printed += filter(None, [result.why_no_p_superior])
    if result.protocol.endpoints:
        printed.append(f"These checks are of the model of {result.protocol.label_of(name)}.")
        fields["checked_endpoint"] = name
    printed += checks_table(checks)
    if reason := result.why_no_sensitivity_for(name):
        printed.append(f"No other priors are tried, as {reason}")
    else:
        sensitivity = result.sensitivity(effect, endpoint=name)
        printed += sensitivity.elements()
        fields["sensitivity"] = sensitivity.to_dict()
    return Checked(printed, fields)
