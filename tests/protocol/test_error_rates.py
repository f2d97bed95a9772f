"""Wherever a posterior threshold is shown, so is its approximate type I error."""

import subprocess
import sys

import pytest

import adaptrial as at
from adaptrial.api.read_back import ReadBack
from adaptrial.protocol.error_rates import error_rates
from tests.helpers import ROOT, counts, protocol, with_control

FIVE = range(100, 501, 100)
POCOCK = 1 - 0.0158 / 2  # Pocock's (1977) nominal level for five looks and a two-sided 5%
NON_INFERIORITY = {"probability": POCOCK, "margin": -0.1}


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        (protocol(with_control("AB"), [100], superiority=0.975), 0.025),
        (protocol(with_control("AB"), FIVE, superiority=POCOCK), 0.025),
        (protocol(with_control("AB"), FIVE, superiority=NON_INFERIORITY), 0.025),
        (protocol(with_control("AB"), FIVE, superiority=[False] * 4 + [0.99]), 0.01),
        (protocol(with_control("ABCDE"), [100], superiority=0.98461), 0.05),  # Dunnett's 2.160
        (protocol("AB", FIVE, superiority=POCOCK), 0.05),
        (protocol("ABCD", FIVE, superiority=POCOCK), 0.05),
        (protocol("AB", FIVE, inferiority=1 - POCOCK), 0.05),
        (protocol("AB", FIVE, worst=POCOCK), 0.05),
    ],
)
def test_classical_boundaries_have_their_levels(design, expected):
    assert error_rates(design).superiority == pytest.approx(expected, rel=0.005)


def test_looks_by_time_have_no_information_until_the_delay_has_passed():
    """The first sees nothing, and the other five are equally spaced, as Pocock's are."""
    schedule = at.Schedule(range(50, 101, 10), by="time", delay=50, max_participants=500)
    outcome = at.Binary(better="higher", unit="weeks")
    design = protocol(with_control("AB"), outcome=outcome, schedule=schedule, superiority=POCOCK)
    assert error_rates(design).superiority == pytest.approx(0.025, rel=0.005)
    assert "no outcome is due" in design.replace(schedule=schedule.replace(delay=100)).describe()


def test_a_negligible_error_is_given_as_a_bound():
    design = protocol(with_control("AB"), [100], superiority=1 - 1e-9)
    assert "superiority is 0.000001 or less (one-sided)" in design.describe()


def test_a_large_control_makes_the_comparisons_independent():
    design = protocol(with_control("ABCDE", share=0.999), [100_000], superiority=0.975)
    assert error_rates(design).superiority == pytest.approx(1 - 0.975**4, rel=0.001)


def test_equivalence_is_bounded_by_one_of_its_two_one_sided_tests():
    design = protocol(with_control("AB"), [400], equivalence={"probability": 0.95, "margin": 0.1})
    assert error_rates(design) == (None, pytest.approx(0.05), None)
    assert "false claim of equivalence is at most about 0.050" in design.describe()


def test_check_interim_and_the_reports_show_it():
    design = protocol(with_control("AB"), range(100, 801, 100), superiority=0.975)
    look = at.interim(design, counts(A=(15, 50), B=(20, 50)))
    for result in (ReadBack(design), look):
        assert "type I error for superiority is about 0.088" in " ".join(str(result).split())
        assert round(result.to_dict()["approximate_error"]["superiority"], 3) == 0.088
    assert look.report().render(".html").count(b"is about 0.088") == 2


@pytest.mark.parametrize(
    ("outcome", "why"),
    [
        (at.Binary(better="higher", prior=at.Beta(30, 70)), "the priors are informative"),
        (at.Bounded(better="higher", range=(0, 9), model="fractional"), "fractional model"),
    ],
)
def test_it_says_where_there_is_none(outcome, why):
    design = protocol(with_control(), outcome=outcome, superiority=0.99)
    assert error_rates(design).superiority is None
    assert "no approximation to the type I error is available" in design.describe()
    assert why in design.describe()


@pytest.mark.parametrize("rules", [{}, {"futility": 0.9}, {"superiority": at.GroupSequential()}])
def test_a_design_without_a_posterior_claim_has_none(rules):
    assert "type I error" not in protocol(with_control(), **rules).describe()


def test_checking_ten_thousand_looks_of_a_platform_imports_nothing_slow(tmp_path):
    design = at.ready_protocol("platform").replace(schedule=at.Schedule(range(200, 10_200)))
    design.save(tmp_path / "long.toml")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "adaptrial",
        "check",
        tmp_path / "long.toml",
    ]
    finished = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "By normal theory" in " ".join(finished.stdout.split())
    assert not imported & {"numba", "pandas", "scipy"}
