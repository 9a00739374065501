"""The message centre, and what only an operator does there: revealing, reviewing, and each application's settings."""
