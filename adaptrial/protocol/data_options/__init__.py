"""The parts of `[data]` that select rows, check baseline values and map files of events."""
