"""A ledger under many threads and kills, at full size."""

import os

import pytest

from tests.conduct.crowd import run_crowd

pytestmark = pytest.mark.validation


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the test forks and sends signals")
def test_none_of_five_thousand_acknowledged_entries_is_lost(tmp_path):
    counts = run_crowd(tmp_path, entries=5000, between_kills=50, unblinding=0.015)
    print(dict(counts))
    assert counts["randomize"] + counts["record"] >= 5000
    assert counts["kills"] > 50
