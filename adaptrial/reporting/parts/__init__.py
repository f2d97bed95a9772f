"""Each kind of report, and the sections that they share. All write into a `Document`."""
