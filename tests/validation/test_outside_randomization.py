"""Coverage when another system randomizes from response-adaptive lists that go live late."""

import numpy as np
import pytest

import adaptrial as at
from adaptrial.conduct.storage import keys
from tests.conduct.trials import design, started
from tests.conduct.vendor import Vendor, conducted
from tests.helpers import row, with_control

pytestmark = pytest.mark.validation

TRIALS, EFFECT, DRIFT = 300, 0.5, 3.0


def drifting(assigned, progress, rng):
    return {"outcome": rng.normal(DRIFT * progress + EFFECT * (assigned["arm"] == "B"))}


def test_coverage_with_late_lists_under_drift(tmp_path, monkeypatch):
    rng, outcome = np.random.default_rng(1), at.Normal(better="higher")
    monkeypatch.setattr(keys.secrets, "token_bytes", rng.bytes)
    monkeypatch.setattr(keys.secrets, "token_hex", lambda count: rng.bytes(count).hex())
    plan = design([40, 80, 120], with_control("AB"), outcome=outcome)
    found = []
    for number in range(TRIALS):
        (folder := tmp_path / str(number)).mkdir()
        trial = started(folder, plan)
        conducted(trial, Vendor(number), drifting, week=40, late=25, size=70)
        result = at.analyze(plan, trial, methods=["primary", "sample_mean"])
        found.append([row(result, method, "B", "A") for method in ("primary", "sample_mean")])
    covered = np.mean([[r.lower <= EFFECT <= r.upper for r in each] for each in found], axis=0)
    errors = np.array([[r.estimate - EFFECT for r in each] for each in found])
    bias, mcse = errors.mean(axis=0), errors.std(axis=0) / np.sqrt(TRIALS)
    print(f"coverage {covered}, bias {bias}, its error {mcse}")
    assert covered[0] > 0.95 - 3 * np.sqrt(0.95 * 0.05 / TRIALS)
    assert abs(bias[0]) < 3 * mcse[0]
    assert covered[1] < 0.9  # so the drift is enough to matter


def test_the_bundle_of_such_a_ledger_is_reproduced(tmp_path):
    plan = design([40, 80], with_control("AB"), outcome=at.Normal(better="higher"))
    trial = started(tmp_path, plan)
    conducted(trial, Vendor(), drifting, size=80, straggles=True)
    at.analyze(plan, trial).report().bundle(tmp_path / "bundle.zip")
    assert at.reproduce(tmp_path / "bundle.zip").ok
