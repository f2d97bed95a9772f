"""Time and memory, printed as the tables of docs/performance.md.

Run it on an idle machine. adaptr is timed too if `Rscript` is on the PATH and has it installed.
"""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import adaptrial as at

HERE = Path(__file__).parent
CASES = HERE.parent / "adaptrial" / "qualification" / "cases"
# Each design's trials a run: ours, and adaptr's.
DESIGNS = {
    "four_arm_binary": (100_000, 80),
    "sequential_thompson": (5000, 5),
    "four_arm_normal": (100_000, 150),
    "large_equivalence": (40_000, 50),
    "common_control": (100_000, 300),
}
REPEATS = 3


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm(work):
    work()
    return statistics.median(seconds(work) for _ in range(REPEATS))


def peer_rate(peer, name, trials):
    if not shutil.which("Rscript"):
        return None
    command = ["Rscript", HERE / f"{peer}.R", name, str(trials)]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    return float(finished.stdout) if finished.returncode == 0 else None


def rounded(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def simulation_rates(peer, designs, scenario=None):
    print(f"| Design | Trials/s, one core | {peer} | Ratio | Two workers over one |")
    print("|---|--:|--:|--:|--:|")
    for name, (trials, theirs) in designs.items():
        protocol = at.Protocol.load(CASES / f"{name}.toml")
        chosen = scenario or next(iter(protocol.scenarios))
        run = partial(at.simulate, protocol, chosen, seed=1, progress=False)
        run(trials=1)
        # Taking turns keeps a change in the machine's speed from favoring either side.
        rounds = [
            (
                trials / seconds(lambda: run(trials=trials, workers=1).summary()),  # noqa: B023
                trials / seconds(lambda: run(trials=trials, workers=2).summary()),  # noqa: B023
                peer_rate(peer, name, theirs) or 0,
            )
            for _ in range(REPEATS)
        ]
        one, two, other = map(statistics.median, zip(*rounds, strict=True))
        beside = f"{rounded(other)} | {rounded(one / other)}" if other else "not installed | –"
        print(f"| {name} | {one:,.0f} | {beside} | {two / one:.2f} |", flush=True)


def in_new_process(*arguments):
    """A command's seconds and peak memory, which is measured only where the system reports it."""
    script = (
        "import atexit, sys\n"
        "def peak():\n"
        "    if sys.platform == 'linux':\n"
        "        status = open('/proc/self/status').read()\n"
        "        print(status.split('VmHWM:')[1].split()[0], file=sys.stderr)\n"
        "atexit.register(peak)\n"
        "from adaptrial.cli import main\n"
        "main()"
    )
    compileall.compile_dir(Path(at.__file__).parent, quiet=1)  # as pip does on installing
    command, start = [sys.executable, "-c", script, *map(str, arguments)], time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    peak = finished.stderr.split()[-1:]
    return time.perf_counter() - start, f"{int(peak[0]) / 1000:,.0f} MB" if peak else "–"


def trial_files(folder, size):
    """Four arms and twenty looks, under Thompson sampling."""
    protocol = at.Protocol.load(CASES / "four_arm_binary.toml")
    protocol = protocol.replace(schedule=at.Schedule(range(size // 20, size + 1, size // 20)))
    simulation = at.simulate(protocol, "null", trials=50, seed=1, progress=False)
    data = simulation.trial_data("null", int(simulation.per_trial()["size"].argmax()))
    protocol.save(folder / f"{size}.toml")
    data.to_csv(folder / f"{size}.csv", index=False)
    return protocol, data, (folder / f"{size}.toml", folder / f"{size}.csv")


def tasks(folder):
    """Each task's name, its Python call and its command."""
    binary, weighting = CASES / "four_arm_binary.toml", "ipw,hajek,aipw,aw_aipw,concurrent_ipw"
    yield "`--help`", None, ["--help"]
    yield "`check`", partial(at.Protocol.load, binary), ["check", binary]
    null = ["simulate", binary, "--scenario", "null"]
    simulate = partial(at.simulate, at.Protocol.load(binary), "null", progress=False)
    yield "`simulate`, 10,000 trials", simulate, null
    yield (
        "The same with `--estimators`",
        partial(simulate, estimators=True),
        [*null, "--estimators"],
    )
    yield "`simulate`, a million trials", None, [*null, "--trials", 1_000_000]
    for size in (2000, 1_000_000):
        protocol, data, files = trial_files(folder, size)
        analyze = partial(at.analyze, protocol, data)
        yield f"`interim`, {size:,} rows", partial(at.interim, protocol, data), ["interim", *files]
        yield f"`analyze`, {size:,} rows", analyze, ["analyze", *files]
    only = partial(analyze, methods=weighting.split(","))
    yield "The same, weighting estimators only", only, ["analyze", *files, "--method", weighting]
    yield imputation_task(folder)


def imputation_task(folder):
    outcome = at.Binary(better="higher", covariates=["x"], inference="laplace")
    plan = at.Analysis(imputation=at.Imputation())
    protocol = at.Protocol(
        arms=["A", "B"], outcome=outcome, schedule=at.Schedule([2000]), analysis=plan
    )
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"arm": ["A", "B"] * 1000, "x": rng.normal(size=2000)})
    data["outcome"] = np.where(rng.random(2000) < 0.2, np.nan, rng.logistic(data["x"]) > 0)
    files = [folder / "imputed.toml", folder / "imputed.csv"]
    protocol.save(files[0])
    data.to_csv(files[1], index=False)
    call = partial(at.analyze(protocol, data).multiple_imputation, "missing_at_random")
    return "Multiple imputation, 2,000 rows", call, ["analyze", *files]


def task_times():
    print("| Task | Python, warm | Command | Peak memory |")
    print("|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, call, arguments in tasks(Path(folder)):
            python = f"{warm(call):.3f} s" if call else "–"
            command, memory = in_new_process(*arguments)
            print(f"| {name} | {python} | {command:.2f} s | {memory} |", flush=True)
        with patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
            command, memory = in_new_process("simulate", CASES / "four_arm_binary.toml")
        print(f"| The first `simulate` after installing | – | {command:.2f} s | {memory} |")


if __name__ == "__main__":
    simulation_rates("adaptr", DESIGNS)
    print()
    task_times()
