"""A report renders what its result shows publicly, and one document serves every format."""

import re

import numpy as np
import pytest

import adaptrial as at
from adaptrial.base.document import Table
from adaptrial.simulation.batch import TrialBatch
from tests.helpers import one_trial, protocol
from tests.reporting.trials import results


def test_a_design_report_draws_no_trial_once_the_design_is_evaluated(monkeypatch):
    plan = protocol("AB", [40, 80], superiority=0.95)
    simulation = at.simulate(plan, at.Scenario({"A": 0.3, "B": 0.5}), trials=30, seed=1)

    def refuse(*arguments, **options):
        raise RuntimeError("a trial was drawn")

    with monkeypatch.context() as patched:
        patched.setattr(TrialBatch, "source", refuse)
        with pytest.raises(RuntimeError, match="a trial was drawn"):
            simulation.evaluate()
    evaluation = simulation.evaluate()
    monkeypatch.setattr(TrialBatch, "source", refuse)
    tables = simulation.report().tables
    for name in ("characteristics", "allocation", "stopping", "estimates"):
        assert tables[name].equals(getattr(evaluation, name).reset_index(drop=True))


def test_changing_a_table_changes_no_result():
    evaluation = results("binary")["design"].evaluate()
    for name in ("characteristics", "allocation", "regret", "examples"):
        table = getattr(evaluation, name)
        table["scenario"] = "changed"
        assert "changed" not in set(getattr(evaluation, name)["scenario"])


def test_the_tables_of_a_trial_are_those_of_its_data():
    final = results("binary")["final"]
    data, conduct = final.recipe.data, final.conduct
    stretches = conduct.allocations.query("arm == 'drug'")
    repeated = np.repeat(stretches.allocation, stretches["last"] - stretches["first"] + 1)
    assert repeated.tolist() == pytest.approx(data.propensity_drug.tolist())
    assert conduct.plan.thresholds.superiority.tolist() == [0.9995, 0.999, 0.995, 0.99]
    first = conduct.looks.iloc[0]
    assert (first.planned, first.outcomes, first.randomized) == (60, 60, 80)
    by_stage = final.participants.baseline_by_stage.query("characteristic == 'weight'")
    assert by_stage["mean"].iloc[0] == pytest.approx(data.weight[:80].mean())
    assert final.participants.kaplan_meier().empty


def test_a_curve_is_refused_at_times_that_are_none():
    with pytest.raises(at.InputError, match="times"):
        results("exponential")["final"].participants.kaplan_meier([-1])


def test_an_arm_that_closes_at_this_look_did_not_close_earlier():
    plan = protocol("AB", [100, 200], superiority=0.9)
    look = at.interim(plan, one_trial(plan, (0.1, 0.7)))
    assert look.winner == "B"
    assert "Closed earlier" not in repr(look)


def test_the_terminal_shows_every_word_of_the_page():
    report = results("binary")["final"].report()
    body = report.render(".html").decode().partition("</nav>")[2]
    words = set(re.findall(r"\w+", re.sub(r"<[^>]*>|&#?\w+;", " ", body)))
    assert len(words) > 300
    assert words <= set(re.findall(r"\w+", report.to_text()))


def test_a_notebook_gets_the_same_tables_with_no_numbering():
    shown = results("binary")["closed"]._repr_html_()
    assert '<td class="words">placebo</td>' in shown
    assert "figcaption" not in shown


@pytest.mark.parametrize(("count", "widths"), [(5, [5]), (6, [3, 3]), (11, [4, 4, 3])])
def test_a_wide_table_is_set_in_even_panels(count, widths):
    cells = [str(number) for number in range(count)]
    panels = Table(["Arm", *cells], [["A", *cells]], in_panels=True).panels
    assert [len(panel.columns) - 1 for panel in panels] == widths
    assert [cell for panel in panels for cell in panel.rows[0][1:]] == cells
    assert {panel.rows[0][0] for panel in panels} == {"A"}
