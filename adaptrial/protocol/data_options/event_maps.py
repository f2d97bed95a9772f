"""How the files of adverse events, protocol deviations and screening counts are read."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Annotated, Any

from pydantic import PlainValidator

from adaptrial.base.disposition import SEVERITIES
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key, suggestion
from adaptrial.base.spec import Frozen, Name, Spec, from_table, spec
from adaptrial.protocol.data_options.where import Where

# Each kind of file's columns, with ADaM's and SDTM's names for them in order of preference.
EVENT_COLUMNS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "adverse_events": {
        "participant": ("USUBJID",),
        "term": ("AEDECOD", "AETERM"),
        "organ_class": ("AEBODSYS", "AESOC"),
        "severity": ("ATOXGR", "AETOXGR", "ASEV", "AESEV"),
        "serious": ("AESER",),
        "onset": ("ASTDT", "ASTDTM", "AESTDTC"),
    },
    "deviations": {
        "participant": ("USUBJID",),
        "deviation": ("DVDECOD", "DVTERM"),
        "major": (),
        "date": ("ASTDT", "DVSTDTC"),
    },
    "screening": {"reason": (), "excluded": (), "date": ()},
}


@spec
class EventMap(Spec):
    """How a file of adverse events, protocol deviations or screening counts is read.

    Parameters
    ----------
    columns : mapping of str to str, optional
        The file's name for each column, by this package's name, such as `{"term": "AETERM"}`.
    where : mapping, optional
        The value or values that some columns have in the rows to read, such as `{"TRTEMFL": "Y"}`.
    severities : mapping, optional
        For adverse events: the file's code or codes for "mild", "moderate", "severe",
        "life-threatening" and "fatal". Those words and the grades 1 to 5 need none.
    """

    _: KW_ONLY
    columns: Annotated[Mapping[Name, Name], Frozen] | None = None
    where: Where | None = None
    severities: Where | None = None

    def check(self, kind: str) -> None:
        if self.severities and kind != "adverse_events":
            raise ProtocolError("severities", "only adverse events have these. Remove this.")
        for field, valid in (("columns", EVENT_COLUMNS[kind]), ("severities", SEVERITIES)):
            for name in getattr(self, field) or ():
                if name not in valid:
                    raise ProtocolError(f"{field}.{name}", f"is unknown. {suggestion(name, valid)}")
        codes = [key(code) for own in (self.severities or {}).values() for code in own]
        if twice := [code for code in codes if codes.count(code) > 1]:
            raise ProtocolError("severities", f"{twice[0]!r} has two meanings. Give it one.")


def event_map(kind: str) -> PlainValidator:
    def read(value: Any) -> EventMap:
        found = from_table(EventMap, value)
        found.check(kind)
        return found

    return PlainValidator(read)
