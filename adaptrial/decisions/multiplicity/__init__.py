"""Graphical multiple tests over endpoints and arms, with alpha passed on across looks."""
