"""Graphical multiple tests, on p-values and z statistics that are given or drawn here."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.decisions.multiplicity.hypotheses import (
    Hypothesis,
    HypothesisStatus,
    MultipleTest,
    SequentialSignificance,
)
from adaptrial.decisions.multiplicity.procedures import (
    Bonferroni,
    Correlated,
    Parametric,
    Rejections,
    Significance,
    Simes,
)
from adaptrial.decisions.multiplicity.repeated_tests import RepeatedTest
from adaptrial.decisions.multiplicity.weights import WeightedGraph
from adaptrial.decisions.sequential.plan import SequentialPlan
from adaptrial.decisions.sequential.spending import Spending

# Two doses on two endpoints, as in the documentation of graphicalMCP 0.2.8.
GRAPH = at.Graph(
    weights={"H1": 0.5, "H2": 0.5},
    edges={
        "H1": {"H2": 0.5, "H3": 0.5},
        "H2": {"H1": 0.5, "H4": 0.5},
        "H3": {"H2": 1},
        "H4": {"H1": 1},
    },
).weighted(["H1", "H2", "H3", "H4"])
EQUAL_ARMS = Correlated([0, 1], [0.5**0.5] * 2, lambda loadings: 1.0)
THIRDS = SequentialPlan((1 / 3, 2 / 3, 1.0), Spending("obrien_fleming", 0.025))


@dataclass
class Given(Significance):
    p: np.ndarray

    def is_significant(self, hypothesis, level):
        return (self.p[:, hypothesis] <= level) & (level > 0)

    def p_values(self):
        return self.p


def nothing(shape):
    return Rejections(np.zeros(shape, bool), np.zeros(shape))


def repeated(z, plan=THIRDS):
    """`z` is (looks, trials)."""
    t = np.broadcast_to(np.array(plan.fractions)[: len(z), None], z.shape)
    return RepeatedTest(plan, z, t, t)


def sequential(procedure, z, plan=THIRDS):
    """`z` is (hypotheses, looks, trials)."""
    test = MultipleTest([Hypothesis((str(k),), 1, False) for k in range(len(z))], procedure)
    tests = {(str(k), 1): repeated(own, plan) for k, own in enumerate(z)}
    return SequentialSignificance(test, tests, HypothesisStatus.start(z.shape[2], len(z)))


@pytest.mark.parametrize(
    ("procedure", "expected"),
    [
        (Bonferroni(GRAPH, 0.025), [0.024, 0.020, 0.105, 0.024]),
        (Parametric(GRAPH, 0.025, [EQUAL_ARMS]), [0.024, 0.01870608, 0.105, 0.024]),
        (Simes(GRAPH, 0.025), [0.018, 0.018, 0.105, 0.018]),
    ],
)
def test_adjusted_p_values_match_graphicalmcp(procedure, expected):
    p = np.array([[0.018, 0.010, 0.105, 0.006]])
    assert procedure.adjusted(p)[0] == pytest.approx(expected, abs=1e-8)
    assert procedure.test(Given(p), nothing(p.shape)).rejected.tolist() == [[1, 1, 0, 1]]


def test_power_matches_graphicalmcp():
    """Both have 100,000 draws, and so an error of at most 0.0016 each."""
    correlation = np.kron(*[[[1, 0.5], [0.5, 1]]] * 2)
    means = stats.norm.ppf(0.975) + stats.norm.ppf([0.8, 0.8, 0.7, 0.9])
    p = stats.norm.sf(np.random.default_rng(1).multivariate_normal(means, correlation, 100_000))
    rejected = Bonferroni(GRAPH, 0.025).test(Given(p), nothing(p.shape)).rejected
    found = [*rejected.mean(axis=0), rejected.any(axis=1).mean(), rejected.all(axis=1).mean()]
    expected = [0.7583, 0.7551, 0.5593, 0.6857, 0.8517, 0.5036]
    assert found == pytest.approx(expected, abs=3 * 0.0016 * 2**0.5)


@pytest.mark.parametrize(
    ("weight", "nominal"),
    [
        (0.25, [2.1791e-6, 0.00081051, 0.0059865]),
        (0.5, [1.5174e-5, 0.0022149, 0.011796]),
        (0.75, [4.6787e-5, 0.0039763, 0.017501]),
        (1, [0.00010351, 0.0060122, 0.023128]),
    ],
)
def test_nominal_levels_by_weight_match_rpact(weight, nominal):
    """A z on its bound has that weight's level as its repeated p-value."""
    test, level = repeated(stats.norm.isf(nominal)[:, None]), np.array([0.025 * weight])
    bounds = [test.bound(look, level, np.array([0]))[0] for look in range(3)]
    assert stats.norm.sf(bounds) == pytest.approx(nominal, rel=1e-4)
    assert test.repeated_p_values[:, 0] == pytest.approx(0.025 * weight, rel=1e-4)


def test_the_example_of_maurer_and_bretz():
    """Its inputs are as in the help of lrstat."""
    p = np.array([[0.0062, 0.017, 0.009, 0.13], [0.0002, 0.0035, 0.002, 0.06]])
    z, procedure = stats.norm.isf(p).T[:, :, None], Bonferroni(GRAPH, 0.025)
    first = procedure.test(sequential(procedure, z[:, :1]), nothing((1, 4)))
    assert not first.rejected.any()
    data = sequential(procedure, z)
    second = procedure.test(data, first)
    assert second.rejected.tolist() == [[1, 1, 1, 0]]
    assert second.levels[0] / 0.025 == pytest.approx([0.5, 0.75, 0.5, 1])
    assert ((procedure.adjusted(data.p_values()) <= 0.025) == second.rejected).all()


def test_an_earlier_look_counts_once_the_weight_has_grown():
    """0.005 at two thirds is below the bound of a weight of 1, but not that of a half."""
    holm = Bonferroni(WeightedGraph(np.full(2, 0.5), 1 - np.eye(2)), 0.025)
    z = stats.norm.isf([[0.5, 0.005, 0.5], [0.5, 0.5, 0.001]])[:, :, None]
    assert not holm.test(sequential(holm, z[:, :2]), nothing((1, 2))).rejected.any()
    assert holm.test(sequential(holm, z), nothing((1, 2))).rejected.all()


@pytest.mark.parametrize("weights", [(0.5, 0.5), (0.8, 0.2)])
@pytest.mark.parametrize("spending", ["obrien_fleming", "pocock"])
def test_a_parametric_intersection_spends_alpha_over_the_looks(weights, spending):
    """By SciPy's normal integral over both arms and looks."""
    plan = SequentialPlan((0.5, 1.0), Spending(spending, 0.025))
    group = EQUAL_ARMS._replace(exponent=plan.dunnett_exponent)
    procedure = Parametric(WeightedGraph(np.array(weights), 1 - np.eye(2)), 0.025, [group])
    levels = procedure.test(Given(np.ones((1, 2))), nothing((1, 2))).levels[0]
    bounds = np.concatenate([plan.bounds(plan.fractions, True, each).efficacy for each in levels])
    correlation = np.kron([[1, 0.5], [0.5, 1]], [[1, 0.5**0.5], [0.5**0.5, 1]])
    normal = stats.multivariate_normal(cov=correlation, seed=1, abseps=5e-6)
    assert 1 - normal.cdf(bounds) == pytest.approx(0.025, abs=5e-5)


def test_an_order_over_two_arms_is_the_simple_successive_graph():
    graph = at.Graph(order=["first", "second"]).weighted(["first", "second"]).over_arms(2)
    assert graph.weights.tolist() == [0.5, 0.5, 0, 0]
    assert graph.transitions.tolist() == [[0, 0, 1, 0], [0, 0, 0, 1], [0, 1, 0, 0], [1, 0, 0, 0]]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 5), st.integers(0, 2**32 - 1))
def test_the_procedures_agree_with_each_other_on_any_graph(size, seed):
    rng = np.random.default_rng(seed)
    shares = rng.random((size + 1, size)) * (rng.random((size + 1, size)) < 0.6)
    np.fill_diagonal(shares[1:], 0)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)
    graph, p = WeightedGraph(shares[0], shares[1:]), rng.random((40, size)) ** 3 / 4
    assert all(graph.weights_within(each).sum() < 1 + 1e-12 for each in range(1, 2**size))
    shortcut, closure = Bonferroni(graph, 0.025), Parametric(graph, 0.025)
    assert shortcut.adjusted(p) == pytest.approx(closure.adjusted(p))
    for procedure in (shortcut, replace(closure, groups=[EQUAL_ARMS]), Simes(graph, 0.025)):
        rejected, levels = procedure.test(Given(p), nothing(p.shape))
        assert (rejected == (procedure.adjusted(p) <= 0.025)).all()
        assert (rejected == (p <= levels)).all()
        assert (procedure.adjusted(p) <= shortcut.adjusted(p) + 1e-12).all()


@pytest.mark.parametrize(
    ("rho", "same_look", "any_look"),
    [(0, 0.825172, 0.825766), (0.5, 0.840566, 0.840879), (0.8, 0.855339, 0.855458)],
)
def test_co_primary_power_at_two_looks(rho, same_look, any_look):
    """By normal integrals, for effects of 0.3 and 0.25 at 150 and 300 an arm."""
    plan, trials = SequentialPlan((0.5, 1.0), Spending("obrien_fleming", 0.025)), 400_000
    means = np.kron([0.3, 0.25], np.sqrt([75, 150]))
    correlation = np.kron([[1, rho], [rho, 1]], [[1, 0.5**0.5], [0.5**0.5, 1]])
    z = np.random.default_rng(1).multivariate_normal(means, correlation, trials).T
    data = sequential(None, z.reshape(2, 2, trials), plan)
    joint = MultipleTest([Hypothesis(("0", "1"), 1, True)], None)
    same, either = (
        replace(data, test=test).is_significant(0, np.full(trials, 0.025)).mean()
        for test in (joint, replace(joint, at_any_look=True))
    )
    assert same == pytest.approx(same_look, abs=4 * np.sqrt(same * (1 - same) / trials))
    gain = any_look - same_look
    assert either - same == pytest.approx(gain, abs=4 * np.sqrt(gain / trials))
