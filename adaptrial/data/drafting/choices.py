"""What the user states, because the files cannot show it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

from pydantic import PlainValidator

from adaptrial.base.spec import Choices, Name, Spec, one_of, parse, spec
from adaptrial.models import OUTCOMES
from adaptrial.models.outcome.settings import Unit
from adaptrial.protocol.data_options.where import read_codes

FAMILIES = Choices(lambda: [family.tag[1] for family in OUTCOMES if family.tag])


def _code(value: Any) -> str:
    return parse(Name, read_codes([value])[0])


def _control(value: Any) -> str | bool:
    return False if value is False else _code(value)


Code = Annotated[str, PlainValidator(_code)]
Codes = Annotated[Sequence[str], PlainValidator(lambda v: () if v in ((), []) else read_codes(v))]


@spec
class DraftOptions(Spec):
    """The options of `draft_protocol`, which describes them."""

    _: KW_ONLY
    participant: Name | None = None
    arm: Name | None = None
    control: Annotated[str | bool, PlainValidator(_control)] | None = None
    outcome: Name | None = None
    parameter: Code | None = None
    visits: Codes | None = None
    type: Annotated[str, FAMILIES.validator] | None = None
    better: Name | None = None
    event: Code | None = None
    missing: Codes | None = None
    time: Name | None = None
    unit: Annotated[Unit, one_of(Unit)] | None = None
    covariates: Codes | None = None
    sheet: Name | None = None
    encoding: Name | None = None
