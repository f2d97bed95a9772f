"""What only a person can write about a trial."""

import unicodedata
from dataclasses import KW_ONLY
from typing import Annotated, Any

from pydantic import PlainValidator

from adaptrial.base.spec import Spec, refusal, spec

LONGEST = 20_000


def _text(value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str) or len(value) > LONGEST:
        raise refusal(f"text in quotes, of at most {LONGEST:,} characters", value)
    return unicodedata.normalize("NFC", value).strip() or None


Text = Annotated[str | None, PlainValidator(_text)]


@spec
class About(Spec):
    """Text for reports. It changes no number, and is outside the fingerprint.

    `treatment`, `population`, `variable` and `intercurrent_events` are the estimand's attributes;
    its summary measure follows from the analysis. `confidentiality` says who sees interim data.
    """

    _: KW_ONLY
    objective: Text = None
    rationale: Text = None
    treatment: Text = None
    population: Text = None
    variable: Text = None
    intercurrent_events: Text = None
    confidentiality: Text = None
    registration: Text = None
    documents: Text = None
    screening: Text = None
    deviations: Text = None
    limitations: Text = None
    generalizability: Text = None
