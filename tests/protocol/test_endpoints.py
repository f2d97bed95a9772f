"""Declaring endpoints, and the rules that read them: files, fingerprints, words and errors."""

import tomllib

import pytest

import adaptrial as at
from tests.protocol.test_schema import EDITOR

TEXT = """
arms = [{ name = "placebo", control = true }, { name = "drug" }]
outcome = { type = "binary", better = "lower", label = "28-day mortality", unit = "days" }
allocation = { rule = "thompson", floor = 0.2, endpoint = "days_at_home" }
schedule = { looks = [100, 200], delay = 28 }

[[endpoints]]
name = "bleeding"
label = "major bleeding"
role = "safety"
type = "binary"
better = "lower"
delay = 7
priors = { placebo = { family = "beta", alpha = 2, beta = 60 } }

[[endpoints]]
name = "days_at_home"
type = "normal"
better = "higher"

[decisions]
superiority = 0.99
harm = { endpoint = "bleeding", probability = 0.95, margin = 0.02 }
futility = { any = [0.9, { all = [0.7, { probability = 0.8, endpoint = "days_at_home" }] }] }
"""


def changed(*pairs):
    text = TEXT
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    return at.Protocol.from_toml(text)


DESIGN = changed()
CO_PRIMARY = 'name = "days_at_home"', 'name = "days_at_home"\nrole = "primary"'


@pytest.mark.parametrize("defaults", [False, True])
def test_a_file_reads_back_and_fits_the_schema(defaults):
    text = DESIGN.to_toml(defaults=defaults)
    again = at.Protocol.from_toml(text)
    assert (again, again.fingerprint) == (DESIGN, DESIGN.fingerprint)
    EDITOR.validate(tomllib.loads(text))


@pytest.mark.parametrize(
    ("old", "new"),
    [("role =", "rol ="), ('"safety"', '"safe"'), ("{ all", "{ al"), ("margin =", "margn =")],
)
def test_the_schema_catches_a_slip(old, new):
    assert EDITOR.is_valid(tomllib.loads(TEXT))
    assert not EDITOR.is_valid(tomllib.loads(TEXT.replace(old, new, 1)))


@pytest.mark.parametrize(
    "change",
    [
        ('"major bleeding"', '"bleeds"'),
        ('"28-day mortality"', '"death"'),
        ("any = [0.9,", "any = [{ probability = [0.9, 0.9] },"),
        ("superiority = 0.99", "superiority = { all = [0.99] }"),
        ("margin = 0.02", 'margin = 0.02, scale = "difference"'),
        ("delay = 7", 'delay = 7\nscale = "difference"'),
    ],
)
def test_labels_and_spellings_are_outside_the_fingerprint(change):
    assert changed(*change).fingerprint == DESIGN.fingerprint


def test_whatever_decides_is_inside_it():
    changes = [
        ("delay = 7", "delay = 8"),
        ("beta = 60", "beta = 61"),
        ("{ any", "{ all"),
        ("0.8,", "0.81,"),
        ("margin = 0.02", "margin = 0.02, stop = true"),
        ('endpoint = "bleeding"', 'endpoint = "outcome"'),
        (', endpoint = "days_at_home" }', " }"),
        CO_PRIMARY,
    ]
    designs = [DESIGN, *(changed(*change) for change in changes)]
    assert len({design.fingerprint for design in designs}) == len(designs)


def test_check_tells_of_every_endpoint(run, tmp_path):
    (tmp_path / "p.toml").write_text(TEXT)
    text = " ".join(run("check", "p.toml")[1].split())
    for words in (
        "The primary endpoint is 28-day mortality.",
        "A safety endpoint is major bleeding (bleeding), which is known 7 days after",
        "The prior for placebo is Beta(2, 60).",
        "A secondary endpoint is days_at_home, which is known 28 days after",
        "It reads days_at_home",
        "for major bleeding the probability that it is worse than the control by more than 0.02",
    ):
        assert words in text


def test_notes():
    assert not any("No rule reads" in note for note in DESIGN.notes())
    assert "No rule reads major bleeding" in " ".join(changed("harm =", "# harm =").notes())
    either = '{ any = [0.99, { probability = 0.99, endpoint = "days_at_home" }] }'
    design = changed("superiority = 0.99", f"superiority = {either}")
    assert "each adds to the type I error" in " ".join(design.notes())
    assert "By normal theory" not in design.describe()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("role =", "rol ="), "endpoints.bleeding.rol: no such field. Did you mean 'role'"),
        (('better = "higher"', 'beter = "higher"'), "days_at_home.beter: .* 'better'"),
        (('name = "bleeding"', 'name = "Outcome"'), "is that of the primary endpoint"),
        (('name = "bleeding"', 'name = "days_at_home"'), "two are named"),
        (("priors = { placebo", "priors = { plcebo"), "bleeding.priors.plcebo: no such arm"),
        (("delay = 7", "lag = 7"), "bleeding.lag: counts participants"),
        (("delay = 7", 'curve = "emax"'), "bleeding.curve: is not supported"),
        (('endpoint = "bleeding"', 'endpoint = "bleed"'), "harm.endpoint: .* 'bleeding'"),
        (('"days_at_home" }', '"days" }'), "allocation.endpoint: there is no endpoint"),
        (('rule = "thompson"', 'rule = "fixed"'), "allocation.endpoint: is for a rule that adapts"),
        (('rule = "thompson"', 'rule = "exp3"'), "a success needs a binary"),
        (("margin = 0.02", "margin = -0.02"), "harm.margin: -0.02 lies on the side of benefit"),
        (("margin = 0.02", "margin = 2"), "harm.margin: no difference in event rates"),
        (("0.02", '0.5, scale = "risk_ratio"'), "For a harm of that size, write 2"),
        (("0.8,", '0.8, margin = 2, scale = "odds_ratio",'), "any.rule 2.all.rule 2.scale"),
        (("0.8,", "0.8, binding = true,"), "futility: parts that bind"),
        (("any = [0.9,", "any = [{ z = 0 },"), "any.rule 1: a frequentist test is not supported"),
        (("{ any", "{ margin = 0.1, any"), "futility.margin: cannot stand beside any"),
        (("superiority = 0.99", "superiority = { all = [] }"), "superiority.all: is empty"),
        (("= 0.99", "= [{ probability = 0.99 }]"), "Say how they combine"),
        (("= 0.99", "= { all = [[0.99, false], [false, 0.99]] }"), "can never be met"),
        ((*CO_PRIMARY, "= 0.99", "= { probability = 0.99, margin = 0.1 }"), "differ in type"),
        (
            (*CO_PRIMARY, "= 0.99", '= { probability = 0.99, endpoint = "outcome" }'),
            "could be met without days_at_home",
        ),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(at.ProtocolError, match=message):
        changed(*change)


def test_a_rule_of_another_kind_is_no_part():
    with pytest.raises(at.ProtocolError, match=r"harm\.any\.rule 2"):
        at.Decisions(harm=at.AnyOf([0.9, at.Futility(0.9)]))


def test_every_threshold_of_a_kind_can_be_moved():
    rules = DESIGN.decisions.with_each(at.Futility, lambda rule: rule.replace(probability=0.6))
    moved = DESIGN.replace(decisions=rules).decisions.parts(at.Futility)
    assert [(rule.probability, rule.endpoint) for rule in moved] == [
        (0.6, None),
        (0.6, None),
        (0.6, "days_at_home"),
    ]
