"""A trial with every kind of event, from a generator that shares no code with the simulator."""

import numpy as np
import pandas as pd

import adaptrial as at

TERMS = {"Headache": "Nervous system", "Dizziness": "Nervous system", "Rash": "Skin"}


def design(size=240, **parts):
    usual = {
        "arms": [at.Arm("placebo", control=True), "drug"],
        "outcome": at.Binary(better="lower"),
        "endpoints": [at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")],
        "schedule": at.Schedule([size], by="randomized"),
    }
    return at.Protocol(**{**usual, **parts})


def participants(size=240, arms=("placebo", "drug"), seed=1):
    rng = np.random.default_rng(seed)
    arm = rng.choice(arms, size)

    def marked(share):
        return np.where(rng.random(size) < share, "yes", "no")

    def reasons(marks, *texts):
        return np.where(marks == "yes", rng.choice(texts, size), "")

    fate = rng.choice(4, size, p=[0.8, 0.06, 0.08, 0.06])
    received = np.choose(fate, [arm, np.full(size, "none"), rng.choice(arms, size), ""])
    in_error, discontinued, lost, withdrew = map(marked, (0.04, 0.15, 0.05, 0.06))
    forbids = np.where(withdrew == "yes", marked(0.4), "no")
    outcome = rng.random(size) < np.where(received == arms[-1], 0.2, 0.4)
    return pd.DataFrame(
        {
            "participant": [f"P{number}" for number in range(size)],
            "arm": arm,
            "outcome": np.where((lost == "yes") | (forbids == "yes"), np.nan, outcome),
            "bleeding": (rng.random(size) < np.where(received == arms[-1], 0.3, 0.1)) * 1,
            "received": received,
            "in_error": in_error,
            "in_error_reason": reasons(in_error, "Too young"),
            "discontinued": discontinued,
            "discontinued_reason": reasons(discontinued, "Adverse event", "No effect", ""),
            "lost": lost,
            "withdrew_consent": withdrew,
            "forbids_data_use": forbids,
        }
    )


def adverse_events(people, seed=2):
    rng, count = np.random.default_rng(seed), len(people)
    term = rng.choice(list(TERMS), count)
    return pd.DataFrame(
        {
            "participant": rng.choice(people["participant"], count),
            "term": term,
            "organ_class": [TERMS[each] for each in term],
            "severity": rng.choice(["mild", "moderate", "severe"], count),
            "serious": rng.choice(["no", "yes"], count, p=[0.9, 0.1]),
        }
    )


def deviations(people):
    texts = ["Prohibited medicine", "Late visit", "Late visit"] * 8
    major = ["yes", "no", "no"] * 8
    named = np.random.default_rng(3).choice(people["participant"][:60], len(texts))
    return pd.DataFrame({"participant": named, "deviation": texts, "major": major})


def files(**options):
    people = participants(**options)
    screening = pd.DataFrame({"reason": ["Declined", "Not eligible"], "excluded": [12, 48]})
    return [people, adverse_events(people), deviations(people), screening]
