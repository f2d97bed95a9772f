"""Which of a trial's files have adverse events, protocol deviations or screening counts."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, listing
from adaptrial.data.disposition.event_rows import TREATMENT, EventRows, read_rows
from adaptrial.data.disposition.event_table import INSTRUMENT, REQUIRED, SHARED_ROLES, event_table
from adaptrial.data.formats.common import Sheet, Wanted
from adaptrial.data.parsing.table import Source, Table, open_source
from adaptrial.protocol import Protocol
from adaptrial.protocol.data_options.event_maps import EVENT_COLUMNS, EventMap
from adaptrial.protocol.endpoints.columns import column_of

# A REDCap export has every instrument's rows in one file.
_OF_REDCAP = ("redcap_event_name", "event name", *INSTRUMENT)


def map_of(protocol: Protocol, kind: str) -> EventMap:
    return getattr(protocol.data, kind) or EventMap()


def maps_events(protocol: Protocol) -> bool:
    return any(getattr(protocol.data, kind) for kind in EVENT_COLUMNS)


def spellings(protocol: Protocol, kind: str) -> dict[str, list[str]]:
    """The names by which each column is sought, in order. An export has this package's own."""
    mapped = map_of(protocol, kind).columns or {}
    usual = {"participant": [protocol.column_names["participant"]]}
    return {
        role: [mapped[role]]
        if role in mapped
        else [*usual.get(role, ()), role, role.replace("_", " "), *standard]
        for role, standard in EVENT_COLUMNS[kind].items()
    }


def event_columns(protocol: Protocol) -> list[str]:
    """Every name that such a file's reader looks for."""
    own = (
        name for kind in REQUIRED for each in spellings(protocol, kind).values() for name in each
    )
    conditions = (name for kind in REQUIRED for name in map_of(protocol, kind).where or ())
    return [*own, *conditions, *_OF_REDCAP, TREATMENT]


def split_events(
    protocol: Protocol, sources: Sequence[Source]
) -> tuple[list[Source], list[EventRows]]:
    """The sources that tell of the participants themselves, and the events of the others."""
    others, found = list[Source](), list[EventRows]()
    for source in sources:
        kinds, is_shared = list[str](), False
        if opened := _opened(protocol, source):
            header = set(map(key, opened[1].frame.columns))
            is_shared = not header.isdisjoint(_OF_REDCAP)
            kinds = list(_kinds(protocol, header, is_shared))
            for kind in kinds:
                given, sought = map_of(protocol, kind), spellings(protocol, kind)
                table = event_table(kind, given, sought, *opened, is_shared=is_shared)
                found.append(read_rows(kind, table, given))
        if is_shared or not kinds:
            others.append(source)
    for kind in REQUIRED:
        if len(twice := [each.table.source for each in found if each.kind == kind]) > 1:
            what = kind.replace("_", " ")
            raise DataError(f"{twice[1]}: has {what}, as {twice[0]} does. Put them in one file.")
    return others, found


def event_notes(protocol: Protocol, files: Sequence[EventRows]) -> Iterator[str]:
    """On how they were read, and on those that the protocol expects in vain."""
    for rows in files:
        yield from rows.table.notes
    for kind, (telling, *_) in REQUIRED.items():
        if getattr(protocol.data, kind) and all(rows.kind != kind for rows in files):
            names = listing(map(repr, dict.fromkeys(spellings(protocol, kind)[telling])), "or")
            yield f"Nothing is read for [data.{kind}], as no such file has a column {names}."


def _opened(protocol: Protocol, source: Source) -> tuple[Table, Sheet] | None:
    """None if it cannot be read, which the reader of the participants will explain."""
    names, each = protocol.column_names, [spellings(protocol, kind) for kind in REQUIRED]
    telling = [n for own, roles in zip(each, REQUIRED.values(), strict=True) for n in own[roles[0]]]
    groups = [each[0]["participant"], telling, [names["arm"]], _outcome_columns(protocol)]
    every = [*event_columns(protocol), *_outcome_columns(protocol)]
    for sheet in dict.fromkeys([protocol.data.sheet, None]):
        with suppress(DataError):
            return open_source(source, Wanted(groups, every, sheet, protocol.data.encoding))
    return None


def _outcome_columns(protocol: Protocol) -> list[str]:
    each = protocol.outcomes.items()
    roles = (column_of(name, role) for name, family in each for role in family.columns)
    return [protocol.column_names[role] for role in roles]


def _kinds(protocol: Protocol, header: Collection[str], is_shared: bool) -> Iterator[str]:
    """Beside outcomes, a word such as "term" may mean something else, so more has to agree."""
    in_use = set(map(key, protocol.column_names.values()))
    has_outcomes = any(key(name) in header for name in _outcome_columns(protocol))
    names_participants = "participant" in _names_in(protocol, "deviations", header)
    for kind, (telling, *_) in REQUIRED.items():
        found = _names_in(protocol, kind, header)
        if telling not in found or found[telling] in in_use:
            # So that a file whose terms are under another name is refused, and not passed over.
            others = {found[role] for role in found.keys() - {"participant"}} - in_use
            mapped = found.keys() & (map_of(protocol, kind).columns or {}).keys()
            if is_shared:
                if {found[role] for role in mapped.difference(SHARED_ROLES)} - in_use:
                    yield kind
            elif kind == "adverse_events" and len(others) > 2 and not has_outcomes:
                yield kind
            continue
        is_named = telling in (map_of(protocol, kind).columns or ()) or found[telling] != telling
        if kind == "screening":
            is_evident = not has_outcomes and "reason" in found and not names_participants
        else:
            is_evident = not is_shared and (not has_outcomes or len(found) > 4)
        if is_named or is_evident:
            yield kind


def _names_in(protocol: Protocol, kind: str, header: Collection[str]) -> dict[str, str]:
    each = spellings(protocol, kind).items()
    found = {role: [key(name) for name in names if key(name) in header] for role, names in each}
    return {role: names[0] for role, names in found.items() if names}
