"""Randomization in another system: its lists, and the reconciliation of its assignments."""
