"""The form of a protocol of which its fingerprint is taken."""

from typing import TYPE_CHECKING, Any

from adaptrial.decisions.criteria import Combined, Criterion
from adaptrial.decisions.rule import MarginRule
from adaptrial.protocol.storage import migration

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def canonical_form(protocol: "Protocol") -> dict[str, Any]:
    design = protocol.to_table()
    del design["scenarios"], design["data"], design["about"]
    design["outcome"].pop("prior", None)
    for each in (design["outcome"], *design.get("endpoints", ())):
        each.pop("label", None)
    for each in design.get("endpoints", ()):
        view = protocol.for_endpoint(each["name"])
        each.pop("prior", None)
        each["scale"] = view.scale
        each["priors"] = [prior.to_table() for prior in view.priors]
    for arm, prior in zip(design["arms"], protocol.priors, strict=True):
        arm["prior"] = prior.to_table()
    if "schedule" in design and not protocol.schedule.is_open_ended:
        design["schedule"]["max_participants"] = protocol.schedule.size
    design["analysis"]["scale"] = protocol.scale
    design["decisions"]["compare"] = "control" if protocol.against_control else "best"
    for name, criterion in protocol.decisions.stated.items():
        design["decisions"][name] = _criterion(protocol, criterion)
    return migration.with_stable_options(design)


def _criterion(protocol: "Protocol", criterion: Criterion) -> dict[str, Any]:
    if isinstance(criterion, Combined):
        return {criterion.key: [_criterion(protocol, part) for part in criterion.parts]}
    fields = criterion.to_table()
    if criterion.reads_posterior:
        fields["probability"] = protocol.thresholds(criterion)
        if isinstance(criterion, MarginRule):
            fields["scale"] = criterion.on
    return fields
