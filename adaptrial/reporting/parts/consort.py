"""An index to the Adaptive designs CONSORT Extension (Dimairo et al., BMJ 2020;369:m115).

It lists the items that the extension adds, changes or explains further, by their numbers there.
"""

import pandas as pd

from adaptrial.base.prose import listing
from adaptrial.reporting.cells import of
from adaptrial.reporting.document import Document

# Each item's subject, the places that bear on it, and the fields of [about] that it needs.
ITEMS = {
    "1b": ("Summary", "", "objective"),
    "3b": ("The adaptive design and its planned adaptations", "section design, figure looks", ""),
    "3c": ("Unplanned changes to the design", "section deviations", "deviations"),
    "6a": (
        "Outcomes, with those that drive adaptation",
        "table estimand, table planned_endpoints",
        "variable",
    ),
    "6b": ("Unplanned changes to outcomes", "section deviations", "deviations"),
    "7a": ("Sample size and operating characteristics", "", ""),
    "7b": (
        "Decision criteria, binding or not; planned and actual looks",
        "table rules, table thresholds, table boundaries, table looks",
        "",
    ),
    "8b": ("Randomization, and how it was updated", "section design, table allocation", ""),
    "11c": (
        "Keeping interim data confidential",
        "section design, table unblindings",
        "confidentiality",
    ),
    "12a": ("Statistical methods", "section design", ""),
    "12b": ("Estimation and inference under adaptation", "section estimates", ""),
    "13a": ("Participant flow", "figure flow, table disposition, table flow", "screening"),
    "14a": ("Dates of recruitment and follow-up", "", ""),
    "14b": ("Why the trial ended", "table looks, section deviations", ""),
    "14c": ("Adaptation decisions", "table looks, table tests, table readings", ""),
    "15a": ("Baseline data", "table baseline", ""),
    "15b": ("Similarity of the population between stages", "table baseline_by_stage", ""),
    "16": ("Numbers analyzed", "table flow, table sets", ""),
    "17a": (
        "Effects and their precision",
        "table primary, table means, table estimates, table co_primary, table hypotheses, "
        "table secondary, figure endpoints",
        "",
    ),
    "17c": ("Interim results", "table tests, table readings, figure p_best", ""),
    "20": ("Limitations", "section diagnostics, section limits", "limitations"),
    "21": ("Generalizability", "section limits", "generalizability"),
    "24b": ("Where to find the analysis plan", "section limits", "documents"),
}


def write(document: Document) -> None:
    dates = document.tables["flow"][1]["first_enrolled"].notna().any()
    elsewhere = {
        "1b": "The opening summary",
        "7a": "The design report",
        "14a": f"{document.where('table flow')}, for recruitment only" if dates else "",
    }
    rows = []
    for item, (subject, places, fields) in ITEMS.items():
        found = filter(None, map(document.where, places.split(", ") if places else ()))
        lacking = [name for name in fields.split() if name in document.missing]
        where = elsewhere.get(item) or listing(found) or "Not in this report"
        rows.append((item, subject, where, listing(lacking)))
    document.section("consort", "Index to the CONSORT extension for adaptive designs")
    frame = pd.DataFrame(rows, columns=["item", "subject", "where", "missing"])
    columns = {
        "Item": of("item"),
        "Subject": of("subject"),
        "Where": of("where"),
        "Still to be written": of("missing") if frame["missing"].any() else None,
    }
    others = {"harms": "section harms", "secondary outcomes": "section secondary"}
    if events := document.where("section adverse_events"):
        others["harms"] = "section adverse_events"
    outside = [
        "eligibility",
        *(item for item, place in others.items() if not document.where(place)),
    ]
    note = (
        "Numbers are those of Dimairo et al., BMJ 2020;369:m115. CONSORT's other items, such as "
        f"{listing(outside)}, are outside this report."
    )
    if harms := document.where("section harms"):
        note += f" {harms} has the harms that the protocol declares as endpoints."
    if events:
        note += f" {events} has the adverse events."
    caption = "Where to find each item that the extension adds, changes or explains."
    document.table("consort", caption, frame, columns, labels=4, note=note)
