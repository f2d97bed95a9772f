import hashlib
import itertools

import pytest


@pytest.fixture(autouse=True)
def _seeded_keys(monkeypatch):
    """Each test gets the same keys on every run, and so the same assignments."""
    numbers = itertools.count()
    monkeypatch.setattr(
        "secrets.token_bytes", lambda size: hashlib.sha256(b"%d" % next(numbers)).digest()[:size]
    )
