"""A ledger's data and its audit trail, as tables."""

import json
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
import pandas as pd

from adaptrial.base.prose import listing
from adaptrial.conduct.chronicle import Chronicle
from adaptrial.conduct.entries import Entry, Fields
from adaptrial.conduct.receipts import NO_CHANGE
from adaptrial.data.spelling import as_in_file
from adaptrial.models import Ordinal, TimeToEvent
from adaptrial.protocol.data_map import propensity_column


def data_file(chronicle: Chronicle) -> pd.DataFrame:
    """Under permuted blocks the propensities are the blocks' ratio, by which estimates weight."""
    protocol, people = chronicle.past.protocol, list(chronicle.past.people.values())
    family = protocol.outcome
    times = list(accumulate(chronicle.times, max))  # a clock may be set back
    columns = {"participant": [p["name"] for p in people], "arm": [p["arm"] for p in people]}
    steps = [variable.name for variable in protocol.tree.variables] if protocol.tree else []
    for name in (*family.columns, *protocol.covariates, *steps):
        columns[name] = [p["values"].get(name) for p in people]
    frame = pd.DataFrame(columns)
    outcome = family.columns[0]
    if isinstance(family, Ordinal):
        frame[outcome] = (
            frame[outcome].map(dict(zip(family.scores, family.levels, strict=True))).astype(object)
        )
    elif family.is_discrete or family.in_calendar:
        frame[outcome] = frame[outcome].astype("Int64")
    if "exposure" in frame:
        frame["exposure"] = (
            frame["exposure"]
            .astype(float)
            .mask(frame["exposure"].isna() & frame[outcome].notna(), 1.0)
        )
    has_no_unit = isinstance(family, TimeToEvent) and family.unit is None
    frame["randomized_at" if has_no_unit else "enrolled"] = [times[p["entry"] - 1] for p in people]
    if not family.in_calendar:
        frame["observed"] = [p["known_at"] and times[p["known_at"] - 1] for p in people]
    frame["withdrawn"] = np.array([p["withdrawn"] for p in people], int)
    for name, values in zip(protocol.arm_names, chronicle.propensities()[1].T, strict=True):
        frame[propensity_column(name)] = values
    if protocol.tree and (later := chronicle.later()) is not None:
        frame[protocol.tree.propensity_columns] = np.where(frame[steps[1::2]].isna(), np.nan, later)
    return as_in_file(frame, protocol)


def audit_trail(entries: Iterable[Entry]) -> pd.DataFrame:
    rows, arms = [], list[str]()
    for entry in entries:
        body, arms = entry.body, entry.body.get("regime", {}).get("arms", arms)
        rows.append(
            {
                "entry": entry.number,
                "time": body["time"],
                "operator": body["operator"],
                "action": "correct" if body.get("replaced") else body["kind"],
                "participant": body.get("person", {}).get("name"),
                "details": _details(body, arms),
                "reason": body["given"].get("reason"),
                "software": ", ".join(
                    f"{name} {version}" for name, version in body["versions"].items()
                ),
                "hash": entry.hash,
            }
        )
    return pd.DataFrame(rows)


def spelled(values: Fields) -> str:
    def text(value: object) -> str:
        if value is None:
            return "empty"
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name} {text(value)}" for name, value in values.items())


def _details(body: Fields, arms: list[str]) -> str:
    kind, given, parts = body["kind"], body["given"], []

    def shares(values: list[float]) -> str:
        pairs = zip(body.get("treatments", arms), values, strict=True)
        return ", ".join(f"{arm} {share:.6g}" for arm, share in pairs)

    if kind == "randomize":
        parts += [
            f"draw {body['tally']['draws']} gave {body['person']['arm']}",
            f"drawn from {shares(body['propensities'])}",
        ]
        parts += [f"block ratio {shares(body['ratio'])}"] if "ratio" in body else []
        parts.append(spelled(given["covariates"]))
    elif kind == "advance":
        arm = body["person"]["values"][f"arm_{given['stage']}"]
        parts.append(f"stage {given['stage']}, in the state {given['state']}")
        parts.append(f"draw {body['tally']['draws']} gave {arm}" if arm else NO_CHANGE)
        parts.append(f"drawn from {shares(body['propensities'])}" * bool(arm))
    elif kind == "record":
        parts += [
            spelled(given["values"]),
            f"was {spelled(body['replaced'])}" * bool(body["replaced"]),
        ]
        parts += [f"from the file {given['file_sha256']}"] if "file_sha256" in given else []
    elif kind == "look":
        result = body["result"]
        parts.append(
            f"look {result['look']}, with {body['cut']['outcomes']} outcomes: {result['decision']}"
        )
        parts += [
            f"{r['rule']} for {r['arm']} {r['probability']:.6g} (threshold {r['threshold']:g})"
            for r in result["rules"]
        ]
        parts += [f"in place of look {listing(body['passed_over'])}"] * bool(body["passed_over"])
    elif kind in ("start", "amend"):
        parts.append(
            f"protocol version {body['regime']['version']}, fingerprint "
            f"{body['regime']['fingerprint']}"
        )
    elif kind == "update" and "skipped" in body:
        parts.append(f"skipped: {body['skipped']}")
    elif kind == "draws":
        parts.append(f"posterior draws for the next entry: {json.dumps(given.get('sampling'))}")
    elif kind == "unblind":
        parts.append(f"unblinded by {given['action']}")
    elif kind == "recover":
        parts.append(f"the key had seen {given['entries']} entries and {given['draws']} draws")
    if kind in ("start", "look", "update", "overrule", "amend"):
        regime = body["regime"]
        status = zip(arms, regime["verdicts"]["status"], strict=True)
        parts += [
            f"{arm} is {state.replace('_', ' ')}" for arm, state in status if state != "active"
        ]
        chances = "by covariates" if regime["personalized"] else shares(regime["allocation"])
        parts.append(f"next allocation {chances}" if regime["next_look"] else "the trial has ended")
    return "; ".join(filter(None, parts))
