"""A user's own PyMC model."""

import json
import runpy
import sys

import numpy as np
import pytest

import adaptrial as at
from adaptrial.cli import main
from tests.helpers import counts, protocol, row

pytestmark = pytest.mark.xdist_group("user")

SOURCE = """
import pymc as pm
from pathlib import Path

Path(__file__).with_suffix(".ran").touch()
STRENGTH = 2


def rates(data):
    rate = pm.Beta("rate", STRENGTH, 3, shape=len(data.arms))
    pm.Bernoulli("outcomes", rate[data.arm], observed=data.outcome)
    return rate
"""
DATA = counts(A=(9, 30), B=(15, 30))


def defined(folder, source=SOURCE):
    path = folder / f"model{len(list(folder.glob('*.py')))}.py"
    path.write_text(source, encoding="utf-8")
    return runpy.run_path(str(path))["rates"]


def design_with(model, **parts):
    outcome = at.Binary(better="higher", pymc_model=model)
    return protocol("AB", [30, 60], outcome=outcome, allocation=at.Thompson(floor=0.2), **parts)


def test_it_matches_the_conjugate_model_that_it_writes_out(tmp_path):
    design = design_with(defined(tmp_path))
    exact = design.replace(outcome=at.Binary(better="higher", prior=at.Beta(2, 3)))
    ours, theirs = (at.interim(each, DATA) for each in (design, exact))
    error = 4 * 0.5 / np.sqrt(2000)
    np.testing.assert_allclose(ours.history.p_best, theirs.history.p_best, atol=error)
    assert "rate" in ours.inference_data.posterior
    assert list(ours.predictive_checks().kind) == ["prior"] * 2 + ["posterior"] * 2
    ratios = [
        row(at.analyze(each, DATA), "posterior", "B", "A", "odds_ratio") for each in (design, exact)
    ]
    assert ratios[0].estimate == pytest.approx(ratios[1].estimate, rel=2 * error)
    simulation = at.simulate(design, at.Scenario({"A": 0.1, "B": 0.9}), trials=2, seed=1)
    assert simulation.approximation == "nuts"
    assert (simulation.per_trial().selected == "B").all()


def test_its_source_and_the_values_that_it_uses_enter_the_fingerprint(tmp_path):
    sources = [
        SOURCE,
        SOURCE + "\nUNUSED = 1\n",
        SOURCE.replace("= 2", "= 5"),
        SOURCE.replace(", 3,", ", 4,"),
    ]
    same, unused, constant, body = (design_with(defined(tmp_path, s)).fingerprint for s in sources)
    assert same == unused
    assert len({same, constant, body}) == 3


def test_a_file_names_the_model_and_never_loads_it(tmp_path):
    design, path = design_with(defined(tmp_path)), tmp_path / "trial.toml"
    design.save(path)
    loaded = at.Protocol.load(path)
    assert loaded.fingerprint == design.fingerprint
    with pytest.raises(at.ProtocolError, match="pass the function rates"):
        at.interim(loaded, DATA)
    with pytest.raises(at.ProtocolError, match="source of rates has changed"):
        at.Protocol.load(path, model=defined(tmp_path, SOURCE.replace("= 2", "= 5")))


def test_the_command_line_runs_a_file_only_when_it_is_passed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rates.py").write_text(SOURCE, encoding="utf-8")
    design_with("rates").save("trial.toml")
    DATA.to_csv("data.csv", index=False)
    for more, status in (([], 2), (["--model", "rates.py"], 0)):
        monkeypatch.setattr(
            sys, "argv", ["adaptrial", "interim", "trial.toml", "data.csv", "--json", *more]
        )
        with pytest.raises(SystemExit, match=str(status)):
            main()
        assert (tmp_path / "rates.ran").exists() == bool(more)
    assert (
        json.loads(capsys.readouterr().out)["fingerprint"]
        == design_with(defined(tmp_path)).fingerprint
    )


def test_a_function_that_returns_no_vector_of_means_is_refused(tmp_path):
    with pytest.raises(at.ProtocolError, match="vector of 2 means"):
        at.interim(
            design_with(defined(tmp_path, SOURCE.replace("return rate", "return rate[0]"))), DATA
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return rate", "return rate[data.arm]", "vector of 2 means"),
        ('pm.Bernoulli("outcomes", rate[data.arm], observed=data.outcome)', "pass", "never sees"),
        ("rate[data.arm]", 'data.covariates["Age"]', r"line 11 \(KeyError.*data.covariates has"),
    ],
)
def test_a_mistake_in_the_function_is_named(tmp_path, old, new, message):
    with pytest.raises(at.ProtocolError, match=message):
        at.interim(design_with(defined(tmp_path, SOURCE.replace(old, new))), DATA)


def test_nothing_that_the_function_uses_escapes_the_fingerprint(tmp_path):
    cached = "import functools\n@functools.cache\ndef strength():\n    return {}\n"
    using = SOURCE.replace('"rate", STRENGTH', '"rate", strength()')
    assert (
        len({design_with(defined(tmp_path, cached.format(n) + using)).fingerprint for n in (1, 2)})
        == 2
    )
    with pytest.raises(at.ProtocolError, match="cannot enter the fingerprint"):
        design_with(defined(tmp_path, "class strength:\n    sd = 1\n" + using))
