"""Early outcomes in a protocol: its looks, allocation and predictive probability."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import adaptrial as at
from tests.early_trials import EXAMPLE, correlated, two_by_two

BINARY, NORMAL = at.Binary(better="higher"), at.Normal(better="higher")
ARMS = [at.Arm("A", control=True), at.Arm("B")]


def design(outcome=BINARY, early=BINARY, looks=(80, 240), lag=40, fields=None, **parts):
    endpoint = at.Endpoint("day_30", early, **{"role": "early", "lag": 0, **(fields or {})})
    schedule = at.Schedule(looks, lag=lag)
    parts = {"arms": ARMS, "schedule": schedule, "endpoints": [endpoint], **parts}
    return at.Protocol(outcome=outcome, **parts)


def frame(early, final):
    return pd.DataFrame(
        {"arm": np.resize(["A", "B"], len(final)), "outcome": final, "day_30": early}
    )


@pytest.fixture
def example():
    early, final = two_by_two(*EXAMPLE)
    return frame(early[0], final[0])


def test_a_look_reads_them_and_says_how_many(example):
    protocol = design(allocation=at.Thompson(), decisions=at.Decisions(superiority=0.99))
    look = at.interim(protocol, example)
    assert look.arms["posterior_mean"].tolist() == pytest.approx([0.3077, 0.4869], abs=1e-4)
    assert look.arms["n"].tolist() == [40, 40]
    assert look.allocation["B"] == pytest.approx(look.rules["probability"].item(), abs=1e-6)
    assert look.allocation["B"] == pytest.approx(0.9646, abs=3e-4)
    assert look.contrasts["estimate"].item() == pytest.approx(0.4869 - 0.3077, abs=2e-4)
    assert look.details["early_outcomes"]["used"].tolist() == [20, 20]
    assert "uses the early outcomes of 40 of 40 participants" in " ".join(str(look).split())
    skeptical, alone = (
        each.sensitivity(effect=2).arms.query("prior == 'skeptical'")["p_superior"].max()
        for each in (look, at.interim(protocol, example.assign(day_30=np.nan)))
    )
    assert alone + 0.03 < skeptical < 0.9646


@pytest.mark.end_to_end
def test_so_does_its_report(example, tmp_path):
    at.interim(design(), example).report(tmp_path / "closed.html")
    assert "early outcomes of 40 of 40" in (tmp_path / "closed.html").read_text(encoding="utf-8")


def test_so_does_a_description_between_looks(example):
    example.loc[116:, "day_30"] = np.nan
    look = at.interim(design(looks=(100, 240)), example)
    assert look.look is None
    assert look.details["early_outcomes"]["used"].tolist() == [18, 18]
    assert look.arms["posterior_mean"]["B"] == pytest.approx(
        (19 + 13 * 15.5 / 20 + 5 * 3.5 / 22) / 60, abs=1e-3
    )


def test_it_may_inform_a_further_endpoint(example):
    endpoints = [
        at.Endpoint("day_30", BINARY, role="early", informs="day_90", lag=0),
        at.Endpoint("day_90", BINARY),
    ]
    look = at.interim(design(endpoints=endpoints), example.assign(day_90=example["outcome"]))
    means = look.endpoints.groupby("endpoint")["posterior_mean"].agg(list)
    assert means["day_90"] == pytest.approx([0.3077, 0.4869], abs=1e-4)
    assert means["outcome"] == pytest.approx([13 / 42, 19 / 42])


@pytest.mark.parametrize("superiority", [[False, 0.975], {"spending": "obrien_fleming"}], ids=str)
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_the_predictive_probability_is_that_of_normal_theory(superiority, better):
    """The estimate at the last look is normal about the regression estimate now."""
    x, y = (each[0] for each in correlated(np.random.default_rng(1), (1, 1600), 0.8))
    sign, is_b, is_known = (
        (1 if better == "higher" else -1),
        np.arange(1600) % 2,
        np.arange(1600) < 600,
    )
    for arm in (0, 1):  # so that the completers and the pending tell different stories
        for part, mean in ((is_known, 0.0), (~is_known, 0.12 * arm)):
            x[(is_b == arm) & part] += mean - x[(is_b == arm) & part].mean()
        y[(is_b == arm) & is_known] += 0.03 * arm - y[(is_b == arm) & is_known].mean()
    decisions = at.Decisions(superiority=superiority, predictive=0.01)
    protocol = design(at.Normal(better=better), NORMAL, (600, 2400), 1000, decisions=decisions)
    look = at.interim(protocol, frame(x, np.where(is_known, sign * y, np.nan)))
    estimate, final = 0.03 + 0.8 * 0.12 * 1000 / 1600, 4 / 2400
    now = 4 / 600 * (1 - 0.8**2 * 1000 / 1600)
    expected = special.ndtr((estimate - 1.96 * final**0.5) / np.sqrt(now - final))
    assert look.predictive()["at_last_look"].item() == pytest.approx(expected, abs=0.025)


def test_visits_inform_the_posterior_where_they_can():
    x, y = (each[0] for each in correlated(np.random.default_rng(2), (1, 120), 0.8))
    data = frame(np.exp(x), np.where(np.arange(120) < 80, np.exp(y), np.nan))
    visits = {"visits": {"day_30": 5, "day_90": 40}, "better": "higher"}
    normal, log_normal = (
        design(family(**visits), endpoints=None) for family in (at.Normal, at.LogNormal)
    )
    declared = at.interim(design(NORMAL, NORMAL, fields={"lag": 5}), data)
    pd.testing.assert_frame_equal(at.interim(normal, data).arms, declared.arms)
    assert "early_outcomes" in declared.details
    assert "early_outcomes" not in at.interim(log_normal, data).details
    assert "reads the last visit alone" in log_normal.describe()


LATE = [*ARMS, at.Arm("C", opens_at=40, burn_in=12)]
DOSES = [at.Arm("A", control=True, dose=0), at.Arm("B", dose=1), at.Arm("C", dose=2)]


@pytest.mark.parametrize(
    "parts",
    [
        {"allocation": at.Thompson(floor=0.01, update_every=20)},
        {"allocation": at.Thompson(floor=0.01, discount=0.995)},
        {"allocation": at.Thompson(floor=0.01, inflation=1.5)},
        {"arms": LATE},
        {"arms": DOSES, "outcome": BINARY.replace(hierarchical=True, inference="laplace")},
        {"arms": DOSES, "outcome": NORMAL.replace(curve="gaussian_process")},
    ],
    ids=["updates", "discounting", "inflation", "late arm", "borrowing", "dose curve"],
)
def test_they_reach_the_allocation_in_simulation_and_in_files_alike(parts):
    parts = {"allocation": at.Thompson(floor=0.01), "looks": (80, 160, 300), **parts}
    protocol = design(**parts)
    truth = {"truth": dict.fromkeys(protocol.arm_names, 0.4)}
    spread = {"sd": 1} if "curve" in protocol.outcome.to_table(defaults=False) else {}
    scenario = at.Scenario(**truth, **spread, correlation=0.8, endpoints={"day_30": truth})
    data = at.simulate(protocol, {"s": scenario}, trials=1, seed=1).trial_data("s", 0)
    logged = data.filter(like="propensity_").iloc[200].tolist()
    data = data.head(200).filter(["arm", "outcome", "day_30"])
    data.loc[160:, "outcome"] = np.nan
    assert list(at.interim(protocol, data).allocation.values()) == pytest.approx(logged)
    ignored = design(**parts, fields={"role": "secondary"})
    assert list(at.interim(ignored, data).allocation.values()) != pytest.approx(logged, abs=1e-3)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"early": at.Count(better="lower")}, "not binary, ordinal or normal"),
        ({"outcome": at.LogNormal(better="lower")}, "not binary, ordinal or normal"),
        ({"outcome": BINARY.replace(periods=3)}, "period effects"),
        (
            {
                "outcome": BINARY.replace(covariates=["age"]),
                "allocation": at.Thompson(personalized=True, floor=0.1),
            },
            "personalized",
        ),
        (
            {
                "schedule": {
                    "looks": [80, 240],
                    "lag": 40,
                    "resize": {"method": "conditional_power", "max_participants": 400},
                },
                "decisions": {"superiority": 0.99},
            },
            "the next stage",
        ),
        ({"fields": {"role": "safety", "link": "shared"}}, 'is for role = "early"'),
    ],
)
def test_what_is_refused(parts, reason):
    with pytest.raises(at.ProtocolError, match=reason):
        design(**parts)


def test_the_protocol_says_what_it_does():
    shared = design(fields={"link": "shared"})
    assert at.Protocol.from_toml(shared.to_toml()) == shared
    assert (
        design(fields={"link": "by_arm"}).fingerprint == design().fingerprint != shared.fingerprint
    )
    assert "learned within each arm" in design().describe()
    assert "can raise the type I error" in shared.describe()
    assert any("no sooner" in note for note in design(fields={"lag": 40}).notes())
    assert not any("no sooner" in note for note in design().notes())
