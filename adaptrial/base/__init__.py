"""What every layer builds on: errors, validated settings, array conventions and printing."""

from adaptrial.base.errors import DataError, FitError, InputError, LedgerError, ProtocolError

__all__ = ["DataError", "FitError", "InputError", "LedgerError", "ProtocolError"]
