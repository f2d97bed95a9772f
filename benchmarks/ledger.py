"""The ledger and the file readers. Run it on an idle machine.

To print only some rows, name their functions, as in `python ledger.py trials_unit`.
"""

import statistics
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from run import in_new_process, seconds

import adaptrial as at
from adaptrial.data.reading import read_participants

SIZE, ROWS = 100_000, 1_000_000
SURVIVAL = at.TimeToEvent(better="longer", unit="days", inference="laplace")
OUTCOMES = {"binary": at.Binary(better="higher"), "Cox": SURVIVAL}
FIRST_DAY, DAYS = pd.Timestamp("2020-01-01"), 1000  # of enrollment


def protocol(looks):
    return at.ready_protocol("starter").replace(schedule=at.Schedule(looks, lag=1000), decisions={})


def adaptive(outcome, looks, update_every=None):
    """The counts are in participants. Three in ten have an event."""
    schedule = at.Schedule(looks)
    if outcome is SURVIVAL:
        schedule = at.Schedule([look * 3 // 10 for look in looks], by="events")
        update_every = update_every and max(update_every * 3 // 10, 1)
    return at.Protocol(
        arms=[at.Arm("A", control=True), "B", "C"],
        outcome=outcome,
        schedule=schedule,
        allocation=at.Thompson(floor=0.1, update_every=update_every),
        decisions=at.Decisions(superiority=0.999999),
        data={"assume": ["current_censoring"]},
    )


def enroll(trial, outcome, first, count):
    """With dates. It returns their outcomes."""
    rng, rows = np.random.default_rng(first), np.arange(first, first + count)
    data = pd.DataFrame({"participant": [f"P{row}" for row in rows]})
    enrolled = FIRST_DAY + pd.to_timedelta(rows * DAYS // SIZE, "D")
    trial.randomize_all(data.assign(enrolled=enrolled))
    if outcome is SURVIVAL:
        return data.assign(time=rng.integers(1, 30, count), event=rows % 10 >= 7)
    return data.assign(outcome=rng.random(count) < 0.3, observed=enrolled + pd.Timedelta(days=10))


def median_ms(work, arguments):
    return f"{1000 * statistics.median(seconds(partial(work, each)) for each in arguments):.1f} ms"


def command(*arguments):
    elapsed, memory = in_new_process(*arguments)
    return f"{elapsed:.1f} s, {memory}"


def ledger(folder):
    """Ten looks, and an entry for every assignment and every outcome."""
    step, rng = SIZE // 10, np.random.default_rng(1)
    plan = protocol([*range(step, SIZE + 1, step), 2 * SIZE])
    trial = at.Trial.start(folder / "trial.db", plan)
    trial.randomize_all(f"first{n}" for n in range(100))
    early, late = ([f"{when}{n}" for n in range(200)] for when in ("early", "late"))
    yield "`randomize`, warm, at 100 participants", median_ms(trial.randomize, early)
    for stage in range(10):
        names = [f"{stage}-{n}" for n in range(step)]
        listed = seconds(partial(trial.randomize_all, names))
        outcomes = pd.DataFrame({"participant": names, "outcome": rng.random(step) < 0.3})
        recorded, looked = seconds(partial(trial.record, outcomes)), seconds(trial.look)
    yield "The same at 100,000", median_ms(trial.randomize, late)
    yield "The command", f"{in_new_process('trial', 'randomize', trial.path, 'one')[0]:.2f} s"
    yield "A list of 10,000", f"{listed:.1f} s"
    yield "`record`, one outcome", median_ms(partial(trial.record_one, outcome=1), late[:9])
    report = partial(trial.report_adverse_event, term="Rash")
    yield "An adverse event", median_ms(report, late[:9])
    yield "`record`, 10,000 outcomes", f"{recorded:.1f} s"
    yield "The tenth `look`, in Python", f"{looked:.1f} s"
    plan.save(folder / "plan.toml")
    yield "The `analyze` command", command("analyze", folder / "plan.toml", trial.path)
    yield "The `verify` command", command("trial", "verify", trial.path, "--key", trial.key)
    yield "The `export` command", command("trial", "export", trial.path, folder / "out.csv")
    yield "The ledger's size", f"{trial.path.stat().st_size / 1e6:.0f} MB"


def fifth_looks(folder):
    """With dates. A committee's cuts are as of ten days before the latest participant's."""
    step = SIZE // 5
    for (name, outcome), committee in product(OUTCOMES.items(), (False, True)):
        looks = [*range(step - (SIZE // 20 if committee else 0), SIZE + 1, step), 2 * SIZE]
        path = folder / f"{name}-{committee}.db"
        trial = at.Trial.start(path, adaptive(outcome, looks), committee=committee)
        for first in range(0, SIZE, step):
            trial.record(enroll(trial, outcome, first, step))
            day = FIRST_DAY + pd.Timedelta(days=(first + step) * DAYS // SIZE - 10)
            figure = command("trial", "look", path, *(["--as-of", day.date()] if committee else []))
            if committee:
                trial.decide(accept=True)
        yield f"The fifth `look` command, {name}{', on a data cut' if committee else ''}", figure
        path.unlink()


def updates(folder):
    """Each outcome makes an update due."""
    for name, outcome in OUTCOMES.items():
        trial = at.Trial.start(folder / f"{name}.db", adaptive(outcome, [2 * SIZE], 1))
        figures, first = [], 0
        for size in (SIZE // 100, SIZE // 10, SIZE):
            data, first = enroll(trial, outcome, first, size - first), size
            last = data.index[-1:-100:-10]  # who have events
            trial.record(data.drop(last))
            figures.append(median_ms(trial.record, (data.loc[[row]] for row in last)))
        yield f"An outcome and its update, {name}, at 1,000, 10,000 and 100,000", ", ".join(figures)
        trial.path.unlink()


def whole_trials(folder):
    def conduct(outcome, size):
        trial = at.Trial.start(folder / "whole.db", adaptive(outcome, [size], 20))
        for first in range(0, size, 20):
            trial.record(enroll(trial, outcome, first, 20))
        trial.path.unlink(), trial.key.unlink()

    for name, outcome in OUTCOMES.items():
        each = (seconds(partial(conduct, outcome, size)) for size in (SIZE // 100, SIZE // 10))
        figure = ", ".join(f"{elapsed:.1f} s" for elapsed in each)
        yield f"Trials of 1,000 and 10,000, {name}, that update after every 20", figure


def outside(folder):
    trial = at.Trial.start(folder / "outside.db", protocol([SIZE]))
    write = partial(trial.write_list, folder / "list.csv", size=SIZE - 1, used_from=FIRST_DAY)
    yield "A `list` of 99,999 slots", f"{seconds(write):.1f} s"
    export = pd.read_csv(folder / "list.csv")
    enrolled = FIRST_DAY + pd.to_timedelta(export.index * DAYS // SIZE, "D")
    work = partial(
        trial.import_assignments, export.assign(participant=export.index, enrolled=enrolled)
    )
    yield (
        "`import` of as many assignments, and again",
        f"{seconds(work):.1f}, {seconds(work):.1f} s",
    )


def unit_files():
    """The assignments but for their arms, the outcomes and dispositions, and the adverse events."""
    rng, rows = np.random.default_rng(1), np.arange(SIZE)
    names = pd.DataFrame({"participant": [f"P{row}" for row in rows]})
    enrolled = FIRST_DAY + pd.to_timedelta(rows * DAYS * 86400 // SIZE, "s")
    treated, day = enrolled.normalize() + pd.Timedelta(days=1), pd.Timedelta(days=1)
    baseline = {"age": rng.integers(18, 90, SIZE), "sex": rng.choice(["F", "M"], SIZE)}
    outcomes = names.assign(
        outcome=rng.random(SIZE) < 0.3,
        observed=treated + 9 * day,
        received="as assigned",
        first_treated=treated,
        discontinued=(treated + 3 * day).where(rows % 10 == 0),
    )
    whose = np.sort(rng.integers(SIZE, size=SIZE))
    events = names.loc[whose].assign(
        term=[f"Term {n}" for n in rng.integers(200, size=SIZE)],
        severity=rng.choice(["mild", "moderate", "severe"], SIZE),
        serious=rng.random(SIZE) < 0.1,
        onset=treated[whose],
    )
    return names.assign(enrolled=enrolled, **baseline), outcomes, events


def unit_ledger(trial, folder):
    """Five lists and one meeting. It returns the files in full, but leaves out the last 4."""
    (people, outcomes, events), step, lists = unit_files(), SIZE // 5, []
    for first in range(0, SIZE, step):
        trial.write_list(folder / f"{first}.csv", size=step, used_from=people.enrolled[first])
        lists.append(pd.read_csv(folder / f"{first}.csv"))
        export, last = people.join(pd.concat(lists, ignore_index=True)), min(first + step, SIZE - 4)
        trial.import_assignments(export[first:last])
        trial.record([outcomes[first:last], events.loc[first : last - 1]])
        if last == 2 * step:
            trial.look(as_of=outcomes.observed[last - 1].date())
            trial.decide(accept=True)
    return export, outcomes, events


def trials_unit(folder):
    """A committee, lists, dates, baseline columns, dispositions and an adverse event for each."""
    plan = adaptive(OUTCOMES["binary"], [SIZE * 2 // 5, SIZE, 2 * SIZE], 20)
    plan = plan.replace(data={"baseline": ["age", "sex"]})
    plan.save(toml := folder / "unit.toml")
    trial = at.Trial.start(path := folder / "unit.db", plan, committee=True)
    export, outcomes, events = unit_ledger(trial, folder)
    tables = {"one": export[-4:-3], "all": export, "outcomes": outcomes, "events": events}
    files = {name: folder / f"{name}.csv" for name in (*tables, "list", "data")}
    for name, table in tables.items():
        table.to_csv(files[name], index=False)
    commands = {
        "`status`": ["status"],
        "`import`, one row": ["import", files["one"]],
        "`import`, 3 new rows among all": ["import", files["all"]],
        "`record`, every outcome and event again": ["record", files["outcomes"], files["events"]],
        "an adverse event": ["report-adverse-event", "P1", "Rash"],
        "`list`": ["list", files["list"], "--size", 1000],
        "`cut`": ["cut", "--as-of", outcomes.observed.max().date()],
        "the second `look`": ["look"],
        "`decide`": ["decide", "--accept"],
        "`export`": ["export", files["data"]],
        "`verify`": ["verify", "--key", trial.key],
    }
    for task, (name, *arguments) in commands.items():
        yield f"A trials unit's ledger: {task}", command("trial", name, path, *arguments)
        if name == "look":
            closed = command("interim", toml, path, "--report", folder / "closed.html")
            yield "A trials unit's ledger: `interim`, with the closed report", closed
    yield "A trials unit's ledger: `analyze`", command("analyze", toml, path)


def readers(folder):
    design = protocol(range(ROWS // 20, ROWS + 1, ROWS // 20))
    data = at.simulate(design, "null", trials=1, seed=1, progress=False).trial_data("null", 0)
    data["participant"] = "P" + data.participant.astype(str)
    data["enrolled"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(data.index // 1000, "D")
    data.to_csv(folder / "rows.csv", index=False)
    data.to_parquet(folder / "rows.parquet")
    for name in ("csv", "parquet"):
        elapsed = seconds(partial(read_participants, design, folder / f"rows.{name}"))
        yield f"Reading a million rows from `.{name}`", f"{elapsed:.1f} s"


if __name__ == "__main__":
    print("| Task | Time |\n|---|--:|")
    with tempfile.TemporaryDirectory(dir=".") as name:
        tables = ledger, fifth_looks, updates, whole_trials, outside, trials_unit, readers
        by_name = {table.__name__: table for table in tables}
        for chosen in sys.argv[1:] or by_name:
            for task, figure in by_name[chosen](Path(name)):
                print(f"| {task} | {figure} |", flush=True)
