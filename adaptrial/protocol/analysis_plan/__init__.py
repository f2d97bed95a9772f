"""The parts of `[analysis]` beyond the primary one: sets, subgroups, landmarks and imputation."""
