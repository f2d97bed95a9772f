"""What tables call an endpoint."""

from adaptrial.protocol import Protocol


def short_label(protocol: Protocol, endpoint: str) -> str:
    """For a table's cell."""
    return protocol.outcomes[endpoint].label or endpoint


def title_of(protocol: Protocol, endpoint: str) -> str:
    """Its label and role."""
    role = protocol.roles[endpoint]
    if role == "primary" and len(protocol.primary_endpoints) > 1:
        role = "co-primary"
    return f"{short_label(protocol, endpoint)} ({role})"
