"""What tables call an endpoint."""

from collections.abc import Sequence

from adaptrial.base.prose import listing
from adaptrial.protocol.endpoints.visits import estimated_endpoints
from adaptrial.protocol.protocol import Protocol


def short_label(protocol: Protocol, endpoint: str) -> str:
    """For a table's cell."""
    return protocol.outcomes[endpoint].label or endpoint


def hypothesis_label(protocol: Protocol, endpoints: Sequence[str]) -> str:
    """Co-primary endpoints have one hypothesis."""
    labels = listing((short_label(protocol, name) for name in endpoints), most=100)
    return f"{labels} (joint)" if len(endpoints) > 1 else labels


def timed_label(protocol: Protocol, endpoint: str) -> str:
    """With its last visit, to tell it from the earlier ones."""
    label, visits = short_label(protocol, endpoint), protocol.outcomes[endpoint].visit_names
    return f"{label} at {visits[-1]}" if visits else label


def role_of(protocol: Protocol, endpoint: str) -> str:
    if endpoint not in estimated_endpoints(protocol):
        return "earlier visit"
    role = protocol.roles[endpoint]
    return "co-primary" if role == "primary" and len(protocol.primary_endpoints) > 1 else role


def title_of(protocol: Protocol, endpoint: str) -> str:
    """Its label and role."""
    return f"{timed_label(protocol, endpoint)} ({role_of(protocol, endpoint)})"
