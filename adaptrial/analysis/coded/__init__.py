"""An interim analysis with a code in place of each arm's name."""
