"""REDCap's own arms, which an export gives only within the names of its events."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from adaptrial.base.prose import key
from adaptrial.data.formats.common import Sheet, Wanted
from adaptrial.data.joining import standards

ARM = "redcap_arm"
_ARM = re.compile(r"_arm_(\d+)[a-z]?$| \(arm (\d+): (.*)\)$", re.IGNORECASE)
_BEFORE_RANDOMIZATION = re.compile(r"screen|consent|eligib")


def with_arms(sheet: Sheet, wanted: Wanted) -> Sheet:
    """With the column `ARM`, such as "arm_2", if it is wanted and the file has no such column."""
    header = list(sheet.frame.columns)
    places = [place for place, name in enumerate(header) if standards.is_event(name)]
    if not places or ARM in map(key, header) or not wanted.among([ARM]):
        return sheet
    codes, events = pd.factorize(sheet.frame.iloc[:, places[0]], use_na_sentinel=False)
    arms, labels = _arms_of([str(event).strip() for event in events])
    if wanted.every is None and len(set(arms) - {""}) < 2:
        return sheet
    frame = sheet.frame.assign(**{ARM: np.array(arms, object)[codes]})
    return replace(sheet, frame=frame, value_labels={**sheet.value_labels, ARM: labels})


def _arms_of(events: list[str]) -> tuple[list[str], dict[object, str]]:
    """Each event's, and any labels. Screening gives none, as a record must start in some arm."""
    found = [_ARM.search(event) for event in events]
    names = list(map(standards.event_identity, events))
    arms = [
        f"arm_{each[1] or each[2]}" if each and not _BEFORE_RANDOMIZATION.search(name) else ""
        for each, name in zip(found, names, strict=True)
    ]
    labeled = zip(arms, found, strict=True)
    return arms, {arm: each[3] for arm, each in labeled if arm and each and each[3]}
