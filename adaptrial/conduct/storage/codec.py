"""Typed records, to and from the JSON objects that a ledger stores.

A record is a named tuple or a dataclass. Its fields are stored in order and under their own names,
unless they are annotated with `Stored`. Decoding checks no value: `verify` does that, by computing
each entry again and comparing the two as JSON.

pydantic is not used, as building its schemas would add a tenth to `trial randomize`, and it cannot
store a record among the fields of another.
"""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import count, repeat
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin

JsonObject = dict[str, Any]
Record = TypeVar("Record")
_Convert = Callable[[Any], Any]


class Stored(NamedTuple):
    """How a field is stored."""

    key: str | None = None  # if it is not the field's name
    optional: bool = False  # left out if it is None
    only_with: str | None = None  # left out if this other field is None
    inline: bool = False  # a record whose fields are stored among those of its parent


OPTIONAL = Stored(optional=True)


def to_json(record: object) -> JsonObject:
    return _codec(type(record)).encode(record)


def from_json(record_type: type[Record], stored: JsonObject) -> Record:
    """Raises `KeyError` if a field is missing. A surplus key is ignored."""
    return _codec(record_type).decode(stored)


def to_columns(record_type: type[Record], records: Sequence[Record]) -> list[Any]:
    """Named tuples that have nothing inline, as a column for each field, which loads faster."""
    if not records:
        return []
    converters, columns = _codec(record_type).in_columns, zip(*records, strict=True)
    return [encode(column) for (encode, _), column in zip(converters, columns, strict=True)]


def from_columns(record_type: type[Record], stored: list[Any]) -> list[Record]:
    """Records may share the values that are equal, so none may be changed in place."""
    if not stored:
        return []
    converters = _codec(record_type).in_columns
    columns = [decode(column) for (_, decode), column in zip(converters, stored, strict=True)]
    make: Callable[..., Any] = tuple.__new__  # which runs no Python code
    return list(map(make, repeat(record_type), zip(*columns, strict=True)))


class _Codec:
    """For one type of record. Each field is sorted in advance by what has to be done with it."""

    def __init__(self, record_type: type) -> None:
        self.record_type = record_type
        hints = _hints(record_type)
        self.names, self.keys = list(hints), list[str]()
        self.required: set[str] = set()
        self.optional: list[tuple[str, int]] = []  # with the position of the field that decides
        self.nested: list[tuple[int, _Convert, _Convert]] = []
        self.in_columns: list[tuple[_Convert, _Convert]] = []  # for each field
        self.inline: list[tuple[int, _Codec]] = []
        for position, (name, hint) in enumerate(hints.items()):
            hint, stored = get_args(hint) if get_origin(hint) is Annotated else (hint, Stored())
            self.keys.append(key := stored.key or name)
            if stored.inline:
                self.inline.append((position, _codec(hint)))
                continue
            if stored.optional or stored.only_with:
                self.optional.append((key, self.names.index(stored.only_with or name)))
            else:
                self.required.add(key)
            if converters := _converters(hint):
                self.nested.append((position, *converters))
            self.in_columns.append(_column_converters(hint))

    def encode(self, record: object) -> JsonObject:
        values = record if isinstance(record, tuple) else [getattr(record, n) for n in self.names]
        stored = dict(zip(self.keys, values, strict=True))
        for position, encode, _ in self.nested:
            if values[position] is not None:
                stored[self.keys[position]] = encode(values[position])
        for key, position in self.optional:
            if values[position] is None:
                del stored[key]
        for position, codec in self.inline:
            stored = _spliced(stored, self.keys[position], codec.encode(values[position]))
        return stored

    def decode(self, stored: JsonObject) -> Any:
        if not isinstance(stored, dict):
            raise TypeError(f"{self.record_type.__name__} is stored as an object")
        if not stored.keys() >= self.required:
            raise KeyError(min(self.required - stored.keys()))
        values = list(map(stored.get, self.keys))
        for position, _, decode in self.nested:
            if values[position] is not None:
                values[position] = decode(values[position])
        for position, codec in self.inline:
            values[position] = codec.decode(stored)
        return self.record_type(*values)


_codec: Callable[[type], _Codec] = cache(_Codec)


def _spliced(stored: JsonObject, key: str, fields: JsonObject) -> JsonObject:
    """With these fields in the place of that key."""
    items, position = list(stored.items()), list(stored).index(key)
    return dict([*items[:position], *fields.items(), *items[position + 1 :]])


def _hints(record_type: type) -> dict[str, Any]:
    if dataclasses.is_dataclass(record_type):
        return {field.name: field.type for field in dataclasses.fields(record_type)}
    return record_type.__annotations__


def _converters(hint: Any) -> tuple[_Convert, _Convert] | None:
    """To JSON and back, for a record, or a list or dict of them. Other types are JSON already."""
    origin, members = get_origin(hint), [each for each in get_args(hint) if each is not NoneType]
    if origin in (Union, UnionType):
        return _converters(members[0]) if len(members) == 1 else None
    if origin in (list, dict) and (inner := _converters(members[-1])):
        for_each = _for_each_item if origin is list else _for_each_value
        return for_each(inner[0]), for_each(inner[1])
    if hasattr(hint, "_fields") or dataclasses.is_dataclass(hint):
        return _codec(hint).encode, _codec(hint).decode
    return None


def _column_converters(hint: Any) -> tuple[_Convert, _Convert]:
    """A column of optional named tuples is stored as columns too."""
    if (converters := _converters(hint)) is None:
        return _packed, _unpacked
    own = get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else None
    if own is not None and hasattr(own, "_fields") and not _codec(own).inline:
        return partial(_nested, own), partial(_unnested, own)
    encode, decode = (_for_each_item(_unless_none(each)) for each in converters)
    return lambda column: _packed(encode(column)), lambda stored: decode(_unpacked(stored))


def _nested(record_type: type, column: Sequence[Any]) -> list[Any]:
    present = [each for each in column if each is not None]
    return [_packed([each is not None for each in column]), to_columns(record_type, present)]


def _unnested(record_type: type, stored: list[Any]) -> list[Any]:
    records: Iterator[Any] = iter(from_columns(record_type, stored[1]))
    return [next(records) if is_present else None for is_present in _unpacked(stored[0])]


def _packed(column: Sequence[Any]) -> Any:
    """If values recur, each is stored once. They are compared as text, in which 1 is not 1.0."""
    if all(each is column[0] for each in column):
        return {"value": column[0], "size": len(column)}
    values = json.loads(json.dumps(column))  # as a reader of the entries would have them
    distinct = dict(zip(texts := list(map(repr, values)), values, strict=True))
    if len(distinct) == 1:
        return {"value": values[0], "size": len(values)}
    if 2 * len(distinct) > len(values):
        return values
    codes = dict(zip(distinct, count()))
    return {"values": list(distinct.values()), "codes": [codes[text] for text in texts]}


def _unpacked(stored: Any) -> list[Any]:
    if isinstance(stored, list):
        return stored
    if "codes" in stored:
        return list(map(stored["values"].__getitem__, stored["codes"]))
    return [stored["value"]] * stored["size"]


def _unless_none(convert: _Convert) -> _Convert:
    return lambda item: None if item is None else convert(item)


def _for_each_item(convert: _Convert) -> _Convert:
    return lambda items: [convert(item) for item in items]


def _for_each_value(convert: _Convert) -> _Convert:
    return lambda mapping: {key: convert(value) for key, value in mapping.items()}
