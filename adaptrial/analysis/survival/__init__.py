"""Kaplan–Meier summaries of a time to an event."""
