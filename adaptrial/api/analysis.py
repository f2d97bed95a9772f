"""`interim`, `analyze` and `progress`, for a ledger or its export as for any other data."""

from collections.abc import Callable
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, cast

from adaptrial.analysis.final import analyze as _analyze
from adaptrial.analysis.interim import interim as _interim
from adaptrial.analysis.progress import progress as _progress
from adaptrial.api.exports import GivenExport
from adaptrial.base.files import is_ledger
from adaptrial.base.recipe import sources_of
from adaptrial.conduct import Trial
from adaptrial.conduct.reader import Reader

Function = TypeVar("Function", bound=Callable[..., Any])


def _opening_ledgers(function: Function, *, unblinds: bool) -> Function:
    @wraps(function)
    def call(protocol: Any, data: Any, **options: Any) -> Any:
        if len(sources := sources_of(data)) == 1:
            data = sources[0]
        if export := GivenExport.among(sources):
            return export.analyzed(function, protocol, options)
        if isinstance(data, str | PathLike) and is_ledger(Path(data)):
            data = Trial(data)
        if isinstance(data, Trial) and not unblinds:  # a `Trial` logs whatever it hands over
            data = Reader(data.path, data.key, data.model)
        return function(protocol, data, **options)

    return cast(Function, call)


interim = _opening_ledgers(_interim, unblinds=True)
analyze = _opening_ledgers(_analyze, unblinds=True)
progress = _opening_ledgers(_progress, unblinds=False)
