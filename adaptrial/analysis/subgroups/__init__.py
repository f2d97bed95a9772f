"""Prespecified subgroups: their levels, estimates and tests of interaction."""
