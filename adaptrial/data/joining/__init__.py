"""Several files, or several rows for each participant, joined into one row for each."""
