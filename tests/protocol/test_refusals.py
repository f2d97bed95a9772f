import pytest

import adaptrial as at
from tests.helpers import CASES

CONTROL = (CASES / "common_control.toml").read_text()
BEST = (CASES / "four_arm_binary.toml").read_text()
NORMAL = (CASES / "four_arm_normal.toml").read_text()
LOOKS = "{ first = 100, every = 100, last = 2000 }"


@pytest.mark.parametrize(
    ("text", "old", "new", "field", "remedy"),
    [
        (BEST, "tempering", "temperring", "allocation.temperring", "Did you mean 'tempering'?"),
        (BEST, "[decisions]", "[decision]", "decision", "Did you mean 'decisions'?"),
        (BEST, '"thompson"', '"thomson"', "allocation.rule", "Did you mean 'thompson'?"),
        (BEST, 'rule = "thompson"', "", "allocation.rule", "is required"),
        (BEST, 'better = "higher"', "", "outcome.better", "is required"),
        (BEST, '"higher"', '"high"', "outcome.better", "Did you mean 'higher'?"),
        (BEST, "floor = 0.1", "floor = 10", "allocation.floor", "0.1 for 10%"),
        (BEST, "floor = 0.1", 'floor = "0.1"', "allocation.floor", "without quotes"),
        (BEST, "floor = 0.1", "floor = nan", "allocation.floor", "finite"),
        (BEST, "floor = 0.1", "floor = 0.3", "allocation.floor", "A 0.3, B 0.3, C 0.3 and D 0.3"),
        (BEST, "floor = 0.1", "cap = 0.2", "allocation.cap", "Raise them"),
        (BEST, "floor = 0.1", "suspend_below = 0.25", "allocation.suspend_below", "below 0.25"),
        (BEST, "floor = 0.1", "burn_in = 3000", "allocation.burn_in", "Lower it"),
        (BEST, "floor = 0.1", "update_every = 1.5", "allocation.update_every", "whole number"),
        (BEST, "inferiority = 0.01", "inferiority = 0.25", "decisions.inferiority", "below that"),
        (
            BEST,
            "inferiority = 0.01",
            "inferiority = 0.99",
            "decisions.inferiority.probability",
            "0.01",
        ),
        (BEST, "0.99", "0.995", "decisions.superiority", "inferiority to 0.005"),
        (BEST, "0.99", "0.025", "decisions.superiority.probability", "not a significance level"),
        (BEST, "0.99", "1", "decisions.superiority.probability", "write false"),
        (
            BEST,
            "0.99",
            "[0.99, 0.98]",
            "decisions.superiority.probability",
            "2 values for 20 looks",
        ),
        (BEST, "inferiority = 0.01", "futility = 0.9", "decisions.futility", "control = true"),
        (BEST, "inferiority = 0.01", "equivalence = 0.9", "decisions.equivalence.margin", "0.05"),
        (BEST, "inferiority = 0.01", 'compare = "control"', "decisions.compare", "control = true"),
        (
            BEST,
            "inferiority = 0.01",
            'on_superiority = "graduate"',
            "decisions.on_superiority",
            "control",
        ),
        (BEST, LOOKS, "[100, 100]", "schedule.looks", "100 follows 100"),
        (BEST, LOOKS, "[200, 100]", "schedule.looks", "running totals"),
        (BEST, LOOKS, "[]", "schedule.looks", "between 1 and"),
        (
            BEST,
            LOOKS,
            "{ first = 1, every = 1, last = 100000000 }",
            "schedule.looks",
            "10,000 looks",
        ),
        (BEST, LOOKS, "[100]\nmax_participants = 50", "schedule.max_participants", "Remove it"),
        (BEST, "every = 100", "evry = 100", "schedule.looks.evry", "Did you mean 'every'?"),
        (BEST, 'name = "B"', 'name = "a"', "arms", "the same name"),
        (BEST, 'name = "B"', "name = 2", "arms.arm 2.name", "in quotes"),
        (BEST, 'name = "B"', 'name = "B"\nshare = "sqrt"', "arms.B.share", "control = true"),
        (BEST, 'name = "B"', 'name = "B"\nprior = "jefreys"', "arms.B.prior", "'jeffreys'?"),
        (BEST, 'name = "B"', 'name = "B"\nprior = "reference"', "arms.B.prior", "takes a beta"),
        (BEST, "D = 0.38", "E = 0.38", "scenarios.effect.truth.E", "A, B, C or D"),
        (BEST, ", D = 0.38", "", "scenarios.effect.truth", "no value for D"),
        (BEST, "D = 0.38", "D = 38", "scenarios.effect.truth.D", "between 0 and 1"),
        (BEST, "D = 0.38 }", "D = 0.38 }\ndrift = 0.7", "scenarios.effect.drift", "Reduce it"),
        (BEST, "name = ", "format = 3\nname = ", "format", "upgrade"),
        (BEST, "0.99", "0,99", "", "line 28"),
        (CONTROL, 'name = "low"', 'name = "low"\ncontrol = true', "arms", "Keep one"),
        (CONTROL, 'name = "low"', 'name = "low"\nshare = 0.55', "allocation.floor", "low 0.55"),
        (CONTROL, "margin = 0.03", "margin = 3", "decisions.futility.margin", "0.05 for five"),
        (NORMAL, "sd = 1.0", "", "scenarios.effect.sd", "is required"),
        (
            NORMAL,
            "[schedule]",
            '[analysis]\nscale = "odds_ratio"\n[schedule]',
            "analysis.scale",
            "difference",
        ),
    ],
)
def test_the_error_names_the_file_the_field_and_the_remedy(text, old, new, field, remedy, tmp_path):
    assert old in text
    (tmp_path / "bad.toml").write_text(text.replace(old, new, 1))
    with pytest.raises(at.ProtocolError) as caught:
        at.Protocol.load(tmp_path / "bad.toml")
    assert caught.value.field == field
    assert "bad.toml" in str(caught.value)
    assert remedy in str(caught.value)


def test_python_gets_the_same_errors():
    with pytest.raises(at.ProtocolError, match=r"flor: no such field. Did you mean 'floor'"):
        at.Thompson(flor=0.1)
    with pytest.raises(at.ProtocolError, match="beta: must be greater"):
        at.Beta(1, -1)
    with pytest.raises(at.ProtocolError, match="between 1 and 10,000 looks"):
        at.Schedule(range(1, 10**12))
