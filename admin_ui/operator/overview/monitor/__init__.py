"""The quality monitor: its views and trends, and its rules."""
