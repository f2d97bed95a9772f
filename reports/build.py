"""Writes the sample reports, from a made-up trial. Run: make reports"""

from pathlib import Path

import numpy as np
import pandas as pd

import adaptrial as at

FOLDER, DATE = Path(__file__).parent, "2027-01-01"
ABOUT = {
    "objective": "A sample, on simulated data: to find the best of three treatments.",
    "rationale": "Top-two sampling spends participants on the arms that are hardest to tell apart.",
    "treatment": "A, B or C, as randomized.",
    "population": "Simulated participants.",
    "variable": "Response at four weeks.",
    "intercurrent_events": "Stopping treatment is part of the treatment policy.",
}


def write(result, name, **options):
    return result.report(FOLDER / name, date=DATE, overwrite=True, **options)


def main():
    protocol = at.ready_protocol("starter").replace(about=ABOUT)
    # The type I error is largest where two arms tie, and far below that where all three do.
    scenarios = {**protocol.scenarios, "two_tie": at.Scenario({"A": 0.1, "B": 0.42, "C": 0.42})}
    design = write(at.simulate(protocol, scenarios, trials=20_000, seed=1), "design.html")
    design.figures["examples_2"].savefig(FOLDER / "examples.png", dpi=130)

    late = protocol.schedule.replace(lag=30)
    protocol = protocol.replace(schedule=late, data={"baseline": ["age", "sex"]})
    data = at.simulate(protocol, trials=1, seed=2).trial_data("one_better", 0)
    rng = np.random.default_rng(1)
    data["age"], data["sex"] = rng.integers(35, 80, len(data)), rng.choice(["F", "M"], len(data))
    data["enrolled"] = pd.Timestamp("2025-01-06") + pd.to_timedelta(data.index // 2, "D")
    so_far = data.head(180).assign(outcome=data["outcome"].head(150))
    look = at.interim(protocol, so_far)
    write(look, "open.docx", open=True)
    write(look, "closed.pdf")
    write(at.analyze(protocol, data), "final.pdf")
    several_endpoints()


def several_endpoints():
    """The first look of a trial whose drug raises the risk of bleeding."""
    about = {"objective": "A sample, on simulated data: to test an anticoagulant in septic shock."}
    protocol = at.ready_protocol("critical_care").replace(about=about)
    data = at.simulate(protocol, trials=1, seed=1).trial_data("bleeding_alone", 0)
    moment = np.sort(data["observed"])[protocol.schedule.looks[0] - 1]
    write(at.interim(protocol, data, as_of=round(moment + 1e-4, 4)), "closed_endpoints.pdf")


if __name__ == "__main__":
    main()
