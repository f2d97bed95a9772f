"""`interim`, `analyze` and `progress`, for a ledger as for any other data."""

from collections.abc import Callable
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, cast

from adaptrial.analysis.final import analyze as _analyze
from adaptrial.analysis.interim import interim as _interim
from adaptrial.analysis.progress import progress as _progress
from adaptrial.base.files import is_ledger
from adaptrial.conduct import Trial

Function = TypeVar("Function", bound=Callable[..., Any])


def _opening_ledgers(function: Function) -> Function:
    @wraps(function)
    def call(protocol: Any, data: Any, **options: Any) -> Any:
        is_path = isinstance(data, str | PathLike)
        return function(
            protocol, Trial(data) if is_path and is_ledger(Path(data)) else data, **options
        )

    return cast(Function, call)


interim = _opening_ledgers(_interim)
analyze = _opening_ledgers(_analyze)
progress = _opening_ledgers(_progress)
