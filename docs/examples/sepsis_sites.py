"""Plays the four hospitals and the REDCap project of the manual's worked trial. All is made up.

    python sepsis_sites.py DATE [--queries-answered]

It randomizes from list.csv, and writes what the sites had entered by the date.
"""

import sys

import numpy as np
import pandas as pd

SIZE, START = 1500, pd.Timestamp("2023-01-09")
SITES = {"leeds": 0.3, "cardiff": 0.25, "glasgow": 0.25, "bristol": 0.2}
WITHDREW_CONSENT = [1140, 1905]  # before day 28; the unit enters that itself
ADVERSE_EVENTS = pd.DataFrame(
    [
        ("Hyperglycemia", "Metabolism", "moderate", "no", 0.06, 0.11),
        ("Hypernatremia", "Metabolism", "mild", "no", 0.02, 0.04),
        ("Secondary infection", "Infections", "severe", "yes", 0.04, 0.04),
        ("Gastrointestinal bleeding", "Gastrointestinal", "severe", "yes", 0.015, 0.02),
    ],
    columns=["term", "organ_class", "severity", "serious", "on_placebo", "on_drug"],
)
rng = np.random.default_rng(2023)


def days(number):
    return pd.to_timedelta(number, unit="D")


def randomized():
    """Each takes the next slot of their site, but Cardiff passes over its twelfth."""
    people = pd.DataFrame({"record_id": 1001 + np.arange(SIZE)})
    people["site"] = rng.choice(list(SITES), SIZE, p=list(SITES.values()))
    people["rand_date"] = START + days(np.arange(SIZE) * 2 // 5)
    people["age"] = rng.normal(64, 14, SIZE).clip(18, 95).round().astype(int)
    people["sex"] = rng.choice(["F", "M"], SIZE, p=[0.42, 0.58])
    people["slot"] = people.groupby("site").cumcount()
    people["slot"] += (people.site == "cardiff") & (people.slot >= 11)
    slots = pd.read_csv("list.csv").rename(columns={"redcap_randomization_group": "rx"})
    slots["slot"] = slots.groupby("site").cumcount()
    return people.merge(slots, how="left").drop(columns="slot")


def followed(people):
    """The drug does badly at first. Deaths keep close to their risks, whatever the list says."""
    is_early = people.index < 520
    risk = np.where(people.rx, np.where(is_early, 0.40, 0.26), np.where(is_early, 0.36, 0.41))
    risk = pd.Series(risk + 0.005 * (people.age - 64))
    so_far = risk.groupby(people.rx).cumsum()
    people["dead28"] = (so_far.round() - (so_far - risk).round()).astype("Int64")
    people["day28_date"] = people.rand_date + days(28)
    chance = rng.random(SIZE)
    people["received"] = people.rx.astype(object).mask(chance < 0.006, 1 - people.rx)
    people["received"] = people.received.mask(chance > 0.985, "none")
    people["first_treated"] = people.rand_date.mask(people.received == "none")
    stops = (rng.random(SIZE) < 0.05) & people.first_treated.notna()
    people["discontinued"] = (people.rand_date + days(3)).where(stops)
    people["discontinued_reason"] = rng.choice(["Adverse event", "Clinician's decision"], SIZE)
    is_lost, left = rng.random(SIZE) < 0.015, people.record_id.isin(WITHDREW_CONSENT)
    people["lost"] = (people.rand_date + days(20)).where(is_lost & ~left)
    people["lost_reason"] = "Transferred to another hospital"
    people.loc[is_lost | left, "day28_date"] = pd.NaT
    return people


def adverse_events(people):
    rows = people.merge(ADVERSE_EVENTS, how="cross")
    rows["onset"] = rows.first_treated + days(rng.integers(0, 3, len(rows)))
    risk = rows.on_drug.where(rows.received == 1, rows.on_placebo)
    columns = ["record_id", "term", "organ_class", "severity", "serious", "onset"]
    return rows.loc[rng.random(len(rows)) < risk, columns]


def deviations(people):
    rows = people.loc[rng.random(SIZE) < 0.04, ["record_id"]].assign(date=people.rand_date)
    rows["major"] = rng.choice(["yes", "no"], len(rows))
    rows["deviation"] = np.where(rows.major == "yes", "Open-label steroid", "Late blood sample")
    return rows


def screening(people):
    """A count for each week and reason."""
    weeks = people.resample("W", on="rand_date").size().rename_axis("date").reset_index(name="n")
    shares = {"Not in shock": 0.9, "No consent": 0.3, "Expected to die within a day": 0.15}
    rows = weeks.merge(pd.DataFrame({"reason": list(shares)}), how="cross")
    return rows.assign(excluded=rng.poisson(rows.pop("n") * rows.reason.map(shares)))


def entered_by(people, today, are_queries_answered):
    """Glasgow takes a month to enter an outcome, unless it is asked to."""
    people = people[people.rand_date <= today].copy()
    backlog = days(30 * ((people.site == "glasgow") & (not are_queries_answered)))
    people.loc[~(people.day28_date + backlog <= today), ["dead28", "day28_date"]] = None
    for event in ("discontinued", "lost"):
        people.loc[~(people[event] <= today), [event, f"{event}_reason"]] = None
    return people


if __name__ == "__main__":
    today, everyone = pd.Timestamp(sys.argv[1]), followed(randomized())
    known = entered_by(everyone, today, "--queries-answered" in sys.argv)
    known.to_csv("patients.csv", index=False)
    adverse_events(everyone).query("onset <= @today").to_csv("ae.csv", index=False)
    deviations(everyone).query("date <= @today").to_csv("deviations.csv", index=False)
    screening(everyone).query("date <= @today").to_csv("screening.csv", index=False)
