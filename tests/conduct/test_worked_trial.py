"""The manual's worked trial, replayed from its data file alone and computed without adaptrial."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import adaptrial as at
from tests.examples import run_examples
from tests.helpers import ROOT

pytestmark = pytest.mark.end_to_end


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    """The protocol, the ledger's result and the data, had nobody forbidden the use of theirs."""
    folder = tmp_path_factory.mktemp("trial")
    text = (ROOT / "docs" / "running-a-trial.md").read_text(encoding="utf-8")
    text = re.sub(r" --report \S+|\$ adaptrial (interim|analyze|trial (verify|backup)).*", "", text)
    text = text.replace("```python", "```text").replace(" --forbid-data-use", "")
    (page := folder / "page.md").write_text(text, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        run_examples(page, folder, patch)
    protocol, path = at.Protocol.load(folder / "sepsis.toml"), folder / "data.csv"
    path.with_suffix(".history.gz").unlink()
    return protocol, at.analyze(protocol, folder / "trial.db", methods="primary"), path


def replayed(protocol, data):
    """As its refusal advises, since the files of events are not given."""
    with pytest.raises(at.DataError, match="as they were held") as refusal:
        at.analyze(protocol, data, methods="primary")
    looks = re.search(r"--looks (\S+)", str(refusal.value))[1]
    return at.analyze(protocol, data, looks=looks, methods="primary")


def test_the_data_alone_give_the_ledgers_results(intact):
    protocol, ours, path = intact
    theirs = replayed(protocol, path)
    pd.testing.assert_frame_equal(theirs.estimates, ours.estimates, rtol=1e-9)
    pd.testing.assert_frame_equal(theirs.conduct.tests, ours.conduct.tests, rtol=1e-9)


def test_with_one_outcome_since_forbidden_they_come_close(intact):
    """One outcome in 499 moves z by at most 0.2, and the bootstrap's error is 0.0004 in each."""
    protocol, _, path = intact
    trial = at.Trial(path.with_name("trial.db"))
    trial.withdraw_consent("1222", forbid_data_use=True, date="2024-02-01")
    ours, data = at.analyze(protocol, trial, methods="primary"), trial.export()[0]
    data.attrs.clear()
    theirs = replayed(protocol, data)
    assert theirs.conduct.tests.z.tolist() == pytest.approx(ours.conduct.tests.z.tolist(), abs=0.2)
    columns = ["estimate", "lower", "upper", "p_value"]
    pd.testing.assert_frame_equal(theirs.estimates[columns], ours.estimates[columns], atol=3e-3)


def test_textbook_formulas_give_the_counts_z_and_stagewise_p_value(intact):
    """Pearson's test at each cut, and Jennison and Turnbull's (2000) section 8.4."""
    protocol, ours, path = intact
    data, z, sizes = pd.read_csv(path), [], []
    for cut in ours.conduct.meetings["as_of"]:
        seen = data[data.day28_date.fillna("9999") <= cut]
        table = pd.crosstab(seen.rx, seen.dead28)
        sign = -np.sign(seen.groupby("rx").dead28.mean().diff().iloc[-1])
        z.append(sign * stats.chi2_contingency(table, correction=False).statistic ** 0.5)
        sizes.append(len(seen))
    assert ours.conduct.looks["outcomes"].tolist() == sizes
    crude = protocol.replace(
        outcome=protocol.outcome.replace(categorical=None), allocation=at.Fixed()
    )
    theirs = at.analyze(crude, path, looks=data.export_looks[0], methods="primary")
    assert theirs.conduct.tests.z.tolist() == pytest.approx(z, rel=1e-9)

    def crossing(*bounds):
        n = sizes[: len(bounds)]
        correlation = np.sqrt(np.minimum.outer(n, n) / np.maximum.outer(n, n))
        normal = stats.multivariate_normal(cov=correlation, seed=1, abseps=1e-7, releps=0)
        return 1 - normal.cdf(bounds)

    spent = 2 * stats.norm.sf(stats.norm.isf(0.0125) / np.sqrt(np.divide(sizes, 1500)))
    first = stats.norm.isf(spent[0])
    second = optimize.brentq(lambda bound: crossing(first, bound) - spent[1], 2, 3)
    p_value = 2 * crossing(first, second, z[-1])
    assert theirs.estimates.p_value.iloc[-1] == pytest.approx(p_value, abs=2e-6)
