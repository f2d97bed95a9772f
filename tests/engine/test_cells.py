"""Domains, populations and endpoints in the engine, on data that are generated here.

With no borrowing, each cell is a trial of its own. So the truth is the public analysis of that
cell's participants alone, and SciPy's Beta distribution for the endpoints.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import adaptrial as at
from adaptrial.decisions.criteria import AllOf, AnyOf, Assessment, assess
from adaptrial.decisions.status import STATUSES
from adaptrial.engine.driver import Domain, run, run_domains
from adaptrial.engine.events import Event
from adaptrial.engine.table.allocation_record import AllocationRecord
from adaptrial.engine.table.endpoint_values import EventTimes, Measurements
from adaptrial.engine.table.participant_table import ParticipantTable
from adaptrial.engine.table_source import TableSource
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.inference import Inference
from tests.helpers import protocol, with_control

TRIALS, SIZE, LOOKS = 6, 240, (120, 240)
EVENTS = [Event(count, count, look) for look, count in enumerate(LOOKS)]


class Given(TableSource):
    def advance(self, index, state):
        return self.events[index][:2]


def column(values, lag=0):
    ranks = np.arange(1.0, values.shape[1] + 1)[None] + lag
    return Measurements(values * 1.0, np.ones(values.shape), ranks)


def table_of(arm, arms, endpoints, **more):
    nothing = np.zeros((len(arm), 0, arm.shape[2]))
    return ParticipantTable(
        arm=arm,
        arms=arms,
        endpoints=ByEndpoint(endpoints),
        covariates=nothing,
        variables=(),
        **more,
    )


def test_each_cell_of_two_domains_and_two_populations_decides_on_its_own_participants():
    rng = np.random.default_rng(1)
    arm = np.stack([rng.integers(arms, size=(TRIALS, SIZE)) for arms in (2, 3)], axis=1)
    population = rng.integers(2, size=(TRIALS, SIZE))
    # B works in the first population only, and Z in the second only.
    risk = 0.2 + 0.35 * np.where(population, arm[:, 1] == 2, arm[:, 0] == 1)
    outcome = rng.random(risk.shape) < risk
    table = table_of(
        arm, (2, 3), {"outcome": column(outcome)}, population=population, populations=2
    )
    parts = {"superiority": 0.99, "allocation": at.Thompson(floor=0.1)}
    designs = [protocol(with_control(names), LOOKS, **parts) for names in ("AB", "XYZ")]
    records = tuple(
        AllocationRecord.blank(design.model, (TRIALS, SIZE), len(LOOKS), 2) for design in designs
    )
    table = replace(table, allocation=records)
    domains = [
        Domain.start(design, Given(ByEndpoint.of(Inference.of(design.model)), EVENTS, table, d))
        for d, design in enumerate(designs)
    ]
    first, last = run_domains(domains)

    for d, design in enumerate(designs):
        after = first[d].step.after
        for cell, (trial, group) in enumerate(zip(after.trials, after.population, strict=True)):
            own = np.flatnonzero(population[trial, : LOOKS[0]] == group)
            names = np.array(design.arm_names)[arm[trial, d, own]]
            data = pd.DataFrame({"arm": names, "outcome": outcome[trial, own] * 1})
            alone = design.replace(schedule=at.Schedule([len(own), SIZE]))
            expected = at.interim(alone, data).to_dict()["arms"].values()
            assert [STATUSES[code] for code in after.trial_status.arms[cell]] == [
                each["status"] for each in expected
            ]
            assert after.randomized[cell].tolist() == [each["n"] for each in expected]
            assert after.allocation[cell] == pytest.approx(
                [each["allocation"] for each in expected]
            )

        # Only the cells that did not stop reach the last look, under their own allocation.
        goes_on, before = after.trial_status.reason == 0, last[d].step.before
        assert 0 < goes_on.sum() < len(goes_on)
        assert before.trials.tolist() == after.trials[goes_on].tolist()
        assert before.population.tolist() == after.population[goes_on].tolist()
        for cell, (trial, group) in enumerate(zip(before.trials, before.population, strict=True)):
            late = LOOKS[0] + np.flatnonzero(population[trial, LOOKS[0] :] == group)
            found = records[d].probabilities(trial, late, population[trial, late])
            assert (found == before.allocation[cell]).all()
        assert set(first[d].ended.population.tolist()) == {d}


def with_bleeding(role, outcome, **decisions):
    bleeding = at.Endpoint("bleeding", at.Binary(better="lower"), role=role)
    parts = {"arms": with_control("AB"), "schedule": at.Schedule(LOOKS), "decisions": decisions}
    design = at.Protocol(outcome=outcome, endpoints=[bleeding], **parts)
    return design, design.views.map(lambda view: Inference.of(view.model))


def p_higher(values, arm):
    """That the second arm's rate is the higher, under uniform priors."""
    first, second = (
        stats.beta(1 + values[arm == k].sum(), 1 + (~values[arm == k]).sum()) for k in (0, 1)
    )
    return integrate.quad(lambda x: second.pdf(x) * first.cdf(x), 0, 1, points=[0.3, 0.5])[0]


def first_look_at_two_endpoints(role, **decisions):
    """The status of the second arm, and its probability of benefit on each endpoint."""
    rng, trials, lag = np.random.default_rng(2), 24, 20
    arm = rng.integers(2, size=(trials, SIZE))
    effects = rng.choice([-0.2, 0.2], size=(2, trials, 1))
    response, bleeding = rng.random((2, trials, SIZE)) < 0.4 + effects * arm
    columns = {"outcome": column(response), "bleeding": column(bleeding, lag)}
    design, inferences = with_bleeding(role, at.Binary(better="higher"), **decisions)
    source = Given(inferences, EVENTS, table_of(arm[:, None], (2,), columns))
    status = next(run(design, source)).step.after.trial_status.arms[:, 1]
    seen, late = slice(LOOKS[0]), slice(LOOKS[0] - lag)
    responds = np.array([p_higher(response[t, seen], arm[t, seen]) for t in range(trials)])
    is_safer = 1 - np.array([p_higher(bleeding[t, late], arm[t, late]) for t in range(trials)])
    return np.array(STATUSES)[status], responds, is_safer


def test_a_rule_reads_the_endpoint_that_it_names():
    harm = {"probability": 0.05, "endpoint": "bleeding"}
    status, responds, is_safer = first_look_at_two_endpoints(
        "safety", superiority=0.95, inferiority=harm
    )
    expected = np.select([is_safer < 0.05, responds > 0.95], ["inferior", "superior"], "active")
    assert status.tolist() == expected.tolist()
    assert set(status) == {"inferior", "superior", "active"}


def test_co_primary_endpoints_must_all_succeed_and_any_may_fail():
    status, *benefits = first_look_at_two_endpoints("primary", superiority=0.9, inferiority=0.02)
    weakest = np.min(benefits, axis=0)
    expected = np.select([weakest < 0.02, weakest > 0.9], ["inferior", "superior"], "active")
    assert status.tolist() == expected.tolist()
    assert set(status) == {"inferior", "superior", "active"}


def test_a_safety_rule_does_not_wait_for_the_primary_endpoint():
    arm = np.arange(SIZE)[None] % 2
    columns = {"outcome": column(arm + np.arange(SIZE), lag=SIZE), "bleeding": column(arm)}
    harm = {"inferiority": {"probability": 0.05, "endpoint": "bleeding"}}
    design, inferences = with_bleeding("safety", at.Normal(better="higher"), **harm)
    step = next(run(design, Given(inferences, EVENTS, table_of(arm[:, None], (2,), columns)))).step
    assert not step.posterior.ready.any()
    assert STATUSES[step.after.trial_status.arms[0, 1]] == "inferior"


def test_a_cell_has_only_those_of_its_population_who_are_randomized_in_its_domain():
    rng = np.random.default_rng(3)
    arm, population = rng.integers(-1, 2, (TRIALS, 2, SIZE)), rng.integers(2, size=(TRIALS, SIZE))
    design, outcome = protocol("AB", LOOKS), column(rng.random(population.shape) < 0.5)
    table = table_of(arm, (2, 2), {"outcome": outcome}, population=population, populations=2)
    source = Given(ByEndpoint.of(Inference.of(design.model, is_real=True)), EVENTS, table)
    state = next(run(design, source)).step.before
    first = (arm[:, 0, : LOOKS[0]], population[:, : LOOKS[0]])
    counts = [[((first[0] == k) & (first[1] == s)).sum(axis=1) for k in (0, 1)] for s in (0, 1)]
    expected = np.transpose(counts, (2, 0, 1)).reshape(-1, 2)
    assert state.randomized.tolist() == state.observed.count.tolist() == expected.tolist()
    assert (state.retention == 1).all()


def test_criteria_nest():
    one, two, three = (at.Superiority(threshold) for threshold in (0.1, 0.2, 0.3))
    met = {one: [1, 1, 0, 0], two: [1, 0, 1, 0], three: [0, 0, 1, 0]}

    def apply(rule):
        return Assessment(np.array(met[rule], bool), np.full(4, rule.probability))

    found = assess(AnyOf([AllOf([one, two]), three]), apply)
    assert found.met.tolist() == [True, False, True, False]
    assert found.strength.tolist() == [0.3] * 4


def test_a_rule_must_name_an_endpoint_of_the_protocol():
    with pytest.raises(at.ProtocolError, match=r"superiority\.endpoint: there is no endpoint 'x'"):
        protocol(superiority={"probability": 0.99, "endpoint": "x"})


def test_the_data_cut_hides_later_entries_and_outcomes_and_censors_follow_up():
    entry = np.array([[0.0, 1.0, 2.0, 9.0]])
    score = Measurements(np.array([[3.0, np.nan, 5.0, 6.0]]), np.ones((1, 4)), entry + 3)
    death = EventTimes(np.array([[1.0, 1.0, 0.0, 1.0]]), np.array([[2.0, 7.0, 1.0, 1.0]]), entry)
    table = table_of(
        np.zeros((1, 1, 4), int), (2,), {"outcome": score, "death": death}, entry=entry
    )
    cut = table.as_of(4.0)
    assert cut.rows().weight.tolist() == [[1, 0, 0]]
    assert cut.rows().outcome.tolist() == [[3, 0, 0]]
    assert cut.rows("death").outcome.tolist() == [[1, 0, 0]]
    assert cut.rows("death").exposure.tolist() == [[2, 3, 1]]
