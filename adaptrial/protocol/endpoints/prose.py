"""A protocol's endpoints in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from adaptrial.base.prose import counted, listing
from adaptrial.decisions import Superiority
from adaptrial.decisions.criteria import needs
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.scales import in_words
from adaptrial.protocol import model_prose
from adaptrial.protocol.endpoints import composites, visits
from adaptrial.protocol.endpoints.endpoint import Endpoint

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

_ROLES = {
    "primary": "A co-primary",
    "secondary": "A secondary",
    "safety": "A safety",
    "early": "An early",
}


def describe(protocol: "Protocol") -> Iterator[str]:
    """Each with its model, beginning with the primary one."""
    further = visits.declared(protocol.endpoints) or ()
    if further:
        yield f"There are {counted(len(further) + 1, 'endpoint')}."
    if protocol.outcome.label:
        yield f"The primary endpoint is {protocol.outcome.label}."
    elif further:
        yield "The first is the primary endpoint."
    yield from model_prose.describe(protocol.model, bool(protocol.outcome.label or further))
    yield from _included(protocol, PRIMARY_ENDPOINT)
    yield from _visits(protocol, PRIMARY_ENDPOINT)
    for endpoint in further:
        yield from _describe_further(protocol, endpoint)
        yield from _included(protocol, endpoint.name)
        yield from _visits(protocol, endpoint.name)


def _included(protocol: "Protocol", endpoint: str) -> Iterator[str]:
    if component := composites.inclusions(protocol).get(endpoint):
        yield f"An event of {protocol.label_of(component)} is also one of this."


def _visits(protocol: "Protocol", endpoint: str) -> Iterator[str]:
    outcome = protocol.outcomes[endpoint]
    names = zip(outcome.visit_names, visits.visit_endpoints(endpoint, outcome), strict=False)
    if earlier := [f"{visit}{_which_is(protocol.for_endpoint(name))}" for visit, name in names]:
        yield f"It is the value at {outcome.visit_names[-1]}. Earlier visits: {'; '.join(earlier)}."


def _describe_further(protocol: "Protocol", endpoint: Endpoint) -> Iterator[str]:
    view, label = protocol.for_endpoint(endpoint.name), protocol.label_of(endpoint.name)
    named = label if label == endpoint.name else f"{label} ({endpoint.name})"
    yield f"{_ROLES[endpoint.role]} endpoint is {named}{_which_is(view)}."
    yield from model_prose.describe(view.model, is_named=True)
    yield f"Its contrasts are given as the {in_words(view.scale)}."


def _which_is(view: "Protocol") -> str:
    return f", which is {wait}" if (wait := describe_wait(view)) else ""


def describe_wait(view: "Protocol") -> str | None:
    return view.outcome.follow_up.describe_wait(view.schedule, view.outcome.unit)


def describe_allocation(protocol: "Protocol") -> Iterator[str]:
    if not (protocol.endpoints and protocol.allocation.adaptive):
        return
    yield f"It reads {protocol.label_of(protocol.allocation_endpoint)}, as far as that is known."
    if protocol.allocation.update_every and protocol.allocation_endpoint != PRIMARY_ENDPOINT:
        unit = protocol.outcomes[protocol.allocation_endpoint].follow_up.unit
        yield f"The updates count that endpoint's {unit}."


def notes(protocol: "Protocol") -> Iterator[str]:
    for name, view in protocol.further_views.items():
        yield from (f"For {protocol.label_of(name)}: {note}" for note in view.outcome.notes())
    read = protocol.decisions.read_by_any
    unread = [
        name for name, role in protocol.roles.items() if role == "safety" and name not in read
    ]
    if unread and len(protocol.schedule.looks) > 1:
        yield (
            f"No rule reads {listing(map(protocol.label_of, unread), 'or')}, so no arm is closed "
            "for it, in a simulation either. To have that, add a harm rule."
        )
    yield from _notes_on_superiority(protocol)


def _notes_on_superiority(protocol: "Protocol") -> Iterator[str]:
    claim = protocol.decisions.criterion(Superiority)
    if claim is None or needs(claim, PRIMARY_ENDPOINT):
        return
    if protocol.decisions.rule(Superiority):
        yield (
            "An arm can be superior on either of several endpoints, and each adds to the type I "
            "error. Raise the thresholds to allow for that."
        )
    else:
        yield "Superiority is not decided on the primary endpoint, which the analysis leads with."
