"""Reference cases, run on the user's own installation."""

from adaptrial.qualification.result import Qualification, selftest

__all__ = ["Qualification", "selftest"]
