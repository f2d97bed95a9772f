"""A data monitoring committee's cuts and meetings. Their entries are in `commands`."""
