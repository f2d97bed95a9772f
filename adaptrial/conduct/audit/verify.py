"""Checking a ledger: its chain, and that each entry follows from those before it."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from adaptrial.base.errors import MALFORMED, FunctionError, InputError
from adaptrial.conduct.audit.summary_check import SummaryCheck
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.commands import dispatch, randomness
from adaptrial.conduct.commands.recover import Recover
from adaptrial.conduct.receipts import Verification
from adaptrial.conduct.storage import store
from adaptrial.conduct.storage.codec import JsonObject, from_json
from adaptrial.conduct.storage.entries import ENVELOPE, NO_HASH, Content, Entry, Row
from adaptrial.conduct.storage.failures import Damaged
from adaptrial.conduct.storage.formats import completed_arguments
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.staleness import Mismatch, mismatch
from adaptrial.conduct.storage.view import InMemoryView, OwnFunction

# Machines round differently, and a search for a mode may then take a step more or fewer.
EXACT_TOLERANCE, FITTED_TOLERANCE = 1e-6, 1e-3


class _Differs(Exception):
    def __init__(self, number: int | None, problem: str) -> None:
        self.number, self.problem = number, problem


def verify(
    path: Path, key: Key | None, head: str | None, model: OwnFunction = None
) -> Verification:
    head = read_head(head)
    checker, number, problem = _Checker(key, head, model), None, None
    try:
        with store.opened(path) as file, file.transaction(writes=False):
            checker.run(file)
    except _Differs as error:
        number, problem = error.number, error.problem
    except Damaged as error:
        problem = f"the file is damaged ({error.reason})"
    counts, last = checker.counts, checker.last
    notes = () if problem else tuple(Times.of(checker.ledger.dated).notes())
    return Verification(
        last.hash if last else None, dict(counts), number, problem, (*_skipped(key, head),), notes
    )


def read_head(head: str | None) -> str | None:
    head = head and head.strip().lower()
    if head is not None and not re.fullmatch("[0-9a-f]{12,64}", head):
        raise InputError("head: give the hash from a receipt, or at least its first 12 digits.")
    return head


def _skipped(key: Key | None, head: str | None) -> Iterator[str]:
    if key is None:
        yield (
            "that the entries are authentic, and that each arm is the one that the key "
            "draws (--key)"
        )
    if key is None and head is None:
        yield "that no entry was cut from the end (--head or --key)"


class _Checker:
    def __init__(self, key: Key | None, head: str | None, model: OwnFunction) -> None:
        self.key, self.head = key, head
        self.ledger, self.counts = InMemoryView(model=model), Counter[str]()
        self.ledger.key = key
        self.last: Row | None = None
        self.lost_at: int | None = None  # the recovery that names the head as lost

    def run(self, file: store.Store) -> None:
        seen_head, summaries = self.head is None, SummaryCheck(file)
        for number, row in enumerate(file.rows(), start=1):
            try:
                body = self._sealed_body(number, row)
                self._add(Entry.of(row, body, self._content(body)))
                summaries.follow(self.ledger)
            except FunctionError:  # which says nothing against the ledger
                raise
            except MALFORMED as error:  # our own refusals are among these
                is_refusal = isinstance(error, InputError)
                why = str(error).rstrip(".") if is_refusal else "it is not well formed"
                raise _Differs(number, f"it cannot follow those before it: {why}") from None
            seen_head = seen_head or row.hash.startswith(self.head or "")
        self._check_end(file, seen_head)
        if summaries.problem:
            raise _Differs(None, summaries.problem)

    def _add(self, entry: Entry) -> None:
        self.ledger.add(entry)
        if self.head and entry.kind == Recover.kind:
            recovery = from_json(Recover, completed_arguments(entry.kind, entry.content.arguments))
            if recovery.names_head(self.head):
                self.lost_at = entry.number
        self.last = entry.row
        self.counts[entry.kind] += 1

    def _check_end(self, file: store.Store, seen_head: bool) -> None:
        end = self.last.number + 1 if self.last else 1
        if self.lost_at and not seen_head:
            raise _Differs(self.lost_at, "it records that the entry with the head given was lost")
        if not (self.last and seen_head):
            raise _Differs(
                end,
                "it is missing: the ledger was cut short or rebuilt, as no entry has the head given"
                if self.last
                else "it is missing",
            )
        if self.key and mismatch(file, self.key) in (Mismatch.STALE, Mismatch.NO_MARK):
            seen = (
                f"has seen {self.key.mark.number:,} entries"
                if self.key.mark
                else "has a damaged mark"
            )
            raise _Differs(end, f"it is missing, or this is an old copy: the key {seen}")
        if fault := file.fault():
            raise _Differs(None, f"the file is damaged ({fault})")

    def _sealed_body(self, number: int, row: Row) -> JsonObject:
        if not row.is_whole:
            raise _Differs(number, "its text does not have its hash")
        body: JsonObject = json.loads(row.text)
        if not number == row.number == body["number"]:
            raise _Differs(number, "it is missing or out of order")
        if body["previous"] != (self.last.hash if self.last else NO_HASH):
            raise _Differs(number, "it does not follow the hash of the entry before it")
        if not (body["time"] and body["operator"] and body["versions"]):
            raise _Differs(number, "it lacks its time, its operator or the software's versions")
        if self.key and number == 1 and body["given"]["commitment"] != self.key.commitment:
            raise _Differs(number, "it commits to another key")
        if self.key and not row.is_signed_by(self.key):
            raise _Differs(number, "the key did not sign it")
        return body

    def _content(self, body: JsonObject) -> Content:
        """Carry the entry's command out again, and compare the two as they would be stored."""
        ledger, number = self.ledger, body["number"]
        kind = "start" if ledger.is_empty else body["kind"]
        stored = {key: value for key, value in body.items() if key not in ENVELOPE}
        ledger.now = stored["tally"].get("now")
        day = datetime.fromisoformat(body["time"])
        if ledger.now and abs(day.timestamp() / 86400 - ledger.now) > 1:
            raise _Differs(number, "the trial's clock is not at the entry's time")
        dispatch.check_reason(kind, body["given"])
        command = dispatch.read_command(kind, body["given"])
        stored["given"] = completed_arguments(kind, body["given"])
        if self.key:
            draw = randomness.keyed(self.key, ledger)
        else:
            draw = randomness.as_logged(body, ledger)
        content = dispatch.content_of(command, ledger, draw)
        if (expected := content.to_json()) != stored:
            self._check_rounding(number, stored, expected)
            content = Content.from_json(body)  # what was stored is what was done
        if problem := command.problem(ledger):
            raise _Differs(number, problem)
        return content

    def _check_rounding(self, number: int, stored: JsonObject, expected: JsonObject) -> None:
        """That the two differ by no more than two machines would."""
        if "skipped" in expected and "skipped" in stored:  # its wording is no part of the format
            expected["skipped"] = stored["skipped"]
        tolerance = self._tolerance(stored)
        where = next(_differences(stored, expected, tolerance, ""), None)
        if where and not _is_knife_edge(stored, expected, tolerance):
            raise _Differs(number, f"its {where} is not what follows from the entries before it")

    def _tolerance(self, stored: JsonObject) -> float:
        ledger = self.ledger
        if ledger.is_empty:
            return EXACT_TOLERANCE
        is_from_fit = stored["kind"] == "randomize" and ledger.state.design.is_covariate_adjusted
        if not ("regime" in stored or is_from_fit):
            return 0.0
        protocol = ledger.protocol
        is_exact = all(view.model.is_conjugate for view in protocol.views.values())
        has_early = "early" in protocol.roles.values()  # whose link to the outcome is fitted
        return EXACT_TOLERANCE if is_exact and not has_early else FITTED_TOLERANCE


def _differences(stored: Any, expected: Any, tolerance: float, path: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(expected, dict):
        for name in {**expected, **stored}:
            yield from _differences(
                stored.get(name, ...), expected.get(name, ...), tolerance, f"{path}.{name}"
            )
    elif isinstance(stored, list) and isinstance(expected, list) and len(stored) == len(expected):
        for ours, theirs in zip(stored, expected, strict=True):
            yield from _differences(ours, theirs, tolerance, path)
    elif isinstance(stored, float) and isinstance(expected, float):
        if not math.isclose(stored, expected, rel_tol=tolerance, abs_tol=tolerance):
            yield path[1:]
    elif stored != expected:
        yield path[1:]


def _is_knife_edge(stored: JsonObject, expected: JsonObject, tolerance: float) -> bool:
    """Whether a look's decisions part at a probability within rounding of its threshold."""
    if stored["kind"] == "recommend" and "look" in stored and "look" in expected:
        stored, expected = {"kind": "look", **stored["look"]}, expected["look"]
    if stored["kind"] != "look" or stored["cut"] != expected["cut"]:
        return False
    rules = expected["result"]["rules"]
    for ours, theirs in zip(stored["result"]["rules"], rules, strict=False):
        if parted := set(_differences(ours, theirs, tolerance, "")):
            gaps = (abs(each["probability"] - each["threshold"]) for each in _parts(theirs, rules))
            return parted == {"met"} and min(gaps) <= tolerance
    return False


def _parts(rule: JsonObject, rules: list[JsonObject]) -> list[JsonObject]:
    """Those of a rule that reads several endpoints are met together."""
    if "endpoint" not in rule:
        return [rule]
    own = (each for each in rules if (each["rule"], each["arm"]) == (rule["rule"], rule["arm"]))
    return [each for each in own if each["probability"] is not None]
