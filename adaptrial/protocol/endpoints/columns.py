"""The columns of the further endpoints. Each has those of one outcome, under its own name."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key
from adaptrial.base.spec import inside
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol.data_map import check_names, outcome_roles

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def column_of(endpoint: str, role: str) -> str:
    """This package's name for one of an endpoint's columns, such as "bleeding" or "pfs_time"."""
    if endpoint == PRIMARY_ENDPOINT:
        return role
    return endpoint if role == "outcome" else f"{endpoint}_{role}"


def columns_of(endpoint: str, outcome: Outcome) -> dict[str, str]:
    """All that it may have, by their roles."""
    return {role: column_of(endpoint, role) for role in outcome_roles(outcome)}


def check_not_at_top(protocol: "Protocol") -> None:
    """`[data]` itself maps the primary endpoint's columns, and those that all endpoints share."""
    data = protocol.data
    by_column = data.missing if isinstance(data.missing, Mapping) else {}
    for name, view in protocol.further_views.items():
        for role, column in columns_of(name, view.outcome).items():
            for field, given in (("columns", data.columns or {}), ("missing", by_column)):
                if column in given and column not in protocol.covariates:
                    problem = (
                        "belongs to a further endpoint. Give it in that endpoint's table: "
                        f'[data.endpoints.{name}] {field} = {{ {role} = "..." }}.'
                    )
                    raise ProtocolError(f"data.{field}.{column}", problem)


def check_not_baseline(protocol: "Protocol") -> None:
    """No covariate, stratum or baseline column may be an endpoint, or be read from its columns.

    Under a name of its own, it may be read from their baseline records.
    """
    outcomes = {key(name): name for name in protocol.further_views}
    for name, view in protocol.views.items():
        mapped = view.data.columns or {}
        for role, column in columns_of(name, view.outcome).items():
            if name != PRIMARY_ENDPOINT:
                outcomes |= dict.fromkeys(map(key, (column, mapped.get(role, column))), name)
            elif role in mapped and role in ("outcome", "event", "censored", "time"):
                outcomes[key(mapped[role])] = name
    for field, names in _baseline_lists(protocol):
        for name in names or ():
            in_file = (protocol.data.columns or {}).get(name, name)
            if (endpoint := outcomes.get(key(in_file))) and not _is_at_baseline(protocol, name):
                problem = (
                    f"{in_file!r} belongs to {protocol.label_of(endpoint)}, which follows "
                    "randomization. List baseline columns only."
                )
                raise ProtocolError(field, problem)


def _is_at_baseline(protocol: "Protocol", name: str) -> bool:
    data = protocol.data
    own = (*protocol.covariates, *protocol.described, "enrolled")
    return bool(data.baseline_where) and name in own and name in (data.columns or ())


def _baseline_lists(protocol: "Protocol") -> Iterator[tuple[str, Sequence[str] | None]]:
    yield "outcome.covariates", protocol.outcome.covariates
    for endpoint in protocol.endpoints or ():
        yield f"endpoints.{endpoint.name}.covariates", endpoint.outcome.covariates
    yield "analysis.covariates", protocol.analysis.covariates
    yield "allocation.strata", protocol.allocation.strata
    yield "data.baseline", list(protocol.data.baseline or ())
    yield from protocol.analysis.baseline_lists.items()


def further_names(protocol: "Protocol", others: Mapping[str, str]) -> dict[str, str]:
    """The file's name for each. `others` has the same for every other column.

    Endpoints may share a column, as a score and its dichotomy do, if `[data]` says so.
    """
    maps, views = protocol.data.endpoints or {}, protocol.further_views
    inside("data", check_names, "endpoints", maps, list(views), "further endpoint")
    found: dict[str, str] = {}
    for name, view in views.items():
        if name in maps:
            inside(f"data.endpoints.{name}", maps[name].check, view.outcome)
        mapped = view.data.columns or {}
        if (date_role := view.outcome.follow_up.date_role) in map(key, protocol.covariates):
            problem = f"is not supported beside a covariate named {date_role!r}. Rename that."
            raise ProtocolError(f"endpoints.{name}", problem)
        for role, column in columns_of(name, view.outcome).items():
            _check_free(name, column, {**others, **found}, is_mapped=role in mapped)
            found[column] = mapped.get(role, column)
    of_primary = outcome_roles(protocol.outcome)
    shared = {
        key(name): role
        for role, name in others.items()
        if not (role in of_primary or _is_at_baseline(protocol, role))
    }
    for name, view in views.items():
        for role, column in columns_of(name, view.outcome).items():
            if other := shared.get(key(found[column])):
                problem = f"{found[column]!r} is the column of {other} too. Name another."
                raise ProtocolError(f"data.endpoints.{name}.columns.{role}", problem)
    return found


def _check_free(endpoint: str, column: str, taken: Mapping[str, str], *, is_mapped: bool) -> None:
    field = f"endpoints.{endpoint}.name"
    if key(column) in map(key, taken):
        problem = f"its column {column!r} has another meaning already. Rename the endpoint."
        raise ProtocolError(field, problem)
    other = next((role for role, name in taken.items() if key(name) == key(column)), None)
    if other and not is_mapped:
        problem = (
            f"its column {column!r} is read as {other} already. Rename the endpoint, or name its "
            f"own column in [data.endpoints.{endpoint}] columns."
        )
        raise ProtocolError(field, problem)
