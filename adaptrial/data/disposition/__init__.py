"""What happens to participants apart from their outcomes, as files tell it."""
