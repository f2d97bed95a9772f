"""Another system that randomizes, which knows nothing but the files that it is given."""

from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pandas as pd

NUMBER, GROUP = "redcap_randomization_number", "redcap_randomization_group"
SITES = ["north", "south"]


def day(number):
    return str(np.datetime64("2024-01-01") + number)


class Vendor:
    """It takes the next free row of a stratum, or draws by the probabilities."""

    def __init__(self, seed=1):
        self.rng, self.rows = np.random.default_rng(seed), []
        self.free = self.probabilities = None

    def load(self, allocation, table=None):
        own = pd.read_csv(allocation, converters={"probability": float})
        self.probabilities = dict(zip(own.arm, own.probability, strict=True))
        self.free = table and defaultdict(deque)
        for row in pd.read_csv(table).to_dict("records") if table else ():
            self.free[row.get("site")].append((row[NUMBER], row[GROUP]))

    def assign(self, when, site=None):
        if self.free is None:
            number = None
            arm = self.rng.choice(list(self.probabilities), p=list(self.probabilities.values()))
        else:
            number, arm = self.free[site].popleft()
        truth = {f"propensity_{name}": each for name, each in self.probabilities.items()}
        row = {"participant": f"V{len(self.rows) + 1}", "arm": arm, "enrolled": when, "site": site}
        self.rows.append({**row, "randomization_number": number, **truth})
        return self.rows[-1]

    def export(self, *, numbers=True, without=()):
        """Cumulative, and in no order."""
        columns = ["participant", "arm", "enrolled", "site", "randomization_number"]
        frame = pd.DataFrame(self.rows)[columns[: None if numbers else -1]]
        return frame[~frame.participant.isin(without)].sample(frac=1, random_state=self.rng)


def issued(trial, used_from, size=None):
    """The files of the version that is due: its probabilities, and any list."""
    folder = Path(trial.path).parent / f"issued at {trial.status().entries}"
    folder.mkdir()
    files = folder / "allocation.csv", size and folder / "list.csv"
    if size:
        trial.write_list(files[1], size=size, used_from=used_from)
    trial.write_allocation(files[0], used_from=None if size else used_from)
    return files


def conducted(trial, vendor, outcome, *, week=20, late=7, size=None, numbers=True, straggles=False):
    """One participant a day, to the planned size, and a weekly import with the outcomes.

    Each new version goes live `late` days after it is issued. Returns what really happened.
    """
    protocol, waiting = trial.protocol, {0: issued(trial, day(0), size)}
    total = protocol.schedule.size
    for number in range(total):
        if number in waiting:
            vendor.load(*waiting.pop(number))
        site = str(vendor.rng.choice(SITES)) if "site" in protocol.covariates else None
        row = vendor.assign(day(number), site)
        row.update(outcome(row, number / total, vendor.rng))
        if (number + 1) % week and number + 1 < total:
            continue
        missed = [vendor.rows[-week // 2]["participant"]] * (straggles and number + 1 < total)
        trial.import_assignments(
            vendor.export(numbers=numbers, without=missed), reason="late" if straggles else None
        )
        known = pd.DataFrame(vendor.rows)
        trial.record(known[~known.participant.isin(missed)].drop(columns="site"))
        if trial.status().look_due:
            trial.look()
        if trial.status().ended:
            break
        if trial.status().issue_due and number + 1 < total:
            waiting[number + 1 + late] = issued(trial, day(number + 1 + late), size)
    return pd.DataFrame(vendor.rows)
