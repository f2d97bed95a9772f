"""Which early endpoints inform which posteriors, and how a protocol says so."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from adaptrial.base.prose import listing
from adaptrial.models.early.evidence import FEWEST_COMPLETERS
from adaptrial.protocol import features
from adaptrial.protocol.endpoints.endpoint import Endpoint
from adaptrial.protocol.endpoints.visits import Visit
from adaptrial.protocol.incompatibilities import obstacle_to

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def informing(protocol: "Protocol") -> Mapping[str, Sequence[Endpoint]]:
    """The early endpoints that inform each posterior, in time order."""
    found = dict[str, list[Endpoint]]()
    for each in sorted(protocol.endpoints or (), key=lambda each: _wait(protocol, each.name)):
        if each.final and (not isinstance(each, Visit) or _takes_visits(protocol, each.final)):
            found.setdefault(each.final, []).append(each)
    return found


def _takes_visits(protocol: "Protocol", name: str) -> bool:
    """Visits are declared for the mixed model, so what would refuse an early endpoint does not."""
    view = protocol.for_endpoint(name)
    if not view.outcome.supports("early_outcomes") or view.outcome.pymc_model:
        return False
    return not (features.has_period_effects(view) or obstacle_to(features.EARLY_OUTCOMES, protocol))


def _wait(protocol: "Protocol", name: str) -> float:
    return protocol.for_endpoint(name).schedule.wait


def labels(protocol: "Protocol", early: Sequence[Endpoint]) -> str:
    return listing((protocol.label_of(each.name) for each in early), most=100)


def describe(protocol: "Protocol") -> Iterator[str]:
    for name, early in informing(protocol).items():
        yield (
            f"While {protocol.label_of(name)} is pending for a participant, its posterior uses "
            f"their {labels(protocol, early)}, once {FEWEST_COMPLETERS} or more on their arm have "
            "both outcomes."
        )
        if shared := [each for each in early if each.link == "shared"]:
            yield (
                f"All arms share the link from {labels(protocol, shared)}, so a benefit on that "
                "alone can raise the type I error."
            )
        else:
            yield "The link is learned within each arm."
    for each in protocol.endpoints or ():
        if each.final and each.final not in informing(protocol):
            yield f"The posterior of {protocol.label_of(each.final)} reads the last visit alone."
            return


def notes(protocol: "Protocol") -> Iterator[str]:
    for name, early in informing(protocol).items():
        stated = (each for each in early if not isinstance(each, Visit))
        if late := [each for each in stated if _wait(protocol, each.name) >= _wait(protocol, name)]:
            yield (
                f"As planned, {labels(protocol, late)} is known no sooner than "
                f"{protocol.label_of(name)}, so it informs only the outcomes that are lost. Give "
                "it a shorter delay or lag."
            )
