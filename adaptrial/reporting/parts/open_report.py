"""The open report. It is written from a `Progress`, which knows no arm."""

from datetime import date
from functools import partial

from adaptrial.analysis import Progress
from adaptrial.base.prose import capital
from adaptrial.protocol.endpoints.labels import role_of, timed_label
from adaptrial.reporting.cells import of, of_primary, percentage, whole, yes_or_no
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures import trial_history as figures
from adaptrial.reporting.parts import about, disposition, participants, plan

STATED = ("objective", "confidentiality")


def write(progress: Progress, day: date) -> Document:
    protocol, stated = progress.protocol, progress.recipe.protocol.about
    document = Document(protocol.name, "Open interim report", day)
    pooled = "All arms are pooled, and nothing here compares them."
    document.summary = " ".join([*progress.sentences(), pooled])
    about.list_missing(document, stated, STATED)
    document.section("trial", "The trial")
    about.state(document, stated, *STATED)
    _enrollment(document, progress)
    _completeness(document, progress)
    document.bullets(progress.pooled.notes)
    if progress.pooled.columns:
        caption = "Baseline characteristics of all participants."
        participants.describe(document, "baseline", caption, progress.baseline)
    if progress.pooled.disposition:
        document.section("disposition", "Disposition of participants")
        disposition.flow(document, progress)
        disposition.deviations(document, progress)
        disposition.adverse_events(document, progress, protocol)
    return document


def _enrollment(document: Document, progress: Progress) -> None:
    document.section("enrollment", "Enrollment")
    schedule, unit = progress.pooled.schedule, plan.unit_of(progress.protocol)
    unit = plan.UNITS.get(schedule.by, unit)
    draw = partial(figures.progress, progress.count, schedule.looks, unit)
    document.figure("progress", "The trial so far. Triangles mark the planned looks.", draw)
    frame = progress.looks
    columns = {"Look": of("look"), unit: of("planned", whole), "Reached": of("reached", yes_or_no)}
    document.table("looks", "The planned looks.", frame, columns, shown=plan.some_looks(frame))
    if len(days := progress.enrollment):
        first, last = (str(day)[:10] for day in days["date"].iloc[[0, -1]])
        caption = f"Enrollment, from {first} to {last}."
        document.figure("enrollment", caption, partial(figures.enrollment, days))


def _completeness(document: Document, progress: Progress) -> None:
    document.section("completeness", "Completeness of the data")
    columns = {
        "Participants": of("participants"),
        "Number": of("number", whole),
        "Share": of("share", percentage),
    }
    caption = f"Outcome data{of_primary(progress.protocol, 'for')}, over all arms."
    document.table("completeness", caption, progress.completeness, columns)
    if progress.protocol.endpoints:
        _by_endpoint(document, progress)


def _by_endpoint(document: Document, progress: Progress) -> None:
    protocol, randomized = progress.protocol, progress.pooled.randomized
    columns = {
        "Endpoint": lambda row: capital(timed_label(protocol, row.endpoint)),
        "Role": lambda row: capital(role_of(protocol, row.endpoint)),
        "Recorded": of("outcomes", whole),
        "Share": lambda row: percentage(row.outcomes / randomized),
        "Pending or lost": of("pending", whole),
    }
    caption = "The participants who have data on each endpoint, over all arms."
    note = "These count records, and say nothing of their values or events."
    document.table("endpoints", caption, progress.endpoints, columns, labels=2, note=note)
