"""`draft_protocol`: the parts of a draft, put together and tried on its files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from adaptrial.base.display import Result
from adaptrial.base.document import Bullets, Heading, Printed
from adaptrial.base.errors import InputError
from adaptrial.base.files import write_text
from adaptrial.base.prose import key, listing
from adaptrial.data.drafting import participants
from adaptrial.data.drafting.arms import arm_entries, find_arms
from adaptrial.data.drafting.baseline import BaselineDraft
from adaptrial.data.drafting.choices import DraftOptions
from adaptrial.data.drafting.entries import (
    STATED,
    Entry,
    comment,
    commented_out,
    lines_of,
    printable,
    spelled,
)
from adaptrial.data.drafting.files import columns_of, event_kinds, has_repeats, open_files
from adaptrial.data.drafting.outcome import OutcomeDraft
from adaptrial.data.drafting.records import parameter_records, parameters_of, primary_records
from adaptrial.data.joining import standards
from adaptrial.data.joining.file import File
from adaptrial.data.parsing.table import Data
from adaptrial.data.reading import read_participants
from adaptrial.protocol import Protocol
from adaptrial.protocol.storage.migration import FORMAT

MOST_FURTHER = 20  # parameters that are written out as endpoints
_NO_OUTCOME = re.compile(r"propensity.*|batch|n|enrolled|observed|withdrawn|redcap_.*|complete\?")
_OPENING = (
    "Drafted from the data files. Check each line against the trial's own protocol.",
    "It has no [schedule], so it describes a finished trial with one analysis and a constant",
    "allocation ratio. If there were interim analyses, or the allocation adapted, add them.",
)


@dataclass(frozen=True, repr=False)
class Draft(Result):
    """A commented protocol, as `draft_protocol` infers it from a trial's files.

    Attributes
    ----------
    text : str
        The TOML. An open choice stands there as `"<choose: ...>"`, and is refused on loading.
    inferred : tuple of str
        Each value that was taken from the files, with its reason.
    open_choices : tuple of str
        What is left to settle, each with any option that does so.
    problem : str or None
        Why the files cannot yet be read under the draft. It is tried once no choice is open.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> data = pd.DataFrame({"group": ["placebo", "drug"] * 2, "died": [1, 0, 0, 0]})
    >>> at.draft_protocol(data).open_choices[0]
    'outcome.better: whether a higher or a lower rate of the event is better (--better)'
    """

    text: str
    inferred: tuple[str, ...]
    open_choices: tuple[str, ...]
    problem: str | None

    kind = "Draft"

    @property
    def protocol(self) -> Protocol:
        """The draft, loaded. It raises `ProtocolError` while a choice is open.

        Returns
        -------
        Protocol
        """
        return Protocol.from_toml(self.text)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the draft, with its comments. It never replaces a file.

        Parameters
        ----------
        path : str or path
            The file, which ends in .toml.
        """
        check_destination(Path(path))
        write_text(Path(path), self.text, overwrite=False)

    def elements(self) -> list[Printed]:
        printed: list[Printed] = [Heading("Inferred from the files"), Bullets(self.inferred)]
        if self.open_choices:
            printed += [Heading("Left to choose"), Bullets(self.open_choices)]
        if self.problem:
            printed += [Heading("Left to correct"), Bullets(self.problem.split("\n- "))]
        return printed

    def to_dict(self) -> dict[str, Any]:
        lists = {"inferred": list(self.inferred), "open_choices": list(self.open_choices)}
        return {"text": self.text, **lists, "problem": self.problem}


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: give the protocol a name that ends in .toml.")
    if path.exists():
        raise InputError(f"{path}: exists already. Choose another name, or remove it.")


def draft_protocol(
    data: Data,
    *,
    participant: str | None = None,
    arm: str | None = None,
    control: str | bool | None = None,
    outcome: str | None = None,
    parameter: str | None = None,
    visits: Sequence[str] | str | None = None,
    type: str | None = None,
    better: str | None = None,
    event: str | float | None = None,
    missing: Sequence[str | float] | None = None,
    time: str | None = None,
    unit: str | None = None,
    covariates: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Draft:
    """Draft a finished trial's protocol, with its `[data]`, from plain, ADaM or REDCap files.

    It reads names and pooled values, and no outcome by arm. A choice that changes the answer, and
    that neither the files nor an option settles, is left open.

    Parameters
    ----------
    data : pandas.DataFrame, str, path or list
        The files, as `analyze` will be given them.
    participant : str, optional
        The column that identifies a participant.
    arm : str, optional
        The column of the arms as randomized.
    control : str or False, optional
        The control arm, or False if there is none.
    outcome : str, optional
        The primary outcome's column. For a time to an event, it is that of the event.
    parameter : str, optional
        The primary outcome's `PARAMCD`.
    visits : str or sequence of str, optional
        The primary visit or REDCap event. Several, ending with it, give a mixed model.
    type : str, optional
        The outcome's family, such as "binary", "normal", "count" or "ordinal".
    better : str, optional
        "higher" or "lower"; for a time to an event, "longer" or "shorter".
    event : str or float, optional
        The code that means an event.
    missing : sequence, optional
        The codes for an outcome that is not known.
    time : str, optional
        The column of the times to the event.
    unit : str, optional
        Their unit, such as "days".
    covariates : sequence of str, optional
        The columns for which the analysis plan adjusts.
    sheet : str, optional
        Which sheet of a workbook to read.
    encoding : str, optional
        That of files which are not Unicode.

    Returns
    -------
    Draft

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> data = pd.DataFrame({"group": ["placebo", "drug"] * 2, "died": [1, 0, 0, 0]})
    >>> at.draft_protocol(data, better="lower").protocol.control
    'placebo'
    """
    stated = DraftOptions(**{name: value for name, value in locals().items() if name != "data"})
    every = open_files(data, stated)
    files = sorted((f for f in every if not any(event_kinds(f))), key=_has_records) or every
    entries = _entries(files, every, stated)
    lines = [*map(comment, _OPENING), *lines_of(entries), *_remainder(files, entries)]
    text = "\n".join([*lines, ""])
    inferred = [each for each in entries if not each.is_open and each.why not in ("", STATED)]
    left = [each for each in entries if each.is_open]
    return Draft(
        text,
        tuple(printable(f"{e.field} = {spelled(e.value)}: {e.why}") for e in inferred),
        tuple(printable(f"{e.field}: {e.value.question}{e.why and f' ({e.why})'}") for e in left),
        None if left else _problem(text, data),
    )


def _has_records(file: File) -> bool:
    return file.is_adam or has_repeats(file)


def _entries(files: Sequence[File], every: Sequence[File], stated: DraftOptions) -> list[Entry]:
    arms = find_arms(files, stated)
    entries = [
        Entry("", "format", FORMAT),
        *(Entry("data", n, v, STATED) for n in ("sheet", "encoding") if (v := getattr(stated, n))),
        *participants.identifier_entries(files, arms, stated),
        *arm_entries(arms, stated),
        *participants.participant_entries(arms),
        *participants.adverse_event_entries(every),
    ]
    unused = _unused(files, [*entries, *BaselineDraft(files, arms.file, stated).entries()])
    records = primary_records(files, stated, [n for n in unused if key(n) != key(stated.time)])
    outcome = OutcomeDraft(records, stated)
    entries += outcome.entries()
    baseline = BaselineDraft(files, arms.file, stated, {*_columns_named(entries)}, records.column)
    return [*entries, *baseline.entries(), *outcome.missing(baseline.suspects)]


def _columns_named(entries: Iterable[Entry]) -> Iterator[str]:
    for each in entries:
        if each.table in ("data.where", "data.baseline_where"):
            yield key(each.key)
        elif each.table == "data.columns":
            yield key(each.value)
        elif each.key in ("baseline", "covariates") or each.table == "analysis.sets":
            yield from map(key, each.value)
        elif each.key == "columns":
            yield from map(key, each.value.values())


def _unused(files: Sequence[File], entries: Sequence[Entry]) -> list[str]:
    """The columns that could be outcomes or covariates."""
    taken = {*_columns_named(entries), *standards.RECORD_KEYS, *standards.IN_LABEL_EXPORTS}
    taken |= {key(file.identifier.name) for file in files if file.identifier is not None}
    names = {key(name): name for file in files for name in columns_of(file)}
    return [
        name
        for own, name in names.items()
        if not (own in taken or _NO_OUTCOME.fullmatch(own) or standards.is_form_status(own))
    ]


def _remainder(files: Sequence[File], entries: Sequence[Entry]) -> Iterator[str]:
    """What the draft does not use, as comments."""
    used = [e.value for e in entries if e.table == "data.where" and key(e.key) == "paramcd"]
    further = [(code, file) for code, file in parameters_of(files).items() if code not in used]
    if further:
        yield from ("", comment("Further parameters. To analyze one, remove the # from its lines."))
    for code, file in further[:MOST_FURTHER]:
        yield from commented_out(lines_of(list(_further_endpoint(file, code))))
    if rest := [code for code, _ in further[MOST_FURTHER:]]:
        yield from ("", comment(f"Other parameters: {listing(rest, most=200)}."))
    if unused := _unused(files, entries):
        yield from ("", comment(f"Other columns: {listing(unused, most=200)}."))


def _further_endpoint(file: File, code: str) -> Iterator[Entry]:
    """A trial's times have one unit, which is stated in `[outcome]`. No option serves here."""
    name = re.sub(r"[^a-z0-9]+", "_", key(code)).strip("_")
    name = name if name[:1].isalpha() else f"parameter_{name}"
    yield Entry("endpoints.0", "name", name)
    outcome = OutcomeDraft(parameter_records(file, code, DraftOptions()), DraftOptions())
    for each in (*outcome.entries(), *outcome.missing({})):
        table = each.table.replace("data", f"data.endpoints.{name}")
        why = "" if each.is_open else each.why
        if each.key == "unit":
            why = "as in [outcome], where it must stand too"
        yield each._replace(table="endpoints.0" if table == "outcome" else table, why=why)


def _problem(text: str, data: Data) -> str | None:
    try:
        read_participants(Protocol.from_toml(text), data)
    except InputError as error:
        return "\n".join(map(printable, str(error).split("\n")))
    return None
