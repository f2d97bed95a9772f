"""A scenario, checked against all of a protocol's endpoints."""

from typing import TYPE_CHECKING

from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import inside
from adaptrial.decisions import Superiority
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.scenarios import composite_truth
from adaptrial.protocol.scenarios.correlation import Copula
from adaptrial.protocol.scenarios.dropout import MonotoneDropout
from adaptrial.protocol.scenarios.scenario import Scenario

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def truths(protocol: "Protocol", scenario: Scenario) -> ByEndpoint[Truth]:
    scenario = visits.completed(protocol, scenario)
    found, further = ByEndpoint.of(protocol.truth(scenario)), protocol.further_views
    scenario.check_endpoints(list(further))
    for name, view in further.items():
        if view.outcome.follow_up.accrues and scenario.accrual is None:
            problem = f"is required, as {name} is a time to an event: accrual = 20."
            raise ProtocolError("accrual", problem)
        found[name] = inside(f"endpoints.{name}", truth_of, protocol, scenario, name)
    composite_truth.check_sources(protocol, scenario)
    composite_truth.check(protocol, scenario, found, Copula.of(protocol, scenario))
    MonotoneDropout.of(protocol, scenario)
    return found


def truth_of(protocol: "Protocol", scenario: Scenario, name: str) -> Truth:
    """One endpoint's, which is not checked against the others'."""
    if name == PRIMARY_ENDPOINT:
        return protocol.truth(scenario)
    model, size = protocol.for_endpoint(name).model, protocol.schedule.size
    own = scenario.for_endpoint(name)
    return own.resolve(model, protocol.covariates, protocol.categories, size)


def primary_truth(protocol: "Protocol", scenario: Scenario) -> Truth:
    for rule in protocol.decisions.parts(Superiority):
        if (name := rule.reads_endpoint) not in protocol.roles:
            continue  # which the checks report
        outcome, own = (
            protocol.for_endpoint(name).outcome,
            (scenario.endpoints or {}).get(name, scenario),
        )
        is_off_axis = rule.margin and rule.on != outcome.level_scale
        if own.prior and is_off_axis and not outcome.means_give_levels:
            field = "prior" if own is scenario else f"endpoints.{name}.prior"
            problem = "does not give the superiority margin's scale. Use the ratio there."
            raise ProtocolError(field, problem)
    return scenario.resolve(
        protocol.model, protocol.covariates, protocol.categories, protocol.schedule.size
    )
