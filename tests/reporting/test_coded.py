"""A coded report is the same whichever arm lies behind each code."""

import io
import json
import shutil
import zipfile
from collections import Counter
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.analysis.coded.codes import drawn_codes, masked
from tests.helpers import protocol, with_control

ARMS = ["placebo", "zorvex", "Quilomab 10"]
CODES = dict(zip(ARMS, "MKL", strict=True))
SIZE = 90


def design(outcome, arms=ARMS, **parts):
    """Nothing about it is symmetric: it has a control, and one-sided rules."""
    looks = parts.pop("looks", (400, 800))
    return protocol(with_control(arms), looks, outcome=outcome, superiority=0.99, **parts)


DESIGNS = {
    "binary": lambda: design(at.Binary(better="higher"), data={"baseline": ["age", "dose"]}),
    "adjusted": lambda: design(at.Normal(better="lower", covariates=["age"], inference="laplace")),
    "ordinal": lambda: design(at.Ordinal(levels=[0, 1, 2], better="lower", inference="laplace")),
    "survival": lambda: design(
        at.TimeToEvent(better="longer", model="exponential", unit="days"),
        endpoints=[at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")],
    ),
}


def files(kind, names, seed=1):
    """The same participants, whose three groups have these names."""
    rng = np.random.default_rng(seed)
    group = rng.permuted(np.tile([0, 1, 2], (SIZE // 3, 1)), axis=1).ravel()
    arm, ids = np.array(names)[group], np.arange(SIZE)
    outcomes = {
        "binary": {"outcome": 1 * (rng.random(SIZE) < 0.25 + 0.2 * group)},
        "adjusted": {"outcome": rng.normal(group / 2)},
        "ordinal": {"outcome": rng.binomial(2, 0.3 + 0.15 * group)},
        "survival": {
            "time": rng.exponential(50 + 30 * group).round(1) + 1,
            "event": 1 * (rng.random(SIZE) < 0.8),
            "bleeding": 1 * (rng.random(SIZE) < 0.1 + 0.1 * group),
        },
    }
    stopped = rng.random(SIZE) < 0.15
    rows = {
        "participant": ids,
        "arm": arm,
        **outcomes[kind],
        "age": rng.normal(60, 9, SIZE).round(),
        "dose": np.where(arm == "placebo", np.nan, rng.uniform(5, 50, SIZE)),
        "received": np.where(ids % 20 == 0, np.array(names)[(group + 1) % 3], arm),
        "discontinued": np.where(stopped, "yes", "no"),
        "discontinued_reason": np.where(stopped, [f"Taste of {a[:4]}" for a in arm], ""),
    }
    some = rng.choice(SIZE, 25)
    terms = [f"{arm[i].upper()} rash" if i % 2 else "Nausea" for i in some]
    events = {"participant": some, "term": terms, "serious": np.where(some % 3, "no", "yes")}
    doses = [f"Missed {arm[i][:4]}" for i in some[:9]]
    deviations = {"participant": some[:9], "deviation": doses, "major": "yes"}
    return [pd.DataFrame(each) for each in (rows, events, deviations)]


def coded(kind, names, seed=1):
    look = at.interim(DESIGNS[kind](), files(kind, names, seed), assume="current_censoring")
    return look.coded(dict(zip(names, "MKL", strict=True)))


def shown(result):
    """All that is printed or reported, but for the hash of the data."""
    text = f"{result}\n{result.report(date='2027-01-01').to_text()}"
    digest = result.to_dict()["data"]["hash"]
    return text.replace(digest, "").replace(digest[:12], "")


def assert_names_no_arm(text):
    assert not [word for word in ("plac ", "placebo", "zorv", "quil") if word in text.lower()]


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.permutations(ARMS).filter(lambda names: names != ARMS), st.integers(0, 1000))
def test_exchanging_arms_with_their_codes_changes_nothing(names, seed):
    one, other = coded("binary", ARMS, seed), coded("binary", names, seed)
    assert shown(one) == shown(other)
    assert_names_no_arm(shown(one) + json.dumps(one.to_dict()))


@pytest.mark.end_to_end
@pytest.mark.parametrize("kind", ["adjusted", "ordinal", "survival"])
def test_nor_does_it_for_other_endpoints(kind):
    one, other = coded(kind, ARMS), coded(kind, ARMS[::-1])
    assert one.contrasts["estimate"].notna().all()
    assert shown(one) == shown(other)


@pytest.mark.end_to_end
def test_nor_in_a_figure_or_a_file():
    results = [coded("survival", names) for names in (ARMS, ARMS[::-1])]
    reports = [each.report(date="2027-01-01") for each in results]
    pages = [
        report.render(".html").decode().replace(result.to_dict()["data"]["hash"], "")
        for report, result in zip(reports, results, strict=True)
    ]
    assert pages[0] == pages[1]
    assert "survival" in reports[0].figures
    with zipfile.ZipFile(io.BytesIO(reports[0].render(".docx"))) as word:
        parts = [word.read(name).decode() for name in word.namelist() if name.endswith(".xml")]
    assert_names_no_arm(" ".join(parts))
    assert reports[0].render(".pdf").startswith(b"%PDF")


def test_its_figures_are_those_of_the_data():
    result, (rows, events, _) = coded("binary", ARMS), files("binary", ARMS)
    by_code = rows.groupby(rows["arm"].map(CODES))["outcome"].agg(["sum", "size"])
    assert result.outcomes[["events", "n"]].to_numpy().tolist() == by_code.to_numpy().tolist()
    for row in result.contrasts.itertuples():
        own = by_code.loc[[row.arm[-1], row.versus[-1]]]
        table = np.c_[own["sum"], own["size"] - own["sum"]]
        assert row.estimate == pytest.approx(-np.diff(own["sum"] / own["size"])[0])
        pearson = stats.chi2_contingency(table, correction=False).pvalue
        assert row.p_value == pytest.approx(pearson, rel=0.1)
    pairs = [arm[-1] + versus[-1] for arm, versus in result.contrasts[["arm", "versus"]].to_numpy()]
    assert pairs == ["KL", "KM", "LM"]
    rashes = result.adverse_events.query("term == '[arm] rash'").dropna(subset="arm")
    had = rows.loc[events["participant"][events["term"] != "Nausea"].unique(), "received"]
    assert rashes["participants"].tolist() == had.map(CODES).value_counts().sort_index().tolist()
    assert set(result.flow.groupby(["partition", "arm"])["n"].sum()) == {SIZE // 3}
    assert set(result.report().tables["baseline"]["characteristic"].dropna()) == {"age"}


def two_arms(first, second, **parts):
    """At the first look, with so many events in 50 on the control and on the other arm."""
    outcome = np.arange(50)[:, None] * 7 % 50 < [first, second]
    data = pd.DataFrame({"arm": ARMS[:2] * 50, "outcome": 1 * outcome.ravel()})
    futility = {"probability": 0.9, "margin": 0.02}
    plan = design(
        at.Binary(better="higher"), ARMS[:2], looks=(100, 200), futility=futility, **parts
    )
    return at.interim(plan, data)


def test_a_stop_for_futility_reads_as_one_for_efficacy():
    success, failure = two_arms(10, 30), two_arms(30, 10)
    assert (success.decision, failure.decision) == ("superiority", "futility")
    one = success.coded({"placebo": "K", "zorvex": "L"})
    other = failure.coded({"placebo": "L", "zorvex": "K"})
    assert shown(one) == shown(other)
    assert "call for action" in one.explanation
    assert not two_arms(20, 22).coded({"placebo": "K", "zorvex": "L"}).calls_for_action


def test_it_says_when_the_groups_sizes_may_tell():
    codes = {"placebo": "K", "zorvex": "L"}
    assert two_arms(20, 22).coded(codes).notes == []
    unequal = two_arms(20, 22, allocation=at.Fixed(ratios={"placebo": 1, "zorvex": 1.2}))
    assert "has not been equal" in unequal.report(coded=codes).summary


@pytest.mark.parametrize(
    ("codes", "problem"),
    [
        (True, "none of its own"),
        ("KL", "none of its own"),
        ({"placebo": "K"}, "none for zorvex"),
        ({"placebo": "K", "zorvax": "L"}, "Did you mean 'zorvex'"),
        ({"placebo": "k", "zorvex": "Group K"}, "the same one"),
        ({"placebo": "Not Zorvex", "zorvex": "L"}, "has an arm's name"),
        ({"placebo": "K" * 31, "zorvex": "L"}, "up to 30"),
    ],
)
def test_bad_codes_are_refused(codes, problem):
    with pytest.raises(at.InputError, match=problem):
        two_arms(20, 22).report(coded=codes)


def test_a_name_is_masked_as_a_whole_word_however_it_is_spelled():
    text = "a rash on LOW DOSE, slow, after A or low"
    assert masked(text, ["A", "low", "low_dose"]) == "a rash on [arm], slow, after [arm] or [arm]"


def test_every_order_of_the_codes_is_as_likely_and_none_is_an_arms_name():
    def lot(secret):
        return lambda arm: sha256(f"{secret}{arm}".encode()).hexdigest()

    orders = Counter(tuple(drawn_codes([ARMS], lot(secret))) for secret in range(600))
    assert len(orders) == 6
    assert stats.chisquare(list(orders.values())).pvalue > 0.001
    assert list(drawn_codes([["A", "B 2"]], lot(0)).values()) == ["Group 1", "Group 3"]
    many = drawn_codes([[f"arm{k}" for k in range(30)]], lot(0))
    assert list(many.values())[25:27] == ["Group Z", "Group AA"]


def running(path, **options):
    plan = design(at.Binary(better="higher"), looks=(30, 90))
    trial = at.Trial.start(path, plan, **options)
    trial.randomize_all(pd.DataFrame({"participant": range(30)}))
    trial.record(pd.DataFrame({"participant": range(30), "outcome": np.arange(30) % 2}))
    return trial


def test_a_ledgers_codes_follow_from_its_key_and_survive_an_added_arm(tmp_path):
    plan = design(at.Binary(better="higher"))
    trials = [at.Trial.start(tmp_path / f"{n}.db", plan) for n in range(5)]
    assert len({tuple(each.decode().arms.values()) for each in trials}) > 1
    trial = running(tmp_path / "trial.db")
    look, arms = trial.look(), trial.decode().arms
    counts = look.coded().outcomes.set_index("arm")["n"].rename(arms)
    assert counts.to_dict() == look.arms["n"].to_dict()
    trial.amend(trial.protocol.replace(arms=[*trial.protocol.arms, "another"]), reason="New")
    assert trial.decode().arms == {**arms, "Group D": "another"}
    assert len(look.coded().outcomes) == 3
    later = at.interim(trial.protocol, trial)
    assert later.coded().outcomes["n"].tolist() == [*counts, 0]
    assert later.conduct.unblindings["action"].tolist().count("decode") == 2
    assert trial.verify(key=True).ok
    with pytest.raises(at.InputError, match="a ledger has its own"):
        look.coded(CODES)
    copy = at.Trial(shutil.copy(trial.path, tmp_path / "copy.db"))
    with pytest.raises(at.LedgerError, match="key is not there"):
        at.interim(plan.replace(schedule=trial.protocol.schedule), copy).coded()


def test_the_command_line_prints_only_codes(run, tmp_path):
    trial = running(tmp_path / "trial.db", committee=True)
    entries = trial.status().entries
    for more in (["--checks"], ["--bundle", "closed.zip"]):
        status, _, error = run("trial", "look", "trial.db", "--coded", *more)
        assert status == 2
        assert "name the arms" in error
        assert trial.status().entries == entries
    status, printed, error = run("trial", "look", "trial.db", "--coded")
    assert status == 0
    assert "Group A against Group B" in printed
    assert "Nothing changes" in " ".join(printed.split())
    assert_names_no_arm(printed + error + run("trial", "look", "trial.db", "--coded", "--json")[1])
    assert sorted(json.loads(run("trial", "decode", "trial.db", "--json")[1])["arms"].values()) == (
        sorted(ARMS)
    )
    (tmp_path / "protocol.toml").write_text(DESIGNS["binary"]().to_toml())
    files("binary", ARMS)[0].to_csv("data.csv", index=False)
    codes = [word for pair in CODES.items() for word in ("--code", "=".join(pair))]
    status, printed, error = run("interim", "protocol.toml", "data.csv", *codes)
    assert status == 0
    assert "Group K against Group L" in printed
    assert_names_no_arm(printed + error)
