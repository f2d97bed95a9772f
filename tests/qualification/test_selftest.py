"""The self-test's own workings. `tests/installed` runs it whole."""

import json
from importlib import import_module

import pytest

import adaptrial as at
from adaptrial.qualification.check import CHECKS
from adaptrial.qualification.methods import METHODS
from adaptrial.qualification.result import PARTS
from tests.helpers import ROOT


def test_each_method_has_a_page_and_a_check():
    for part in PARTS:
        import_module(f"adaptrial.qualification.{part}")
    covered = {method for check in CHECKS for method in check.methods}
    assert covered == {method for methods in METHODS.values() for method in methods}
    assert all((ROOT / "docs" / page).exists() for page in METHODS)


def test_a_wrong_rule_fails_it_by_name(run, monkeypatch, tmp_path):
    monkeypatch.setattr(at.Rsihr, "target", lambda _, situation: situation.successes + 1)
    status, output, _ = run("selftest", "--part", "rules", "--json")
    results = {each["method"]: each["result"] for each in json.loads(output)["methods"]}
    assert (status, results["rule rsihr"], results["ledger"]) == (1, "FAILED", "not run")
    assert "passed" in results.values()
    assert "FAILED" in (tmp_path / "adaptrial-selftest.html").read_text(encoding="utf-8")


def test_an_unknown_part_is_refused():
    with pytest.raises(at.InputError, match="Did you mean 'rules'"):
        at.selftest(["rule"])
