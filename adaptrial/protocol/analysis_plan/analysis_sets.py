"""The analysis sets that a protocol names, and their definitions in words (ICH E9, section 5.2)."""

from collections.abc import Iterator, Mapping
from typing import Any

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key, listing
from adaptrial.base.spec import FrozenMap, Name, inside, parse, refusal
from adaptrial.protocol.data_options.where import Conditions, read_where

INTENTION_TO_TREAT = "intention_to_treat"
MODIFIED = "modified_intention_to_treat"
PER_PROTOCOL = "per_protocol"
SAFETY = "safety"
MOST_SETS = 12

# Each standard set's title, and the participants whom it has by default.
STANDARD_SETS = {
    INTENTION_TO_TREAT: ("intention-to-treat", "everyone who was randomized"),
    MODIFIED: (
        "modified intention-to-treat",
        "those who were not randomized in error, and not recorded as untreated",
    ),
    PER_PROTOCOL: (
        "per-protocol",
        "those who were not randomized in error, have no major protocol deviation, and are not "
        "recorded as untreated or as having had another arm's treatment",
    ),
    SAFETY: ("safety", "those who are not recorded as untreated"),
}


def read_sets(value: Any) -> Mapping[str, Conditions] | None:
    if not isinstance(value, Mapping) or len(value) > MOST_SETS:
        example = '{ per_protocol = { PPROTFL = "Y" } }'
        raise refusal(f"a table of up to {MOST_SETS} sets, such as {example}", value)
    found = {parse(Name, str(k)): inside(str(k), read_where, v) for k, v in value.items()}
    for name, conditions in found.items():
        if (spelled := key(name).replace("-", "_").replace(" ", "_")) in STANDARD_SETS:
            if name != spelled:
                raise ProtocolError(name, f"is a standard set. Write it as {spelled}.")
        elif not conditions:
            problem = f"needs a condition on a column. Only {listing(STANDARD_SETS)} have defaults."
            raise ProtocolError(name, problem)
    return FrozenMap(found) or None


def title_of(name: str) -> str:
    return f"{STANDARD_SETS[name][0]} set" if name in STANDARD_SETS else f'set "{name}"'


def in_words(column: str, values: tuple[str, ...]) -> tuple[str, str]:
    """That a condition is met, and that it is not."""
    allowed = listing((value or "empty" for value in values), "or")
    return f"{column} is {allowed}", f"{column} is not {allowed}"


def definition(name: str, conditions: Conditions | None) -> str:
    """With no conditions, that of a standard set."""
    if conditions:
        met = listing(in_words(*each)[0] for each in conditions.items())
        members = f"those for whom {met}"
    else:
        members = STANDARD_SETS[name][1]
    how = ", by the treatment that they received" if name == SAFETY else ""
    return f"The {title_of(name)} has {members}{how}."


def describe(sets: Mapping[str, Conditions] | None) -> Iterator[str]:
    if sets:
        yield from (definition(*each) for each in sets.items())
        yield (
            "The final analysis is repeated in each set, as a supportive analysis. The primary "
            "analysis and the decision rules read everyone who was randomized."
        )
