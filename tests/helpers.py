from pathlib import Path

import numpy as np
import pytest

import adaptrial as at
from adaptrial.qualification.check import CASES
from adaptrial.qualification.check import counts as counts

ROOT = Path(__file__).parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"


def case(name):
    return at.Protocol.load(CASES / f"{name}.toml")


def real_data(name):
    if not (REAL_DATA / name).exists():
        pytest.skip(f"{name} belongs to others, and is read from ../shared/data")
    return REAL_DATA / name


def protocol(arms="ABC", looks=(100, 200), *, better="higher", outcome=None, lag=0, **parts):
    """Decision rules may be given by name, beside the protocol's own fields."""
    rules = {key: parts.pop(key) for key in list(parts) if key in at.Decisions.__dataclass_fields__}
    return at.Protocol(
        arms=list(arms),
        outcome=outcome or at.Binary(better=better),
        schedule=parts.pop("schedule", None) or at.Schedule(looks, lag=lag),
        decisions=at.Decisions(**rules),
        **parts,
    )


def with_control(names="ABC", **options):
    return [at.Arm(names[0], control=True, **options), *names[1:]]


def look(data, arms=None, *, last=False, **parts):
    """The JSON of a first look that falls exactly on these data."""
    looks = [len(data)] if last else [len(data), 2 * len(data)]
    design = protocol(arms or sorted(set(data.arm)), looks, **parts)
    return at.interim(design, data).to_dict()


def by_arm(result, key):
    return {arm: figures[key] for arm, figures in result["arms"].items()}


def row(result, method, arm, versus=None, scale=None):
    scale = scale or ("mean" if versus is None else "difference")
    (found,) = (r for r in result.rows if r[:4] == (method, arm, versus, scale))
    return found


def figures(design, truth, trials=4000, *, sd=None, drift=0.0, **options):
    """One scenario's part of a simulation's JSON."""
    scenario = at.Scenario(dict(zip(design.arm_names, truth, strict=True)), sd=sd, drift=drift)
    result = at.simulate(design, {"s": scenario}, trials=trials, seed=1, **options)
    return result.to_dict()["scenarios"]["s"]


def assert_near(figure, truth):
    """Within four Monte Carlo standard errors."""
    assert abs(figure["value"] - truth) <= 4 * figure["mcse"] + 1e-12, (figure, truth)


def one_trial(design, truth, trial=0, **scenario):
    scenario = at.Scenario(dict(zip(design.arm_names, truth, strict=True)), **scenario)
    return at.simulate(design, {"s": scenario}, trials=trial + 1, seed=1).trial_data("s", trial)


def logged(data):
    return np.asarray(data.filter(like="propensity_"))


def write_row(table, name, cells):
    """A row for one of the tables in `docs/validation.md`."""
    folder = ROOT / "build" / table
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(f"| {' | '.join(map(str, cells))} |\n", encoding="utf-8")
