"""The columns that a protocol's data may have."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from adaptrial.base.disposition import DISPOSITION_COLUMNS, Disposition
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key
from adaptrial.base.spec import FrozenMap, inside
from adaptrial.models.outcome.coding import YES_OR_NO
from adaptrial.models.terms import PeriodEffects
from adaptrial.protocol.data_map import COUNT_ROLES, propensity_column, roles
from adaptrial.protocol.endpoints import columns as endpoint_columns
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.marks import check_marks

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def names_in_files(protocol: "Protocol") -> Mapping[str, str]:
    outcome, data, covariates = protocol.outcome, protocol.data, protocol.covariates
    taken = list(roles(outcome))
    if protocol.model.term(PeriodEffects):
        taken.append("period")
    if reserved := [name for name in covariates if name.casefold() in taken]:
        problem = f"{reserved[0]!r} has a meaning of its own. List baseline columns only."
        table = "outcome" if reserved[0] in (outcome.covariates or ()) else "analysis"
        raise ProtocolError(f"{table}.covariates", problem)
    mapped = {key(name) for role, name in (data.columns or {}).items() if role in taken}
    if twice := [name for name in data.baseline or () if key(name) in mapped]:
        raise ProtocolError("data.baseline", f"{twice[0]!r} is no baseline column. Remove it.")
    _check_analysis_columns(protocol, {*map(key, taken), *mapped})
    _check_spelled_as_covariates(protocol)
    _check_blanks(protocol)
    others = [*covariates, *protocol.described]
    structure = protocol.model.structure
    if later := [*_later_columns(protocol), *structure.later_propensity_columns]:
        logs = map(propensity_column, protocol.arm_names)
        every = [key(name) for name in (*taken, *COUNT_ROLES, *logs, *others, *later)]
        if twice := [name for name in later if every.count(key(name)) > 1]:
            problem = f"{twice[0]!r} names another column too. Give each state a column of its own."
            raise ProtocolError("stages", problem)
        others += later
    others += visits.own_columns(protocol, [*taken, *others])
    others += inside("analysis.sets", _set_columns, protocol, {*map(key, taken), *mapped})
    endpoint_columns.check_not_at_top(protocol)
    endpoint_columns.check_not_baseline(protocol)
    names = inside("data", data.column_names, outcome, protocol.arm_names, others)
    names |= endpoint_columns.further_names(protocol, names)
    in_use = set(map(key, (*names, *names.values())))
    inside("data.disposition", check_marks, data.disposition or {}, in_use)
    return FrozenMap(names | {role: role for role in DISPOSITION_COLUMNS if role not in in_use})


def disposition_columns(protocol: "Protocol") -> list[str]:
    """Those whose names the protocol has not given to an endpoint or a column of the user's."""
    taken = {*map(key, (*protocol.endpoint_names, *protocol.analysis.set_columns))}
    return [
        role
        for role in DISPOSITION_COLUMNS
        if role in protocol.column_names and role not in taken and not is_covariate(protocol, role)
    ]


def _check_spelled_as_covariates(protocol: "Protocol") -> None:
    """Or the allowed values would be those of another column."""
    covariates = {key(name): name for name in protocol.covariates}
    for name in protocol.data.allowed_values:
        if (spelled := covariates.get(key(name), name)) != name:
            problem = f"{name!r} is spelled {spelled!r} elsewhere. Write that."
            raise ProtocolError("data.baseline", problem)


def _check_blanks(protocol: "Protocol") -> None:
    """Once it is read, a missing code cannot be told from an empty cell."""
    missing = protocol.data.missing_codes(protocol.outcome)
    for factor in protocol.analysis.subgroups or ():
        if factor.blank and any(missing.get(factor.column, ())):
            problem = (
                f"the level {factor.blank!r} would take in the missing codes of {factor.column}. "
                "Remove those from [data] missing, which makes them levels of their own."
            )
            raise ProtocolError("analysis.subgroups", problem)


def _check_analysis_columns(protocol: "Protocol", taken: set[str]) -> None:
    others = {key(name): name for name in (*protocol.covariates, *(protocol.data.baseline or ()))}
    taken = taken | {"withdrawn", *map(key, _later_columns(protocol))}
    for field, names in protocol.analysis.baseline_lists.items():
        for name in names:
            if key(name) in taken or name.startswith("propensity_"):
                raise ProtocolError(field, f"{name!r} is no baseline column. Remove it.")
            if (spelled := others.setdefault(key(name), name)) != name:
                problem = f"{name!r} is spelled {spelled!r} elsewhere. Write that."
                raise ProtocolError(field, problem)


def _set_columns(protocol: "Protocol", taken: set[str]) -> list[str]:
    """Those that are no baseline columns as well."""
    baseline = (*protocol.covariates, *protocol.described)
    spellings = {key(name): name for name in baseline}
    reserved = *COUNT_ROLES, *Disposition._fields, "withdrawn", *_later_columns(protocol)
    reserved += *protocol.outcome.follow_up.optional_roles, *visits.own_columns(protocol)
    taken = {*taken, *map(key, reserved)} - spellings.keys()
    for name in protocol.analysis.set_columns:
        if key(name) in taken or name.startswith("propensity_"):
            raise ProtocolError("", f"{name!r} has a meaning of its own. Use a column of flags.")
        if (spelled := spellings.setdefault(key(name), name)) != name:
            raise ProtocolError("", f"{name!r} is spelled {spelled!r} elsewhere. Write that.")
    return [name for name in protocol.analysis.set_columns if name not in baseline]


def how_to_map(protocol: "Protocol", column: str) -> str:
    """The lines of a protocol that give the file's name for a column."""
    for name, view in protocol.further_views.items():
        for role, own in endpoint_columns.columns_of(name, view.outcome).items():
            if own == column:
                return f'[data.endpoints.{name}] columns = {{ {role} = "..." }}'
    return f'[data] columns = {{ {column} = "..." }}'


def is_covariate(protocol: "Protocol", name: str) -> bool:
    """Or another of the user's own columns, which may be named `withdrawn` or `ended`."""
    own = (*protocol.covariates, *protocol.described, *_later_columns(protocol))
    return name in map(key, own)


def endpoint_roles(protocol: "Protocol", endpoint: str) -> list[str]:
    """Its columns, and those of its earlier visits."""
    outcome = protocol.outcomes[endpoint]
    names = (endpoint, *visits.visit_endpoints(endpoint, outcome))
    each = (endpoint_columns.columns_of(name, protocol.outcomes[name]) for name in names)
    found = [role for own in each for role in own.values()]
    found += visits.visit_columns(endpoint, outcome)[-1:]
    return [role for role in dict.fromkeys(found) if role in protocol.column_names]


def baseline_roles(protocol: "Protocol") -> list[str]:
    """The columns that `[data] baseline_where` serves."""
    return ["enrolled", *protocol.covariates, *protocol.described]


def kept_for_allocation(protocol: "Protocol") -> list[str]:
    """The baseline values on which assignments depended. Everyone's analysis rests on them."""
    return [*(protocol.allocation.strata or ()), *protocol.model.structure.allocation_covariates]


def owners_of(protocol: "Protocol", covariate: str) -> list[str]:
    """The endpoints from whose parameter it is read, if it is a column such as ADaM's BASE.

    Under a name of its own, it is that of the first endpoint to adjust for it.
    """
    names = visits.estimated_endpoints(protocol)
    found = [name for name in names if covariate in protocol.for_endpoint(name).adjustment.names]
    return found if key(protocol.column_names[covariate]) == key(covariate) else found[:1]


def _later_columns(protocol: "Protocol") -> list[str]:
    return [variable.name for variable in protocol.model.structure.later_variables]


def mapped_codes(protocol: "Protocol", role: str) -> Mapping[str, tuple[str, ...]]:
    """The file's codes for each of the protocol's names, in one column."""
    maps = {"arm": protocol.data.arms, protocol.outcome.columns[0]: protocol.data.outcomes}
    return maps.get(role) or {}


def known_codes(protocol: "Protocol", role: str) -> list[str]:
    """The words that have a meaning in one column."""
    outcome = protocol.outcome
    mapped = [code for codes in mapped_codes(protocol, role).values() for code in codes]
    if role == "arm":
        return [*protocol.arm_names, *mapped]
    if role == outcome.columns[0]:
        return mapped or [*outcome.words, *map(str, outcome.labels.values())]
    for variable in protocol.model.structure.later_variables:
        if variable.name == role:
            return list(variable.levels or ())
    if is_covariate(protocol, key(role)):
        return list(protocol.categories.get(role) or protocol.data.categories_of(role))
    return list(YES_OR_NO) if role in ("censored", "withdrawn") else []
