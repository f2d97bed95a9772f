"""The files for another system: a version's probabilities, and its list as REDCap takes it."""

import pandas as pd

from adaptrial.base.codes import Codebook
from adaptrial.base.errors import InputError
from adaptrial.base.prose import key, listing
from adaptrial.conduct.outside.lists import Slot, listed_arms
from adaptrial.conduct.outside.reading import REDCAP_ARM, REDCAP_NUMBER
from adaptrial.conduct.storage.issues import Issue, ListPlan
from adaptrial.conduct.storage.view import InMemoryView
from adaptrial.protocol.data_map import ALLOCATION_VERSION

REDCAP_SITE = "redcap_data_access_group"


def allocation_table(ledger: InMemoryView, issue: Issue) -> pd.DataFrame:
    count = len(issue.allocation)
    return pd.DataFrame(
        {
            ALLOCATION_VERSION: issue.version,
            "used_from": issue.used_from,
            "arm": ledger.state.design.arms[:count],
            "code": _arm_codes(ledger)[:count],
            "probability": issue.allocation,
        }
    )


def list_table(ledger: InMemoryView, issue: Issue, places: range, *, classic: bool) -> pd.DataFrame:
    """With these places of each stratum."""
    plan, names, codes = issue.listed, ledger.protocol.column_names, _arm_codes(ledger)
    assert plan is not None
    headings = [names.get(factor, factor) for factor in plan.factors]
    _check_groups(plan, headings)
    rows = []
    for stratum, levels in enumerate(plan.strata, start=1):
        arms = listed_arms(ledger, issue, stratum)
        pairs = zip(headings, levels, strict=True)
        own = [_group(plan, each) if key(name) == REDCAP_SITE else each for name, each in pairs]
        for place in places:
            rows.append([Slot(issue.version, stratum, place).number, codes[arms[place - 1]], *own])
    arm = names["arm"] if classic else REDCAP_ARM
    table = pd.DataFrame(rows, columns=[REDCAP_NUMBER, arm, *headings])
    return table.iloc[:, 1:] if classic else table


def _arm_codes(ledger: InMemoryView) -> list[str]:
    """Each arm's first spelling in `[data]`."""
    spellings = ledger.protocol.data.arms or {}
    return [spellings.get(arm, [arm])[0] for arm in ledger.state.design.arms]


def _check_groups(plan: ListPlan, headings: list[str]) -> None:
    places = [place for place, name in enumerate(headings) if key(name) == REDCAP_SITE]
    sites = Codebook({levels[place]: None for levels in plan.strata for place in places})
    groups = plan.groups or {}
    if stray := [name for name in groups if name not in sites]:
        raise InputError(
            f"groups: {listing(stray)} is no level of a stratum that [data] columns maps to "
            f"{REDCAP_SITE}. Check the spelling."
        )
    if len(set(groups.values())) < len(groups):
        raise InputError("groups: two sites have one number. Give each its own.")


def _group(plan: ListPlan, site: str) -> str:
    """REDCap's exports name a data access group, but its allocation tables number it."""
    groups = plan.groups or {}
    if name := Codebook(groups).find(site):
        return str(groups[name])
    if not site.isdecimal():
        raise InputError(
            f"groups: REDCap's table needs the number of the data access group {site!r}. Give it "
            f"from REDCap's template, as in --group {site}=4151 (in Python, groups=)."
        )
    return site
