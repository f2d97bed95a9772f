"""The outcome families. Each file holds one's settings, likelihood, measures and random draws."""
