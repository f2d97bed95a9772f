"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import atexit
import gc
import io
import sys
import warnings

from adaptrial.base.errors import FitError, InputError
from adaptrial.base.files import cause, remedy
from adaptrial.cli.commands import app


def _spare_searches(*_: object) -> None:
    """So many new objects come only of reading a long ledger, which the command goes on to use."""
    if gc.get_count()[0] > 500_000:
        gc.freeze()
    gc.set_threshold(50_000)


def main() -> None:
    # Imports make many objects and no garbage. Searching them would take a third of a short run.
    gc.set_threshold(200_000)  # until the first search, which a command such as `check` never needs
    gc.callbacks.append(_spare_searches)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # an old console may lack a character
    warnings.formatwarning = lambda message, *_, **__: f"Note: {message}\n"
    try:
        app(prog_name="adaptrial")
    except (InputError, FitError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, FitError) else 2)
    except OSError as error:  # such as a full disk, met by a library that writes its cache
        where = f"{error.filename}: " if error.filename else ""
        print(f"Error: {where}{cause(error)}. {remedy(error)}", file=sys.stderr)
        sys.exit(2)
