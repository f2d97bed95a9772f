"""What ADaM's and REDCap's own names mean. Each name is as `key` gives it."""

import re
from collections.abc import Collection

from adaptrial.base.prose import key
from adaptrial.protocol import Protocol
from adaptrial.protocol.data_options.where import Conditions

PARAMETER, DERIVATION = "paramcd", "dtype"
EVENT, INSTRUMENT, INSTANCE = (
    "redcap_event_name",
    "redcap_repeat_instrument",
    "redcap_repeat_instance",
)
IN_LABEL_EXPORTS = {
    "event name": EVENT,
    "repeat instrument": INSTRUMENT,
    "repeat instance": INSTANCE,
}
IDENTIFIERS = ("usubjid", "record_id", "record id")  # which need no mapping

NOT_RANDOMIZED = ("Screen Failure", "SCRNFAIL", "Not Assigned", "NOTASSGN")  # in place of an arm
SCREENING_MARKS: Conditions = {
    **dict.fromkeys(("arm", "armcd", "armnrs"), NOT_RANDOMIZED),
    **dict.fromkeys(("randfl", "ittfl"), ("N",)),
}
TREATED = "saffl"

# Those that may tell a participant's records apart, in the order in which to propose them.
RECORD_KEYS = (
    *(PARAMETER, "param", "avisit", "avisitn", "atpt", "basetype", DERIVATION),
    *(f"anl{number:02}fl" for number in range(1, 100)),
    *("visit", EVENT, INSTRUMENT, INSTANCE),
)
_OF_A_PARAMETER = re.compile(r"param(?:cd|n|typ)?|parcat\d+n?|basetype|atptn?")
_OF_A_RECORD = re.compile(
    r"aval(?:c|cat\d+)?|base(?:c|cat\d+)?|p?chg(?:cat\d+)?|r2base|crit\d+(?:fl|fn)?|cnsr|evntdesc"
    r"|a(?:st|en)?d(?:t|tm|y)|startdtm?|visit(?:num)?|aperiodc?|aphase|anl\d\dfn"
    r"|(?:abl|ontrt|lvot|ittr|safr|fasr|pprotr|complr|ittp|safp|fasp|pprotp)f[ln]|.+_complete"
)
_ARM_OF_EVENT = re.compile(r"_arm_\d+[a-z]?$| \(arm \d+: .*\)$", re.IGNORECASE)


def is_of_parameter(name: str) -> bool:
    return bool(_OF_A_PARAMETER.fullmatch(key(name)))


def is_of_record(name: str) -> bool:
    """Whether its values belong to a parameter, a visit or a form, and not to the participant."""
    name = IN_LABEL_EXPORTS.get(key(name), key(name))
    return name in RECORD_KEYS or is_of_parameter(name) or bool(_OF_A_RECORD.fullmatch(name))


def is_event(name: str) -> bool:
    return IN_LABEL_EXPORTS.get(key(name), key(name)) == EVENT


def is_redcap(header: Collection[str]) -> bool:
    if EVENT in header or INSTRUMENT in header:
        return True
    if "record_id" in header:
        return any(map(is_form_status, header))
    marks = ("record id", "complete?", *IN_LABEL_EXPORTS)
    return sum(name in header for name in marks) > 1


def is_form_status(name: str) -> bool:
    return name.endswith("_complete") or name == "complete?"


def is_checkbox(name: str) -> bool:
    return "___" in name or "(choice=" in name


def without_arm(event: str) -> str:
    """REDCap's arms each have their own copy of an event.

    >>> without_arm("day_28_arm_2"), without_arm("Day 28 (Arm 2: Drug)")
    ('day_28', 'Day 28')
    """
    return _ARM_OF_EVENT.sub("", event)


def event_identity(event: str) -> str:
    """The same in a raw export and in one of labels."""
    return re.sub(r"[\W_]+", "", key(without_arm(event)))


def every_where(protocol: Protocol) -> list[Conditions]:
    given = [protocol.data.baseline_where, *(view.data.where for view in protocol.views.values())]
    return [where for where in given if where]


def steering_columns(protocol: Protocol) -> list[str]:
    """Those that decide which rows are read."""
    named = (key(name) for where in every_where(protocol) for name in where)
    return [*named, *IDENTIFIERS, *RECORD_KEYS, *IN_LABEL_EXPORTS, *SCREENING_MARKS, "aval"]
