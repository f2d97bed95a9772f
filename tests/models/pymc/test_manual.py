"""The manual's examples that use NUTS."""

from tests.examples import WITH_NUTS, run_examples


def test_they_run(tmp_path, monkeypatch):
    run_examples(WITH_NUTS, tmp_path, monkeypatch)
