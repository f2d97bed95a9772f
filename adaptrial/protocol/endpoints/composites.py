"""A time to an event that includes another endpoint's event, as progression-free survival does."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def inclusions(protocol: "Protocol") -> Mapping[str, str]:
    """Each composite endpoint's component, by their names."""
    if not protocol.endpoints:  # as in a view, whose outcome may name an endpoint that it lacks
        return {}
    return {name: each.component for name, each in protocol.outcomes.items() if each.component}


def check(protocol: "Protocol") -> None:
    outcomes = protocol.outcomes
    for name, outcome in outcomes.items():
        if (component := outcome.component) is None:
            continue
        field = "outcome.includes" if name == PRIMARY_ENDPOINT else f"endpoints.{name}.includes"
        others = [n for n, each in outcomes.items() if n != name and type(each) is type(outcome)]
        if component not in others:
            hint = suggestion(component, others) if others else "Add it to [[endpoints]]."
            raise ProtocolError(field, f"must name another time to an event. {hint}")
        if outcome.better != (better := outcomes[component].better):
            raise ProtocolError(
                field,
                f'counts the event of {component}, for which better = "{better}", but here '
                f'better = "{outcome.better}". Give both the same, or remove this.',
            )
        if innermost := outcomes[component].component:
            problem = f"is not supported, as {component} includes {innermost} in turn. Remove one."
            raise ProtocolError(field, problem)
