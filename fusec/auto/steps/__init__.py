"""Plans, spelled as the steps that a user could type."""
