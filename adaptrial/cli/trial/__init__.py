"""The commands of a running trial. Each module adds its own to `app`."""

from adaptrial.cli.trial import ledger, monitoring, outside, participants  # noqa: F401
from adaptrial.cli.trial.group import app

__all__ = ["app"]
